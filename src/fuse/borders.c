// On the CPU, a large stencil over windows is launched in parts: its interior, and the thin
// *borders* round that. The interior then has no choices and no padding, so its tiles can be whole
// rows. In one launch, a tile at the end of a row would copy all of its operands to pad them.
#include "fuse/plan.h"

#include <stdlib.h>

// Each border is another kernel to compile, and is far slower for each point.
enum { LEAST_POINTS = 1 << 19, LEAST_SIDE_FOR_EACH_BORDER = 32 };

// The plan as it was, since each part changes it.
typedef struct whole {
    int rank;
    int64_t extents[MAX_AXES];
    range interior[MAX_AXES];
    step steps[MAX_STEPS];
    leaf leaves[];
} whole;

static bool is_thinly_bordered(const plan *p, int axis) {
    range interior = interior_of(p, axis);
    return (p->extents[axis] - interior.count) * LEAST_SIDE_FOR_EACH_BORDER <= p->extents[axis];
}

bool suits_borders(const plan *p, const schedule *s) {
    if (!is_cpu(p->device) || s->is_batched || p->reduced || p->check_count || p->rank < 2 ||
        product(p->rank, p->extents) < LEAST_POINTS)
        return false;
    int inner = (int)s->shape.inner;
    return interior_of(p, inner).count < p->extents[inner] && is_thinly_bordered(p, inner);
}

// ---- A part of a plan ----

static void narrow_leaf(leaf *l, int axis, range part) {
    affine *at = &l->at;
    if (l->role == LEAF_EDGE) {
        if (at->strides[axis]) at->offset = min64(max64(at->offset - part.first, 0), part.count);
        return;
    }
    if (!(at->ranged >> axis & 1)) {
        at->offset += part.first * at->strides[axis];
        return;
    }
    range *own = &at->ranges[axis];
    int64_t first = min64(max64(own->first, part.first), part.first + part.count);
    int64_t count = max64(min64(own->first + own->count, part.first + part.count) - first, 0);
    if (count) at->offset += (first - own->first) * at->strides[axis];
    *own = (range){first - part.first, count};
}

static void narrow_plan(plan *p, int axis, range part) {
    for (leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) narrow_leaf(l, axis, part);
    p->extents[axis] = part.count;
}

static void make_still(leaf *l) {
    memset(l->at.strides, 0, sizeof *l->at.strides * (size_t)l->at.rank);
    l->at.ranged = 0;
}

// Where no edge is within an axis, each window takes one side, and each range is all or nothing.
// A leaf with nothing left is no longer read, and stays at its first element.
static void settle_axis(plan *p, int axis) {
    for (step *s = p->steps; s < p->steps + p->step_count; s++) {
        if (s->kind != NODE_WINDOW || !p->leaves[s->number].at.strides[axis]) continue;
        uint16_t side = s->args[!p->leaves[s->number].at.offset];
        *s = (step){NODE_MAP, FN_positive, s->dtype, 1, {side}, 0};
    }
    for (leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        bool is_ranged = l->at.ranged >> axis & 1;
        l->at.ranged &= ~((uint64_t)1 << axis);
        if ((l->role == LEAF_EDGE && l->at.strides[axis]) ||
            (is_ranged && !l->at.ranges[axis].count))
            make_still(l);
    }
}

// The axes before `axis` are cut down to their interiors.
static void take_part(plan *p, const whole *w, int axis) {
    p->rank = w->rank;
    memcpy(p->extents, w->extents, sizeof w->extents);
    memcpy(p->steps, w->steps, sizeof *p->steps * (size_t)p->step_count);
    memcpy(p->leaves, w->leaves, sizeof *p->leaves * (size_t)p->leaf_count);
    for (int earlier = 0; earlier < axis; earlier++) {
        if (w->interior[earlier].count == w->extents[earlier]) continue;
        narrow_plan(p, earlier, w->interior[earlier]);
        settle_axis(p, earlier);
    }
}

// ---- Launching ----

// A border at the ends of the rows has its vectors down the columns. Each of its rows is another
// cache line, and a tile has few enough of those that all its operands find them there.
static void turn_narrow_tiles(shape_class *c) {
    enum { NARROW_BITS = 2, ROW_BITS = 5 };
    if (c->inner_bits > NARROW_BITS || c->outer < 0) return;
    c->interior = 0;
    int8_t across = c->inner;
    uint8_t width = c->inner_bits;
    c->inner = c->outer;
    c->inner_bits = (uint8_t)min64(c->outer_bits, ROW_BITS);
    c->outer = across;
    c->outer_bits = width;
}

static tp_status launch_parts(fuser *f, const whole *w, extras more) {
    plan *p = &f->plan;
    schedule s;
    for (int axis = 0; axis < w->rank; axis++) {
        int64_t end = w->interior[axis].first + w->interior[axis].count;
        const range borders[] = {{0, w->interior[axis].first}, {end, w->extents[axis] - end}};
        for (const range *border = borders; border < borders + COUNT(borders); border++) {
            if (!border->count) continue;
            take_part(p, w, axis);
            narrow_plan(p, axis, *border);
            schedule_in_tiles(p, &s);
            turn_narrow_tiles(&s.shape);
            TRY(launch_scheduled(f, &s, more));
        }
    }
    take_part(p, w, w->rank);
    schedule_in_tiles(p, &s);
    return launch_scheduled(f, &s, more);
}

tp_status launch_with_borders(fuser *f, extras more) {
    const plan *p = &f->plan;
    whole *w = allocate(sizeof *w + sizeof *p->leaves * (size_t)p->leaf_count);
    if (!w) return failure();
    w->rank = p->rank;
    memcpy(w->extents, p->extents, sizeof w->extents);
    memcpy(w->steps, p->steps, sizeof *p->steps * (size_t)p->step_count);
    memcpy(w->leaves, p->leaves, sizeof *p->leaves * (size_t)p->leaf_count);
    for (int axis = 0; axis < p->rank; axis++)
        w->interior[axis] =
            is_thinly_bordered(p, axis) ? interior_of(p, axis) : (range){0, p->extents[axis]};
    tp_status status = launch_parts(f, w, more);
    free(w);
    return status;
}
