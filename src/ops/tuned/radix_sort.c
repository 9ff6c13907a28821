#include "ops/tuned/radix_sort.h"

#include "embedded.h"

#include <stdio.h>

enum { DIGITS = 256, TILE_BYTES = 32 << 10 };
typedef enum stage { COUNTING, DEALING, STAGES } stage;

static int tile_length(const tp_array *keys) { return TILE_BYTES / dtype_bytes(dtype_of(keys)); }

static tp_native_kernel *kernel_for(const tp_array *keys, stage which) {
    static _Atomic(tp_native_kernel *) kernels[MAX_DEVICES][2][STAGES];
    bool wide = dtype_of(keys) == TP_U64;
    _Atomic(tp_native_kernel *) *kept = &kernels[device_of(keys)->index][wide][which];
    if (*kept) return *kept;
    char tile[32];
    snprintf(tile, sizeof tile, "TILE=%d", tile_length(keys));
    const char *defines[] = {wide ? "Key=size_t" : "Key=unsigned", tile, NULL};
    tp_module *module = tp_compile(device_of(keys), embedded_radix_sort_cu,
                                   &(tp_compile_options){.file = "<library>", .defines = defines});
    tp_native_kernel *none = NULL,
                     *made = tp_module_kernel(
                         module, which == COUNTING ? "count_digits" : "deal_digits", NULL, 0);
    tp_release(module);
    if (made) made->label.is_safe = true;
    if (!atomic_compare_exchange_strong(kept, &none, made)) tp_release(made);
    return *kept;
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
