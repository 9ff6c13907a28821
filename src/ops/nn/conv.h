// Convolution.
//
// It ties three *members* together: the image, the taps, and the result. The sum of
// result * conv(image, taps) is linear in each, and its derivative by one member is a *contraction*
// of the other two. By the result, that is the convolution itself. By the others, it is the two
// gradients. So one rule runs all three, and they are each other's pull-backs.
//
// The rule's arrays always have three axes of space, and the image's are multiples of the strides.
#ifndef TP_OPS_NN_CONV_H
#define TP_OPS_NN_CONV_H

#include "ops/nn/sliding.h"

enum { AXES = TP_MAX_SPACE_AXES, RANK = AXES + 2, CHANNELS = RANK - 1 };
enum { IMAGE, TAPS, RESULT, MEMBERS };

typedef struct convolution {
    sliding along[AXES];
    int64_t groups;
    int64_t shapes[MEMBERS][RANK];
} convolution;

// Contracts the other two members.
tp_array *compute_member(const convolution *c, int missing, tp_array *const *members);

#endif
