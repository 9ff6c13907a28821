// The order in which the CPU adds up small work, whether it is eager, interpreted or compiled.
//
// Terms go by turns to some *lanes*, which start afresh for each *block* and are then added to the
// lanes' totals. Those are folded in halves. The last few terms, which would not fill the lanes,
// are added up by themselves, and come last. That order suits vectors along the terms and across
// the results alike, so a loop nest may take either.
#ifndef TP_FUSE_HOST_REDUCE_H
#define TP_FUSE_HOST_REDUCE_H

#include "tile/elementwise.h"

enum { REDUCTION_LANES = 8, REDUCTION_BLOCK = 128 };

// Reduces `length` rows of `width` elements to one. `to` has room for half of the rows and one
// more, and may be `from`. The type is not f16 or bf16.
void reduce_on_host(function fn, tp_dtype dtype, void *to, const void *from, int64_t width,
                    int64_t length);

#endif
