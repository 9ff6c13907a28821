// What the operations ask of the fuser: to record work, to run it, and to make way for a write.
#ifndef TP_FUSE_EVALUATE_H
#define TP_FUSE_EVALUATE_H

#include "graph/graph.h"

// The lock, and a claim on the buffers that a user could map. The claim comes first: a thread that
// waited for an unmap with the lock held could block the thread that is to unmap.
typedef struct guard {
    tp_device *device;
    int count;
    tp_buffer *claimed[MAX_BINDINGS];
} guard;

// NULLs among the arrays are skipped.
tp_status graph_enter(guard *g, tp_device *device, int count, tp_array *const *arrays);
tp_status graph_leave(guard *g, tp_status status);

// ---- These take the lock themselves. ----

// The array of a new node, with the shape that it keeps.
tp_array *record_node(tp_device *device, const node_recipe *recipe);

// If x is a pending copy, a view of the same elements in what it copies, for the open scope; or
// else x itself. It is for reading at once, since a later write to the original would show.
tp_array *original_of(tp_array *x);
// Likewise, if x is a pending cast of i8 or u8 elements to i32.
tp_array *before_widening(tp_array *x);

// Evaluates x, and fails if its value came from a bad index.
tp_status make_sure(tp_array *x);
// Does that, and treats x's memory as able to change unseen, until any call of end_exposure.
tp_status expose(tp_array *x);
static inline void end_exposure(tp_array *x) { x->storage->exposed--; }
// Computes one real view into another of the same shape. Pending work keeps the old values. If the
// source is stored, the two must not overlap.
tp_status write_view(tp_array *to, tp_array *from);
// Gives the bits of a real array's one element, if the host knows them without a kernel or a wait.
bool read_known_element(const tp_array *x, uint64_t *bits);
// The same, but if the array's elements are often asked for, it may wait for a copy of them all.
tp_status look_up_element(const tp_array *x, uint64_t *bits, bool *is_known);
// The same, for a caller that would otherwise run a kernel and wait for that.
tp_status learn_element(tp_array *x, uint64_t *bits, bool *is_known);
// Writes a number of its own type to a real array's one element, if that needs no planning.
tp_status write_element(const tp_array *x, uint64_t bits, bool *is_done);
// Lets the host remember what it has just uploaded to a new array, if that is likely to be read.
void keep_upload(tp_array *x, const void *data);
// Applies a function to numbers, if the host is sure to give the device's own bits.
bool fold_function(const tp_device *device, function fn, tp_dtype work, const uint64_t *operands,
                   uint64_t *bits);

// Small work is done eagerly on the CPU, and in batches on a GPU. Tests turn that off, so that they
// can try the fused kernels on small arrays.
void treat_small_work_apart(bool apart);
bool treats_small_work_apart(void);
// A buffer for an array. Pending work that would free memory runs first.
tp_buffer *array_buffer_new(tp_device *device, size_t size);

// ---- The rest need the lock. ----

// Runs pending nodes that take far less memory than they keep alive. `wanted` is the size of a
// buffer that is about to be made. It returns whether any ran.
bool reclaim(tp_device *device, size_t wanted);
// After memory has run out, runs all that take less. It returns whether that freed any.
bool reclaim_all(tp_device *device);

tp_status evaluate(storage *s);
// The same, for the last of some nodes. Its kernel stores the others too, where it can.
tp_status evaluate_with(storage *const *nodes, int count);
// Runs some of the pending work behind a node. If `fitting` is 0, that is so that the rest is
// shallower. Otherwise it was too long for a kernel, which had room for about so many nodes.
tp_status cut_behind(storage *node, int fitting);
// The same, as an evaluation of its own, which stores what an earlier one has computed in passing.
tp_status evaluate_apart(storage *s);
// The same, for anything but a fused kernel, which alone can pass doubts on.
tp_status evaluate_surely(storage *s);
// Makes storage safe to write: gives it a buffer, and leaves it no reader.
tp_status prepare_write(storage *s);
// Computes one view into another of the same shape, which is ready to be written.
tp_status store_into(const tp_array *to, const tp_array *from);

#endif
