// Float32 products on tensor cores. kernels/split_matmul.tile explains the method.
#include "array/library.h"
#include "array/tuned/tuned.h"

static tp_status run(library_kernel which, int count, tp_array *const *arrays, tp_array **outputs) {
    tp_arg args[8];
    for (int i = 0; i < count; i++) args[i] = tp_arg_array(NULL, arrays[i]);
    return call_library(which, args, count, outputs);
}

// Gives the high part, the low part and the facts of x[batch, rows, k].
static tp_status split(tp_array *x, tp_array *parts[3]) {
    if (!x) return failure();
    tp_array *facts = parts[2] =
        tp_zeros(device_of(x), TP_U32, 3, (int64_t[]){x->shape[0], 2, x->shape[1]});
    TRY(run(KERNEL_measure, 2, (tp_array *[]){x, facts}, NULL));
    return run(KERNEL_split, 3, (tp_array *[]){x, tp_select(facts, 1, 0), tp_select(facts, 1, 1)},
               parts);
}

static tp_status multiply(tp_array *a, tp_array *b, tp_array *c) {
    tp_array *operands[7] = {[6] = c}, *results[2];
    TRY(split(a, operands));
    TRY(split(tp_matrix_transpose(b), operands + 3));
    TRY(run(KERNEL_multiply, COUNT(operands), operands, results));
    return run(KERNEL_repair, 4, (tp_array *[]){a, b, results[1], c}, NULL);
}

// Splitting costs in proportion to the operands, and the launches a fixed time.
static bool pays(const tp_array *a, const tp_array *c) {
    int64_t m = c->shape[1], n = c->shape[2], k = a->shape[2];
    return m * n >= 256 * (m + n) && k >= 256 && c->size >= 1 << 20 &&
           c->size >= ((int64_t)1 << 31) / k;
}

// The parts take as much memory as the operands. Where that cannot be had, it declines.
tp_status split_matmul(tp_array *a, tp_array *b, tp_array *c, bool *done) {
    if (dtype_of(c) != TP_F32 || !device_of(c)->facts.target.matrix_bytes || !pays(a, c))
        return TP_OK;
    tp_scope scope = tp_scope_open();
    tp_status status = scope_finish(scope, multiply(a, b, c));
    *done = !status;
    return status == TP_ERROR_MEMORY ? TP_OK : status;
}
