// The operations of ops.h. The CPU works in the caller's own memory.
#include "array/array.h"

#include <tinplate/ops.h>

typedef struct host_array {
    const float *data;
    int rank;
    int64_t shape[2];
} host_array;

static size_t bytes_of(host_array h) { return bytes_in(TP_F32, h.rank, h.shape); }

static tp_array *bring(tp_device *device, host_array h) {
    if (!device || check_shape(TP_F32, h.rank, h.shape)) return failure_null();
    if (!is_cpu(device) || !h.data) return tp_from_host(device, TP_F32, h.rank, h.shape, h.data);
    return array_over(buffer_borrow(device, (void *)h.data, bytes_of(h), NULL, NULL), TP_F32,
                      h.rank, h.shape);
}

static bool meets(host_array a, host_array b) {
    uintptr_t first = (uintptr_t)a.data, second = (uintptr_t)b.data;
    return a.data && first < second + bytes_of(b) && second < first + bytes_of(a);
}

// Puts a result of rank 2 at most, computed from a and b, in the caller's memory.
static tp_status deliver(tp_array *value, float *result, host_array a, host_array b) {
    if (!value) return failure();
    host_array h = {result,
                    value->rank,
                    {value->rank ? value->shape[0] : 1, value->rank > 1 ? value->shape[1] : 1}};
    if (!is_cpu(device_of(value)) || !result || meets(a, h) || meets(b, h))
        return tp_to_host(value, result, bytes_of(h));
    return tp_assign(bring(device_of(value), h), value);
}

static tp_status binary(tp_device *device, tp_array *(*operation)(tp_array *, tp_array *),
                        host_array a, host_array b, float *result) {
    tp_scope scope = tp_scope_open();
    tp_array *x = bring(device, a), *y = x ? bring(device, b) : NULL;
    return scope_finish(scope, deliver(operation(x, y), result, a, b));
}

static tp_status scale(tp_device *device, host_array a, float factor, float *result) {
    tp_scope scope = tp_scope_open();
    return scope_finish(scope,
                        deliver(tp_multiply(bring(device, a), tp_float(factor)), result, a, a));
}

static host_array vector(const float *data, int64_t n) { return (host_array){data, 1, {n}}; }
static host_array matrix(const float *data, int64_t rows, int64_t cols) {
    return (host_array){data, 2, {rows, cols}};
}

tp_status tp_ops_vector_add(tp_device *device, const float *a, const float *b, float *result,
                            int64_t n) {
    return binary(device, tp_add, vector(a, n), vector(b, n), result);
}

tp_status tp_ops_vector_subtract(tp_device *device, const float *a, const float *b, float *result,
                                 int64_t n) {
    return binary(device, tp_subtract, vector(a, n), vector(b, n), result);
}

tp_status tp_ops_vector_multiply(tp_device *device, const float *a, const float *b, float *result,
                                 int64_t n) {
    return binary(device, tp_multiply, vector(a, n), vector(b, n), result);
}

tp_status tp_ops_vector_scale(tp_device *device, const float *a, float factor, float *result,
                              int64_t n) {
    return scale(device, vector(a, n), factor, result);
}

tp_status tp_ops_vector_dot(tp_device *device, const float *a, const float *b, float *result,
                            int64_t n) {
    return binary(device, tp_matmul, vector(a, n), vector(b, n), result);
}

tp_status tp_ops_matvec(tp_device *device, const float *a, const float *x, float *result,
                        int64_t rows, int64_t cols) {
    return binary(device, tp_matmul, matrix(a, rows, cols), vector(x, cols), result);
}

tp_status tp_ops_matmul(tp_device *device, const float *a, const float *b, float *result, int64_t m,
                        int64_t k, int64_t n) {
    return binary(device, tp_matmul, matrix(a, m, k), matrix(b, k, n), result);
}

tp_status tp_ops_transpose(tp_device *device, const float *a, float *result, int64_t rows,
                           int64_t cols) {
    tp_scope scope = tp_scope_open();
    host_array h = matrix(a, rows, cols);
    return scope_finish(scope, deliver(tp_matrix_transpose(bring(device, h)), result, h, h));
}

tp_status tp_ops_matrix_add(tp_device *device, const float *a, const float *b, float *result,
                            int64_t rows, int64_t cols) {
    return binary(device, tp_add, matrix(a, rows, cols), matrix(b, rows, cols), result);
}

tp_status tp_ops_matrix_scale(tp_device *device, const float *a, float factor, float *result,
                              int64_t rows, int64_t cols) {
    return scale(device, matrix(a, rows, cols), factor, result);
}
