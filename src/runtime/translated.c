// Building MSL kernels for CUDA and the CPU.
#include "runtime/cache.h"
#include "runtime/kernel.h"
#include "runtime/profile/profile.h"
#include "runtime/reports.h"

#include <stdlib.h>

static msl_target target_of(const backend *b) {
    return b == &cpu_backend ? MSL_FOR_CPU : MSL_FOR_CUDA;
}

void check_translated(arena *a, const backend *b, const device_facts *facts,
                      const msl_source *source) {
    msl_unit *unit = msl_read(a, source);
    const kernel_source code = {.text = msl_translate_all(unit, target_of(b)),
                                .file = "metal_stdlib",
                                .translated = true,
                                .is_trial = true};
    compiled result = {0};
    if (b->compile(facts, &code, &result)) msl_explain_error(unit);
    free(result.bytes);
}

typedef struct keeping {
    tp_native_kernel *kernel;
    msl_unit *unit;
    msl_code code;
    compiled bytes;
} keeping;

static void read_signature(UNUSED arena *a, void *context) {
    keeping *k = context;
    msl_read_signature(k->unit, &k->code, k->bytes.bytes, k->bytes.size);
}

// A thread with no fiber runs on its caller's stack, which may have as little as 512 KiB.
static tp_status measure_frame(tp_native_kernel *k, size_t *frame) {
    enum { LARGEST_FRAME = 384 << 10 };
    const msl_launch only_measure = {.stack_bytes = 0};
    use result = {tp_buffer_new(k->device, sizeof *frame, TP_MEMORY_DEVICE), 0, true};
    if (!result.buffer) return failure();
    work w = {{.kind = COMMAND_LAUNCH,
               .function = k->function,
               .scalars = &only_measure,
               .scalar_size = sizeof only_measure,
               .groups = {1, 1, 1},
               .cost = 1},
              &result,
              1,
              k,
              &k->label};
    mute_profiles(true); // this is no run of the user's kernel
    tp_status status = dispatch(k->device, NULL, &w);
    if (!status) status = download(result.buffer, 0, frame, sizeof *frame);
    mute_profiles(false);
    tp_release(result.buffer);
    if (status || *frame <= LARGEST_FRAME) return status;
    return FAIL(TP_ERROR_COMPILE,
                "%s needs %zu KiB of stack for each thread's variables, but the CPU allows %d",
                k->name, *frame >> 10, LARGEST_FRAME >> 10);
}

static void load(arena *a, void *context) {
    const keeping *from = context;
    tp_native_kernel *k = from->kernel;
    msl_code *code = ARENA_NEW(a, msl_code, 1);
    *code = from->code;
    if (code->sites && open_reports(k->device, code->sites, &k->first_site)) arena_escape(a);
    code->text = code->symbol = code->sites = NULL;
    code->slots = ARENA_NEW(a, msl_slot, code->slot_count);
    parameter *own = ARENA_NEW(a, parameter, code->slot_count + 1);
    for (int i = 0; i < code->slot_count; i++) {
        code->slots[i] = from->code.slots[i];
        code->slots[i].name = format(a, "%s", code->slots[i].name);
        own[i] = (parameter){.kind = READ_POINTER, .size = 8};
    }
    own[code->slot_count] = (parameter){
        .kind = PLAIN_VALUE, .size = (uint32_t)msl_block_size(code->slots, code->slot_count)};
    k->msl = code;
    list_msl_buffers(a, k);
    loadable entry = {.name = k->name,
                      .symbol = from->code.symbol,
                      .is_translated = true,
                      .parameters = own,
                      .parameter_count = code->slot_count + 1,
                      .scratch = code->scratch};
    if (load_compiled(k->device, from->bytes, entry, &k->function)) arena_escape(a);
    if (target_of(k->device->backend) == MSL_FOR_CPU && measure_frame(k, &code->frame))
        arena_escape(a);
}

void build_translated(arena *a, tp_native_kernel *k, const msl_unit *read, const tp_arg *constants,
                      int count) {
    keeping job = {.kernel = k, .unit = msl_copy(a, read)};
    job.code = msl_translate(job.unit, msl_find_kernel(job.unit, k->name), constants, count,
                             target_of(k->device->backend));
    if (compile_cached(
            k->device,
            &(kernel_source){
                .text = job.code.text, .file = "metal_stdlib", .name = k->name, .translated = true},
            &job.bytes))
        msl_explain_error(job.unit);
    tp_status status = arena_run(a, read_signature, &job);
    if (!status) status = arena_run(&k->arena, load, &job);
    free(job.bytes.bytes);
    if (status) arena_escape(a);
}
