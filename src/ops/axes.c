// Views that move, drop, reverse or combine axes, and views of the parts of complex numbers.
#include "ops/ops.h"

#include <inttypes.h>

tp_array *tp_moveaxis(tp_array *x, int count, const int *from, const int *to) {
    uint32_t moved, taken;
    if (x && count && (!from || !to)) return FAIL_NULL(TP_ERROR_VALUE, "moveaxis: no axes");
    if (!x || axis_mask("moveaxis", x->rank, count, from, &moved) ||
        axis_mask("moveaxis", x->rank, count, to, &taken))
        return failure_null();
    if (count < 1) return itself(x);
    int axes[TP_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) axes[to[i] < 0 ? to[i] + x->rank : to[i]] = from[i];
    for (int axis = 0, next = 0; axis < x->rank; axis++) {
        if (taken >> axis & 1) continue;
        while (moved >> next & 1) next++;
        axes[axis] = next++;
    }
    return tp_permute_dims(x, x->rank, axes);
}

tp_array *tp_squeeze(tp_array *x, int count, const int *axes) {
    uint32_t mask;
    if (!x || axis_mask("squeeze", x->rank, count, axes, &mask)) return failure_null();
    tp_array view;
    copy_view(&view, x);
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (!(mask >> axis & 1)) continue;
        if (x->shape[axis] == 1)
            drop_axis(&view, axis);
        else if (axes)
            return FAIL_NULL(TP_ERROR_VALUE, "squeeze: axis %d of the shape %s is not of size 1",
                             axis, shape_text_of(x).chars);
    }
    return finish_view(&view);
}

tp_array *tp_flip(tp_array *x, int count, const int *axes) {
    uint32_t mask;
    if (!x || axis_mask("flip", x->rank, count, axes, &mask)) return failure_null();
    tp_array view;
    copy_view(&view, x);
    for (int axis = 0; axis < x->rank; axis++)
        if (mask >> axis & 1) slice_view(&view, axis, INT64_MAX, INT64_MIN, -1);
    return finish_view(&view);
}

tp_array *tp_diagonal(tp_array *x, int64_t k, int first_axis, int second_axis) {
    if (!x || normalise_axis("diagonal", &first_axis, x->rank) ||
        normalise_axis("diagonal", &second_axis, x->rank))
        return failure_null();
    if (first_axis == second_axis)
        return FAIL_NULL(TP_ERROR_VALUE, "diagonal: the two axes must differ");
    tp_array view;
    copy_view(&view, x);
    slice_view(&view, k < 0 ? first_axis : second_axis, abs64(max64(k, -INT64_MAX)), INT64_MAX, 1);
    int64_t size = min64(view.shape[first_axis], view.shape[second_axis]);
    drop_axis(&view, (int)max64(first_axis, second_axis));
    drop_axis(&view, (int)min64(first_axis, second_axis));
    insert_axis(&view, view.rank, size, x->strides[first_axis] + x->strides[second_axis]);
    return finish_view(&view);
}

tp_array *tp_sliding_window(tp_array *x, int axis, int64_t size) {
    if (!x || normalise_axis("sliding_window", &axis, x->rank)) return failure_null();
    if (size < 0 || size > x->shape[axis])
        return FAIL_NULL(TP_ERROR_VALUE, "a window of %" PRId64 " does not fit axis %d of %s", size,
                         axis, shape_text_of(x).chars);
    tp_array view;
    copy_view(&view, x);
    view.read_only = true;
    view.shape[axis] -= size - 1;
    return insert_axis(&view, x->rank, size, x->strides[axis]) ||
                   check_shape(dtype_of(x), view.rank, view.shape)
               ? NULL
               : finish_view(&view);
}

// ---- Parts ----

static tp_array real_parts(const tp_array *x) {
    tp_array view;
    view_reals(&view, x);
    view.rank--;
    return view;
}

tp_array *as_reals(tp_array *x) {
    if (!x || !x->paired) return x;
    tp_array view;
    view_reals(&view, x);
    return finish_view(&view);
}

tp_array *as_complex(tp_array *reals) {
    if (!reals) return NULL;
    tp_array view = view_of(reals);
    view.paired = true;
    view.rank--;
    view.offset /= 2;
    for (int axis = 0; axis < view.rank; axis++) view.strides[axis] /= 2;
    return finish_view(&view);
}

tp_array *tp_real(tp_array *x) {
    if (!x || !x->paired) return itself(x);
    if (x->weak) return tp_float(weak_value(x));
    tp_array view = real_parts(x);
    return finish_view(&view);
}

tp_array *tp_imag(tp_array *x) {
    if (!x) return failure_null();
    if (x->weak) return x->paired ? weak_number(TP_F64, x->imaginary) : tp_bool(false);
    if (!x->paired)
        RETURN_SCOPED(
            tp_broadcast_to(tp_zeros(device_of(x), dtype_of(x), 0, NULL), x->rank, x->shape));
    tp_array view = real_parts(x);
    view.offset++;
    return finish_view(&view);
}

bool as_one_axis(const tp_array *view, int first, int end, int64_t *size, int64_t *stride) {
    *size = 1;
    *stride = 1;
    for (int axis = end - 1; axis >= first; axis--) {
        if (view->shape[axis] == 1) continue;
        if (*size == 1) *stride = view->strides[axis];
        if (view->strides[axis] != *stride * *size) return false;
        *size *= view->shape[axis];
    }
    return true;
}
