// Array handles.
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

tp_array *scope_return(tp_scope scope, tp_array *x) {
    tp_retain(x);
    tp_scope_close(scope);
    return scope_adopt(x);
}

tp_status check_shape(tp_dtype dtype, int rank, const int64_t *shape) {
    if (!is_array_dtype(dtype)) return FAIL(TP_ERROR_TYPE, "%d is no element type", dtype);
    int most = TP_MAX_RANK - is_complex(dtype);
    if (rank < 0 || rank > most)
        return FAIL(TP_ERROR_VALUE, "an array of %s may have %d axes at most, not %d",
                    tp_dtype_name(dtype), most, rank);
    if (rank && !shape) return FAIL(TP_ERROR_VALUE, "the shape is NULL");
    int64_t bytes = dtype_bytes(dtype);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return FAIL(TP_ERROR_VALUE, "the shape %s has a negative size",
                        describe_shape(rank, shape).chars);
        if (__builtin_mul_overflow(bytes, max64(shape[axis], 1), &bytes))
            return FAIL(TP_ERROR_VALUE,
                        "an array of shape %s is too big: its bytes overflow 64 bits",
                        describe_shape(rank, shape).chars);
    }
    return TP_OK;
}

void view_whole(tp_array *view, storage *s, int rank, const int64_t *shape) {
    view->storage = s;
    view->offset = 0;
    view->size = 1;
    view->rank = rank;
    view->read_only = view->paired = view->weak = false;
    for (int64_t axis = rank - 1, step = 1; axis >= 0; step *= max64(shape[axis--], 1)) {
        view->size *= view->shape[axis] = shape[axis];
        view->strides[axis] = step;
    }
}

static void destroy(void *handle) {
    storage_release(((tp_array *)handle)->storage);
    free(handle);
}

tp_array *array_adopting(const tp_array *view) {
    tp_array *x = allocate(sizeof *x);
    if (!x) {
        storage_release(view->storage);
        return NULL;
    }
    memcpy(x, view, offsetof(tp_array, shape));
    for (int axis = 0; axis < view->rank; axis++) {
        x->shape[axis] = view->shape[axis];
        x->strides[axis] = view->strides[axis];
    }
    object_init(&x->object, destroy);
    return scope_adopt(x);
}

tp_array *array_sharing(const tp_array *view) {
    storage_retain(view->storage);
    return array_adopting(view);
}

bool tp_same_storage(const tp_array *x, const tp_array *y) {
    return x && y && x->storage == y->storage;
}

tp_array *tp_read_only(tp_array *x) {
    if (!x) return failure_null();
    tp_array view = view_of(x);
    view.read_only = true;
    return finish_view(&view);
}

tp_device *tp_array_device(const tp_array *x) { return x ? device_of(x) : failure_null(); }
tp_dtype tp_array_dtype(const tp_array *x) { return x ? dtype_of(x) : TP_NO_DTYPE; }
int tp_array_rank(const tp_array *x) { return x ? x->rank : 0; }
int64_t tp_array_size(const tp_array *x) { return x ? x->size : 0; }
const int64_t *tp_array_shape(const tp_array *x) { return x ? x->shape : NULL; }
const int64_t *tp_array_strides(const tp_array *x) { return x ? x->strides : NULL; }
