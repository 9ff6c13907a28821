#include "ops/nn/sliding.h"

#include <inttypes.h>

// Kernels count along an axis in 32 bits.
enum { LONGEST_AXIS = 1 << 30 };

tp_status check_image(const char *name, const tp_array *x) {
    if (x->rank >= 3 && x->rank <= TP_MAX_SPACE_AXES + 2) return TP_OK;
    return FAIL(TP_ERROR_VALUE,
                "%s: x must have shape [n, *space, c], with one to three axes of space, but has %s",
                name, shape_text_of(x).chars);
}

static tp_status check_within(const char *name, const char *what, int64_t value, int64_t least) {
    if (value >= least && value <= LONGEST_AXIS) return TP_OK;
    return FAIL(TP_ERROR_VALUE, "%s: %s must be from %" PRId64 " to 2^30, not %" PRId64, name, what,
                least, value);
}

tp_status count_places(const char *name, const tp_array *x, int axis, sliding *s) {
    TRY(check_within(name, "a window's size", s->size, 1));
    TRY(check_within(name, "a stride", s->stride, 1));
    TRY(check_within(name, "padding", s->padding, 0));
    TRY(check_within(name, "a dilation", s->dilation, 1));
    int64_t padded = x->shape[1 + axis] + 2 * s->padding, reach = (s->size - 1) * s->dilation + 1;
    TRY(check_within(name, "an axis with its padding", padded, 0));
    if (reach > padded)
        return FAIL(TP_ERROR_VALUE,
                    "%s: a window that spans %" PRId64
                    " does not fit axis %d of shape %s, with padding of %" PRId64,
                    name, reach, 1 + axis, shape_text_of(x).chars, s->padding);
    s->places = (padded - reach) / s->stride + 1;
    if (s->places == 1) s->stride = 1;
    return TP_OK;
}
