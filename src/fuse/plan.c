// Walks the graph from a result, carrying the map from the kernel's domain to each node's
// elements. A view only changes that map, so slices, transposes and broadcasts cost nothing.
#include "fuse/plan.h"

enum { BLOCKED = -1 };
// Work that is done this many times over, on this many nodes, in a domain this large, costs more
// than a launch of its own.
enum { MANY_REPEATS = 16, COSTLY_WEIGHT = 8, LARGE_DOMAIN = 1 << 16 };

static int block_on(plan *p, storage *node) {
    p->blocker = node;
    return BLOCKED;
}

// The kernel has no more room, so something behind the root is computed first.
static int overflow(plan *p) {
    storage *heaviest = p->root_is_new ? NULL : p->root;
    for (int i = 0; p->root_is_new && i < p->root->count; i++) {
        storage *s = p->root->operands[i].storage;
        if (s && !s->buffer && (!heaviest || s->weight > heaviest->weight)) heaviest = s;
    }
    p->is_full = true;
    return block_on(p, heaviest);
}

static int add_step(plan *p, step s) {
    if (p->step_count == MAX_STEPS) return overflow(p);
    p->steps[p->step_count] = s;
    return p->step_count++;
}

static int add_scalar(plan *p, tp_dtype dtype, uint64_t bits) {
    int result = add_step(p, (step){STEP_SCALAR, 0, (uint8_t)dtype, 0, {(uint8_t)p->scalar_count}});
    if (result != BLOCKED) p->scalars[p->scalar_count++] = bits;
    return result;
}

static int cast(plan *p, int from, tp_dtype dtype) {
    if (from == BLOCKED || p->steps[from].dtype == dtype) return from;
    return add_step(p, (step){STEP_CAST, 0, (uint8_t)dtype, 1, {(uint8_t)from}});
}

static void copy_affine(affine *to, const affine *from) {
    to->offset = from->offset;
    to->rank = from->rank;
    for (int axis = 0; axis < from->rank; axis++) to->strides[axis] = from->strides[axis];
}

static bool same_affine(const plan *p, const affine *a, const affine *b) {
    for (int axis = 0; axis < p->rank; axis++)
        if (stride_on(a, axis) != stride_on(b, axis)) return false;
    return a->offset == b->offset;
}

// Returns its number. `at` is NULL for a table.
static int add_leaf(plan *p, const storage *s, const affine *at) {
    if (p->leaf_count == min64(MAX_LEAVES, p->device->facts.max_tensors - OTHER_TENSORS))
        return overflow(p);
    leaf *l = &p->leaves[p->leaf_count];
    l->storage = s;
    l->is_table = !at;
    l->buffer = s->buffer;
    l->dtype = s->dtype;
    l->at.offset = l->at.rank = 0;
    if (at) copy_affine(&l->at, at);
    return p->leaf_count++;
}

static int add_leaf_step(plan *p, step_kind kind, tp_dtype dtype, const storage *s,
                         const affine *at) {
    int number = add_leaf(p, s, at);
    if (number == BLOCKED) return BLOCKED;
    return add_step(p, (step){(uint8_t)kind, 0, (uint8_t)dtype, 0, {(uint8_t)number}});
}

static bool is_output(const plan *p, const storage *s) {
    return s->buffer == p->output.buffer && !p->root->buffer;
}

static int add_load(plan *p, const storage *s, const affine *at) {
    if (!is_output(p, s)) return add_leaf_step(p, STEP_LOAD, s->dtype, s, at);
    if (s->dtype != p->output.dtype || !same_affine(p, at, &p->output.at))
        return block_on(p, p->root);
    return add_step(p, (step){.kind = STEP_LOAD_OUTPUT, .dtype = (uint8_t)s->dtype});
}

// A run of a node's axes over which an operand's offset grows evenly.
typedef struct run {
    int64_t size, stride; // the operand's
    int64_t unit;         // the node's own stride
    int64_t low, high;    // the positions that the domain reaches
} run;

static int find_runs(const storage *node, const operand *o, run *runs) {
    int count = 0;
    for (int64_t axis = node->kept - 1, unit = 1; axis >= 0; unit *= node->shape[axis--]) {
        if (node->shape[axis] == 1) continue;
        if (count && o->strides[axis] == runs[count - 1].stride * runs[count - 1].size)
            runs[count - 1].size *= node->shape[axis];
        else
            runs[count++] = (run){node->shape[axis], o->strides[axis], unit, 0, 0};
    }
    return count;
}

// Turns a map to a node's elements into a map to an operand's. That needs each axis of the domain
// to stay within one run, which a reshape can spoil.
static bool push_down(const int64_t *extents, const storage *node, const operand *o,
                      const affine *at, affine *result) {
    run runs[TP_MAX_RANK];
    int count = find_runs(node, o, runs);
    result->rank = at->rank;
    result->offset = o->offset;
    if (count <= 1) {
        int64_t stride = count ? runs->stride : 0;
        result->offset += at->offset * stride;
        for (int axis = 0; axis < at->rank; axis++)
            result->strides[axis] = at->strides[axis] * stride;
        return true;
    }
    for (run *r = runs; r < runs + count; r++) {
        r->low = r->high = at->offset / r->unit % r->size;
        result->offset += r->low * r->stride;
    }
    for (int axis = 0; axis < at->rank; axis++) {
        run *r = &runs[count - 1];
        while (r > runs && r->unit > abs64(at->strides[axis])) r--;
        int64_t pace = at->strides[axis] / r->unit;
        *(pace < 0 ? &r->low : &r->high) += pace * (extents[axis] - 1);
        if (at->strides[axis] % r->unit || r->low < 0 || r->high >= r->size) return false;
        result->strides[axis] = pace * r->stride;
    }
    return true;
}

// Moves a map from a pending elementwise node to its largest operand, which it returns; or NULL.
static const storage *to_largest_operand(const int64_t *extents, const storage *node, affine *at) {
    const storage *largest = NULL;
    affine outer, inner;
    copy_affine(&outer, at);
    for (const operand *o = node->operands; o < node->operands + node->count; o++) {
        if (!o->storage || !push_down(extents, node, o, &outer, &inner) ||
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
    affine at = {o->offset, node->rank, {0}};
    for (int axis = 0; axis < node->rank; axis++)
        if (node->shape[axis] > 1) at.strides[axis] = o->strides[axis];
    for (const storage *s = o->storage; s && s->kind >= NODE_MAP && s->kind < NODE_GATHER;)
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

static uint64_t repeated_axes(const plan *p, const affine *at) {
    uint64_t repeated = 0;
    for (int axis = 0; axis < p->rank; axis++) repeated |= (uint64_t)!stride_on(at, axis) << axis;
    return repeated;
}

static bool needs_no_split(const plan *p, const storage *node, int64_t rows) {
    int64_t length = product(node->rank - node->kept, node->shape + node->kept);
    bool along = fits_one_program(p->device, rows, length, true),
         across = fits_one_program(p->device, rows, length, false);
    return along == across || reduces_along_memory(node) ? along : across;
}

// A reduction joins the kernel if the domain repeats it along exactly the axes that it reduces.
// The first one may instead bring those axes with it.
static bool admit_reduction(plan *p, const storage *node, const affine *at) {
    uint64_t repeated = repeated_axes(p, at);
    int64_t rows = 1;
    for (int axis = 0; axis < p->rank; axis++)
        if (stride_on(at, axis)) rows *= p->extents[axis];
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

static void add_reduced_axes(const plan *p, const storage *node, const operand *o, affine *at) {
    for (int axis = 0, own = node->kept - 1; axis < p->rank; axis++) {
        bool reduced = p->reduced >> axis & 1;
        if (reduced) own = next_reduced(node, own + 1);
        at->strides[axis] = reduced ? o->strides[own] : stride_on(at, axis);
    }
    at->rank = p->rank;
}

static int visit(plan *p, storage *s, const affine *at);

static int visit_operand(plan *p, storage *node, int i, const affine *at) {
    const operand *o = &node->operands[i];
    tp_dtype dtype = node->kind == NODE_WHERE && i == 0        ? TP_BOOL
                     : node->kind == NODE_ARG_REDUCE && i == 1 ? TP_I64
                                                               : node->work;
    if (!o->storage) return add_scalar(p, dtype, o->bits);
    affine inner;
    if (!push_down(p->extents, node, o, at, &inner)) return block_on(p, node);
    if (node->kind >= NODE_REDUCE) add_reduced_axes(p, node, o, &inner);
    return cast(p, visit(p, o->storage, &inner), dtype);
}

static int visit_gather(plan *p, storage *node, const affine *at) {
    storage *table = node->operands[1].storage;
    if (!table->buffer) return block_on(p, table);
    if (is_output(p, table)) return block_on(p, p->root);
    int offsets = visit_operand(p, node, 0, at);
    int number = offsets == BLOCKED ? BLOCKED : add_leaf(p, table, NULL);
    if (number == BLOCKED) return BLOCKED;
    return add_step(
        p, (step){STEP_GATHER, 0, (uint8_t)node->dtype, 1, {(uint8_t)offsets, (uint8_t)number}});
}

// Which operand a choice by position always takes here, or 0. It is how a view of one part of
// pending complex numbers costs only that part.
static int settled_choice(const plan *p, const storage *node, const affine *at) {
    const operand *o = node->operands;
    affine inner;
    if (node->kind != NODE_WHERE || !o->storage || o->storage->kind != NODE_INDEX ||
        o->storage->dtype != TP_I64 || !push_down(p->extents, node, o, at, &inner))
        return 0;
    for (int axis = 0; axis < inner.rank; axis++)
        if (inner.strides[axis]) return 0;
    return inner.offset ? 1 : 2;
}

// Whether many programs would each compute the same elements of a node.
static bool is_much_repeated(const plan *p, const storage *node, const affine *at) {
    return repeated_axes(p, at) & ~p->reduced &&
           node_size(node) <= product(p->rank, p->extents) / MANY_REPEATS;
}

// As a long expression for the vector in a product with a matrix is.
static bool is_better_stored(const plan *p, const storage *node, const affine *at) {
    return node->weight >= COSTLY_WEIGHT && p->reduced && node != p->root &&
           is_much_repeated(p, node, at) && ~repeated_axes(p, at) & p->reduced &&
           product(p->rank, p->extents) >= LARGE_DOMAIN;
}

// Once is cheaper than storing it. A node that is wanted again is likely to be wanted often. If no
// array views it, it is still not stored if it is far larger than what it reads, or if its one
// reader is being stored for the same reason.
static bool is_wanted_again(const plan *p, const storage *node) {
    if (!node->fused || node->fused == p->evaluation || (p->root_is_new && node == p->root))
        return false;
    if (node->holders) return true;
    if (!node->readers->next && node->readers->reader->fused) return false;
    return node_bytes(node) / MANY_REPEATS <= node->held;
}

static int visit_node(plan *p, storage *node, const affine *at) {
    if (node->kind == NODE_CONSTANT) return add_scalar(p, node->dtype, node->operands[0].bits);
    if (node->kind == NODE_INDEX)
        return cast(p, add_leaf_step(p, STEP_INDEX, TP_I64, node, at), node->dtype);
    if (is_wanted_again(p, node) || is_better_stored(p, node, at)) return block_on(p, node);
    if (node->kind >= NODE_REDUCE && !admit_reduction(p, node, at)) return block_on(p, node);
    if (node->kind == NODE_GATHER) return visit_gather(p, node, at);
    int choice = settled_choice(p, node, at);
    if (choice) return visit_operand(p, node, choice, at);
    static const step_kind kinds[] = {
        [NODE_MAP] = STEP_MAP,         [NODE_WHERE] = STEP_WHERE,
        [NODE_BITCAST] = STEP_BITCAST, [NODE_REAL_OF] = STEP_REAL_OF,
        [NODE_IMAG_OF] = STEP_IMAG_OF, [NODE_CHECK] = STEP_CHECK,
        [NODE_REDUCE] = STEP_REDUCE,   [NODE_ARG_REDUCE] = STEP_ARG_REDUCE};
    step s = {(uint8_t)kinds[node->kind],
              (uint8_t)node->fn,
              (uint8_t)node->work,
              (uint8_t)node->count,
              {0}};
    for (int i = 0; i < node->count; i++) {
        int arg = visit_operand(p, node, i, at);
        if (arg == BLOCKED) return BLOCKED;
        s.args[i] = (uint8_t)arg;
    }
    if (node->kind == NODE_MAP && functions[node->fn].gives_bool) s.dtype = TP_BOOL;
    if (node->kind == NODE_ARG_REDUCE || node->kind == NODE_BITCAST) s.dtype = (uint8_t)node->dtype;
    if (node->kind == NODE_CHECK) {
        if (p->check_count == MAX_CHECKS) return overflow(p);
        s.fn = (uint8_t)p->check_count;
        p->checked_sizes[p->check_count++] = (int64_t)node->operands[1].bits;
    }
    int result = node->kind == NODE_MAP && node->fn == FN_positive ? s.args[0] : add_step(p, s);
    return cast(p, result, node->dtype);
}

// A blocker takes a kernel anyway, which may as well go on to a node that reads it: to its only
// reader, if that is no larger, or to one that would otherwise be computed many times.
static bool stands_in(const plan *p, const storage *node, const affine *at) {
    const storage *blocker = p->blocker;
    if (p->is_full || !blocker || blocker == node || blocker == p->root || node == p->root)
        return false;
    bool follows = !blocker->holders && !blocker->readers->next &&
                   blocker->readers->reader == node && node->kind < NODE_REDUCE &&
                   node_size(node) == node_size(blocker);
    return (follows || is_much_repeated(p, node, at)) &&
           (blocker->kind < NODE_REDUCE || needs_no_split(p, blocker, node_size(blocker)));
}

static int visit(plan *p, storage *s, const affine *at) {
    for (int i = 0; s->visit == p->walk && i < p->visit_count; i++)
        if (p->visits[i].storage == s && same_affine(p, &p->visits[i].at, at))
            return p->visits[i].step;
    int result = s->buffer ? add_load(p, s, at) : visit_node(p, s, at);
    if (result == BLOCKED) return stands_in(p, s, at) ? block_on(p, s) : BLOCKED;
    if (p->visit_count == MAX_STEPS) return overflow(p);
    struct visit *seen = &p->visits[p->visit_count++];
    seen->storage = s;
    seen->step = result;
    copy_affine(&seen->at, at);
    s->visit = p->walk;
    return result;
}

storage *make_plan(plan *p, const tp_array *to, const tp_array *from) {
    graph *g = graph_of(p->device = device_of(from));
    p->walk = ++g->clock;
    p->evaluation = g->evaluation;
    p->rank = p->step_count = p->leaf_count = p->scalar_count = p->check_count = p->visit_count = 0;
    p->reduced = 0;
    p->may_split = p->is_full = false;
    p->root = from->storage;
    p->root_is_new = !to->storage;
    p->blocker = NULL;
    p->output.buffer = to->storage ? to->storage->buffer : NULL;
    p->output.dtype = dtype_of(to->storage ? to : from);
    affine at;
    for (int axis = 0; axis < to->rank; axis++) {
        if (to->shape[axis] == 1) continue;
        p->output.at.strides[p->rank] = to->strides[axis];
        at.strides[p->rank] = from->strides[axis];
        p->extents[p->rank++] = to->shape[axis];
    }
    at.rank = p->output.at.rank = p->rank;
    at.offset = from->offset;
    p->output.at.offset = to->offset;
    p->result = cast(p, visit(p, from->storage, &at), p->output.dtype);
    int words =
        IR_GRID_WORDS + 4 + p->rank + p->scalar_count + (p->leaf_count + 2) * (2 * p->rank + 3);
    if (p->result != BLOCKED && words > MAX_WORDS) overflow(p);
    // The rest of what a write takes a part of is likely to be wanted, and a reduction is costly.
    if (!p->blocker && p->reduced && from->size < node_size(from->storage)) block_on(p, p->root);
    return p->blocker;
}
