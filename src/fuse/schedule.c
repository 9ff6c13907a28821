// Chooses how a kernel walks its domain.
//
// The axes are sorted by how the largest tensor lies in memory, with the kept ones first, and
// merged where every leaf allows. tiles.c then chooses the tiles.
#include "fuse/plan.h"

#include <string.h>

// A smaller domain is not worth a second path through its kernel.
enum { LEAST_WITH_INTERIOR = 1 << 18 };

static bool is_reduced(const plan *p, int axis) { return p->reduced >> axis & 1; }

// The tensor whose order in memory the tiles follow: the largest, and the output if it is one.
static const affine *find_leader(plan *p) {
    const affine *leader = &p->leaves[0].at;
    for (leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        affine *at = &l->at;
        for (; at->rank < p->rank; at->rank++) at->strides[at->rank] = 0;
        if (p->reduced && l->role == LEAF_INPUT &&
            reach_of(p->extents, at) > reach_of(p->extents, leader))
            leader = at;
    }
    return leader;
}

static uint64_t pace_of(const affine *at, int axis) {
    return (uint64_t)abs64(at->strides[axis]) - 1;
}

static void swap(int64_t *items, int i) {
    int64_t first = items[i - 1];
    items[i - 1] = items[i];
    items[i] = first;
}

// Gives one axis of a map what another has.
static void move_axis_of(affine *at, int to, int from) {
    at->strides[to] = at->strides[from];
    if (!at->ranged) return;
    at->ranges[to] = at->ranges[from];
    uint64_t bit = at->ranged >> from & 1;
    at->ranged = (at->ranged & ~((uint64_t)1 << to)) | bit << to;
}

static void swap_axes_of(affine *at, int i) {
    const int spare = MAX_AXES - 1;
    move_axis_of(at, spare, i);
    move_axis_of(at, i, i - 1);
    move_axis_of(at, i - 1, spare);
    at->ranged &= ~((uint64_t)1 << spare);
}

// Kept axes come first, then reduced ones, each with the slowest first. A search counts positions
// in the order that it was given, so its axes stay in that order.
static void sort_axes(plan *p, const affine *leader) {
    bool searches = false;
    for (int i = 0; p->reduced && i < p->step_count; i++)
        searches |= p->steps[i].kind == NODE_ARG_REDUCE;
    for (int placed = 1; placed < p->rank; placed++) {
        for (int i = placed; i > 0; i--) {
            bool differ = is_reduced(p, i - 1) != is_reduced(p, i);
            if (differ ? is_reduced(p, i)
                       : pace_of(leader, i - 1) >= pace_of(leader, i) ||
                             (searches && is_reduced(p, i)))
                break;
            if (differ) p->reduced ^= (uint64_t)3 << (i - 1);
            swap(p->extents, i);
            for (int t = 0; t < p->leaf_count; t++) swap_axes_of(&p->leaves[t].at, i);
        }
    }
}

// An axis with a range has an edge too, which keeps it apart from its neighbours.
static void merge_axes(plan *p) {
    int count = 0;
    uint64_t reduced = 0;
    for (int axis = 0; axis < p->rank; axis++) {
        bool merges = axis && is_reduced(p, axis - 1) == is_reduced(p, axis);
        for (int t = 0; merges && t < p->leaf_count; t++) {
            const int64_t *strides = p->leaves[t].at.strides;
            merges = strides[count - 1] == strides[axis] * p->extents[axis];
        }
        count += !merges;
        p->extents[count - 1] = p->extents[axis] * (merges ? p->extents[count - 1] : 1);
        reduced |= (uint64_t)is_reduced(p, axis) << (count - 1);
        for (int t = 0; t < p->leaf_count; t++) move_axis_of(&p->leaves[t].at, count - 1, axis);
    }
    for (leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        l->at.rank = count;
        l->at.ranged &= ((uint64_t)1 << count) - 1;
    }
    p->rank = count;
    p->reduced = reduced;
}

range interior_of(const plan *p, int axis) {
    int64_t extent = p->extents[axis], first = 0, end = extent;
    for (const leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        if (l->role != LEAF_EDGE || !l->at.strides[axis]) continue;
        if (l->at.offset > extent / 2)
            end = min64(end, l->at.offset);
        else
            first = max64(first, l->at.offset);
    }
    return (range){first, end - first};
}

static bool has_interior(const plan *p, const shape_class *c, int axis) {
    range inside = interior_of(p, axis);
    int64_t extent = p->extents[axis], size = tile_size(c, axis);
    int64_t tiles = (inside.first + inside.count) / size - ceil_div64(inside.first, size);
    return tiles * size >= extent - extent / 4;
}

static void find_interior(const plan *p, shape_class *c) {
    if ((p->reduced && !c->loops) || product(p->rank, p->extents) < LEAST_WITH_INTERIOR) return;
    uint64_t axes = 0;
    for (int axis = 0; axis < p->rank; axis++)
        if (p->extents[axis] <= LONGEST_WITH_INTERIOR && has_interior(p, c, axis))
            axes |= (uint64_t)1 << axis;
    for (int i = 0; i < p->leaf_count; i++) {
        leaf_class *l = &c->leaves[i];
        if (l->role != LEAF_EDGE || !(l->axes & axes)) continue;
        l->is_late = p->leaves[i].at.offset > p->extents[ceil_log2(l->axes)] / 2;
        c->interior = axes;
    }
}

// Only the leaves that are in use are set, since this runs for each small operation.
void start_shape_class(const plan *p, shape_class *c) {
    memset(c, 0, offsetof(shape_class, leaves));
    c->rank = (uint8_t)p->rank;
    c->kept = (uint8_t)(p->rank - count_bits(p->reduced));
    c->step_count = (uint16_t)p->step_count;
    c->result = (uint16_t)p->result;
    c->leaf_count = (uint16_t)p->leaf_count;
    c->check_count = (uint16_t)p->check_count;
    for (int i = 0; i < p->leaf_count; i++) {
        const leaf *l = &p->leaves[i];
        c->leaves[i] = (leaf_class){axes_of(&l->at), l->at.ranged, l->role, l->dtype, false};
    }
}

static void schedule_plan(plan *p, schedule *s, bool may_batch) {
    const affine *leader = find_leader(p);
    sort_axes(p, leader);
    merge_axes(p);
    start_shape_class(p, &s->shape);
    s->is_batched = may_batch && suits_batch(p);
    if (s->is_batched) return;
    choose_tiles(p, leader, s);
    find_interior(p, &s->shape);
}

void make_schedule(plan *p, schedule *s) { schedule_plan(p, s, true); }
void schedule_in_tiles(plan *p, schedule *s) { schedule_plan(p, s, false); }

int tensor_axes(const shape_class *c, uint64_t axes, bool is_result, int *order) {
    int count = 0;
    if (is_result && c->splits) order[count++] = SPLIT_AXIS;
    for (int axis = 0; axis < c->rank; axis++)
        if (axes >> axis & 1 && axis != c->outer && axis != c->inner) order[count++] = axis;
    bool outer = c->outer >= 0 && axes >> c->outer & 1,
         inner = c->inner >= 0 && axes >> c->inner & 1;
    if (outer) order[count++] = (int)c->outer;
    if (outer || inner) order[count++] = inner ? c->inner : UNIT_AXIS;
    return count;
}

uint64_t unbound_axes(const shape_class *c) {
    uint64_t unbound = c->host ? 0 : ((uint64_t)1 << c->rank) - 1;
    for (const leaf_class *l = c->leaves; l < c->leaves + c->leaf_count; l++)
        if (is_mapped_memory(l->role)) unbound &= ~l->axes | l->ranged;
    return unbound;
}
