// N-dimensional arrays on a device, with NumPy's views, broadcasting and type promotion.
//
// Elementwise work and reductions are recorded, and run as fused kernels when a value is needed.
// Mistakes in shapes and types are reported at the call. Each function that returns an array
// returns a new reference, which the thread's innermost open scope owns, or else you do.
#ifndef TINPLATE_ARRAY_H
#define TINPLATE_ARRAY_H

#include <tinplate/device.h>

TP_BEGIN_C

#define TP_MAX_RANK 32

typedef struct tp_array tp_array;

// ---- Scopes ----

typedef struct tp_scope {
    size_t depth, held; // private
} tp_scope;

// Closing a scope releases the arrays that this thread has made since opening it, and closes any
// scope inside it. Use tp_retain to keep one of them; you then own that reference.
TP_API tp_scope tp_scope_open(void);
TP_API void tp_scope_close(tp_scope scope);

// ---- Facts ----

// An array's facts never change. The pointers last as long as the array.
TP_API tp_device *tp_array_device(const tp_array *x);
TP_API tp_dtype tp_array_dtype(const tp_array *x);
TP_API int tp_array_rank(const tp_array *x);
TP_API int64_t tp_array_size(const tp_array *x);
TP_API const int64_t *tp_array_shape(const tp_array *x);
TP_API const int64_t *tp_array_strides(const tp_array *x); // in elements

// ---- Making arrays ----

// Numbers that take their type and device from the arrays that they meet, as Python's numbers do
// in NumPy. Alone they are bool, i64, u64 and f64 arrays of rank 0 on the CPU.
TP_API tp_array *tp_bool(bool value);
TP_API tp_array *tp_int(int64_t value);
TP_API tp_array *tp_uint(uint64_t value);
TP_API tp_array *tp_float(double value);

// TP_NO_DTYPE means f64, or for tp_full the type of `value`, which is one of the numbers above.
TP_API tp_array *tp_empty(tp_device *device, tp_dtype dtype, int rank, const int64_t *shape);
TP_API tp_array *tp_zeros(tp_device *device, tp_dtype dtype, int rank, const int64_t *shape);
TP_API tp_array *tp_ones(tp_device *device, tp_dtype dtype, int rank, const int64_t *shape);
TP_API tp_array *tp_full(tp_device *device, tp_dtype dtype, int rank, const int64_t *shape,
                         tp_array *value);
// 0, 1, ..., count - 1. TP_NO_DTYPE means i64.
TP_API tp_array *tp_arange(tp_device *device, tp_dtype dtype, int64_t count);

// A copy of row-major host data.
TP_API tp_array *tp_from_host(tp_device *device, tp_dtype dtype, int rank, const int64_t *shape,
                              const void *data);
// A row-major array over a buffer's own bytes, from `offset`, a multiple of the element size.
TP_API tp_array *tp_from_buffer(tp_buffer *buffer, size_t offset, tp_dtype dtype, int rank,
                                const int64_t *shape);
// The buffer of a row-major array that can be written, and the offset of its first byte. The array
// owns it. From then on, work that reads the array runs at once, since the buffer can change
// unseen.
TP_API tp_buffer *tp_array_buffer(tp_array *x, size_t *offset);
// Copies the elements to the host in row-major order. `size` must be their size in bytes.
TP_API tp_status tp_to_host(tp_array *x, void *data, size_t size);

// NumPy's .npy files. A save replaces the file in one step, so a failure leaves the old one whole.
TP_API tp_array *tp_load(tp_device *device, const char *path);
TP_API tp_status tp_save(const char *path, tp_array *x);

// ---- Running ----

// Starts the work that gives x its value, without waiting for it.
TP_API tp_status tp_eval(tp_array *x);
// Starts all that is pending on the device.
TP_API tp_status tp_eval_pending(tp_device *device);
// Does that, and waits for all the device's queues.
TP_API tp_status tp_synchronize(tp_device *device);

// ---- Views ----
// These share memory with x. A negative axis or index counts from the end.

// Elements start, start + step, ... before stop, as Python's slices count and clip them. For an
// open end, pass INT64_MIN or INT64_MAX.
TP_API tp_array *tp_slice(tp_array *x, int axis, int64_t start, int64_t stop, int64_t step);
// One position on an axis, which is dropped.
TP_API tp_array *tp_select(tp_array *x, int axis, int64_t index);
TP_API tp_array *tp_expand_dims(tp_array *x, int axis);
// Axis i of the result is axes[i] of x.
TP_API tp_array *tp_permute_dims(tp_array *x, int count, const int *axes);
// Swaps the last two axes.
TP_API tp_array *tp_matrix_transpose(tp_array *x);
// The result cannot be written to.
TP_API tp_array *tp_broadcast_to(tp_array *x, int rank, const int64_t *shape);
// One size may be -1. It gives a copy where the strides allow no view.
TP_API tp_array *tp_reshape(tp_array *x, int rank, const int64_t *shape);

// ---- Copies and writes ----

// A row-major copy of x, as another type, or on another device.
TP_API tp_array *tp_copy(tp_array *x);
TP_API tp_array *tp_astype(tp_array *x, tp_dtype dtype);
TP_API tp_array *tp_to_device(tp_array *x, tp_device *device);
// x itself if it is row-major, or else a copy.
TP_API tp_array *tp_ascontiguousarray(tp_array *x);

// x[...] = value, broadcast and cast. Expressions made earlier keep x's old values.
TP_API tp_status tp_assign(tp_array *x, tp_array *value);
// x = operation(x, value), in place: tp_update(x, tp_add, y) is NumPy's x += y.
TP_API tp_status tp_update(tp_array *x, tp_array *(*operation)(tp_array *, tp_array *),
                           tp_array *value);

// ---- Elementwise functions ----
// Each is tp_NAME, and is the Array API standard's function of that name. The lists are macros so
// that bindings to other languages can be generated from them.

// clang-format off
#define TP_UNARY_FUNCTIONS(X)                                                                     \
    X(abs) X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(bitwise_invert) X(ceil) X(cos)    \
    X(cosh) X(erf) X(exp) X(expm1) X(floor) X(isfinite) X(isinf) X(isnan) X(log) X(log10)         \
    X(log1p) X(log2) X(logical_not) X(negative) X(positive) X(reciprocal) X(round) X(sign)        \
    X(signbit) X(sin) X(sinh) X(sqrt) X(square) X(tan) X(tanh) X(trunc)
#define TP_BINARY_FUNCTIONS(X)                                                                    \
    X(add) X(atan2) X(bitwise_and) X(bitwise_left_shift) X(bitwise_or) X(bitwise_right_shift)     \
    X(bitwise_xor) X(copysign) X(divide) X(equal) X(floor_divide) X(greater) X(greater_equal)     \
    X(hypot) X(less) X(less_equal) X(logaddexp) X(logical_and) X(logical_or) X(logical_xor)       \
    X(maximum) X(minimum) X(multiply) X(nextafter) X(not_equal) X(pow) X(remainder) X(subtract)
// clang-format on

#define TP_DECLARE(name) TP_API tp_array *tp_##name(tp_array *x);
TP_UNARY_FUNCTIONS(TP_DECLARE)
#undef TP_DECLARE
#define TP_DECLARE(name) TP_API tp_array *tp_##name(tp_array *x, tp_array *y);
TP_BINARY_FUNCTIONS(TP_DECLARE)
#undef TP_DECLARE

TP_API tp_array *tp_where(tp_array *condition, tp_array *x, tp_array *y);

// ---- Reductions and products ----

// Which axes a reduction removes. NULL, like a zeroed struct, means all of them.
typedef struct tp_reduce_options {
    const int *axes; // NULL for all; with a count of 0, none
    int count;
    bool keepdims;  // leave each reduced axis in place, with size 1
    tp_dtype dtype; // tp_sum, tp_prod and tp_mean cast to this type first
    uint64_t reserved[4];
} tp_reduce_options;

// In C, tp_sum(x, TP_AXIS(1)) reduces one axis, and tp_sum(x, TP_KEEP_AXIS(1)) leaves it as size 1.
#define TP_AXIS(axis) (&(tp_reduce_options){.axes = (int[]){(axis)}, .count = 1})
#define TP_KEEP_AXIS(axis) \
    (&(tp_reduce_options){.axes = (int[]){(axis)}, .count = 1, .keepdims = true})

// Each is tp_NAME. argmax and argmin give the first position, as an i64 that counts through the
// reduced axes in row-major order. They, max and min treat NaN as the extreme value.
#define TP_REDUCTIONS(X) X(sum) X(prod) X(mean) X(max) X(min) X(argmax) X(argmin) X(any) X(all)

#define TP_DECLARE(name) TP_API tp_array *tp_##name(tp_array *x, const tp_reduce_options *options);
TP_REDUCTIONS(TP_DECLARE)
#undef TP_DECLARE

// NumPy's matmul: vectors, matrices, and batches of matrices that broadcast.
TP_API tp_array *tp_matmul(tp_array *x, tp_array *y);

// How a product of f32 matrices may be computed. docs/numerics.md gives the errors.
typedef enum tp_precision {
    TP_PRECISION_DEFAULT, // as accurate as the next, but it may keep only 22 bits of an element
    TP_PRECISION_FLOAT32, // plain float32 arithmetic
    TP_PRECISION_TF32,    // it may keep only 11 bits of an element, where that is faster
} tp_precision;

typedef struct tp_matmul_options {
    tp_precision precision;
    uint64_t reserved[4];
} tp_matmul_options;

TP_API tp_array *tp_matmul_with(tp_array *x, tp_array *y, const tp_matmul_options *options);

TP_END_C

#endif
