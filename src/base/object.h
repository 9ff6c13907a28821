// The count at the start of every handle.
#ifndef TP_BASE_OBJECT_H
#define TP_BASE_OBJECT_H

#include "base/common.h"

#include <stdatomic.h>

typedef struct object {
    atomic_long references;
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

// Drops a reference, and says whether it was the last. The caller then destroys the object.
static inline bool drop_reference(object *self) {
    return atomic_fetch_sub_explicit(&self->references, 1, memory_order_acq_rel) == 1;
}

// A zeroed object of `size` bytes, with one reference.
void *object_new(size_t size, void (*destroy)(void *));

#endif
