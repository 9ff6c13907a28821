// Walks the graph from a result down to buffers, and lists the steps that compute it.
//
// The walk carries a map from the kernel's domain to each node's elements. A node that is reached
// twice by one map is computed once. The walk stops at the first node that cannot join the kernel,
// or should not. That *blocker* is stored by a kernel of its own, and the plan is then made again.
#include "fuse/plan.h"

// Beside its leaves, a kernel may have a second output, a tensor that only gives sizes, and the
// words of its checks.
enum { OTHER_TENSORS = 3, MOST_TENSORS = 44 };
// Work is counted in additions. The most in a kernel bounds the time to compile it, which is far
// longer on a driver that imitates a GPU.
enum { LOAD_WORK = 2, FLOAT_FUNCTION_WORK = 8, MOST_WORK = 1536, MOST_IMITATED_WORK = 384 };
// More work than this costs more to do again than to store and load.
enum { MOST_REPEATED_WORK = 16 };
// Much repeated work, on this many nodes, in a domain this large, is worth a launch of its own.
enum { COSTLY_WEIGHT = 8, LARGE_DOMAIN = 1 << 16 };

int block_on(plan *p, storage *node) {
    if (!p->blocked) p->blocked = CANNOT_FUSE;
    p->blocker = node;
    return BLOCKED;
}

static int overflow(plan *p) {
    p->blocked = IS_FULL;
    return block_on(p, p->root);
}

// ---- Steps and leaves ----

static int work_of(step s) {
    if (s.kind == NODE_CONSTANT) return 0;
    if (s.kind == NODE_STORED || s.kind == NODE_GATHER) return LOAD_WORK;
    if (s.kind == NODE_REAL_OF || s.kind == NODE_IMAG_OF) return 4 * FLOAT_FUNCTION_WORK;
    return s.kind == NODE_MAP && functions[s.fn].takes == FLOATS ? FLOAT_FUNCTION_WORK : 1;
}

int add_step(plan *p, step s) {
    if (p->step_count == MAX_STEPS) return overflow(p);
    p->work += work_of(s);
    p->steps[p->step_count] = s;
    return p->step_count++;
}

static int most_tensors(const plan *p) {
    return (int)min64(MOST_TENSORS, p->device->facts.max_tensors - OTHER_TENSORS);
}

int add_leaf(plan *p, leaf_role role, storage *s, const affine *at) {
    bool is_tensor = role <= LEAF_TABLE;
    if (p->leaf_count == MAX_LEAVES || p->tensor_count + is_tensor > most_tensors(p))
        return overflow(p);
    leaf *l = &p->leaves[p->leaf_count];
    l->role = role;
    l->storage = s;
    l->buffer = s->buffer;
    l->dtype = s->dtype;
    l->at.offset = l->at.rank = 0;
    l->at.ranged = 0;
    if (at) copy_affine(&l->at, at);
    p->tensor_count += is_tensor;
    return p->leaf_count++;
}

// A tensor takes a size and a stride for each axis and one more, an offset, and two words a range.
bool has_room(const plan *p, int more_leaves) {
    int most_each = 2 * p->rank + 3;
    int words = IR_GRID_WORDS + 8 + p->rank + p->scalar_count + (2 + more_leaves) * most_each;
    for (const leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++)
        words += l->role == LEAF_EDGE ? 1 : most_each + 2 * count_bits(l->at.ranged);
    return words <= MAX_WORDS && p->tensor_count + more_leaves <= most_tensors(p) &&
           p->leaf_count + more_leaves <= MAX_LEAVES && p->step_count + more_leaves <= MAX_STEPS;
}

// A step that reads a leaf, which may be BLOCKED.
static int add_reading(plan *p, step s, int number) {
    s.number = (uint16_t)number;
    return number == BLOCKED ? BLOCKED : add_step(p, s);
}

static int add_scalar(plan *p, tp_dtype dtype, uint64_t bits) {
    if (p->scalar_count == MAX_WORDS) return overflow(p);
    p->scalars[p->scalar_count] = bits;
    return add_reading(p, (step){.kind = NODE_CONSTANT, .dtype = (uint8_t)dtype},
                       p->scalar_count++);
}

static int cast(plan *p, int from, tp_dtype dtype) {
    if (from == BLOCKED || p->steps[from].dtype == dtype) return from;
    return add_step(p, (step){NODE_MAP, FN_positive, (uint8_t)dtype, 1, {(uint16_t)from}, 0});
}

// ---- Maps ----

// A map is worked out in the first free place, and then kept if it is new.
static affine *draft_map(plan *p) { return &p->maps[p->map_count]; }

// Most operands have their reader's map, which is `likely`. It returns NULL if the plan is full.
static const affine *keep_map(plan *p, const affine *likely) {
    const affine *draft = draft_map(p);
    if (same_affine(likely, draft)) return likely;
    for (const affine *known = draft; known-- > p->maps;)
        if (same_affine(known, draft)) return known;
    if (++p->map_count < MAX_MAPS) return draft;
    overflow(p);
    return NULL;
}

static uint64_t repeated_axes(const plan *p, const affine *at) {
    return ~axes_of(at) & (((uint64_t)1 << p->rank) - 1);
}

bool is_much_repeated(const plan *p, const storage *node, const affine *at) {
    return repeated_axes(p, at) & ~p->reduced &&
           node_size(node) <= product(p->rank, p->extents) / MANY_REPEATS;
}

// ---- Loads ----

// Whether the kernel is to write some storage in place, while it computes from that.
static bool is_output(const plan *p, const storage *s) {
    return s->buffer == p->leaves[0].buffer && !p->root->buffer;
}

static void view_of_map(const plan *p, storage *s, const affine *at, tp_array *view) {
    *view = (tp_array){.storage = s, .offset = at->offset, .size = 1, .rank = at->rank};
    for (int axis = 0; axis < at->rank; axis++) {
        view->shape[axis] = range_on(p->extents, at, axis).count;
        view->strides[axis] = at->strides[axis];
    }
}

static bool meets_output(const plan *p, storage *s, const affine *at) {
    if (at->rank > TP_MAX_RANK || s != p->leaves[0].storage) return true;
    tp_array read, written;
    view_of_map(p, s, at, &read);
    view_of_map(p, s, &p->leaves[0].at, &written);
    return arrays_overlap(&read, &written);
}

// A kernel may read the very elements that it writes, or others that no program writes.
static int add_load(plan *p, storage *s, const affine *at) {
    step load = {.kind = NODE_STORED, .dtype = (uint8_t)s->dtype};
    if (is_output(p, s)) {
        const leaf *output = &p->leaves[0];
        if (s->dtype == output->dtype && same_affine(at, &output->at)) return add_step(p, load);
        if (meets_output(p, s, at)) return block_on(p, p->root);
    }
    p->full_loads += !repeated_axes(p, at);
    return add_reading(p, load, add_leaf(p, LEAF_INPUT, s, at));
}

// An index has a value outside its ranges too, so it needs none.
static int add_index(plan *p, storage *node, const affine *at) {
    int number = add_leaf(p, LEAF_INDEX, node, at);
    if (number == BLOCKED) return BLOCKED;
    affine *own = &p->leaves[number].at;
    for (int axis = 0; axis < at->rank; axis++)
        own->offset -= range_on(p->extents, at, axis).first * at->strides[axis];
    own->ranged = 0;
    return add_reading(p, (step){.kind = NODE_INDEX, .dtype = TP_I64}, number);
}

// ---- Nodes ----

static int visit_storage(plan *p, storage *s, const affine *at);

static tp_dtype operand_dtype(const storage *node, int i) {
    if (node->kind == NODE_WHERE && i == 0) return TP_BOOL;
    if (node->kind == NODE_ARG_REDUCE && i == 1) return TP_I64;
    return node->work;
}

static int visit_operand(plan *p, storage *node, int i, const affine *at) {
    const operand *o = &node->operands[i];
    if (!o->storage) return add_scalar(p, operand_dtype(node, i), o->bits);
    if (!push_down(p->extents, node, o->offset, o->strides, at, draft_map(p)))
        return block_on(p, node);
    if (kind_of_node(node)->reduces) add_reduced_axes(p, node, o, draft_map(p));
    const affine *inner = keep_map(p, at);
    return inner ? cast(p, visit_storage(p, o->storage, inner), operand_dtype(node, i)) : BLOCKED;
}

static int visit_gather(plan *p, storage *node, const affine *at) {
    storage *table = node->operands[1].storage;
    if (!table->buffer) return block_on(p, table);
    if (is_output(p, table)) return block_on(p, p->root);
    int offsets = visit_operand(p, node, 0, at);
    if (offsets == BLOCKED) return BLOCKED;
    step s = {NODE_GATHER, 0, (uint8_t)node->dtype, 1, {(uint16_t)offsets}, 0};
    return add_reading(p, s, add_leaf(p, LEAF_TABLE, table, NULL));
}

// How the position on a window's axis follows the domain: it is `start` at the first point, and
// moves by `pace` along one axis. If it does not move, the axis is -1.
typedef struct crossing {
    int axis;
    int64_t start, pace;
} crossing;

static bool find_crossing(plan *p, const storage *node, const affine *at, crossing *c) {
    int64_t unit[TP_MAX_RANK] = {0};
    unit[node->axis] = 1;
    affine *position = draft_map(p);
    if (!push_down(p->extents, node, 0, unit, at, position)) return false;
    uint64_t axes = axes_of(position);
    *c = (crossing){.axis = -1, .start = position->offset};
    if (!axes) return true;
    c->axis = ceil_log2(axes);
    c->pace = stride_on(position, c->axis);
    return count_bits(axes) == 1;
}

// How many points of the crossed axis come before the position passes a boundary between parts.
static int64_t points_before(const crossing *c, int64_t boundary, int64_t count) {
    int64_t distance = c->pace > 0 ? boundary - c->start : c->start - boundary + 1;
    return distance <= 0 ? 0 : min64(ceil_div64(distance, max64(abs64(c->pace), 1)), count);
}

static int add_edge(plan *p, storage *node, int axis, int64_t position, int before, int after) {
    int number = add_leaf(p, LEAF_EDGE, node, NULL);
    if (number == BLOCKED) return BLOCKED;
    affine *edge = &p->leaves[number].at;
    edge->offset = position;
    for (; edge->rank <= axis; edge->rank++) edge->strides[edge->rank] = edge->rank == axis;
    step s = {NODE_WINDOW, 0, (uint8_t)node->dtype, 2, {(uint16_t)before, (uint16_t)after}, 0};
    return add_reading(p, s, number);
}

// Each part that the domain reaches is computed on its own range of the crossed axis.
static int visit_window(plan *p, storage *node, const affine *at) {
    crossing c;
    if (!find_crossing(p, node, at, &c)) return block_on(p, node);
    if (c.axis < 0) {
        int part = 0;
        while (c.start >= (int64_t)node->operands[part].bits) part++;
        return visit_operand(p, node, part, at);
    }
    range whole = range_on(p->extents, at, c.axis);
    int result = BLOCKED;
    for (int64_t i = 0, first = 0; first < whole.count; i++) {
        int part = (int)(c.pace > 0 ? i : node->count - 1 - i), boundary = part - (c.pace < 0);
        int64_t end = points_before(&c, boundary < 0 ? 0 : (int64_t)node->operands[boundary].bits,
                                    whole.count);
        if (end == first) continue;
        if (end - first == whole.count) return visit_operand(p, node, part, at);
        copy_affine(draft_map(p), at);
        narrow_affine(p->extents, draft_map(p), c.axis, (range){first, end - first});
        const affine *own = keep_map(p, at);
        int value = own ? visit_operand(p, node, part, own) : BLOCKED;
        if (value == BLOCKED) return BLOCKED;
        result = first ? add_edge(p, node, c.axis, whole.first + first, result, value) : value;
        if (result == BLOCKED) return BLOCKED;
        first = end;
    }
    return result;
}

// Which operand a choice by position always takes here, or 0. It is how a view of one part of
// pending complex numbers costs only that part.
static int settled_choice(plan *p, const storage *node, const affine *at) {
    const operand *o = node->operands;
    affine *position = draft_map(p);
    if (node->kind != NODE_WHERE || !o->storage || o->storage->kind != NODE_INDEX ||
        o->storage->dtype != TP_I64 ||
        !push_down(p->extents, node, o->offset, o->strides, at, position) || axes_of(position))
        return 0;
    return position->offset ? 1 : 2;
}

// In `m @ f(v)`, each row's program would compute all of f(v) for itself.
static bool is_costly_to_repeat(const plan *p, const storage *node, const affine *at) {
    return node->weight >= COSTLY_WEIGHT && p->reduced && node != p->root &&
           is_much_repeated(p, node, at) && axes_of(at) & p->reduced &&
           product(p->rank, p->extents) >= LARGE_DOMAIN;
}

static bool can_join(plan *p, const storage *node, const affine *at) {
    const kind_info *kind = kind_of_node(node);
    if (at->ranged && !kind->takes_any_value) return false;
    if (must_be_stored(p, node) && !can_store_in_passing(p, node, at)) return false;
    if (is_costly_to_repeat(p, node, at)) return false;
    return !kind->reduces || admit_reduction(p, node, at);
}

static int add_operation(plan *p, storage *node, const affine *at) {
    step s = {
        (uint8_t)node->kind, (uint8_t)node->fn, (uint8_t)node->work, (uint8_t)node->count, {0}, 0};
    for (int i = 0; i < node->count; i++) {
        int arg = visit_operand(p, node, i, at);
        if (arg == BLOCKED) return BLOCKED;
        s.args[i] = (uint16_t)arg;
    }
    if (node->kind == NODE_MAP && node->fn == FN_positive) return s.args[0];
    if (node->kind == NODE_MAP && functions[node->fn].gives_bool) s.dtype = TP_BOOL;
    if (node->kind == NODE_ARG_REDUCE || node->kind == NODE_BITCAST) s.dtype = (uint8_t)node->dtype;
    if (node->kind == NODE_CHECK) {
        if (p->check_count == MAX_CHECKS) return overflow(p);
        s.number = (uint16_t)p->check_count;
        p->checked_sizes[p->check_count++] = (int64_t)node->operands[1].bits;
    }
    return add_step(p, s);
}

static int visit_node(plan *p, storage *node, const affine *at) {
    if (node->kind == NODE_CONSTANT) return add_scalar(p, node->dtype, node->operands[0].bits);
    if (node->kind == NODE_INDEX) return cast(p, add_index(p, node, at), node->dtype);
    if (!can_join(p, node, at)) return block_on(p, node);
    if (node->kind == NODE_GATHER) return visit_gather(p, node, at);
    if (node->kind == NODE_WINDOW) return visit_window(p, node, at);
    int choice = settled_choice(p, node, at);
    if (choice) return visit_operand(p, node, choice, at);
    return cast(p, add_operation(p, node, at), node->dtype);
}

// ---- Visits ----

// A blocker takes a kernel anyway, which may as well go on to a node that reads it: to its only
// reader, if that is no larger, or to one that would otherwise be computed many times.
static bool stands_in(const plan *p, const storage *node, const affine *at) {
    const storage *blocker = p->blocker;
    if (blocker == node || blocker == p->root || node == p->root) return false;
    bool is_only_reader =
        !blocker->holders && !blocker->readers->next && blocker->readers->reader == node;
    bool follows =
        is_only_reader && !kind_of_node(node)->reduces && node_size(node) == node_size(blocker);
    if (!follows && !is_much_repeated(p, node, at)) return false;
    return !kind_of_node(blocker)->reduces || needs_no_split(p, blocker, node_size(blocker));
}

// A stencil of pending work computes each element again for each neighbour. That is allowed until
// it costs more than storing the node would. The last node before the stencil is the one to store.
static int compute_once_more(plan *p, visit *v) {
    storage *node = v->storage;
    int work_before = p->work;
    int result = visit_node(p, node, v->at);
    bool repeats = v->earlier >= 0 && !kind_of_node(node)->is_free &&
                   v->reach - node_size(node) > node_size(node) / 2;
    if (repeats) v->repeated += p->work - work_before;
    if (result != BLOCKED && v->repeated > MOST_REPEATED_WORK) p->blocked = REPEATS_WORK;
    if (!p->blocked) return result;
    if ((repeats && p->blocked == REPEATS_WORK) || stands_in(p, node, v->at)) block_on(p, node);
    return BLOCKED;
}

static int visit_storage(plan *p, storage *s, const affine *at) {
    if (s->visit != p->walk) s->note = -1;
    s->visit = p->walk;
    for (int i = s->note; i >= 0; i = p->visits[i].earlier)
        if (p->visits[i].at == at || s->kind == NODE_CONSTANT) return p->visits[i].step;
    visit v = {.storage = s, .at = at, .earlier = s->note, .reach = reach_of(p->extents, at)};
    if (v.earlier >= 0) {
        v.reach = min64(v.reach, INT64_MAX / 2) + min64(p->visits[v.earlier].reach, INT64_MAX / 2);
        v.repeated = p->visits[v.earlier].repeated;
    }
    int loads_before = p->full_loads;
    v.step = s->buffer ? add_load(p, s, at) : compute_once_more(p, &v);
    v.full_loads = p->full_loads - loads_before;
    if (v.step == BLOCKED) return BLOCKED;
    int most_work = p->device->facts.is_software ? MOST_IMITATED_WORK : MOST_WORK;
    if (p->visit_count == MAX_STEPS || p->work > most_work) return overflow(p);
    s->note = p->visit_count;
    p->visits[p->visit_count++] = v;
    return v.step;
}

// ---- Plans ----

// The domain is the output's shape. The first map is that of `from`.
static void start_plan(plan *p, const tp_array *to, const tp_array *from) {
    graph *g = graph_of(p->device = device_of(from));
    p->walk = ++g->clock;
    p->evaluation = g->evaluation;
    p->rank = p->step_count = p->scalar_count = p->check_count = p->visit_count = 0;
    p->work = p->full_loads = 0;
    p->leaf_count = p->tensor_count = p->map_count = 1;
    p->reduced = 0;
    p->may_split = false;
    p->blocked = NOT_BLOCKED;
    p->blocker = NULL;
    p->root = from->storage;
    p->root_is_new = !to->storage;
    leaf *output = &p->leaves[0];
    output->role = LEAF_OUTPUT;
    output->storage = to->storage;
    output->buffer = to->storage ? to->storage->buffer : NULL;
    output->dtype = dtype_of(to->storage ? to : from);
    affine *at = &p->maps[0];
    for (int axis = 0; axis < to->rank; axis++) {
        if (to->shape[axis] == 1) continue;
        output->at.strides[p->rank] = to->strides[axis];
        at->strides[p->rank] = from->strides[axis];
        p->extents[p->rank++] = to->shape[axis];
    }
    at->rank = output->at.rank = p->rank;
    at->ranged = output->at.ranged = 0;
    at->offset = from->offset;
    output->at.offset = to->offset;
}

static bool same_shape(const storage *a, const storage *b) {
    return a->kept == b->kept && !memcmp(a->shape, b->shape, sizeof *a->shape * (size_t)a->kept);
}

// Returns how many of the companions it has got past. If that is not all, the plan is spoilt.
static int add_companions(plan *p, storage *const *companions, int count) {
    if (p->reduced || is_in_doubt(p)) return count;
    for (int i = 0; i < count; i++) {
        storage *node = companions[i];
        if (node->buffer || node->visit == p->walk || !same_shape(node, p->root)) continue;
        if (visit_storage(p, node, &p->maps[0]) == BLOCKED || p->reduced || is_in_doubt(p) ||
            !has_room(p, i + 1))
            return i;
    }
    return count;
}

bool is_in_doubt(const plan *p) {
    for (const leaf *l = p->leaves + 1; l < p->leaves + p->leaf_count; l++)
        if (l->buffer && l->storage->doubts.count) return true;
    return p->check_count;
}

storage *make_plan(plan *p, const tp_array *to, const tp_array *from, storage *const *companions,
                   int count) {
    start_plan(p, to, from);
    p->result = cast(p, visit_storage(p, from->storage, &p->maps[0]), p->leaves[0].dtype);
    if (!p->blocked && !has_room(p, 0)) overflow(p);
    // The rest of what a write takes a part of is likely to be wanted, and a reduction is costly.
    if (!p->blocked && p->reduced && from->size < node_size(from->storage)) block_on(p, p->root);
    if (p->blocked) return p->blocker;
    int joined = count ? add_companions(p, companions, count) : 0;
    if (joined < count) return make_plan(p, to, from, companions, joined);
    add_outputs(p);
    return p->blocker;
}
