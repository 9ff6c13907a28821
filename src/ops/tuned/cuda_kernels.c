#include "ops/tuned/cuda_kernels.h"

#include "embedded.h"

#include <stdio.h>

typedef _Atomic(tp_native_kernel *) kept_kernel;

// It lives as long as the process.
static tp_native_kernel *compile_into(kept_kernel *kept, tp_device *device, const char *source,
                                      const char *name, const char **defines) {
    tp_module *module =
        tp_compile(device, source, &(tp_compile_options){.file = "<library>", .defines = defines});
    tp_native_kernel *none = NULL, *made = tp_module_kernel(module, name, NULL, 0);
    tp_release(module);
    if (made) made->label.is_safe = true;
    if (!atomic_compare_exchange_strong(kept, &none, made)) tp_release(made);
    return *kept;
}

// ---- The radix sort ----

enum { DIGITS = 256, TILE_BYTES = 32 << 10 };
typedef enum stage { COUNTING, DEALING, STAGES } stage;

static int tile_length(const tp_array *keys) { return TILE_BYTES / dtype_bytes(dtype_of(keys)); }

static tp_native_kernel *kernel_for(const tp_array *keys, stage which) {
    static kept_kernel kernels[MAX_DEVICES][2][STAGES];
    bool wide = dtype_of(keys) == TP_U64;
    kept_kernel *kept = &kernels[device_of(keys)->index][wide][which];
    if (*kept) return *kept;
    char tile[32];
    snprintf(tile, sizeof tile, "TILE=%d", tile_length(keys));
    const char *defines[] = {wide ? "Key=size_t" : "Key=unsigned", tile, NULL};
    return compile_into(kept, device_of(keys), embedded_radix_sort_cu,
                        which == COUNTING ? "count_digits" : "deal_digits", defines);
}

// A pass costs at most as much as one and a half merges, which start from runs of 2^12.
bool cuda_radix_pays(const tp_array *keys, int bits) {
    return device_of(keys)->backend == &cuda_backend &&
           2 * (int64_t)(ceil_log2((uint64_t)keys->shape[1]) - 12) >
               3 * max64(ceil_div64(bits, 8), 4);
}

tp_status cuda_radix_pass(tp_array *from, tp_array *to, int shift) {
    int64_t rows = from->shape[0], n = from->shape[1], tiles = ceil_div64(n, tile_length(from));
    tp_launch_options grid = {.groups = {(uint64_t)tiles, (uint64_t)rows}, .group = {DIGITS}};
    tp_array *counts = tp_empty(device_of(from), TP_I64, 2, (int64_t[]){rows, DIGITS * tiles});
    tp_arg args[] = {tp_arg_array(NULL, from),
                     tp_arg_bytes(NULL, &n, sizeof n),
                     tp_arg_bytes(NULL, &shift, sizeof shift),
                     tp_arg_array(NULL, counts),
                     {0},
                     tp_arg_array(NULL, to)};
    TRY(tp_launch(kernel_for(from, COUNTING), args, 4, &grid));
    args[4] = tp_arg_array(NULL, tp_cumulative_sum(counts, 1, NULL));
    return tp_launch(kernel_for(from, DEALING), args, COUNT(args), &grid);
}

// ---- Counting by bins ----

enum { SLOTS = 1 << 13, COUNTING_THREADS = 1024, GROUPS_PER_UNIT = 2, FEWEST_COUNTED = 1 << 20 };

static tp_native_kernel *counting_kernel(const tp_array *x) {
    static const char *const types[DTYPE_COUNT] = {
        [TP_I8] = "Index=signed char",   [TP_I16] = "Index=short",
        [TP_I32] = "Index=int",          [TP_I64] = "Index=long long",
        [TP_U8] = "Index=unsigned char", [TP_U16] = "Index=unsigned short",
        [TP_U32] = "Index=unsigned",     [TP_U64] = "Index=size_t"};
    static kept_kernel kernels[MAX_DEVICES][DTYPE_COUNT];
    kept_kernel *kept = &kernels[device_of(x)->index][dtype_of(x)];
    if (*kept) return *kept;
    char slots[32], threads[32];
    snprintf(slots, sizeof slots, "SLOTS=%d", SLOTS);
    snprintf(threads, sizeof threads, "THREADS=%d", COUNTING_THREADS);
    return compile_into(kept, device_of(x), embedded_count_bins_cu, "count_bins",
                        (const char *[]){types[dtype_of(x)], slots, threads, NULL});
}

bool cuda_counting_pays(const tp_array *x, int64_t bins) {
    return device_of(x)->backend == &cuda_backend && !is_taped(x) && bins && bins <= SLOTS &&
           x->size >= FEWEST_COUNTED && index_dtype(x->size) == TP_I32;
}

tp_array *cuda_count_by_bin(tp_array *x, int64_t bins) {
    tp_device *device = device_of(x);
    int32_t few = (int32_t)bins;
    tp_array *counts = tp_zeros(device, TP_I32, 1, &bins);
    tp_arg args[] = {tp_arg_array(NULL, tp_ascontiguousarray(x)),
                     tp_arg_bytes(NULL, &x->size, sizeof x->size),
                     tp_arg_bytes(NULL, &few, sizeof few), tp_arg_array(NULL, counts)};
    tp_launch_options grid = {
        .groups = {GROUPS_PER_UNIT * (uint64_t)device->facts.info.compute_units},
        .group = {COUNTING_THREADS}};
    return tp_launch(counting_kernel(x), args, COUNT(args), &grid) ? NULL : counts;
}
