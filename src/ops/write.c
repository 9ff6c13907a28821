// Writing to arrays in place.
#include "ops/ops.h"

tp_status check_writable(const tp_array *x) {
    if (!x->read_only) return TP_OK;
    return FAIL(TP_ERROR_VALUE, "this array is read-only, as broadcasts, windows and scalars are; "
                                "write to a copy");
}

static bool same_view(const tp_array *a, const tp_array *b) {
    bool same = a->storage == b->storage && a->offset == b->offset && a->paired == b->paired;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->shape[axis] == 1 || a->strides[axis] == b->strides[axis];
    return same;
}

tp_array *value_for(const tp_array *x, tp_array *value, int rank, const int64_t *shape) {
    if (!value) return failure_null();
    if (value->weak) {
        value = tp_full(device_of(x), dtype_of(x), 0, NULL, value);
    } else if (device_of(value) != device_of(x)) {
        return FAIL_NULL(TP_ERROR_VALUE,
                         "cannot write an array on %s to one on %s; move it with to_device",
                         device_of(value)->id, device_of(x)->id);
    } else if (value->paired != x->paired) {
        value = tp_astype(value, dtype_of(x));
    }
    while (value && value->rank > rank && value->shape[0] == 1) value = tp_select(value, 0, 0);
    if (value && has_shape(value, rank, shape)) return value;
    return tp_broadcast_to(value, rank, shape);
}

tp_status store(tp_array *x, tp_array *value) {
    tp_array *from = x ? value_for(x, value, x->rank, x->shape) : NULL;
    if (from && same_view(x, from)) return TP_OK;
    if (from && arrays_overlap(x, from)) {
        from = value_for(x, tp_copy(value), x->rank, x->shape);
        TRY(tp_eval(from));
    }
    from = as_reals(from);
    x = as_reals(x);
    return x && from ? write_view(x, from) : failure();
}

tp_status tp_assign(tp_array *x, tp_array *value) {
    if (!x || !value) return failure();
    TRY(check_writable(x));
    tp_scope scope = tp_scope_open();
    return scope_finish(scope, store(x, value));
}

static tp_status store_result(tp_array *x, tp_array *result) {
    if (!result) return failure();
    if (!same_kind_cast(dtype_of(result), dtype_of(x)))
        return FAIL(TP_ERROR_TYPE,
                    "a result of type %s cannot be written in place to an array of %s",
                    tp_dtype_name(dtype_of(result)), tp_dtype_name(dtype_of(x)));
    if (result->rank != x->rank || result->size != x->size)
        return FAIL(TP_ERROR_VALUE,
                    "a result of shape %s cannot be written in place to an array of shape %s",
                    shape_text_of(result).chars, shape_text_of(x).chars);
    if (dtype_of(result) == dtype_of(x)) return store(x, result);
    // While an array views the result, it would have to be stored before x changes.
    tp_array *cast = tp_astype(result, dtype_of(x));
    tp_release(result);
    return store(x, cast);
}

tp_status tp_update(tp_array *x, tp_array *(*operation)(tp_array *, tp_array *), tp_array *value) {
    if (!x || !operation || !value) return failure();
    TRY(check_writable(x));
    tp_scope scope = tp_scope_open();
    tp_array *result = operation(x, value);
    return scope_finish(scope,
                        store_result(x, result == value || result == x ? tp_copy(result) : result));
}
