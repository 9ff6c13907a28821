// vecadd.c with a kernel in Metal's language, which runs unchanged on Metal, CUDA and the CPU.
#include <tinplate/tinplate.h>

#include <stdio.h>

enum { COUNT = 1000003 };

// The grid is exact, so the kernel needs no test of its bounds.
static const char source[] =
    "#include <metal_stdlib>\n"
    "struct Mix { float left, right; };\n"
    "kernel void vecadd(device const float *a, device const float *b, device float *c,\n"
    "                   constant Mix &mix, uint i [[thread_position_in_grid]]) {\n"
    "    c[i] = mix.left * a[i] + mix.right * b[i];\n"
    "}\n";

static int fail(void) {
    fprintf(stderr, "vecadd_metal: %s\n", tp_last_error());
    return 1;
}

static tp_status write_ramp(tp_buffer *buffer, int first, int step) {
    float *values = (float *)tp_buffer_map(buffer, 0, COUNT * sizeof(float), TP_WRITE);
    if (!values) return tp_last_status();
    for (int i = 0; i < COUNT; i++) values[i] = (float)(first + i * step);
    return tp_buffer_unmap(buffer);
}

int main(void) {
    // 1. Open a device, and compile for it.
    tp_device *device = tp_device_open(NULL);
    tp_module *module = tp_compile(device, source, &(tp_compile_options){.language = "msl"});
    tp_native_kernel *kernel = tp_module_kernel(module, "vecadd", NULL, 0);
    if (!kernel) return fail();
    printf("Device: %s\n", tp_device_get_info(device)->name);

    // 2. Make buffers that the host and the device both see, and fill two of them.
    tp_buffer *buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = tp_buffer_new(device, COUNT * sizeof(float), TP_MEMORY_SHARED);
    if (write_ramp(buffers[0], 0, 2) || write_ramp(buffers[1], COUNT, -1)) return fail();

    // 3. Record a launch. Argument i is buffer(i), and a struct goes inline.
    const float mix[] = {1, 2};
    const tp_arg args[] = {tp_arg_buffer(NULL, buffers[0], 0), tp_arg_buffer(NULL, buffers[1], 0),
                           tp_arg_buffer(NULL, buffers[2], 0), tp_arg_bytes(NULL, mix, sizeof mix)};
    const tp_launch_options options = {
        .threads = {COUNT}, .group = {256}, .commands = tp_commands_new(device)};
    if (!options.commands || tp_launch(kernel, args, 4, &options)) return fail();

    // 4. Submit it, and read the device's clock.
    tp_event *event = tp_submit(tp_device_queue(device), options.commands);
    double seconds;
    if (tp_event_seconds(event, event, &seconds)) return fail();

    // 5. Check the results.
    const float *sums = (const float *)tp_buffer_map(buffers[2], 0, COUNT * sizeof(float), TP_READ);
    if (!sums) return fail();
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += sums[i] != 2 * COUNT;
    tp_buffer_unmap(buffers[2]);
    printf("%s: %d additions in %.3f ms\n", wrong ? "FAIL" : "PASS", COUNT, seconds * 1e3);

    void *handles[] = {event, options.commands, kernel, module, buffers[0], buffers[1], buffers[2]};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) tp_release(handles[i]);
    return wrong != 0;
}
