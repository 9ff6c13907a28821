// Arrays and their storage. An array is a view that never changes. Its storage is either a buffer,
// or a pending operation on views of other storage, which the fuser turns into a buffer.
#ifndef TP_ARRAY_ARRAY_H
#define TP_ARRAY_ARRAY_H

#include "runtime/kernel.h"

typedef struct storage storage;

// On the stack, with no count, it also serves as a passing view.
struct tp_array {
    object object;
    storage *storage;
    int64_t offset, size;
    int rank;
    bool read_only;
    bool weak;     // a number that takes its type from what it meets
    uint64_t bits; // its value
    int64_t shape[TP_MAX_RANK], strides[TP_MAX_RANK];
};

typedef enum node_kind {
    NODE_STORED,
    NODE_CONSTANT,
    NODE_MAP,
    NODE_WHERE,
    NODE_REDUCE,
    NODE_ARG_REDUCE, // a second operand, if it has one, gives the positions
} node_kind;

// A view with the shape of the node that reads it, or a number.
typedef struct operand {
    storage *storage;
    int64_t offset, *strides;
    uint64_t bits;
    storage *reader;
    struct operand *next, **link; // among the storage's readers
} operand;

// All but the first three members need the device's graph lock.
struct storage {
    tp_device *device;
    tp_dtype dtype;
    atomic_bool exposed; // its buffer can change unseen, so whatever reads it runs at once
    long references;
    tp_buffer *buffer;
    operand *readers;

    node_kind kind;
    function fn;
    tp_dtype work; // what the operands are cast to; the result is then cast to `dtype`
    operand operands[3];
    int count;
    int rank, kept; // a reduction's shape is its operand's, with the axes that it keeps first
    int64_t *shape;
    int weight;             // at least the number of pending nodes and buffers behind it
    size_t held;            // at least the bytes of those buffers
    uint64_t visit;         // the latest walk to reach it
    uint64_t fused;         // the evaluation that has computed it in passing, or 0
    storage *older, *newer; // among the device's pending nodes
};

static inline tp_dtype dtype_of(const tp_array *x) { return x->storage->dtype; }
static inline tp_device *device_of(const tp_array *x) { return x->storage->device; }
static inline shape_text shape_text_of(const tp_array *x) {
    return describe_shape(x->rank, x->shape);
}

// ---- array.c ----

// Checks a type and a shape, and that their bytes can be counted.
tp_status check_shape(tp_dtype dtype, int rank, const int64_t *shape);
static inline int64_t product(int count, const int64_t *sizes) {
    int64_t all = 1;
    while (count--) all *= sizes[count];
    return all;
}
static inline size_t bytes_in(tp_dtype dtype, int rank, const int64_t *shape) {
    return (size_t)(product(rank, shape) * dtype_bytes(dtype));
}
// Makes `view` a row-major view of the whole of some storage.
void view_whole(tp_array *view, storage *s, int rank, const int64_t *shape);
// A handle for a view. The first takes over a reference to the storage, and the second adds one.
tp_array *array_adopting(const tp_array *view);
tp_array *array_sharing(const tp_array *view);
// Gives a reference to the open scope, if there is one. If that fails, it releases the array.
tp_array *scope_adopt(tp_array *x);
// Closes a scope, and returns one of its arrays as a new reference.
tp_array *scope_return(tp_scope scope, tp_array *x);

static inline tp_status scope_finish(tp_scope scope, tp_status status) {
    tp_scope_close(scope);
    return status;
}

// ---- write.c ----

tp_status check_writable(const tp_array *x);

// ---- views.c, overlap.c ----

bool is_row_major(const tp_array *x);
// Returns false if the shapes do not fit. The result's shape may be the first.
bool broadcast_shapes_into(int *rank, int64_t *shape, int other_rank, const int64_t *other);
// The strides with which x, which must fit, takes a larger shape.
void broadcast_strides(const tp_array *x, int rank, const int64_t *shape, int64_t *strides);
// Fails, naming the operation, unless the axis is within [-rank, rank); makes it count from 0.
tp_status normalise_axis(const char *operation, int *axis, int rank);
// Whether two arrays may have an element in common. It is exact unless that takes too long.
bool arrays_overlap(const tp_array *a, const tp_array *b);

// ---- types.c ----

// For a type that was inferred, not asked for: f64 becomes f32 on a device that lacks it.
tp_dtype default_on(const tp_device *device, tp_dtype dtype);
tp_status check_dtype_on(const tp_device *device, tp_dtype dtype);
tp_dtype promote(tp_dtype a, tp_dtype b);
// The type of an operation on these arrays, where weak numbers count only for their kind.
tp_dtype common_dtype(int count, tp_array *const *arrays);
// A weak number's value as another type, or an error if it is an integer that does not fit.
tp_status weak_bits(const tp_array *number, tp_dtype dtype, uint64_t *bits);
bool weak_fits(const tp_array *number, tp_dtype dtype);
// Whether a cast stays within a kind, or goes up from bool to unsigned, signed and float.
bool same_kind_cast(tp_dtype from, tp_dtype to);

// ---- create.c ----

// A row-major array over a buffer. It takes over the reference, which may be NULL for a failure.
tp_array *array_over(tp_buffer *buffer, tp_dtype dtype, int rank, const int64_t *shape);
tp_array *constant_array(tp_device *device, tp_dtype dtype, int rank, const int64_t *shape,
                         uint64_t bits);

// ---- call.c ----

// One of the library's own kernels, parsed on first use and kept in `*slot`.
tp_kernel *library_kernel(_Atomic(tp_kernel *) *slot, const char *source, const char *name);

#endif
