// What the operations tell the open tapes.
#include "fuse/open_tapes.h"

void note_access(const tp_array *x, bool writes) {
    lock_tapes();
    for (tape *t = x && x->storage->lendings ? innermost_open : NULL; t; t = t->outer) {
        if (!sees_this_thread(t) || !pthread_equal(t->thread, pthread_self())) continue;
        for (struct tape_argument *a = t->arguments; a < t->arguments + t->argument_count; a++) {
            if (a->given->storage != x->storage || (a->is_read && !writes)) continue;
            tp_array seen;
            copy_view(&seen, x);
            seen.size = product(x->rank, x->shape);
            if (!arrays_overlap(&seen, a->given)) continue;
            a->is_read = true;
            a->is_changed |= writes;
        }
    }
    unlock_tapes();
}

void view_all(tp_array *view, storage *s) {
    if (s->shape) {
        view_whole(view, s, s->kept, s->shape);
        return;
    }
    graph *g = graph_of(s->device);
    lock_noting_wait(&g->lock);
    int64_t size = (int64_t)s->buffer->size / dtype_bytes(s->dtype);
    pthread_mutex_unlock(&g->lock);
    view_whole(view, s, 1, &size);
}

static bool concerns(const tape *t, const action *a, tp_array *const *outputs) {
    if (t->kind == TAPE_GRADIENT && a->kind == ENTRY_STOP) return false;
    for (int i = 0; i < a->output_count; i++)
        if (can_follow(t, outputs[i])) return true;
    return false;
}

static tp_status finished_with(tape *t, tp_status status) {
    tp_release(t);
    return status;
}

tp_status note_action(const action *a, tp_array *const *inputs, tp_array *const *outputs) {
    for (int i = 0; i < a->input_count; i++) note_access(inputs[i], false);
    for (tape *t = NULL; (t = next_tape(t, a->input_count, inputs));) {
        tp_status status = concerns(t, a, outputs) ? note_on(t, a, inputs, outputs) : TP_OK;
        if (status) return finished_with(t, status);
    }
    return TP_OK;
}

tp_status note_node(const node_recipe *r, tp_array *result) {
    action a = {.kind = ENTRY_NODE,
                .node = r->kind,
                .fn = r->fn,
                .work = r->work,
                .axis = r->axis,
                .input_count = r->count,
                .output_count = 1};
    tp_array views[MAX_OPERANDS], *inputs[MAX_OPERANDS];
    memcpy(a.bits, r->bits, sizeof a.bits);
    memcpy(inputs, r->operands, sizeof inputs);
    for (int i = 0; r->kind == NODE_WINDOW && i < r->count; i++) {
        copy_view(inputs[i] = &views[i], r->operands[i]);
        slice_view(inputs[i], r->axis, i ? (int64_t)r->bits[i - 1] : 0, (int64_t)r->bits[i], 1);
    }
    if (r->kind == NODE_GATHER) view_all(inputs[1] = &views[1], r->operands[1]->storage);
    return note_action(&a, inputs, &result);
}

// A function that writes to what it did not make, and was not given, must run for each example of
// a batch.
static void note_effect_on(const storage *s) {
    lock_tapes();
    for (tape *t = innermost_open; t; t = t->outer)
        if (sees_this_thread(t) && pthread_equal(t->thread, pthread_self()) &&
            (!s || (s->era < t->serial && value_on(t, s) == NOT_FOLLOWED)))
            t->needs_loop = true;
    unlock_tapes();
}

void note_effect(void) {
    if (open_tape_count) note_effect_on(NULL);
}

static tp_status start_following(tape *t, tp_array *x) {
    lock_tapes();
    bool is_followed = value_on(t, x->storage) != NOT_FOLLOWED;
    if (!is_followed && x->storage->era < t->serial) t->needs_loop = true;
    unlock_tapes();
    if (is_followed) return TP_OK;
    tp_array all, *both = &all;
    view_all(&all, x->storage);
    action a = {.kind = ENTRY_START, .input_count = 1, .output_count = 1};
    return note_on(t, &a, &both, &both);
}

static tp_status note_change(tape *t, const action *a, tp_array *const *inputs, tp_array *x) {
    if (!can_follow(t, x) || !x->size) return TP_OK;
    if (a->kind == ENTRY_OPAQUE) t->needs_loop = true;
    TRY(start_following(t, x));
    return note_on(t, a, inputs, &x);
}

tp_status note_write(tp_array *to, tp_array *from) {
    action a = {.kind = ENTRY_WRITE, .input_count = 1, .output_count = 1};
    note_access(from, false);
    note_access(to, true);
    note_effect_on(to->storage);
    for (tape *t = NULL; (t = next_tape(t, 2, (tp_array *[]){to, from}));) {
        tp_status status = note_change(t, &a, &from, to);
        if (status) return finished_with(t, status);
    }
    return TP_OK;
}

tp_status note_opaque(const char *name, int count, tp_array *const *arrays, tp_array *written) {
    if (!open_tape_count || !written) return TP_OK;
    action a = {
        .kind = ENTRY_OPAQUE, .options = name, .options_size = strlen(name) + 1, .output_count = 1};
    for (int i = 0; i < count; i++) note_access(arrays[i], arrays[i] == written);
    note_effect_on(written->storage);
    for (tape *t = NULL; (t = next_tape(t, count, arrays));) {
        tp_status status = note_change(t, &a, NULL, written);
        if (status) return finished_with(t, status);
    }
    return TP_OK;
}

static tp_status note_call_on(tape *t, const char *name, const action *call,
                              tp_array *const *inputs, tp_array *const *outputs) {
    action opaque = {
        .kind = ENTRY_OPAQUE, .options = name, .options_size = strlen(name) + 1, .output_count = 1};
    for (int i = 0; i < call->output_count; i++) {
        if (!outputs[i]) continue;
        if (t->kind == TAPE_GRADIENT)
            TRY(note_change(t, &opaque, NULL, outputs[i]));
        else if (inputs[i])
            TRY(start_following(t, outputs[i]));
    }
    return t->kind == TAPE_BATCH ? note_on(t, call, inputs, outputs) : TP_OK;
}

tp_status note_call(const char *name, const action *call, tp_array *const *inputs,
                    tp_array *const *outputs) {
    for (int i = 0; i < call->input_count; i++) {
        note_access(inputs[i], outputs[i]);
        if (outputs[i]) note_effect_on(outputs[i]->storage);
    }
    for (tape *t = NULL; (t = next_tape(t, call->input_count, inputs));) {
        tp_status status = note_call_on(t, name, call, inputs, outputs);
        if (status) return finished_with(t, status);
    }
    return TP_OK;
}

tp_status note_escape(const tp_array *x) {
    if (!open_tape_count || !x->size) return TP_OK;
    if (is_differentiated(x))
        return FAIL(TP_ERROR_TYPE,
                    "an array of shape %s cannot leave tinplate while it is being differentiated, "
                    "as float(), item(), NumPy's own functions and views of its bytes would make "
                    "it; use tinplate's functions, or pass it through stop_gradient first",
                    shape_text_of(x).chars);
    note_access(x, false);
    loop_in_batches_within(NULL, 1, (tp_array *const *)&x);
    return TP_OK;
}

void loop_in_batches_within(const tape *outer, int count, tp_array *const *arrays) {
    lock_tapes();
    for (tape *t = innermost_open; t && t != outer; t = t->outer)
        if (sees_this_thread(t) && follows_any(t, count, arrays)) t->needs_loop = true;
    unlock_tapes();
}
