// Counting integers, and summing weights by them.
#include "ops/call/library.h"
#include "ops/ops.h"

// The copies of the bins stay in a GPU's cache, and cost little beside reading x.
enum { MOST_SUMS = 1 << 20, ELEMENTS_PER_SUM = 16, CPU_COPIES = 16, CPU_RUN = 1 << 15 };

static int64_t copies_for(const tp_array *x, int64_t bins) {
    int64_t most = min64(x->size / ELEMENTS_PER_SUM, MOST_SUMS) / bins;
    if (is_cpu(device_of(x))) most = min64(min64(most, CPU_COPIES), x->size / CPU_RUN);
    return (int64_t)1 << max64(ceil_log2((uint64_t)most + 1) - 1, 0);
}

static tp_array *sum_by_bin(tp_array *x, tp_array *weights, tp_dtype dtype, int64_t bins) {
    tp_device *device = device_of(x);
    if (!x->size) return tp_zeros(device, dtype, 1, &bins);
    tp_array *sums = tp_zeros(device, dtype, 2, (int64_t[]){copies_for(x, bins), bins});
    if (!sums) return NULL;
    weights = tp_broadcast_to(as_dtype_on(device, weights, dtype_of(sums)), 1, x->shape);
    if (call_library(is_cpu(device) ? KERNEL_bin_in_turn : KERNEL_bin_at_once,
                     ARGUMENTS(TENSOR(x), TENSOR(weights), TENSOR(sums)), NULL))
        return NULL;
    return tp_sum(sums, TP_AXIS(0));
}

static tp_array *bincount(tp_array *x, tp_array *weights, int64_t length) {
    if (!x || !weights) return failure_null();
    if (is_inexact(dtype_of(x)) || weights->paired)
        return FAIL_NULL(TP_ERROR_TYPE, "bincount takes integers, and real weights");
    if (x->rank != 1 || (!weights->weak && (weights->rank != 1 || weights->size != x->size)))
        return FAIL_NULL(TP_ERROR_VALUE, "bincount takes a vector, and a weight for each element");
    if (check_on("bincount", device_of(x), weights)) return NULL;
    // Seen as unsigned, a negative element is the greatest, so one pass finds both.
    int64_t most = -1;
    if (x->size && tp_item_int(tp_astype(tp_max(as_dtype(x, TP_U64), NULL), TP_I64), &most))
        return NULL;
    if ((x->size && most < 0) || length < 0 || most == INT64_MAX)
        return FAIL_NULL(TP_ERROR_VALUE, "bincount: an element or the length is out of range");
    length = max64(length, most + 1);
    if (!weights->weak || weights->bits != 1) return sum_by_bin(x, weights, TP_NO_DTYPE, length);
    // Every device has atomics of 32 bits.
    return as_dtype(sum_by_bin(x, weights, x->size <= INT32_MAX ? TP_I32 : TP_I64, length), TP_I64);
}

tp_array *tp_bincount(tp_array *x, tp_array *weights, int64_t least_length) {
    RETURN_SCOPED(bincount(x, weights, least_length));
}
