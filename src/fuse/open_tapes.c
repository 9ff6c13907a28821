#include "fuse/open_tapes.h"

#include "fuse/evaluate.h"

atomic_int open_tape_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
tape *innermost_open;

// The tapes that see what this thread does are those with a lower serial, apart from one.
static _Thread_local uint64_t ceiling = UINT64_MAX;
static _Thread_local const tape *blinded;

void lock_tapes(void) { pthread_mutex_lock(&lock); }
void unlock_tapes(void) { pthread_mutex_unlock(&lock); }

bool sees_this_thread(const tape *t) { return t->serial < ceiling && t != blinded; }

uint64_t pause_tapes(void) {
    uint64_t paused = ceiling;
    ceiling = 0;
    return paused;
}

void resume_tapes(uint64_t paused) { ceiling = paused; }

// ---- Marks. These need the lock. ----

int value_on(const tape *t, const storage *s) {
    for (const mark *m = s->marks; m; m = m->next)
        if (m->tape == t->serial) return m->value;
    return NOT_FOLLOWED;
}

bool follows_any(const tape *t, int count, tp_array *const *arrays) {
    for (int i = 0; i < count; i++)
        if (arrays[i] && value_on(t, arrays[i]->storage) != NOT_FOLLOWED) return true;
    return false;
}

static bool is_stale(const mark *m) {
    for (const tape *t = innermost_open; t; t = t->outer)
        if (t->serial == m->tape) return false;
    return true;
}

tp_status add_value(tape *t, storage *s, taped_view *view) {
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
    lock_tapes();
    const tape *t = innermost_open;
    while (t && !(t->kind & kinds && sees_this_thread(t) && value_on(t, s) != NOT_FOLLOWED))
        t = t->outer;
    unlock_tapes();
    return t;
}

bool follows(const tape *t, const tp_array *x) {
    lock_tapes();
    int value = value_on(t, x->storage);
    unlock_tapes();
    return value != NOT_FOLLOWED;
}

bool is_within_transform(void) {
    if (!open_tape_count) return false;
    lock_tapes();
    const tape *t = innermost_open;
    while (t && !pthread_equal(t->thread, pthread_self())) t = t->outer;
    unlock_tapes();
    return t;
}

tape *innermost_tape(tape_kind kinds, int count, tp_array *const *arrays) {
    lock_tapes();
    tape *t = innermost_open;
    while (t && !(t->kind & kinds && sees_this_thread(t) && follows_any(t, count, arrays)))
        t = t->outer;
    if (t) retain(t);
    unlock_tapes();
    return t;
}

tape *next_tape(tape *previous, int count, tp_array *const *arrays) {
    uint64_t after = previous ? previous->serial : 0;
    tp_release(previous);
    tape *next = NULL;
    lock_tapes();
    for (tape *t = innermost_open; t && t->serial > after; t = t->outer)
        if (sees_this_thread(t) && follows_any(t, count, arrays)) next = t;
    if (next) retain(next);
    unlock_tapes();
    return next;
}

// ---- Copies that some tapes do not see ----

tp_array *pending_copy(tp_array *x) {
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

tp_array *copy_hidden_from(const tape *t, tp_array *x) {
    blinded = t;
    tp_array *copy = pending_copy(x);
    blinded = NULL;
    return copy;
}

tp_array *copy_without_gradient(tp_array *x) {
    uint64_t paused = pause_tapes();
    tp_array *copy = pending_copy(x);
    resume_tapes(paused);
    action a = {.kind = ENTRY_STOP, .input_count = 1, .output_count = 1};
    if (!copy || !open_tape_count || !note_action(&a, &x, &copy)) return copy;
    tp_release(copy);
    return NULL;
}
