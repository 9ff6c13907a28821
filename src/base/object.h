// The count at the start of every handle.
#ifndef TP_BASE_OBJECT_H
#define TP_BASE_OBJECT_H

#include "base/common.h"

#include <stdatomic.h>

// A reference that a user may release counts 1. One that a scope or the library keeps counts KEPT,
// so that a user who releases an array which a scope owns cannot take anyone else's.
#define KEPT ((int64_t)1 << 32)

typedef struct object {
    _Atomic int64_t references;
    void (*destroy)(void *self); // NULL for a handle that lasts as long as the process
} object;

static inline void object_init(object *self, void (*destroy)(void *)) {
    atomic_init(&self->references, 1);
    self->destroy = destroy;
}

static inline void *retain(void *handle) {
    atomic_fetch_add_explicit(&((object *)handle)->references, 1, memory_order_relaxed);
    return handle;
}

static inline bool has_one_reference(const object *self) {
    return self->references == 1 || self->references == KEPT;
}

// Add and drop the library's reference to a user's array. Both accept NULL.
void *keep_handle(void *handle);
void drop_kept(void *handle);
// Gives a reference to the open scope, if there is one. If that fails, it releases the handle.
void *scope_adopt(void *handle);
// Between these two no scope is open, as a front's own code expects when the library calls it.
size_t step_out_of_scopes(void);
void step_back_into_scopes(size_t depth);

// Fails if a handle among some options is what tp_given makes of a failure.
tp_status check_given(const void *option);

// A zeroed object of `size` bytes, with one reference.
void *object_new(size_t size, void (*destroy)(void *));

#endif
