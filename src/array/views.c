// Arrays that share their storage with another.
#include "array/array.h"

bool is_row_major(const tp_array *x) {
    for (int64_t axis = x->rank - 1, step = 1; axis >= 0 && x->size; step *= x->shape[axis--])
        if (x->shape[axis] != 1 && x->strides[axis] != step) return false;
    return true;
}

bool broadcast_shapes_into(int *rank, int64_t *shape, int other_rank, const int64_t *other) {
    int longer = (int)max64(*rank, other_rank);
    for (int i = 1; i <= longer; i++) {
        int64_t a = i <= *rank ? shape[*rank - i] : 1,
                b = i <= other_rank ? other[other_rank - i] : 1;
        if (a != b && a != 1 && b != 1) return false;
        shape[longer - i] = a == 1 ? b : a;
    }
    *rank = longer;
    return true;
}

void broadcast_strides(const tp_array *x, int rank, const int64_t *shape, int64_t *strides) {
    for (int axis = 0, own = x->rank - rank; axis < rank; axis++, own++)
        strides[axis] = own >= 0 && x->shape[own] == shape[axis] ? x->strides[own] : 0;
}

tp_status normalise_axis(const char *operation, int *axis, int rank) {
    if (*axis < -rank || *axis >= rank)
        return FAIL(TP_ERROR_INDEX, "%s: axis %d is out of bounds for an array of rank %d",
                    operation, *axis, rank);
    if (*axis < 0) *axis += rank;
    return TP_OK;
}

tp_status axis_mask(const char *operation, int rank, int count, const int *axes, uint32_t *mask) {
    *mask = axes ? 0 : (uint32_t)(((uint64_t)1 << rank) - 1);
    for (int i = 0; axes && i < count; i++) {
        int axis = axes[i];
        TRY(normalise_axis(operation, &axis, rank));
        if (*mask >> axis & 1)
            return FAIL(TP_ERROR_VALUE, "%s: axis %d is repeated", operation, axis);
        *mask |= 1u << axis;
    }
    return TP_OK;
}

// The count in a handle changes under other threads, so it is not copied.
tp_array view_of(const tp_array *x) {
    tp_array view = {.storage = x->storage,
                     .offset = x->offset,
                     .rank = x->rank,
                     .read_only = x->read_only,
                     .paired = x->paired};
    for (int axis = 0; axis < x->rank; axis++) {
        view.shape[axis] = x->shape[axis];
        view.strides[axis] = x->strides[axis];
    }
    return view;
}

tp_array *finish_view(tp_array *view) {
    if (view->paired && check_shape(dtype_of(view), view->rank, view->shape)) return NULL;
    view->size = product(view->rank, view->shape);
    if (!view->size) view->offset = 0;
    return array_sharing(view);
}

static int64_t clip_index(int64_t index, int64_t size, bool backwards) {
    if (index < 0) index += size;
    return max64(-backwards, min64(index, size - backwards));
}

tp_status slice_view(tp_array *view, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!step) return FAIL(TP_ERROR_VALUE, "slice: the step cannot be zero");
    start = clip_index(start, view->shape[axis], step < 0);
    stop = clip_index(stop, view->shape[axis], step < 0);
    int64_t distance = step < 0 ? start - stop : stop - start;
    view->shape[axis] = distance > 0 ? ceil_div64(distance, abs64(max64(step, -INT64_MAX))) : 0;
    if (view->shape[axis]) view->offset += start * view->strides[axis];
    if (view->shape[axis] > 1) view->strides[axis] *= step;
    return TP_OK;
}

void drop_axis(tp_array *view, int axis) {
    for (view->rank--; axis < view->rank; axis++) {
        view->shape[axis] = view->shape[axis + 1];
        view->strides[axis] = view->strides[axis + 1];
    }
}

tp_status select_view(tp_array *view, int axis, int64_t index) {
    int64_t size = view->shape[axis];
    if (index < -size || index >= size) return out_of_bounds(index, size);
    view->offset += (index < 0 ? index + size : index) * view->strides[axis];
    drop_axis(view, axis);
    return TP_OK;
}

tp_status insert_axis(tp_array *view, int axis, int64_t size, int64_t stride) {
    if (view->rank == TP_MAX_RANK)
        return FAIL(TP_ERROR_VALUE, "an array may have %d axes at most", TP_MAX_RANK);
    for (int later = view->rank++; later > axis; later--) {
        view->shape[later] = view->shape[later - 1];
        view->strides[later] = view->strides[later - 1];
    }
    view->shape[axis] = size;
    view->strides[axis] = stride;
    return TP_OK;
}

tp_array *tp_slice(tp_array *x, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!x || normalise_axis("slice", &axis, x->rank)) return failure_null();
    tp_array view = view_of(x);
    return slice_view(&view, axis, start, stop, step) ? NULL : finish_view(&view);
}

tp_array *tp_select(tp_array *x, int axis, int64_t index) {
    if (!x || normalise_axis("select", &axis, x->rank)) return failure_null();
    tp_array view = view_of(x);
    return select_view(&view, axis, index) ? NULL : finish_view(&view);
}

tp_array *tp_expand_dims(tp_array *x, int axis) {
    if (!x || normalise_axis("expand_dims", &axis, x->rank + 1)) return failure_null();
    tp_array view = view_of(x);
    return insert_axis(&view, axis, 1, 0) ? NULL : finish_view(&view);
}

tp_array *tp_permute_dims(tp_array *x, int count, const int *axes) {
    if (!x) return failure_null();
    if (count != x->rank || (count && !axes))
        return FAIL_NULL(TP_ERROR_VALUE, "permute_dims: an array of shape %s needs %d axes, not %d",
                         shape_text_of(x).chars, x->rank, count);
    tp_array view = view_of(x);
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
