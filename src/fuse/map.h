// Maps from a kernel's domain to the elements of some storage.
//
// The domain is a box of points, with an extent on each axis. A map gives the element for each
// point, as an offset and a stride for each axis. A view only changes the map, so slices,
// transposes and broadcasts cost nothing. Below a window, a map holds for only a *range* of some
// axes, and its offset is that of the ranges' first point.
#ifndef TP_FUSE_MAP_H
#define TP_FUSE_MAP_H

#include "graph/array.h"

// No axis of a domain has size 1, so 63 of them would already overflow.
enum { MAX_AXES = 64 };

typedef struct range {
    int64_t first, count;
} range;

typedef struct affine {
    int64_t offset;
    int rank;        // strides past it are 0
    uint64_t ranged; // a bit for each axis that has a range. Its stride is not 0
    int64_t strides[MAX_AXES];
    range ranges[MAX_AXES];
} affine;

static inline int64_t stride_on(const affine *a, int axis) {
    return axis < a->rank ? a->strides[axis] : 0;
}

static inline range range_on(const int64_t *extents, const affine *a, int axis) {
    return a->ranged >> axis & 1 ? a->ranges[axis] : (range){0, extents[axis]};
}

// A bit for each axis along which it moves.
uint64_t axes_of(const affine *at);
// How many elements it would reach if it had no ranges.
int64_t reach_of(const int64_t *extents, const affine *at);
// Whether it reaches each of so many elements exactly once, apart from axes along which it is
// still.
bool covers_once(const int64_t *extents, const affine *at, int64_t size);

// Whether it goes through so many elements in their own order, as the domain's last axis is
// fastest.
bool is_in_order(const int64_t *extents, int rank, const affine *at, int64_t size);

void copy_affine(affine *to, const affine *from);
bool same_affine(const affine *a, const affine *b);
// Keeps a part of its range on one axis. The part counts from the start of that range.
void narrow_affine(const int64_t *extents, affine *at, int axis, range part);

// Turns a map to a node's elements into a map to a view that has the node's shape. That needs each
// axis of the domain to stay within one evenly spaced run of the view, which a reshape can spoil.
bool push_down(const int64_t *extents, const storage *node, int64_t offset, const int64_t *strides,
               const affine *at, affine *result);

#endif
