// Which reductions can join a plan. A kernel reduces along one set of axes, however many times.
#include "fuse/plan.h"

// Moves a map from a pending elementwise node to its largest operand, which it returns; or NULL.
static const storage *to_largest_operand(const int64_t *extents, const storage *node, affine *at) {
    const storage *largest = NULL;
    affine outer, inner;
    copy_affine(&outer, at);
    for (const operand *o = node->operands; o < node->operands + node->count; o++) {
        if (!o->storage || !push_down(extents, node, o->offset, o->strides, &outer, &inner) ||
            (largest && reach_of(extents, &inner) <= reach_of(extents, at)))
            continue;
        largest = o->storage;
        copy_affine(at, &inner);
    }
    return largest;
}

// Pending work is row-major only in name, so this looks through it to the memory that it reads.
static bool reduces_along_memory(const storage *node) {
    const operand *o = node->operands;
    affine at = {.offset = o->offset, .rank = node->rank};
    for (int axis = 0; axis < node->rank; axis++)
        if (node->shape[axis] > 1) at.strides[axis] = o->strides[axis];
    for (const storage *s = o->storage; s && kind_of_node(s)->is_elementwise;)
        s = to_largest_operand(node->shape, s, &at);
    int fastest = -1;
    for (int axis = 0; axis < node->rank; axis++)
        if (at.strides[axis] &&
            (fastest < 0 || abs64(at.strides[axis]) <= abs64(at.strides[fastest])))
            fastest = axis;
    return fastest < 0 || fastest >= node->kept;
}

// The next of a reduction's own axes that has more than one element.
static int next_reduced(const storage *node, int axis) {
    while (axis < node->rank && node->shape[axis] == 1) axis++;
    return axis;
}

bool needs_no_split(const plan *p, const storage *node, int64_t rows) {
    int64_t length = product(node->rank - node->kept, node->shape + node->kept);
    bool along = fits_one_program(p->device, rows, length, true),
         across = fits_one_program(p->device, rows, length, false);
    if (along == across) return along;
    // Where the inputs are small, as in a table of all pairs, tiles may lie in any direction.
    bool is_free = node->largest_input / (size_t)length < (size_t)rows / MANY_REPEATS;
    return (is_free && along) || reduces_along_memory(node) ? along : across;
}

// A reduction joins the kernel if the domain repeats it along exactly the axes that it reduces.
// The first one may instead bring those axes with it.
bool admit_reduction(plan *p, const storage *node, const affine *at) {
    uint64_t repeated = repeated_axes(p, at);
    int64_t rows = reach_of(p->extents, at);
    if (p->reduced && p->reduced != repeated) return false;
    bool fits = needs_no_split(p, node, rows);
    if (p->may_split || (!fits && !(p->root_is_new && node == p->root))) return false;
    p->may_split = !fits;
    int own = next_reduced(node, node->kept);
    if (!repeated) {
        for (; own < node->rank; own = next_reduced(node, own + 1)) {
            p->reduced |= (uint64_t)1 << p->rank;
            p->extents[p->rank++] = node->shape[own];
        }
        return p->rank <= TP_MAX_RANK || node == p->root;
    }
    for (int axis = 0; axis < p->rank; axis++) {
        if (!(repeated >> axis & 1)) continue;
        if (own == node->rank || node->shape[own] != p->extents[axis]) return false;
        own = next_reduced(node, own + 1);
    }
    p->reduced = repeated;
    return own == node->rank;
}

void add_reduced_axes(const plan *p, const storage *node, const operand *o, affine *at) {
    for (int axis = 0, own = node->kept - 1; axis < p->rank; axis++) {
        bool reduced = p->reduced >> axis & 1;
        if (reduced) own = next_reduced(node, own + 1);
        at->strides[axis] = reduced ? o->strides[own] : stride_on(at, axis);
    }
    at->rank = p->rank;
}
