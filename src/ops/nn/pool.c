// Pooling, as a reduction of a view that has an axis for each of the window's.
#include "ops/nn/sliding.h"

#include <inttypes.h>
#include <math.h>

typedef tp_array *reduction(tp_array *x, const tp_reduce_options *options);

static tp_array *pooled(const char *name, reduction *reduce, double fill, tp_array *x,
                        const int64_t *size, const tp_pool_options *options) {
    if (cast_to_floats(name, 1, &x) || check_image(name, x)) return NULL;
    if (!size) return FAIL_NULL(TP_ERROR_VALUE, "%s: the size is NULL", name);
    tp_pool_options o = options ? *options : (tp_pool_options){0};
    int count = x->rank - 2, window_axes[TP_MAX_SPACE_AXES];
    sliding along[TP_MAX_SPACE_AXES];
    int64_t padding[TP_MAX_SPACE_AXES + 2] = {0}, all_padding = 0;
    for (int axis = 0; axis < count; axis++) {
        int64_t stride = o.stride[axis] ? o.stride[axis] : size[axis];
        along[axis] = (sliding){size[axis], stride, o.padding[axis], .dilation = 1};
        if (count_places(name, x, axis, &along[axis])) return NULL;
        if (o.padding[axis] >= size[axis])
            return FAIL_NULL(TP_ERROR_VALUE,
                             "%s: padding of %" PRId64 " would fill a window of size %" PRId64,
                             name, o.padding[axis], size[axis]);
        padding[1 + axis] = o.padding[axis];
        all_padding += o.padding[axis];
        window_axes[axis] = x->rank + axis;
    }
    tp_array *windows =
        all_padding ? tp_pad(x, padding, padding, TP_PAD_CONSTANT, tp_float(fill)) : x;
    for (int axis = 0; axis < count; axis++) {
        const sliding *s = &along[axis];
        windows = tp_sliding_window(windows, 1 + axis, s->size);
        windows = tp_slice(windows, 1 + axis, 0, s->places * s->stride, s->stride);
    }
    return reduce(windows, &(tp_reduce_options){.axes = window_axes, .count = count});
}

tp_array *tp_max_pool(tp_array *x, const int64_t *size, const tp_pool_options *options) {
    RETURN_SCOPED(pooled("max_pool", tp_max, -INFINITY, x, size, options));
}

tp_array *tp_avg_pool(tp_array *x, const int64_t *size, const tp_pool_options *options) {
    RETURN_SCOPED(pooled("avg_pool", tp_mean, 0, x, size, options));
}
