#include "fuse/map.h"

uint64_t axes_of(const affine *at) {
    uint64_t axes = 0;
    for (int axis = 0; axis < at->rank; axis++) axes |= (uint64_t)(at->strides[axis] != 0) << axis;
    return axes;
}

int64_t reach_of(const int64_t *extents, const affine *at) {
    int64_t elements = 1;
    for (int axis = 0; axis < at->rank; axis++)
        if (at->strides[axis]) elements *= extents[axis];
    return elements;
}

// Each axis in turn must step over all that the earlier ones cover.
bool covers_once(const int64_t *extents, const affine *at, int64_t size) {
    if (at->ranged || reach_of(extents, at) != size) return false;
    for (int64_t covered = 1; covered < size;) {
        int axis = 0;
        while (axis < at->rank && abs64(at->strides[axis]) != covered) axis++;
        if (axis == at->rank) return false;
        covered *= extents[axis];
    }
    return true;
}

bool is_in_order(const int64_t *extents, int rank, const affine *at, int64_t size) {
    int64_t covered = 1;
    for (int axis = rank - 1; axis >= 0; covered *= extents[axis--])
        if (stride_on(at, axis) != covered) return false;
    return covered == size && !at->ranged;
}

void copy_affine(affine *to, const affine *from) {
    to->offset = from->offset;
    to->rank = from->rank;
    to->ranged = from->ranged;
    for (int axis = 0; axis < from->rank; axis++) to->strides[axis] = from->strides[axis];
    for (int axis = 0; from->ranged && axis < from->rank; axis++)
        to->ranges[axis] = from->ranges[axis];
}

bool same_affine(const affine *a, const affine *b) {
    if (a->offset != b->offset || a->ranged != b->ranged) return false;
    for (int axis = 0; axis < max64(a->rank, b->rank); axis++) {
        if (stride_on(a, axis) != stride_on(b, axis)) return false;
        if (a->ranged >> axis & 1 && (a->ranges[axis].first != b->ranges[axis].first ||
                                      a->ranges[axis].count != b->ranges[axis].count))
            return false;
    }
    return true;
}

// A part of one point needs no range: its element may be read at every point of the axis.
void narrow_affine(const int64_t *extents, affine *at, int axis, range part) {
    at->offset += part.first * at->strides[axis];
    at->ranges[axis] = (range){range_on(extents, at, axis).first + part.first, part.count};
    at->ranged |= (uint64_t)1 << axis;
    if (part.count > 1) return;
    at->strides[axis] = 0;
    at->ranged ^= (uint64_t)1 << axis;
}

// Some of a node's axes, over which a view's offset grows evenly.
typedef struct run {
    int64_t size, stride; // the view's
    int64_t unit;         // the node's own stride
    int64_t low, high;    // the positions that the domain reaches
} run;

static int find_runs(const storage *node, const int64_t *strides, run *runs) {
    int count = 0;
    for (int64_t axis = node->kept - 1, unit = 1; axis >= 0; unit *= node->shape[axis--]) {
        if (node->shape[axis] == 1) continue;
        if (count && strides[axis] == runs[count - 1].stride * runs[count - 1].size)
            runs[count - 1].size *= node->shape[axis];
        else
            runs[count++] = (run){node->shape[axis], strides[axis], unit, 0, 0};
    }
    return count;
}

static bool push_through_runs(const int64_t *extents, run *runs, int count, const affine *at,
                              affine *result) {
    for (run *r = runs; r < runs + count; r++) {
        r->low = r->high = at->offset / r->unit % r->size;
        result->offset += r->low * r->stride;
    }
    for (int axis = 0; axis < at->rank; axis++) {
        run *r = &runs[count - 1];
        while (r > runs && r->unit > abs64(at->strides[axis])) r--;
        int64_t pace = at->strides[axis] / r->unit;
        int64_t travel = pace * (range_on(extents, at, axis).count - 1);
        r->low += min64(travel, 0);
        r->high += max64(travel, 0);
        if (at->strides[axis] % r->unit || r->low < 0 || r->high >= r->size) return false;
        result->strides[axis] = pace * r->stride;
    }
    return true;
}

bool push_down(const int64_t *extents, const storage *node, int64_t offset, const int64_t *strides,
               const affine *at, affine *result) {
    run runs[TP_MAX_RANK];
    int count = find_runs(node, strides, runs);
    copy_affine(result, at);
    result->offset = offset;
    if (count <= 1) {
        int64_t stride = count ? runs->stride : 0;
        result->offset += at->offset * stride;
        for (int axis = 0; axis < at->rank; axis++) result->strides[axis] *= stride;
    } else if (!push_through_runs(extents, runs, count, at, result)) {
        return false;
    }
    if (result->ranged) result->ranged &= axes_of(result);
    return true;
}
