#include "fuse/tape.h"

#include "fuse/evaluate.h"

#include <stdlib.h>

atomic_int open_tape_count;

// It guards the list of open tapes, their entries, and the marks of storage that is in use.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tape *innermost;

// The tapes that see what this thread does are those with a lower serial, apart from one.
static _Thread_local uint64_t ceiling = UINT64_MAX;
static _Thread_local const tape *blinded;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void leave_lock(void) { pthread_mutex_unlock(&lock); }
static void watch_forks(void) { pthread_atfork(take_lock, leave_lock, leave_lock); }

static bool sees(const tape *t) { return t->serial < ceiling && t != blinded; }

uint64_t pause_tapes(void) {
    uint64_t paused = ceiling;
    ceiling = 0;
    return paused;
}

void resume_tapes(uint64_t paused) { ceiling = paused; }

// ---- Marks. These need the lock. ----

static int value_on(const tape *t, const storage *s) {
    for (const mark *m = s->marks; m; m = m->next)
        if (m->tape == t->serial) return m->value;
    return NOT_FOLLOWED;
}

static bool follows_any(const tape *t, int count, tp_array *const *arrays) {
    for (int i = 0; i < count; i++)
        if (arrays[i] && value_on(t, arrays[i]->storage) != NOT_FOLLOWED) return true;
    return false;
}

static bool is_stale(const mark *m) {
    for (const tape *t = innermost; t; t = t->outer)
        if (t->serial == m->tape) return false;
    return true;
}

// The view is of all of the storage.
static tp_status follow(tape *t, storage *s, taped_view *view) {
    if (t->value_count == t->value_room) {
        if (t->value_room > INT32_MAX / 4) return FAIL(TP_ERROR_MEMORY, "the tape is too long");
        int room = 2 * t->value_room + 64;
        tape_value *larger = reallocate(t->values, sizeof *larger * (size_t)room);
        if (!larger) return failure();
        t->values = larger;
        t->value_room = room;
    }
    mark *m = s->marks;
    while (m && !is_stale(m)) m = m->next;
    if (!m) {
        if (!(m = allocate(sizeof *m))) return failure();
        m->next = s->marks;
        s->marks = m;
    }
    m->tape = t->serial;
    m->value = view->value = t->value_count++;
    t->values[m->value] = (tape_value){s->device, s->dtype, view->rank,
                                       product(view->rank, view->shape), view->shape};
    return TP_OK;
}

// ---- Finding tapes ----

bool has_open_mark(tape_kind kinds, const storage *s) {
    take_lock();
    const tape *t = innermost;
    while (t && !(t->kind & kinds && sees(t) && value_on(t, s) != NOT_FOLLOWED)) t = t->outer;
    leave_lock();
    return t;
}

bool follows(const tape *t, const tp_array *x) {
    take_lock();
    int value = value_on(t, x->storage);
    leave_lock();
    return value != NOT_FOLLOWED;
}

bool is_within_transform(void) {
    if (!open_tape_count) return false;
    take_lock();
    const tape *t = innermost;
    while (t && !pthread_equal(t->thread, pthread_self())) t = t->outer;
    leave_lock();
    return t;
}

tape *innermost_tape(tape_kind kinds, int count, tp_array *const *arrays) {
    take_lock();
    tape *t = innermost;
    while (t && !(t->kind & kinds && sees(t) && follows_any(t, count, arrays))) t = t->outer;
    if (t) retain(t);
    leave_lock();
    return t;
}

// Takes over `previous`, and gives the outermost tape within it that follows any of the arrays.
static tape *next_tape(tape *previous, int count, tp_array *const *arrays) {
    uint64_t after = previous ? previous->serial : 0;
    tp_release(previous);
    tape *next = NULL;
    take_lock();
    for (tape *t = innermost; t && t->serial > after; t = t->outer)
        if (sees(t) && follows_any(t, count, arrays)) next = t;
    if (next) retain(next);
    leave_lock();
    return next;
}

// ---- Entries ----

static tp_array *copy_of(tp_array *x) {
    tp_dtype dtype = x->storage->dtype;
    tp_array reals;
    view_reals(&reals, x);
    tp_array *copy = record_node(device_of(x), &(node_recipe){.kind = NODE_MAP,
                                                              .fn = FN_positive,
                                                              .work = dtype,
                                                              .dtype = dtype,
                                                              .count = 1,
                                                              .operands = {&reals},
                                                              .rank = reals.rank,
                                                              .kept = reals.rank,
                                                              .shape = reals.shape});
    if (!copy || !x->paired) return copy;
    view_whole(copy, copy->storage, x->rank, x->shape);
    copy->paired = true;
    return copy;
}

static tp_status save(const tape *t, taped_view *view, const tp_array *x) {
    tp_array once;
    view_reals(&once, x);
    for (int axis = 0; axis < once.rank; axis++)
        if (!once.strides[axis]) once.shape[axis] = min64(once.shape[axis], 1);
    uint64_t outer = ceiling;
    ceiling = t->serial;
    tp_scope scope = tp_scope_open();
    view->saved = tp_retain(copy_of(&once));
    tp_scope_close(scope);
    ceiling = outer;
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

static bool can_follow(const tape *t, const tp_array *x) {
    return x && (t->kind == TAPE_BATCH || is_float(x->storage->dtype));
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
            TRY(follow(t, outputs[i]->storage, &e->outputs[i]));
    }
    return TP_OK;
}

tp_status note_on(tape *t, const action *a, tp_array *const *inputs, tp_array *const *outputs) {
    tape_entry *e = new_entry(a, inputs, outputs);
    if (!e) return failure();
    take_lock();
    bool is_open = t->is_open;
    tp_status status = is_open ? append(t, e, inputs, outputs) : TP_OK;
    leave_lock();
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

void stop_tape(tape *t) {
    take_lock();
    if (t->is_open) {
        tape **link = &innermost;
        while (*link != t) link = &(*link)->outer;
        *link = t->outer;
        t->is_open = false;
        for (int i = 0; i < t->argument_count; i++) t->arguments[i].given->storage->lendings--;
        open_tape_count--;
    }
    leave_lock();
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
        if (!(copies[i] = copy_of(sources[i]))) return NULL;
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
    take_lock();
    for (int i = 0; i < count; i++) given[i]->storage->lendings++;
    t->serial = ++tapes_opened;
    t->outer = innermost;
    t->is_open = true;
    innermost = t;
    open_tape_count++;
    leave_lock();
    if (!note_on(t, &(action){.kind = ENTRY_START, .output_count = count}, NULL, copies)) return t;
    tp_release(t);
    return NULL;
}

// ---- Other names for an argument. The function's copy cannot stand for it if either changes. ----

static void note_access(const tp_array *x, bool writes) {
    take_lock();
    for (tape *t = x && x->storage->lendings ? innermost : NULL; t; t = t->outer) {
        if (!sees(t) || !pthread_equal(t->thread, pthread_self())) continue;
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
    leave_lock();
}

static bool has_parted(const tape *t, const struct tape_argument *a) {
    if (a->is_changed) return true;
    if (!was_written(a)) return false;
    for (const struct tape_argument *b = t->arguments; b < t->arguments + t->argument_count; b++)
        if (b != a && arrays_overlap(a->given, b->given)) return true;
    return a->is_read;
}

tp_status close_tape(tape *t, int count, tp_array *const *results) {
    for (int i = 0; i < count; i++) note_access(results[i], false);
    tp_status status =
        note_on(t, &(action){.kind = ENTRY_END, .input_count = count}, results, NULL);
    stop_tape(t);
    for (const struct tape_argument *a = t->arguments; a < t->arguments + t->argument_count; a++)
        if (has_parted(t, a))
            return FAIL(TP_ERROR_VALUE,
                        "the function writes to the memory of an argument of shape %s, and also "
                        "uses it by another name; a transform needs one of the two to be a copy",
                        shape_text_of(a->given).chars);
    return status;
}

// ---- Noting ----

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

// A function that writes to what it did not make must run for each example of a batch.
static void note_effect_on(const storage *s) {
    take_lock();
    for (tape *t = innermost; t; t = t->outer)
        if (sees(t) && pthread_equal(t->thread, pthread_self()) && (!s || s->era < t->serial))
            t->needs_loop = true;
    leave_lock();
}

void note_effect(void) {
    if (open_tape_count) note_effect_on(NULL);
}

static tp_status start_following(tape *t, tp_array *x) {
    take_lock();
    bool is_followed = value_on(t, x->storage) != NOT_FOLLOWED;
    if (!is_followed && x->storage->era < t->serial) t->needs_loop = true;
    leave_lock();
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
    take_lock();
    for (tape *t = innermost; t && t != outer; t = t->outer)
        if (sees(t) && follows_any(t, count, arrays)) t->needs_loop = true;
    leave_lock();
}

// ---- Copies that some tapes do not see ----

tp_array *copy_hidden_from(const tape *t, tp_array *x) {
    blinded = t;
    tp_array *copy = copy_of(x);
    blinded = NULL;
    return copy;
}

tp_array *copy_without_gradient(tp_array *x) {
    uint64_t paused = pause_tapes();
    tp_array *copy = copy_of(x);
    resume_tapes(paused);
    action a = {.kind = ENTRY_STOP, .input_count = 1, .output_count = 1};
    if (!copy || !open_tape_count || !note_action(&a, &x, &copy)) return copy;
    tp_release(copy);
    return NULL;
}
