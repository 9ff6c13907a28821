// Choosing a convolution's tiles, and launching kernels/conv.tile.
#include "ops/call/library.h"
#include "ops/nn/conv.h"

static bool is_depthwise(const convolution *c) {
    return c->groups > 1 && c->shapes[IMAGE][CHANNELS] == c->groups &&
           c->shapes[RESULT][CHANNELS] == c->groups;
}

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

// The sides of a product of tiles, [rows, inner] by [inner, columns], or the extents that they
// cover.
typedef struct sides {
    int64_t rows, inner, columns;
} sides;

static bool takes_tensor_cores(const convolution *c, const tp_array *x) {
    return suits_tensor_cores(x) && !is_depthwise(c);
}

static sides choose_sides(const convolution *c, const tp_array *x, sides extents) {
    const tp_device *device = device_of(x);
    sides least = {1, 1, 8}, most = {64, dtype_of(x) == TP_F64 ? 16 : 32, 64};
    if (device->facts.is_software) {
        most = (sides){16, 8, 16};
    } else if (is_cpu(device)) {
        most = (sides){128, 128, 64};
    } else if (takes_tensor_cores(c, x)) {
        least = (sides){64, 16, 16};
        most = (sides){128, 64, 128};
        // On Hopper a taller tile reads less for each product, if there are enough to go round, and
        // if TMA can fetch their rows.
        int64_t tiles = extents.rows / most.rows * ceil_div64(extents.columns, most.columns);
        bool are_many = tiles >= 8 * device->facts.info.compute_units;
        if (has_warpgroups(device) && are_many && extents.inner % 8 == 0) most.rows *= 2;
    } else if (is_depthwise(c)) {
        most.rows = most.inner;
    }
    return (sides){side_for(extents.rows, least.rows, most.rows),
                   side_for(extents.inner, least.inner, most.inner),
                   side_for(extents.columns, least.columns, most.columns)};
}

// For the image or the result, whose positions are the product's rows.
static tiles tiles_of_positions(const convolution *c, const tp_array *taps,
                                const int64_t *extents) {
    sides all = {product(1 + AXES, extents), taps->shape[AXES + 1], taps->shape[AXES + 2]};
    sides s = choose_sides(c, taps, all);
    tiles t = {.depth = is_depthwise(c) ? 1 : s.inner, .columns = s.columns};
    choose_box(extents, s.rows, t.box);
    return t;
}

// For the taps, whose product adds up over the positions.
static tiles tiles_of_taps(const convolution *c, const tp_array *result, int64_t depth) {
    int64_t positions = product(1 + AXES, result->shape);
    sides s = choose_sides(c, result, (sides){depth, positions, result->shape[RANK]});
    tiles t = {.depth = s.rows, .columns = s.columns};
    choose_box(result->shape, s.inner, t.box);
    return t;
}

// Parts fill the device, and keep each sum short. Their sums take no more room than the result.
static int64_t count_parts(const tp_array *result, const tp_array *taps, const tiles *t) {
    enum { LEAST_TRIPS = 4, MOST_TERMS = 1 << 12, CPU_PROGRAMS = 16, LARGE_TILE = 1 << 13 };
    const tp_device *device = device_of(result);
    int64_t programs = product(AXES + 1, taps->shape) *
                       ceil_div64(taps->shape[AXES + 1], t->depth) *
                       ceil_div64(taps->shape[AXES + 2], t->columns);
    int64_t at_once = t->depth * t->columns >= LARGE_TILE ? 2 : 8;
    int64_t wanted = is_cpu(device) ? CPU_PROGRAMS : at_once * device->facts.info.compute_units;
    int64_t boxes = boxes_in(result->shape, t->box);
    int64_t parts = min64(wanted / programs, boxes / LEAST_TRIPS);
    int64_t for_short_sums = ceil_div64(boxes * product(1 + AXES, t->box), MOST_TERMS);
    if (!device->facts.target.most_trips)
        for_short_sums = min64(for_short_sums, result->size / taps->size);
    return max64(max64(parts, for_short_sums), 1);
}

// ---- Launching ----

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
                  NAMED(BK, t->depth), NAMED(BN, t->columns), NAMED(DEPTHWISE, is_depthwise(c))),
        NULL);
}

static tp_status fill_result(const convolution *c, tp_array **views) {
    tiles t = tiles_of_positions(c, views[TAPS], views[RESULT]->shape);
    return launch(KERNEL_conv_forward, c, views, &t);
}

static tp_status fill_image(const convolution *c, tp_array **views) {
    if (!is_depthwise(c)) views[TAPS] = tp_matrix_transpose(views[TAPS]);
    if (!views[TAPS]) return failure();
    const int64_t *shape = views[IMAGE]->shape;
    tiles t =
        tiles_of_positions(c, views[TAPS], (int64_t[]){shape[0], shape[1], shape[3], shape[5]});
    return launch(KERNEL_conv_to_image, c, views, &t);
}

// `views[TAPS]` gives only the shape.
static tp_array *sum_for_taps(const convolution *c, tp_array **views) {
    const tp_array *taps = views[TAPS];
    tiles t = tiles_of_taps(c, views[RESULT], taps->shape[AXES + 1]);
    int64_t shape[RANK + 2] = {count_parts(views[RESULT], taps, &t)};
    memcpy(shape + 1, taps->shape, (RANK + 1) * sizeof *shape);
    views[TAPS] = tp_empty(device_of(taps), dtype_wide(dtype_of(taps)), RANK + 2, shape);
    if (launch(KERNEL_conv_to_taps, c, views, &t)) return NULL;
    tp_array *sums = tp_sum(move_axis(views[TAPS], -3, -2), TP_AXIS(0));
    return tp_reshape(as_dtype(sums, dtype_of(taps)), RANK, c->shapes[TAPS]);
}

static tp_array *launch_contraction(const convolution *c, int missing, tp_array *const *members) {
    const tp_array *like = members[(missing + 1) % MEMBERS];
    tp_array *fresh = (missing == TAPS ? tp_zeros : tp_empty)(device_of(like), dtype_of(like), RANK,
                                                              c->shapes[missing]);
    tp_array *views[MEMBERS];
    for (int member = 0; member < MEMBERS; member++) {
        views[member] = kernel_view(c, member, member == missing ? fresh : members[member]);
        if (!views[member]) return NULL;
    }
    if (missing == TAPS) return sum_for_taps(c, views);
    return (missing == IMAGE ? fill_image : fill_result)(c, views) ? NULL : fresh;
}

// A first layer's few channels would leave a tile almost empty. But a row of its window lies along
// memory, and so can count as the channels of one tap, in a view whose positions overlap.
static bool suits_whole_rows(const convolution *c) {
    enum { FEW_CHANNELS = 4 };
    const sliding *last = &c->along[AXES - 1];
    return c->groups == 1 && c->shapes[IMAGE][CHANNELS] <= FEW_CHANNELS && last->size > 1 &&
           last->dilation == 1;
}

static tp_array *by_whole_rows(const convolution *c, int missing, tp_array *const *members) {
    const sliding *last = &c->along[AXES - 1];
    int64_t ends[RANK] = {[AXES] = last->padding}, run = last->size * c->shapes[IMAGE][CHANNELS];
    tp_array *x = members[IMAGE];
    x = last->padding ? tp_pad(x, ends, ends, TP_PAD_CONSTANT, tp_int(0)) : tp_ascontiguousarray(x);
    if (!x) return NULL;
    convolution rows = *c;
    rows.along[AXES - 1] = (sliding){.size = 1, .stride = 1, .dilation = 1, .places = last->places};
    rows.shapes[IMAGE][AXES] = last->places;
    rows.shapes[TAPS][AXES - 1] = 1;
    rows.shapes[IMAGE][CHANNELS] = rows.shapes[TAPS][AXES] = run;
    tp_array view = view_of(x);
    memcpy(view.shape, rows.shapes[IMAGE], sizeof rows.shapes[IMAGE]);
    view.strides[AXES] = last->stride * x->shape[CHANNELS];
    view.strides[CHANNELS] = 1;
    tp_array *own[] = {finish_view(&view), members[TAPS], members[RESULT]};
    if (!own[IMAGE]) return NULL;
    return tp_reshape(launch_contraction(&rows, missing, own), RANK, c->shapes[missing]);
}

tp_array *compute_member(const convolution *c, int missing, tp_array *const *members) {
    const tp_array *like = members[(missing + 1) % MEMBERS];
    for (int member = 0; member < MEMBERS; member++)
        if (!product(RANK, c->shapes[member]))
            return tp_zeros(device_of(like), dtype_of(like), RANK, c->shapes[missing]);
    if (missing != IMAGE && suits_whole_rows(c)) return by_whole_rows(c, missing, members);
    return launch_contraction(c, missing, members);
}
