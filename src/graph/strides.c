// The arithmetic of shapes and strides, from which views are made.
#include "graph/array.h"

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
    if (*axis < -rank || *axis >= rank) {
        set_error(TP_ERROR_INDEX, "%s: axis %d is out of bounds for an array of rank %d", operation,
                  *axis, rank);
        return blame_axis();
    }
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
void copy_view(tp_array *view, const tp_array *x) {
    view->storage = x->storage;
    view->offset = x->offset;
    view->size = x->size;
    view->rank = x->rank;
    view->read_only = x->read_only;
    view->paired = x->paired;
    view->weak = false;
    for (int axis = 0; axis < x->rank; axis++) {
        view->shape[axis] = x->shape[axis];
        view->strides[axis] = x->strides[axis];
    }
}

void view_reals(tp_array *view, const tp_array *x) {
    copy_view(view, x);
    if (!x->paired) return;
    view->paired = false;
    view->offset *= 2;
    view->size *= 2;
    for (int axis = 0; axis < x->rank; axis++) view->strides[axis] *= 2;
    insert_axis(view, x->rank, 2, 1);
}

tp_array *settle_view(tp_array *view) {
    if (view->paired && check_shape(dtype_of(view), view->rank, view->shape)) return NULL;
    view->size = product(view->rank, view->shape);
    if (!view->size) view->offset = 0;
    return view;
}

tp_array *finish_view(tp_array *view) { return settle_view(view) ? array_sharing(view) : NULL; }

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
