// The graph of pending operations. Each device has one, behind a lock.
#ifndef TP_ARRAY_GRAPH_H
#define TP_ARRAY_GRAPH_H

#include "array/array.h"

// No pending node has more than this many nodes and buffers behind it, so walks stay shallow.
enum { MAX_WEIGHT = 96 };

// A smaller buffer takes little more memory than the nodes that read it, and is never an orphan.
enum { LEAST_ORPHAN = 4096 };

typedef struct graph {
    pthread_mutex_t lock;
    storage_list pending;
    storage_list orphans; // buffers that no array views, and that only pending nodes keep alive
    size_t orphan_count, orphan_bytes;
    bool has_grown;     // a large buffer has been filled since the orphans were last looked at
    bool is_reclaiming; // they are being looked at
    uint64_t clock, evaluation;
    struct fuser *fuser;
} graph;

graph *graph_of(const tp_device *device);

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

// These take the lock themselves.
void storage_retain(storage *s);
void storage_release(storage *s);
// Takes over the buffer's reference, which may be NULL for a failure.
storage *storage_over(tp_buffer *buffer, tp_dtype dtype);

// What a new node computes. Its operands are real, and broadcast to its shape.
typedef struct node_recipe {
    node_kind kind;
    function fn;
    tp_dtype work, dtype;
    int count;
    tp_array *operands[MAX_OPERANDS]; // NULL where `bits` gives a number
    uint64_t bits[MAX_OPERANDS];
    int rank, kept;
    const int64_t *shape;
} node_recipe;

// The array of a new node, with the shape that it keeps.
tp_array *record_node(tp_device *device, const node_recipe *recipe);

// ---- The rest need the lock. ----

// Points an operand at a view, or at nothing.
void set_operand(storage *node, int i, const tp_array *view);
void release_locked(storage *s);
// Gives a node its buffer, and lets go of its operands.
void mark_stored(storage *node, tp_buffer *buffer);

// Makes some storage the newest in a list, or with NULL, takes it out of the one that it is in.
void move_to_list(storage *s, storage_list *list);
// Points an operand at the same elements of other storage.
void redirect(operand *o, storage *s);

// Runs pending nodes that take far less memory than they keep alive. `wanted` is the size of a
// buffer that is about to be made.
void reclaim(tp_device *device, size_t wanted);
// After memory has run out, runs all that take less. It returns whether that freed any.
bool reclaim_all(tp_device *device);

tp_status evaluate(storage *s);
// The same, as an evaluation of its own, which stores what an earlier one has computed in passing.
tp_status evaluate_apart(storage *s);
// The same, for anything but a fused kernel, which alone can pass doubts on.
tp_status evaluate_surely(storage *s);
// Makes storage safe to write: gives it a buffer, and leaves it no reader other than `spared`.
tp_status prepare_write(storage *s, const storage *spared);
// Computes one view into another of the same shape, which is ready to be written. If the source is
// stored, the two must not overlap.
tp_status store_into(const tp_array *to, const tp_array *from);

static inline placement place_of(const tp_array *x) {
    return (placement){x->storage->buffer, x->offset, x->strides};
}

#endif
