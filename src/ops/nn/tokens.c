// Rotary positions, and the likeliest tokens. Both are plain operations.
#include "ops/nn/nn.h"

#include <inttypes.h>
#include <math.h>

// They broadcast to all but the last axis of x.
static tp_array *positions_of(const tp_array *x, tp_array *given, tp_dtype dtype) {
    tp_array *steps = tp_arange(device_of(x), dtype, x->shape[x->rank - 2]);
    if (!given) return steps;
    if (check_on("rope", device_of(x), given) ||
        check_broadcast("rope", "array of positions", given, x->rank - 1, x->shape))
        return NULL;
    given = as_dtype_on(device_of(x), given, dtype);
    return given && !given->rank ? tp_add(steps, given) : given;
}

static tp_array *rope(tp_array *x, tp_rope_options options) {
    if (cast_to_floats("rope", 1, &x) || check_given(options.positions)) return NULL;
    if (x->rank < 2 || x->shape[x->rank - 1] % 2)
        return FAIL_NULL(TP_ERROR_VALUE,
                         "rope: x must have shape [..., tokens, d], with an even d, but has %s",
                         shape_text_of(x).chars);
    double base = options.base ? options.base : 10000;
    if (!(base > 0))
        return FAIL_NULL(TP_ERROR_VALUE, "rope: the base must be positive, not %g", base);
    tp_dtype dtype = dtype_wide(dtype_of(x));
    int64_t pairs = x->shape[x->rank - 1] / 2;
    tp_array *powers = tp_divide(tp_arange(device_of(x), dtype, pairs), tp_int(-pairs));
    tp_array *positions = tp_expand_dims(positions_of(x, options.positions, dtype), -1);
    tp_array *angles = tp_multiply(positions, tp_pow(tp_float(base), powers));
    tp_array *cosines = tp_cos(angles), *sines = tp_sin(angles), *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = options.interleaved ? tp_slice(x, -1, i, INT64_MAX, 2)
                                       : tp_slice(x, -1, i * pairs, (i + 1) * pairs, 1);
    tp_array *turned[] = {tp_subtract(tp_multiply(parts[0], cosines), tp_multiply(parts[1], sines)),
                          tp_add(tp_multiply(parts[1], cosines), tp_multiply(parts[0], sines))};
    tp_array *joined = tp_stack(2, turned, options.interleaved ? -1 : -2);
    return tp_reshape(as_dtype(joined, dtype_of(x)), x->rank, x->shape);
}

tp_array *tp_rope(tp_array *x, const tp_rope_options *options) {
    RETURN_SCOPED(rope(x, options ? *options : (tp_rope_options){0}));
}

static tp_array *top_positions(tp_array *x, int64_t k, int axis) {
    if (!x || normalise_axis("top_k", &axis, x->rank)) return failure_null();
    if (k < 0 || k > x->shape[axis])
        return FAIL_NULL(TP_ERROR_VALUE, "top_k: cannot take %" PRId64 " from axis %d of shape %s",
                         k, axis, shape_text_of(x).chars);
    if (k == 1 && !x->paired) return tp_argmax(x, TP_KEEP_AXIS(axis));
    return tp_copy(tp_slice(tp_argsort(x, axis, true), axis, 0, k, 1));
}

tp_status tp_top_k(tp_array *x, int64_t k, int axis, tp_array **values, tp_array **indices) {
    if (!values || !indices) return FAIL(TP_ERROR_VALUE, "top_k needs places for both results");
    tp_scope scope = tp_scope_open();
    *indices = scope_return(scope, top_positions(x, k, axis));
    scope = tp_scope_open();
    *values = scope_return(scope, *indices ? take_within(x, *indices, axis) : NULL);
    if (*values) return TP_OK;
    tp_release(*indices);
    *indices = NULL;
    return failure();
}
