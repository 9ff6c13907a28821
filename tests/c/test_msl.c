// MSL whose threads wait for each other, which on the CPU switches stacks.
#include "support.h"

static const char source[] =
    "#include <metal_stdlib>\n"
    "using namespace metal;\n"
    "kernel void sums(device float *y, uint i [[thread_index_in_threadgroup]],\n"
    "                 uint group [[threadgroup_position_in_grid]]) {\n"
    "    threadgroup float parts[4];\n"
    "    float own = 0.5 * i + half(group), part = i % 2 ? simd_sum(own) : simd_max(own);\n"
    "    if (i % 32 == 1) parts[i / 32] = part;\n"
    "    threadgroup_barrier(mem_flags::mem_threadgroup);\n"
    "    y[128 * group + i] = parts[0] + parts[1] + parts[2] + parts[3] + own;\n"
    "}\n";

static void threads_keep_their_registers_while_they_wait(void **state) {
    enum { GROUPS = 200, SIZE = 128 };
    tp_module *module = tp_compile(*state, source, &(tp_compile_options){.language = "msl"});
    if (!module && strstr(tp_last_error(), "cannot run msl")) return;
    tp_native_kernel *kernel = tp_module_kernel(module, "sums", NULL, 0);
    tp_array *y = tp_empty(*state, TP_F32, SHAPE(GROUPS, SIZE));
    OK(tp_launch(kernel, (tp_arg[]){tp_arg_array(NULL, y)}, 1,
                 &(tp_launch_options){.groups = {GROUPS}, .group = {SIZE}}));
    static float got[GROUPS][SIZE];
    OK(tp_to_host(y, got, sizeof got));
    for (int group = 0; group < GROUPS; group++)
        for (int i = 0; i < SIZE; i++)
            assert_true(2 * got[group][i] == (float)(4096 + 130 * group + i));
    tp_release(kernel);
    tp_release(module);
}

RUN_ON_EVERY_DEVICE(TEST(threads_keep_their_registers_while_they_wait))
