// Convolution: checking the operands, and the rule that conv.h describes.
#include "ops/nn/conv.h"

#include <inttypes.h>

// ---- The rule. Its inputs are the members, with NULL for the one that it gives. ----

static int missing_member(const operation *op) {
    int member = 0;
    while (op->inputs[member]) member++;
    return member;
}

static tp_status run_contraction(const operation *op) {
    return made(op->outputs[0] = compute_member(op->options, missing_member(op), op->inputs));
}

static tp_array *contract(const rule *how, const convolution *c, tp_array *const *members) {
    tp_array *missing = NULL;
    return run_rule(&(operation){how, c, sizeof *c, MEMBERS, 1, members, &missing}) ? NULL
                                                                                    : missing;
}

static tp_status pull_back_contraction(const operation *op, tp_array *const *cotangents,
                                       uint32_t wanted, tp_array **results) {
    for (int member = 0; cotangents[0] && member < MEMBERS; member++) {
        if (!is_wanted(wanted, member)) continue;
        tp_array *members[MEMBERS];
        memcpy(members, op->inputs, sizeof members);
        members[missing_member(op)] = cotangents[0];
        members[member] = NULL;
        results[member] = contract(op->rule, op->options, members);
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
    tp_array *y = contract(&how, &c, members);
    while (y && y->rank > x->rank) y = tp_select(y, 1, 0);
    return y;
}

tp_array *tp_conv(tp_array *x, tp_array *taps, const tp_conv_options *options) {
    RETURN_SCOPED(conv(x, taps, options ? options : &(tp_conv_options){0}));
}
