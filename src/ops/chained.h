// A product whose left operand is pending work on a vast product, as in softmax(q @ k.T) @ v. It is
// computed without storing that work. fuse/chains.h describes the chain.
//
// These functions leave what they make to the caller's scope.
#ifndef TP_OPS_CHAINED_H
#define TP_OPS_CHAINED_H

#include "fuse/chains.h"
#include "ops/ops.h"

// ---- chained.c ----

// Gives a[..., m, k] b[..., k, n] in some shape that has those elements in order. It gives NULL,
// which is no failure, if it is not such a product. `shape` is the batch's.
tp_status multiply_chain(tp_array *a, tp_array *b, tp_dtype dtype, tp_precision precision,
                         int batch_rank, const int64_t *shape, tp_array **result);

// A box of a chain's rows.
typedef struct row_strip {
    const chain *chain;
    int64_t first[MOST_ROW_AXES], count[MOST_ROW_AXES];
    tp_array *made[MOST_LINKS];
} row_strip;

row_strip all_rows_of(const chain *c);
// Records the work that gives an input on a strip. Axes along which that repeats have the size 1.
tp_array *input_on(row_strip *s, const link_input *input);
// A product's operands on a strip, with their factors: [rows..., d], and a batch of [d, n].
tp_status operands_on(row_strip *s, const chain_link *product, tp_array **a, tp_array **b);

// ---- nn/written_attention.c ----

// The chain times a batch of matrices, by attention's kernel; or NULL, which is no failure, if that
// would not give the same.
tp_status attend_to_chain(const chain *c, tp_array *values, tp_array **result);

#endif
