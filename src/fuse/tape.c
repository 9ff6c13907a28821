// A tape's life: it is opened, gains entries, and is closed.
#include "fuse/open_tapes.h"

#include <stdlib.h>

// ---- Entries ----

static tp_status save(const tape *t, taped_view *view, const tp_array *x) {
    tp_array once;
    view_reals(&once, x);
    for (int axis = 0; axis < once.rank; axis++)
        if (!once.strides[axis]) once.shape[axis] = min64(once.shape[axis], 1);
    uint64_t outer = pause_tapes();
    resume_tapes(t->serial);
    tp_scope scope = tp_scope_open();
    view->saved = tp_retain(pending_copy(&once));
    tp_scope_close(scope);
    resume_tapes(outer);
    return view->saved ? TP_OK : failure();
}

static void free_entry(tape_entry *e) {
    for (int i = 0; i < e->action.input_count + e->action.output_count; i++)
        tp_release(e->inputs[i].saved);
    tp_release(e->action.owner);
    free(e);
}

// The inputs, and then the outputs.
static tp_array *array_at(const action *a, tp_array *const *inputs, tp_array *const *outputs,
                          int i) {
    return i < a->input_count ? inputs[i] : outputs[i - a->input_count];
}

// One block holds the entry, its views, their shapes and strides, and the options.
static tape_entry *new_entry(const action *a, tp_array *const *inputs, tp_array *const *outputs) {
    size_t count = (size_t)a->input_count + (size_t)a->output_count, axes = 0;
    for (int i = 0; i < (int)count; i++) {
        const tp_array *x = array_at(a, inputs, outputs, i);
        if (x) axes += (size_t)x->rank + x->paired;
    }
    tape_entry *e = allocate(sizeof *e + sizeof(taped_view) * count + 2 * sizeof(int64_t) * axes +
                             a->options_size);
    if (!e) return NULL;
    *e = (tape_entry){.action = *a, .inputs = (taped_view *)(e + 1)};
    e->outputs = e->inputs + a->input_count;
    int64_t *room = (int64_t *)(e->inputs + count);
    for (int i = 0; i < (int)count; i++) {
        const tp_array *x = array_at(a, inputs, outputs, i);
        e->inputs[i] = (taped_view){.value = NOT_FOLLOWED};
        if (!x) continue;
        tp_array reals;
        view_reals(&reals, x);
        e->inputs[i] = (taped_view){.device = device_of(x),
                                    .dtype = x->storage->dtype,
                                    .paired = x->paired,
                                    .value = NOT_FOLLOWED,
                                    .rank = reals.rank,
                                    .offset = reals.offset,
                                    .shape = room,
                                    .strides = room + reals.rank};
        memcpy(room, reals.shape, sizeof *room * (size_t)reals.rank);
        memcpy(room + reals.rank, reals.strides, sizeof *room * (size_t)reals.rank);
        room += 2 * (size_t)reals.rank;
    }
    if (a->options_size) e->action.options = memcpy(room, a->options, a->options_size);
    tp_retain(a->owner);
    return e;
}

// Numbers the entry's views, and puts it on the tape, which then owns it.
static tp_status append(tape *t, tape_entry *e, tp_array *const *inputs, tp_array *const *outputs) {
    const action *a = &e->action;
    e->earlier = t->last;
    if (t->last)
        t->last->later = e;
    else
        t->first = e;
    t->last = e;
    for (int i = 0; i < a->input_count; i++)
        if (inputs[i]) e->inputs[i].value = value_on(t, inputs[i]->storage);
    for (int i = 0; i < a->output_count; i++) {
        if (!can_follow(t, outputs[i])) continue;
        e->outputs[i].value = value_on(t, outputs[i]->storage);
        if (e->outputs[i].value == NOT_FOLLOWED)
            TRY(add_value(t, outputs[i]->storage, &e->outputs[i]));
    }
    return TP_OK;
}

tp_status note_on(tape *t, const action *a, tp_array *const *inputs, tp_array *const *outputs) {
    tape_entry *e = new_entry(a, inputs, outputs);
    if (!e) return failure();
    lock_tapes();
    bool is_open = t->is_open;
    tp_status status = is_open ? append(t, e, inputs, outputs) : TP_OK;
    unlock_tapes();
    if (!is_open) free_entry(e);
    if (!is_open || status) return status;
    uint32_t followed = 0;
    for (int i = 0; i < min64(a->input_count, 32); i++)
        followed |= (uint32_t)(e->inputs[i].value != NOT_FOLLOWED) << i;
    for (int i = 0; i < a->input_count; i++) {
        bool is_constant = e->inputs[i].value == NOT_FOLLOWED;
        bool saves = t->kind == TAPE_BATCH ? is_constant : t->saves(a, followed, false, i);
        if (inputs[i] && saves) TRY(save(t, &e->inputs[i], inputs[i]));
    }
    for (int i = 0; t->kind == TAPE_GRADIENT && i < a->output_count; i++)
        if (outputs[i] && t->saves(a, followed, true, i)) TRY(save(t, &e->outputs[i], outputs[i]));
    return TP_OK;
}

void drop_last_entry(tape *t) {
    tape_entry *e = t->last;
    t->last = e->earlier;
    if (t->last)
        t->last->later = NULL;
    else
        t->first = NULL;
    free_entry(e);
}

// ---- Opening and closing ----

static void watch_forks(void) { pthread_atfork(lock_tapes, unlock_tapes, unlock_tapes); }

void stop_tape(tape *t) {
    lock_tapes();
    if (t->is_open) {
        tape **link = &innermost_open;
        while (*link != t) link = &(*link)->outer;
        *link = t->outer;
        t->is_open = false;
        for (int i = 0; i < t->argument_count; i++) t->arguments[i].given->storage->lendings--;
        open_tape_count--;
    }
    unlock_tapes();
}

static void destroy_tape(void *handle) {
    tape *t = handle;
    stop_tape(t);
    while (t->last) drop_last_entry(t);
    for (int i = 0; i < t->argument_count; i++) {
        tp_release(t->arguments[i].given);
        tp_release(t->arguments[i].source);
        tp_release(t->arguments[i].copy);
    }
    free(t->values);
    free(t);
}

tape *open_tape(tape_kind kind, saving_policy *saves, int count, tp_array *const *given,
                tp_array *const *sources, tp_array **copies) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    for (int i = 0; i < count; i++) {
        if (!(copies[i] = pending_copy(sources[i]))) return NULL;
        copies[i]->read_only = given[i]->read_only;
    }
    tape *t = object_new(sizeof *t + sizeof *t->arguments * (size_t)count, destroy_tape);
    if (!t) return NULL;
    for (int i = 0; i < count; i++)
        t->arguments[i] = (struct tape_argument){.given = retain(given[i]),
                                                 .source = retain(sources[i]),
                                                 .copy = retain(copies[i]),
                                                 .version = copies[i]->storage->version};
    t->argument_count = count;
    t->kind = kind;
    t->saves = saves;
    t->thread = pthread_self();
    lock_tapes();
    for (int i = 0; i < count; i++) given[i]->storage->lendings++;
    t->serial = ++tapes_opened;
    t->outer = innermost_open;
    t->is_open = true;
    innermost_open = t;
    open_tape_count++;
    unlock_tapes();
    if (!note_on(t, &(action){.kind = ENTRY_START, .output_count = count}, copies, copies))
        return t;
    tp_release(t);
    return NULL;
}

// The function's copy cannot stand for an argument that has another name, if either changes.
static bool has_parted(const tape *t, const struct tape_argument *a) {
    if (a->is_changed) return true;
    if (!was_written(a)) return false;
    for (const struct tape_argument *b = t->arguments; b < t->arguments + t->argument_count; b++)
        if (b != a && arrays_overlap(a->given, b->given)) return true;
    return a->is_read;
}

tp_status close_tape(tape *t, int count, tp_array *const *results) {
    for (int i = 0; i < count; i++) note_access(results[i], false);
    action end = {.kind = ENTRY_END, .input_count = count};
    tp_status status = note_on(t, &end, results, results);
    stop_tape(t);
    for (const struct tape_argument *a = t->arguments; a < t->arguments + t->argument_count; a++)
        if (has_parted(t, a))
            return FAIL(TP_ERROR_VALUE,
                        "the function writes to the memory of an argument of shape %s, and also "
                        "uses it by another name; a transform needs one of the two to be a copy",
                        shape_text_of(a->given).chars);
    return status;
}
