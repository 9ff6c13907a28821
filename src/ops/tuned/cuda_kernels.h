// Kernels in CUDA C, for what tiles cannot express: votes within a warp, and atomics in shared
// memory. These functions need an open scope.
#ifndef TP_OPS_TUNED_CUDA_KERNELS_H
#define TP_OPS_TUNED_CUDA_KERNELS_H

#include "ops/ops.h"

// Whether sorting keys[rows, n] by this many of their bits is faster by passes than by merging.
bool cuda_radix_pays(const tp_array *keys, int bits);
// Orders each row of row-major keys stably by the 8 bits from `shift` up.
tp_status cuda_radix_pass(tp_array *from, tp_array *to, int shift);

// Whether so many values as x has are counted faster by the next function than by the tile kernel.
// The bins' numbers then fit an i16.
bool cuda_counting_pays(const tp_array *x, int64_t bins);
// As count_by_bin.
tp_array *cuda_count_by_bin(tp_array *x, int64_t bins);

#endif
