// What the files of tapes share: the list of open ones, and the marks that they leave on storage.
#ifndef TP_FUSE_OPEN_TAPES_H
#define TP_FUSE_OPEN_TAPES_H

#include "fuse/tape.h"

// The lock guards that list, the open tapes' entries, and the marks of storage that is in use.
void lock_tapes(void);
void unlock_tapes(void);

// Takes over `previous`, and gives the outermost tape within it that follows any of the arrays.
tape *next_tape(tape *previous, int count, tp_array *const *arrays);
tp_array *pending_copy(tp_array *x);
// That the running function reads or writes x, which may be NULL.
void note_access(const tp_array *x, bool writes);

static inline bool can_follow(const tape *t, const tp_array *x) {
    return x && (t->kind == TAPE_BATCH || is_float(x->storage->dtype));
}

// ---- These need the lock. ----

extern tape *innermost_open;
bool sees_this_thread(const tape *t);
int value_on(const tape *t, const storage *s);
bool follows_any(const tape *t, int count, tp_array *const *arrays);
// Starts to follow a storage, of which the view is all.
tp_status add_value(tape *t, storage *s, taped_view *view);

#endif
