// Batching. The function runs once, on the first example, and its tape is then played again with
// one more leading axis. Each value gets a *twin*, which holds that value for every example, so a
// view of it only gains a stride. What the tape does not follow is the same for all of them.
//
// The first run is a real one. So where the tape cannot stand for the other examples, as after a
// branch on the data, it is simply the first trip of a loop.
#include "ops/call/call.h"
#include "transform/taped.h"

#include <stdlib.h>

typedef struct replay {
    const tape *tape;
    int64_t batch;
    struct twin {
        tp_array *array;             // row-major, and all of its storage
        const tape_entry *last_user; // or NULL if no result depends on the value
    } * twins;
} replay;

// ---- Views ----

// A view of the twin, with `rank` axes after the batch's.
static tp_array *twin_view(const replay *r, const taped_view *v, int rank) {
    const tp_array *twin = r->twins[v->value].array;
    tp_array view;
    view_whole(&view, twin->storage, v->rank, v->shape);
    view.offset = v->offset;
    memcpy(view.strides, v->strides, sizeof *v->strides * (size_t)v->rank);
    while (view.rank < rank) insert_axis(&view, 0, 1, 0);
    if (insert_axis(&view, 0, r->batch, r->tape->values[v->value].size)) return NULL;
    return finish_view(&view);
}

// The view's reals for each example.
static tp_array *batched(const replay *r, const taped_view *v) {
    if (is_followed(v)) return twin_view(r, v, v->rank);
    tp_array *x = saved_reals(v), view;
    if (!x) return NULL;
    copy_view(&view, x);
    view.read_only = true;
    return insert_axis(&view, 0, r->batch, 0) ? NULL : finish_view(&view);
}

static tp_status set_twin(replay *r, const taped_view *v, tp_array *x) {
    x = in_own_storage(as_reals(x));
    if (x) r->twins[v->value].array = retain(x);
    return made(x);
}

tp_status store_example(tp_array *all, int64_t at, tp_array *x) {
    tp_array *place = x ? tp_select(all, 0, at) : NULL;
    if (!place) return failure();
    if (has_shape(x, place->rank, place->shape) && dtype_of(x) == dtype_of(all))
        return tp_assign(place, x);
    return FAIL(TP_ERROR_VALUE,
                "vmap needs the same from each example, but the first gave %s of shape %s, and "
                "another %s of shape %s",
                tp_dtype_name(dtype_of(all)), shape_text_of(place).chars,
                tp_dtype_name(dtype_of(x)), shape_text_of(x).chars);
}

// ---- Entries ----

static tp_array *batched_gather(const replay *r, const tape_entry *e) {
    const taped_view *table = &e->inputs[1];
    tp_array *offsets = batched(r, e->inputs);
    if (!offsets) return NULL;
    if (!is_followed(table)) {
        tp_array *x = tp_ascontiguousarray(saved_reals(table));
        return gather(x, x && x->offset ? tp_add(offsets, tp_int(x->offset)) : offsets);
    }
    tp_array *example = positions_along(table->device, offsets->rank, 0, r->batch, 0);
    return gather(r->twins[table->value].array,
                  tp_add(offsets, strided(example, r->tape->values[table->value].size)));
}

// The node itself needs its operands to lie in pairs, as saved ones do not.
static tp_array *product_of_pairs(tp_device *device, tp_array *const *x) {
    tp_array *first = tp_multiply(x[0], x[1]), *second = tp_multiply(x[2], x[3]);
    tp_array *is_imaginary = positions_along(device, 1, 0, 2, 0);
    return tp_add(first, tp_where(is_imaginary, second, tp_negative(second)));
}

static tp_array *batched_node(const replay *r, const tape_entry *e) {
    const action *a = &e->action;
    if (a->node == NODE_GATHER) return batched_gather(r, e);
    const taped_view *domain = node_kinds[a->node].reduces ? e->inputs : e->outputs;
    int64_t shape[TP_MAX_RANK + 1] = {r->batch};
    memcpy(shape + 1, domain->shape, sizeof *shape * (size_t)domain->rank);
    node_recipe node = {.kind = a->node,
                        .fn = a->fn,
                        .work = a->work,
                        .dtype = e->outputs->dtype,
                        .count = a->input_count,
                        .rank = domain->rank + 1,
                        .kept = e->outputs->rank + 1,
                        .shape = shape};
    memcpy(node.bits, a->bits, sizeof a->bits);
    for (int i = 0; i < node.count; i++) {
        const taped_view *v = &e->inputs[i];
        if (!v->device) continue;
        if (a->node == NODE_WINDOW)
            node.operands[i] = batched(r, v);
        else
            node.operands[i] = is_followed(v) ? twin_view(r, v, domain->rank) : saved_reals(v);
        if (!node.operands[i]) return NULL;
    }
    if (a->node == NODE_WINDOW) return tp_concat(node.count, node.operands, a->axis + 1);
    if (a->node == NODE_PAIR_PRODUCT) return product_of_pairs(domain->device, node.operands);
    return record_node(domain->device, &node);
}

// `examples` has room for the inputs and the outputs of one.
static tp_status run_each(const operation *all, int64_t batch, tp_array **examples) {
    operation one = *all;
    one.inputs = examples;
    one.outputs = examples + all->input_count;
    for (int64_t at = 0; at < batch; at++) {
        tp_scope scope = tp_scope_open();
        tp_status status = TP_OK;
        for (int i = 0; i < all->input_count && !status; i++)
            if (all->inputs[i]) status = made(examples[i] = tp_select(all->inputs[i], 0, at));
        if (!status) status = run_rule(&one);
        for (int i = 0; i < all->output_count && !status; i++)
            if (all->outputs[i]) status = store_example(all->outputs[i], at, one.outputs[i]);
        TRY(scope_finish(scope, status));
    }
    return TP_OK;
}

static tp_array *room_for(int64_t batch, const taped_view *v) {
    int64_t shape[TP_MAX_RANK + 1] = {batch};
    memcpy(shape + 1, v->shape, sizeof *shape * (size_t)v->rank);
    return as_viewed(v, tp_zeros(v->device, v->dtype, v->rank + 1, shape));
}

// `arrays` has room for the inputs and the outputs, twice.
static tp_status play_rule_with(replay *r, const tape_entry *e, tp_array **arrays) {
    const action *a = &e->action;
    operation op = {a->rule,         a->options, a->options_size,        a->input_count,
                    a->output_count, arrays,     arrays + a->input_count};
    for (int i = 0; i < a->input_count; i++) {
        const taped_view *v = &e->inputs[i];
        if (!v->device) continue;
        tp_array *x = batched(r, v);
        TRY(made(arrays[i] = as_viewed(v, !x || is_taped(x) ? x : original_of(x))));
    }
    if (a->rule->takes_batch) {
        TRY(run_rule(&op));
    } else {
        for (int i = 0; i < a->output_count; i++)
            if (e->outputs[i].device) TRY(made(op.outputs[i] = room_for(r->batch, &e->outputs[i])));
        TRY(run_each(&op, r->batch, op.outputs + a->output_count));
    }
    for (int i = 0; i < a->output_count; i++) {
        tp_array *y = op.outputs[i];
        for (int j = 0; y && j < a->input_count; j++)
            if (tp_same_storage(y, arrays[j])) y = tp_copy(y);
        if (e->outputs[i].device) TRY(set_twin(r, &e->outputs[i], y));
    }
    return TP_OK;
}

static tp_status play_rule(replay *r, const tape_entry *e) {
    tp_array **arrays = new_handles(2 * (e->action.input_count + e->action.output_count));
    tp_status status = arrays ? play_rule_with(r, e, arrays) : failure();
    free(arrays);
    return status;
}

// A kernel writes to its outputs' twins in place, and new outputs get theirs first.
static tp_status play_call(replay *r, const tape_entry *e) {
    tp_array *tensors[MAX_TENSORS] = {NULL};
    for (int i = 0; i < e->action.input_count; i++) {
        const taped_view *input = &e->inputs[i], *output = &e->outputs[i];
        if (input->device) {
            tp_array *x = batched(r, input);
            TRY(made(tensors[i] = !x || output->device || is_taped(x) ? x : original_of(x)));
        } else if (output->device) {
            int64_t shape[TP_MAX_RANK + 1] = {r->batch};
            memcpy(shape + 1, output->shape, sizeof *shape * (size_t)output->rank);
            TRY(set_twin(r, output,
                         tp_empty(output->device, output->dtype, output->rank + 1, shape)));
            TRY(made(tensors[i] = batched(r, output)));
        }
    }
    return call_on_batch(&e->action, r->batch, tensors);
}

static tp_status play(replay *r, const tape_entry *e) {
    const taped_view *from = e->inputs, *to = e->outputs;
    switch (e->action.kind) {
    case ENTRY_NODE: return set_twin(r, to, batched_node(r, e));
    case ENTRY_RULE: return play_rule(r, e);
    case ENTRY_CALL: return play_call(r, e);
    case ENTRY_STOP: return set_twin(r, to, tp_stop_gradient(batched(r, from)));
    case ENTRY_WRITE:
        return store(batched(r, to),
                     is_followed(from) ? twin_view(r, from, to->rank) : saved_reals(from));
    default: return set_twin(r, to, tp_copy(batched(r, from)));
    }
}

// ---- The replay ----

// A kernel's asserts count even if its outputs do not.
static bool is_needed(const replay *r, const tape_entry *e) {
    if (e->action.kind == ENTRY_CALL) return true;
    for (const taped_view *v = e->outputs; v < e->outputs + e->action.output_count; v++)
        if (is_followed(v) && r->twins[v->value].last_user) return true;
    return false;
}

static void find_last_users(replay *r) {
    const tape *t = r->tape;
    for (int i = 0; i < t->argument_count; i++)
        if (was_written(&t->arguments[i])) r->twins[t->first->outputs[i].value].last_user = t->last;
    for (const tape_entry *e = t->last; e; e = e->earlier) {
        if (e != t->last && !is_needed(r, e)) continue;
        for (const taped_view *v = e->inputs; v < e->outputs; v++)
            if (is_followed(v) && !r->twins[v->value].last_user) r->twins[v->value].last_user = e;
    }
}

// A twin that an array still views would be stored, where it could have been fused away.
static void release_spent_twins(replay *r, const tape_entry *e) {
    for (const taped_view *v = e->inputs; v < e->outputs + e->action.output_count; v++) {
        struct twin *twin = is_followed(v) ? &r->twins[v->value] : NULL;
        if (!twin || (twin->last_user && twin->last_user != e)) continue;
        tp_release(twin->array);
        *twin = (struct twin){0};
    }
}

static tp_status play_all(replay *r) {
    const tape *t = r->tape;
    find_last_users(r);
    for (int i = 0; i < t->argument_count; i++) {
        tp_scope scope = tp_scope_open();
        TRY(scope_finish(scope,
                         set_twin(r, &t->first->outputs[i], tp_copy(t->arguments[i].given))));
    }
    for (const tape_entry *e = t->first->later; e != t->last; e = e->later) {
        if (!is_needed(r, e)) continue;
        tp_scope scope = tp_scope_open();
        TRY(scope_finish(scope, play(r, e)));
        release_spent_twins(r, e);
    }
    for (int i = 0; i < t->argument_count; i++) {
        const taped_view *v = &t->first->outputs[i];
        if (was_written(&t->arguments[i]))
            TRY(tp_assign(t->arguments[i].given, as_viewed(v, batched(r, v))));
    }
    return TP_OK;
}

static tp_status replay_tape(const tape *t, tp_array **results) {
    replay r = {t, t->arguments->given->shape[0],
                allocate_zeroed(sizeof(struct twin) * (size_t)t->value_count)};
    if (!r.twins) return failure();
    tp_status status = play_all(&r);
    int count = t->last->action.input_count;
    for (int i = 0; i < count && !status; i++) {
        const taped_view *v = &t->last->inputs[i];
        tp_scope scope = tp_scope_open();
        status = made(results[i] = scope_return(scope, as_viewed(v, batched(&r, v))));
    }
    for (int i = 0; i < t->value_count; i++) tp_release(r.twins[i].array);
    free(r.twins);
    for (int i = 0; i < count && !status; i++) status = made(results[i] = unshared(results[i]));
    return status;
}

// ---- The tape ----

static tp_status check_batch(int count, tp_array *const *inputs) {
    if (count < 1) return FAIL(TP_ERROR_VALUE, "vmap needs at least one array to map over");
    for (int i = 0; i < count; i++) {
        const tp_array *x = inputs[i];
        if (!x) return failure();
        if (!x->rank) return FAIL(TP_ERROR_VALUE, "vmap cannot map over an array with no axes");
        if (x->shape[0] != inputs[0]->shape[0])
            return FAIL(TP_ERROR_VALUE,
                        "vmap needs batches of one size, but with the mapped axis first the shapes "
                        "are %s and %s",
                        shape_text_of(inputs[0]).chars, shape_text_of(x).chars);
    }
    return TP_OK;
}

tape *start_batch(int count, tp_array *const *inputs, tp_array **examples) {
    tp_array **firsts = check_batch(count, inputs) ? NULL : new_handles(count);
    tp_status status = firsts ? TP_OK : failure();
    for (int i = 0; i < count && !status; i++) {
        tp_array *x = inputs[i];
        firsts[i] = x->shape[0] ? tp_select(x, 0, 0)
                                : tp_zeros(device_of(x), dtype_of(x), x->rank - 1, x->shape + 1);
        status = made(firsts[i]);
    }
    tape *t = status ? NULL : open_tape(TAPE_BATCH, NULL, count, inputs, firsts, examples);
    free(firsts);
    return t;
}

tp_status finish_batch(tape *t, int count, tp_array *const *outputs, tp_array **results,
                       bool *needs_loop) {
    TRY(close_tape(t, count, outputs));
    int64_t batch = t->arguments->given->shape[0];
    *needs_loop = t->needs_loop;
    if (batch && !*needs_loop) return replay_tape(t, results);
    for (int i = 0; i < count; i++) {
        TRY(made(results[i] = room_for(batch, &t->last->inputs[i])));
        if (batch) TRY(store_example(results[i], 0, outputs[i]));
    }
    return write_arguments_back(t);
}
