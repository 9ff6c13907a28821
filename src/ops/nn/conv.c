// Convolution.
//
// It ties three *members* together: the image, the taps, and the result. The sum of
// result * conv(image, taps) is linear in each, and its derivative by one member is a *contraction*
// of the other two. By the result, that is the convolution itself. By the others, it is the two
// gradients. So one rule runs all three, and they are each other's pull-backs.
//
// The rule's arrays always have three axes of space, and the image's are multiples of the strides.
#include "ops/call/library.h"
#include "ops/nn/sliding.h"

#include <inttypes.h>

enum { AXES = TP_MAX_SPACE_AXES, RANK = AXES + 2, CHANNELS = RANK - 1 };
enum { IMAGE, TAPS, RESULT, MEMBERS };

// The rule's options. Its inputs are the members, with NULL for the one that it gives.
typedef struct convolution {
    sliding along[AXES];
    int64_t groups;
    int64_t shapes[MEMBERS][RANK];
} convolution;

// ---- Tiles ----

typedef struct tiles {
    int64_t box[1 + AXES]; // of positions: along the batch, and each axis of space
    int64_t depth, columns;
} tiles;

static int64_t boxes_in(const int64_t *extents, const int64_t *box) {
    int64_t count = 1;
    for (int axis = 0; axis <= AXES; axis++) count *= ceil_div64(extents[axis], box[axis]);
    return count;
}

// Doubles whichever side leaves the fewest boxes, and of equals the one that is last in memory.
static void choose_box(const int64_t *extents, int64_t positions, int64_t *box) {
    for (int axis = 0; axis <= AXES; axis++) box[axis] = 1;
    for (; positions > 1; positions /= 2) {
        int best = 0;
        int64_t fewest = INT64_MAX;
        for (int axis = AXES; axis >= 0; axis--) {
            box[axis] *= 2;
            int64_t count = boxes_in(extents, box);
            box[axis] /= 2;
            if (count >= fewest) continue;
            best = axis;
            fewest = count;
        }
        box[best] *= 2;
    }
}

static int64_t programs_to_fill(const tp_device *device) {
    return is_cpu(device) ? 16 : 2 * device->facts.info.compute_units;
}

// The sides of a product of tiles, [rows, inner] by [inner, columns], for extents of those kinds.
typedef struct sides {
    int64_t rows, inner, columns;
} sides;

static sides choose_sides(const tp_array *x, sides extents) {
    const tp_device *device = device_of(x);
    sides least = {1, 1, 8}, most = {64, dtype_of(x) == TP_F64 ? 16 : 32, 64};
    if (device->facts.is_software) {
        most = (sides){16, 8, 16};
    } else if (is_cpu(device)) {
        most = (sides){128, 128, 64};
    } else if (suits_tensor_cores(x)) {
        least = (sides){64, 16, 16};
        most = (sides){128, 64, 128};
    }
    return (sides){side_for(extents.rows, least.rows, most.rows),
                   side_for(extents.inner, least.inner, most.inner),
                   side_for(extents.columns, least.columns, most.columns)};
}

// For the image or the result, whose positions are the product's rows.
static tiles tiles_of_positions(const tp_array *taps, const int64_t *extents) {
    sides all = {product(1 + AXES, extents), taps->shape[AXES + 1], taps->shape[AXES + 2]};
    sides s = choose_sides(taps, all);
    tiles t = {.depth = s.inner, .columns = s.columns};
    choose_box(extents, s.rows, t.box);
    return t;
}

// For the taps, whose product adds up over the positions.
static tiles tiles_of_taps(const tp_array *result, int64_t depth, bool is_depthwise) {
    int64_t positions = product(1 + AXES, result->shape);
    sides s = choose_sides(result, (sides){depth, positions, result->shape[RANK]});
    tiles t = {.depth = is_depthwise ? 1 : s.rows, .columns = s.columns};
    choose_box(result->shape, s.inner, t.box);
    return t;
}

// Parts fill the device, and keep each sum short. Their sums take no more room than the result.
static int64_t count_parts(const tp_array *result, const tp_array *taps, const tiles *t) {
    enum { LEAST_TRIPS = 4, MOST_TERMS = 1 << 12 };
    const tp_device *device = device_of(result);
    int64_t programs = product(AXES + 1, taps->shape) *
                       ceil_div64(taps->shape[AXES + 1], t->depth) *
                       ceil_div64(taps->shape[AXES + 2], t->columns);
    int64_t boxes = boxes_in(result->shape, t->box);
    int64_t parts = min64(programs_to_fill(device) / programs, boxes / LEAST_TRIPS);
    int64_t for_short_sums = ceil_div64(boxes * product(1 + AXES, t->box), MOST_TERMS);
    if (!device->facts.target.most_trips)
        for_short_sums = min64(for_short_sums, result->size / taps->size);
    return max64(max64(parts, for_short_sums), 1);
}

// ---- Launching ----

static bool is_depthwise(const convolution *c) {
    return c->groups > 1 && c->shapes[IMAGE][CHANNELS] == c->groups &&
           c->shapes[RESULT][CHANNELS] == c->groups;
}

// A member as the kernels take it, with an axis for the groups, and the image's axes in phases.
static tp_array *kernel_view(const convolution *c, int member, tp_array *x) {
    int64_t groups = is_depthwise(c) ? 1 : c->groups, shape[2 * RANK];
    int rank = 0;
    for (int axis = 0; axis < CHANNELS; axis++) {
        bool has_phases = member == IMAGE && axis > 0;
        int64_t stride = has_phases ? c->along[axis - 1].stride : 1;
        shape[rank++] = c->shapes[member][axis] / stride;
        if (has_phases) shape[rank++] = stride;
    }
    shape[rank++] = groups;
    shape[rank++] = c->shapes[member][CHANNELS] / groups;
    tp_array *view = tp_reshape(x, rank, shape);
    return member == TAPS ? move_axis(view, -2, -3) : view;
}

static tp_status launch(library_kernel kernel, const convolution *c, tp_array *const *views,
                        const tiles *t) {
    const sliding *s = c->along;
    return call_library(
        kernel,
        ARGUMENTS(tp_arg_array("x", views[IMAGE]), tp_arg_array("taps", views[TAPS]),
                  tp_arg_array("y", views[RESULT]), NAMED(GD, s[0].dilation),
                  NAMED(GH, s[1].dilation), NAMED(GW, s[2].dilation), NAMED(pad_d, s[0].padding),
                  NAMED(pad_h, s[1].padding), NAMED(pad_w, s[2].padding), NAMED(BB, t->box[0]),
                  NAMED(BD, t->box[1]), NAMED(BH, t->box[2]), NAMED(BW, t->box[3]),
                  NAMED(BK, is_depthwise(c) ? 1 : t->depth), NAMED(BN, t->columns),
                  NAMED(DEPTHWISE, is_depthwise(c))),
        NULL);
}

static tp_status fill_result(const convolution *c, tp_array **views) {
    tiles t = tiles_of_positions(views[TAPS], views[RESULT]->shape);
    return launch(KERNEL_conv_forward, c, views, &t);
}

static tp_status fill_image(const convolution *c, tp_array **views) {
    if (!is_depthwise(c)) views[TAPS] = tp_matrix_transpose(views[TAPS]);
    if (!views[TAPS]) return failure();
    const int64_t *shape = views[IMAGE]->shape;
    tiles t = tiles_of_positions(views[TAPS], (int64_t[]){shape[0], shape[1], shape[3], shape[5]});
    return launch(KERNEL_conv_to_image, c, views, &t);
}

// `views[TAPS]` gives only the shape.
static tp_array *sum_for_taps(const convolution *c, tp_array **views) {
    const tp_array *taps = views[TAPS];
    tiles t = tiles_of_taps(views[RESULT], taps->shape[AXES + 1], is_depthwise(c));
    int64_t shape[RANK + 2] = {count_parts(views[RESULT], taps, &t)};
    memcpy(shape + 1, taps->shape, (RANK + 1) * sizeof *shape);
    views[TAPS] = tp_empty(device_of(taps), dtype_wide(dtype_of(taps)), RANK + 2, shape);
    if (launch(KERNEL_conv_to_taps, c, views, &t)) return NULL;
    tp_array *sums = tp_sum(move_axis(views[TAPS], -3, -2), TP_AXIS(0));
    return tp_reshape(as_dtype(sums, dtype_of(taps)), RANK, c->shapes[TAPS]);
}

// ---- The rule ----

static int missing_member(const operation *op) {
    int member = 0;
    while (op->inputs[member]) member++;
    return member;
}

static tp_array *contraction(const convolution *c, int missing, tp_array *const *members) {
    const tp_array *like = members[(missing + 1) % MEMBERS];
    bool is_empty = false;
    for (int member = 0; member < MEMBERS; member++) is_empty |= !product(RANK, c->shapes[member]);
    tp_array *made = (is_empty || missing == TAPS ? tp_zeros : tp_empty)(
        device_of(like), dtype_of(like), RANK, c->shapes[missing]);
    if (is_empty) return made;
    tp_array *views[MEMBERS];
    for (int member = 0; member < MEMBERS; member++) {
        views[member] = kernel_view(c, member, member == missing ? made : members[member]);
        if (!views[member]) return NULL;
    }
    if (missing == TAPS) return sum_for_taps(c, views);
    return (missing == IMAGE ? fill_image : fill_result)(c, views) ? NULL : made;
}

static tp_status run_contraction(const operation *op) {
    op->outputs[0] = contraction(op->options, missing_member(op), op->inputs);
    return op->outputs[0] ? TP_OK : failure();
}

static tp_status pull_back_contraction(const operation *op, tp_array *const *cotangents,
                                       uint32_t wanted, tp_array **results) {
    for (int member = 0; cotangents[0] && member < MEMBERS; member++) {
        if (!is_wanted(wanted, member)) continue;
        tp_array *members[MEMBERS];
        memcpy(members, op->inputs, sizeof members);
        members[missing_member(op)] = cotangents[0];
        members[member] = NULL;
        results[member] = apply_rule(op->rule, op->options, op->options_size, MEMBERS, members);
        if (!results[member]) return failure();
    }
    return TP_OK;
}

// ---- The function ----

static tp_status check_taps(const tp_array *x, const tp_array *taps, int64_t groups) {
    TRY(check_image("conv", x));
    if (groups < 1) return FAIL(TP_ERROR_VALUE, "conv: groups cannot be %" PRId64, groups);
    int last = x->rank - 1;
    const char *problem = NULL;
    if (taps->rank != x->rank)
        problem = "the taps must be [*size, c / groups, out]";
    else if (x->shape[last] % groups || taps->shape[last] % groups)
        problem = "the groups must divide the last axis of each";
    else if (taps->shape[last - 1] != x->shape[last] / groups)
        problem = "the taps' last axis but one must be x's channels over the groups";
    if (!problem) return TP_OK;
    return FAIL(TP_ERROR_VALUE,
                "conv: x of shape %s and taps of shape %s do not fit, with groups=%" PRId64 ": %s",
                shape_text_of(x).chars, shape_text_of(taps).chars, groups, problem);
}

// Axes of space that x lacks come first, and have size 1.
static tp_status describe(convolution *c, const tp_array *x, const tp_array *taps,
                          const tp_conv_options *o) {
    c->groups = o->groups ? o->groups : 1;
    TRY(check_taps(x, taps, c->groups));
    for (int axis = 0; axis < AXES; axis++) {
        int own = axis - (RANK - x->rank);
        sliding *s = &c->along[axis];
        *s = (sliding){.size = 1, .stride = 1, .dilation = 1, .places = 1};
        if (own >= 0) {
            s->size = taps->shape[own];
            s->padding = o->padding[own];
            if (o->stride[own]) s->stride = o->stride[own];
            if (o->dilation[own]) s->dilation = o->dilation[own];
            TRY(count_places("conv", x, own, s));
        }
        c->shapes[IMAGE][1 + axis] =
            own < 0 ? 1 : ceil_div64(x->shape[1 + own], s->stride) * s->stride;
        c->shapes[TAPS][axis] = s->size;
        c->shapes[RESULT][1 + axis] = s->places;
    }
    c->shapes[IMAGE][0] = c->shapes[RESULT][0] = x->shape[0];
    c->shapes[IMAGE][CHANNELS] = x->shape[x->rank - 1];
    c->shapes[TAPS][AXES] = taps->shape[x->rank - 2];
    c->shapes[TAPS][CHANNELS] = c->shapes[RESULT][CHANNELS] = taps->shape[x->rank - 1];
    return check_shape(dtype_of(x), RANK, c->shapes[RESULT]);
}

// An axis that its stride does not divide gains a few zeros.
static tp_array *as_member(tp_array *x, const int64_t *shape) {
    while (x && x->rank < RANK) x = tp_expand_dims(x, 1);
    if (!x || !memcmp(x->shape, shape, RANK * sizeof *shape)) return x;
    int64_t before[RANK] = {0}, after[RANK];
    for (int axis = 0; axis < RANK; axis++) after[axis] = shape[axis] - x->shape[axis];
    return tp_pad(x, before, after, TP_PAD_CONSTANT, tp_int(0));
}

static tp_array *conv(tp_array *x, tp_array *taps, const tp_conv_options *options) {
    static const rule how = {"conv", run_contraction, pull_back_contraction,
                             .saved_inputs = (1 << MEMBERS) - 1};
    tp_array *members[MEMBERS] = {x, taps};
    convolution c;
    if (cast_to_floats("conv", 2, members) || describe(&c, x, taps, options)) return NULL;
    members[IMAGE] = as_member(members[IMAGE], c.shapes[IMAGE]);
    members[TAPS] = tp_reshape(members[TAPS], RANK, c.shapes[TAPS]);
    if (!members[IMAGE] || !members[TAPS]) return NULL;
    tp_array *y = apply_rule(&how, &c, sizeof c, MEMBERS, members);
    while (y && y->rank > x->rank) y = tp_select(y, 1, 0);
    return y;
}

tp_array *tp_conv(tp_array *x, tp_array *taps, const tp_conv_options *options) {
    RETURN_SCOPED(conv(x, taps, options ? options : &(tp_conv_options){0}));
}
