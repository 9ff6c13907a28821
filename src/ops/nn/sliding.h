// How a window slides along each axis of an image, for convolution and pooling.
#ifndef TP_OPS_NN_SLIDING_H
#define TP_OPS_NN_SLIDING_H

#include "ops/nn/nn.h"

// At its place p, tap t of the window meets the image at p * stride + t * dilation - padding.
typedef struct sliding {
    int64_t size, stride, padding, dilation;
    int64_t places;
} sliding;

tp_status check_image(const char *name, const tp_array *x);
// Checks how a window slides along one of x's axes of space, and counts its places.
tp_status count_places(const char *name, const tp_array *x, int axis, sliding *s);

#endif
