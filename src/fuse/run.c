#include "base/interrupt.h"
#include "fuse/plan.h"

#include <string.h>

// What a device keeps between evaluations.
typedef struct fuser {
    plan plan;
    lru kernels; // by their shape class and steps
} fuser;

typedef struct generation {
    const shape_class *shape;
    const step *steps;
    text source;
} generation;

static void generate_job(arena *a, void *context) {
    generation *g = context;
    g->source.arena = a;
    generate(&g->source, g->shape, g->steps);
}

// Returns a new reference.
static tp_kernel *find_kernel(fuser *f, const shape_class *c) {
    char key[sizeof *c + sizeof f->plan.steps];
    size_t head = offsetof(shape_class, axes) + sizeof *c->axes * (1u + c->leaf_count),
           tail = sizeof(step) * c->step_count;
    memcpy(key, c, head);
    memcpy(key + head, f->plan.steps, tail);
    tp_kernel *kernel = lru_find(&f->kernels, key, head + tail);
    if (kernel) return retain(kernel);
    arena a = {0};
    generation g = {c, f->plan.steps, {0}};
    if (!arena_run(&a, generate_job, &g))
        kernel = tp_kernel_new(g.source.chars, &(tp_kernel_options){.file = "<fused>"});
    arena_free(&a);
    if (kernel) tp_release(lru_insert(&f->kernels, key, head + tail, retain(kernel)));
    return kernel;
}

typedef struct launch {
    const plan *plan;
    const schedule *schedule;
    binding binding;
    placement places[MAX_LEAVES + OTHER_TENSORS];
    int64_t strides[MAX_WORDS];
    int symbol, tensor, stride_count;
} launch;

static tp_status pass_tensor(launch *l, const leaf *t, uint64_t axes, bool output,
                             int64_t split_stride) {
    int order[MAX_AXES + 2], rank = tensor_axes(&l->schedule->shape, axes, output, order);
    int64_t shape[MAX_AXES + 2], *strides = l->strides + l->stride_count;
    for (int i = 0; i < rank; i++) {
        shape[i] = order[i] == SPLIT_AXIS  ? l->schedule->splits
                   : order[i] == UNIT_AXIS ? 1
                                           : l->plan->extents[order[i]];
        strides[i] = order[i] == SPLIT_AXIS  ? split_stride
                     : order[i] == UNIT_AXIS ? 0
                                             : stride_on(&t->at, order[i]);
    }
    l->stride_count += rank;
    l->places[l->tensor++] = (placement){t->buffer, t->at.offset, strides};
    return bind_tensor(&l->binding, l->symbol++, t->dtype, rank, shape);
}

static tp_status pass_vector(launch *l, tp_buffer *buffer, tp_dtype dtype) {
    static const int64_t stride = 1;
    int64_t size = (int64_t)buffer->size / dtype_bytes(dtype);
    l->places[l->tensor++] = (placement){buffer, 0, &stride};
    return bind_tensor(&l->binding, l->symbol++, dtype, 1, &size);
}

static tp_status pass_leaf(launch *l, const leaf *t, uint64_t axes) {
    if (t->is_table) return pass_vector(l, t->buffer, t->dtype);
    if (t->buffer) return pass_tensor(l, t, axes, false, 0);
    bind_bits(&l->binding, l->symbol++, (uint64_t)t->at.offset);
    for (int axis = 0; axis < l->plan->rank; axis++)
        if (axes >> axis & 1) bind_bits(&l->binding, l->symbol++, (uint64_t)t->at.strides[axis]);
    return TP_OK;
}

// What a launch writes besides the plan's output.
typedef struct extras {
    tp_buffer *positions; // the second output of a split search
    int64_t split_stride;
    doubts *doubts; // the output's, if it is new
} extras;

static tp_status launch_kernel(plan *p, const schedule *s, const tp_kernel *kernel, extras more) {
    static const leaf unread = {.dtype = TP_BOOL};
    const shape_class *c = &s->shape;
    launch l;
    l.plan = p;
    l.schedule = s;
    l.symbol = l.tensor = l.stride_count = 0;
    bind_start(&l.binding, kernel->routine);
    for (int i = 0; i < p->leaf_count; i++) {
        TRY(pass_leaf(&l, &p->leaves[i], c->axes[1 + i]));
        const doubts *own = &p->leaves[i].storage->doubts;
        if (own->count) TRY(doubts_inherit(more.doubts, own));
    }
    if (unbound_axes(c)) TRY(pass_tensor(&l, &unread, unbound_axes(c), false, 0));
    for (int i = 0; i < p->scalar_count; i++) bind_bits(&l.binding, l.symbol++, p->scalars[i]);
    if (c->splits) bind_bits(&l.binding, l.symbol++, (uint64_t)s->trips);
    TRY(pass_tensor(&l, &p->output, c->axes[0], true, more.split_stride));
    if (more.positions) {
        p->output.buffer = more.positions;
        p->output.dtype = TP_I64;
        TRY(pass_tensor(&l, &p->output, c->axes[0], true, more.split_stride));
    }
    if (p->check_count) {
        tp_buffer *words = doubts_open(more.doubts, p->device, p->check_count, p->checked_sizes);
        TRY(words ? pass_vector(&l, words, TP_I64) : failure());
    }
    TRY(bind_rest(&l.binding));
    return launch_tile(p->device, NULL, kernel, &l.binding, l.places);
}

static tp_status launch_plan(fuser *f, const schedule *s, extras more) {
    plan *p = &f->plan;
    tp_kernel *kernel = find_kernel(f, &s->shape);
    tp_status status = kernel ? launch_kernel(p, s, kernel, more) : failure();
    tp_release(kernel);
    for (int i = 0; i < p->visit_count && !status; i++) p->visits[i].storage->fused = p->evaluation;
    return status;
}

static storage *new_storage(tp_device *device, tp_dtype dtype, int64_t elements) {
    return storage_over(
        tp_buffer_new(device, (size_t)elements * (size_t)dtype_bytes(dtype), TP_MEMORY_DEVICE),
        dtype);
}

// Programs each reduce a part of the axis, and the node becomes a reduction of what they store.
static tp_status run_partials(fuser *f, const schedule *s, storage *node) {
    plan *p = &f->plan;
    int64_t rows = node_size(node);
    int count = node->kind == NODE_ARG_REDUCE ? 2 : 1;
    storage *parts[2] = {new_storage(p->device, node->work, rows * s->splits), NULL};
    if (parts[0] && count == 2) parts[1] = new_storage(p->device, TP_I64, rows * s->splits);
    // The partial results lie along memory if the reduction did.
    int64_t row_step = s->shape.inner >= s->shape.kept ? s->splits : 1,
            split_step = row_step == 1 ? rows : 1;
    tp_status status = parts[0] && parts[count - 1] ? TP_OK : failure();
    if (!status) {
        p->output.buffer = parts[0]->buffer;
        p->output.dtype = node->work;
        for (int axis = 0; axis < p->rank; axis++) p->output.at.strides[axis] *= row_step;
        status = launch_plan(
            f, s, (extras){parts[1] ? parts[1]->buffer : NULL, split_step, &parts[0]->doubts});
    }
    for (int i = 0; i < count && !status; i++) {
        tp_array view;
        view_whole(&view, parts[i], node->kept, node->shape);
        for (int axis = 0; axis < node->kept; axis++) view.strides[axis] *= row_step;
        view.shape[node->kept] = node->shape[node->kept] = s->splits;
        view.strides[node->kept] = split_step;
        view.rank = node->rank = node->kept + 1;
        node->count = count;
        set_operand(node, i, &view);
    }
    for (int i = 0; i < count; i++) release_locked(parts[i]);
    return status;
}

// Takes a node one kernel closer to its value, unless it sets `blocker` to what must come first.
static tp_status advance(fuser *f, storage *node, storage **blocker) {
    tp_array from, to;
    view_whole(&from, node, node->kept, node->shape);
    view_whole(&to, NULL, node->kept, node->shape);
    schedule s;
    *blocker = from.size ? make_plan(&f->plan, &to, &from) : NULL;
    if (*blocker) return TP_OK;
    if (from.size) make_schedule(&f->plan, &s);
    if (from.size && s.shape.splits) return run_partials(f, &s, node);
    tp_buffer *buffer = f->plan.output.buffer =
        tp_buffer_new(node->device, bytes_in(node->dtype, from.rank, from.shape), TP_MEMORY_DEVICE);
    if (!buffer || (from.size && launch_plan(f, &s, (extras){.doubts = &node->doubts}))) {
        doubts_clear(&node->doubts);
        tp_release(buffer);
        return failure();
    }
    mark_stored(node, buffer);
    return TP_OK;
}

static fuser *fuser_of(const tp_device *device) {
    graph *g = graph_of(device);
    if (!g->fuser) g->fuser = allocate_zeroed(sizeof *g->fuser);
    return g->fuser;
}

// After each kernel it starts again from s, which may now be able to take in what is left.
static tp_status run_kernels(fuser *f, storage *s) {
    for (storage *next = s, *blocker; !s->buffer; next = blocker ? blocker : s) {
        TRY(advance(f, next, &blocker));
        // Nodes that are stored for other readers would pile up, as the steps of a loop do.
        if (next != s && next->buffer && next->fused && next->readers && next->readers->next)
            reclaim(s->device, 0);
    }
    return TP_OK;
}

tp_status evaluate(storage *s) {
    if (s->buffer) return TP_OK;
    fuser *f = fuser_of(s->device);
    if (!f) return failure();
    s->holders++; // since reclaiming may run all of its readers
    tp_status status = run_kernels(f, s);
    while (status == TP_ERROR_MEMORY && reclaim_all(s->device)) status = run_kernels(f, s);
    release_locked(s);
    return status;
}

static bool is_in_doubt(const plan *p) {
    for (int i = 0; i < p->leaf_count; i++)
        if (p->leaves[i].storage->doubts.count) return true;
    return p->check_count;
}

// About how many times as long as a copy of an element a step takes on the CPU, if that is notable.
static int64_t slowness_of(const step *s) {
    bool is_transcendental = s->fn == FN_pow || (s->fn >= FN_hypot && s->fn <= FN_atanh);
    if (s->kind != STEP_MAP || !is_transcendental || !is_float(s->dtype)) return 0;
    if (s->fn == FN_exp || s->fn == FN_log || s->fn == FN_tanh) return 1;
    bool calls_libm = s->dtype == TP_F64 || !strncmp(functions[s->fn].float_code, "F(", 2);
    return calls_libm ? 16 : 1;
}

// A write in place cannot be interrupted on the CPU. If it would take long, and a copy would add
// little, the value is better computed first, which can be interrupted, and then copied.
static bool is_long_write(const plan *p, const tp_array *to) {
    int64_t elements = product(p->rank, p->extents), slowness = 0;
    if (!is_cpu(p->device) || elements < 1 << 20) return false;
    for (int i = 0; i < p->step_count; i++) slowness += slowness_of(&p->steps[i]);
    if (elements / 16 >= to->size) return elements >= (1 << 24) / (1 + slowness);
    return slowness >= 16 && elements >= (1 << 28) / slowness;
}

// A value that is in doubt is made sure of first, so that a bad index spoils no array that exists.
static tp_status plan_write(plan *p, const tp_array *to, const tp_array *from) {
    for (storage *blocker; (blocker = make_plan(p, to, from)) || is_in_doubt(p);)
        TRY(blocker ? evaluate(blocker) : evaluate_surely(from->storage));
    return TP_OK;
}

tp_status store_into(const tp_array *to, const tp_array *from) {
    if (!to->size) return TP_OK;
    fuser *f = fuser_of(device_of(to));
    if (!f) return failure();
    TRY(plan_write(&f->plan, to, from));
    if (!from->storage->buffer && from->size >= node_size(from->storage) &&
        is_long_write(&f->plan, to)) {
        // With no room for the copy, it is written directly after all.
        tp_status status = evaluate(from->storage);
        if (status && status != TP_ERROR_MEMORY) return status;
        TRY(plan_write(&f->plan, to, from));
    }
    schedule s;
    make_schedule(&f->plan, &s);
    keep_write_whole(true);
    tp_status status = launch_plan(f, &s, (extras){0});
    keep_write_whole(false);
    return status;
}
