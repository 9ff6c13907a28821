// A radix sort's pass on CUDA. It ranks keys by votes within a warp, which tiles cannot express.
#ifndef TP_OPS_TUNED_RADIX_SORT_H
#define TP_OPS_TUNED_RADIX_SORT_H

#include "ops/ops.h"

// Whether sorting keys[rows, n] by this many of their bits is faster that way than by merging.
bool cuda_radix_pays(const tp_array *keys, int bits);
// Orders each row of row-major keys stably by the 8 bits from `shift` up. It needs an open scope.
tp_status cuda_radix_pass(tp_array *from, tp_array *to, int shift);

#endif
