// Work that the host does itself, since a kernel would take longer to start. It needs the lock.
#ifndef TP_FUSE_HOST_H
#define TP_FUSE_HOST_H

#include "fuse/evaluate.h"

// ---- eager.c: small arrays on the CPU ----

// Whether the host may touch some storage's memory.
bool is_within_reach(const storage *s);
// Computes a new node if it is small and reads only what is stored. If not, it stays pending.
tp_status compute_eagerly(storage *node);
// Likewise, for a copy between two views of one shape. It returns whether it has made the copy.
bool copy_eagerly(const tp_array *to, const tp_array *from);

// ---- elements.c: single elements on any device ----

// Gives an element, if the host knows it.
bool peek_element(const storage *s, int64_t offset, uint64_t *bits);
// Gives the value of a node of one element, if the host knows its operands and has its arithmetic.
bool fold_elements(const tp_device *device, const node_recipe *recipe, uint64_t *bits);
// Makes a new bounds check a plain cast, if the host knows that its indices are in range.
void drop_needless_check(storage *node);
// Keeps the host's copy of some storage true after a write, or drops it.
void update_host_copy(const tp_array *to, const tp_array *from);
void drop_host_copy(storage *s);

#endif
