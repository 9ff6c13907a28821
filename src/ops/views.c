// Arrays that share their storage with another.
#include "ops/ops.h"

tp_array *tp_slice(tp_array *x, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!x || normalise_axis("slice", &axis, x->rank)) return failure_null();
    tp_array view;
    copy_view(&view, x);
    return slice_view(&view, axis, start, stop, step) ? NULL : finish_view(&view);
}

tp_array *tp_select(tp_array *x, int axis, int64_t index) {
    if (!x || normalise_axis("select", &axis, x->rank)) return failure_null();
    tp_array view;
    copy_view(&view, x);
    return select_view(&view, axis, index) ? NULL : finish_view(&view);
}

tp_array *tp_expand_dims(tp_array *x, int axis) {
    if (!x || normalise_axis("expand_dims", &axis, x->rank + 1)) return failure_null();
    tp_array view;
    copy_view(&view, x);
    return insert_axis(&view, axis, 1, 0) ? NULL : finish_view(&view);
}

tp_array *tp_permute_dims(tp_array *x, int count, const int *axes) {
    if (!x) return failure_null();
    if (count != x->rank || (count && !axes))
        return FAIL_NULL(TP_ERROR_VALUE, "permute_dims: an array of shape %s needs %d axes, not %d",
                         shape_text_of(x).chars, x->rank, count);
    tp_array view;
    copy_view(&view, x);
    uint32_t mask;
    if (axis_mask("permute_dims", count, count, axes, &mask)) return NULL;
    for (int i = 0; i < count; i++) {
        int axis = axes[i] < 0 ? axes[i] + count : axes[i];
        view.shape[i] = x->shape[axis];
        view.strides[i] = x->strides[axis];
    }
    return finish_view(&view);
}

tp_array *tp_matrix_transpose(tp_array *x) {
    if (!x) return failure_null();
    if (x->rank < 2)
        return FAIL_NULL(TP_ERROR_VALUE, "matrix_transpose: the shape %s has fewer than two axes",
                         shape_text_of(x).chars);
    int axes[TP_MAX_RANK];
    for (int i = 0; i < x->rank; i++) axes[i] = i < x->rank - 2 ? i : 2 * x->rank - 3 - i;
    return tp_permute_dims(x, x->rank, axes);
}

tp_array *tp_broadcast_to(tp_array *x, int rank, const int64_t *shape) {
    if (!x || check_shape(dtype_of(x), rank, shape)) return failure_null();
    bool fits = rank >= x->rank;
    for (int i = 1; fits && i <= x->rank; i++)
        fits = x->shape[x->rank - i] == 1 || x->shape[x->rank - i] == shape[rank - i];
    if (!fits)
        return FAIL_NULL(TP_ERROR_VALUE, "cannot broadcast the shape %s to %s",
                         shape_text_of(x).chars, describe_shape(rank, shape).chars);
    tp_array view = {.storage = x->storage,
                     .offset = x->offset,
                     .rank = rank,
                     .read_only = true,
                     .paired = x->paired};
    for (int axis = 0; axis < rank; axis++) view.shape[axis] = shape[axis];
    broadcast_strides(x, rank, shape, view.strides);
    return finish_view(&view);
}

// Deals x's elements out to the view's axes, from the last. An axis may cross from one of x's to
// the next only where those two lie end to end.
static bool find_strides(const tp_array *x, tp_array *view) {
    int own = x->rank;
    int64_t left = 1, stride = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        while (left % view->shape[axis] && own > 0) {
            if (x->shape[--own] == 1) continue;
            if (left > 1 && x->strides[own] != stride * left) return false;
            if (left == 1) stride = x->strides[own];
            left *= x->shape[own];
        }
        view->strides[axis] = stride;
        stride *= view->shape[axis];
        left /= view->shape[axis];
    }
    return true;
}

static tp_status complete_shape(const tp_array *x, int rank, const int64_t *shape, int64_t *full) {
    int unknown = -1;
    for (int axis = 0; shape && axis < min64(rank, TP_MAX_RANK); axis++) {
        if (shape[axis] == -1 && unknown >= 0)
            return FAIL(TP_ERROR_VALUE, "reshape: only one size can be -1");
        if (shape[axis] == -1) unknown = axis;
        full[axis] = axis == unknown ? 1 : shape[axis];
    }
    TRY(check_shape(dtype_of(x), rank, shape ? full : NULL));
    int64_t known = product(rank, full);
    if (unknown >= 0 ? !known || x->size % known : known != x->size)
        return FAIL(TP_ERROR_VALUE, "cannot reshape an array of shape %s to %s",
                    shape_text_of(x).chars, describe_shape(rank, shape).chars);
    if (unknown >= 0) full[unknown] = x->size / known;
    return TP_OK;
}

tp_array *tp_reshape(tp_array *x, int rank, const int64_t *shape) {
    int64_t full[TP_MAX_RANK] = {0};
    if (!x || complete_shape(x, rank, shape, full)) return failure_null();
    tp_array view;
    view_whole(&view, x->storage, rank, full);
    view.offset = x->offset;
    view.read_only = x->read_only;
    view.paired = x->paired;
    if (!x->size || find_strides(x, &view)) return finish_view(&view);
    RETURN_SCOPED(tp_reshape(tp_copy(x), rank, full));
}

tp_array *tp_as_strided(tp_array *x, int64_t offset, int rank, const int64_t *shape,
                        const int64_t *strides) {
    if (!x || check_shape(dtype_of(x), rank, shape) || tp_eval(x)) return failure_null();
    if (rank && !strides) return FAIL_NULL(TP_ERROR_VALUE, "the strides are NULL");
    tp_array view;
    copy_view(&view, x);
    view.rank = rank;
    int128 lowest = (int128)x->offset + offset, highest = lowest;
    for (int axis = 0; axis < rank; axis++) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = shape[axis] > 1 ? strides[axis] : 0;
        int128 travel = (int128)view.strides[axis] * (shape[axis] - 1);
        if (travel < 0)
            lowest += travel;
        else
            highest += travel;
    }
    int64_t size = (int64_t)x->storage->buffer->size / dtype_bytes(dtype_of(x));
    if (product(rank, shape) && (lowest < 0 || highest >= size))
        return FAIL_NULL(TP_ERROR_VALUE, "as_strided: the view would leave the array's memory");
    view.offset = product(rank, shape) ? x->offset + offset : 0;
    view.read_only |= may_repeat_elements(&view);
    return finish_view(&view);
}
