// Vector and matrix operations on float32 host memory, one call each. Every call moves its inputs
// to the device, runs there, and returns with the result in place. Matrices are row-major. The
// result may be the same memory as an input.
#ifndef TINPLATE_OPS_H
#define TINPLATE_OPS_H

#include <tinplate/device.h>

TP_BEGIN_C

// result[i] = a[i] + b[i], a[i] - b[i], a[i] * b[i] and a[i] * factor, for i < n.
TP_API tp_status tp_ops_vector_add(tp_device *device, const float *a, const float *b, float *result,
                                   int64_t n);
TP_API tp_status tp_ops_vector_subtract(tp_device *device, const float *a, const float *b,
                                        float *result, int64_t n);
TP_API tp_status tp_ops_vector_multiply(tp_device *device, const float *a, const float *b,
                                        float *result, int64_t n);
TP_API tp_status tp_ops_vector_scale(tp_device *device, const float *a, float factor, float *result,
                                     int64_t n);
// *result = the sum of a[i] * b[i].
TP_API tp_status tp_ops_vector_dot(tp_device *device, const float *a, const float *b, float *result,
                                   int64_t n);

// result[rows] = a[rows, cols] times x[cols].
TP_API tp_status tp_ops_matvec(tp_device *device, const float *a, const float *x, float *result,
                               int64_t rows, int64_t cols);
// result[m, n] = a[m, k] times b[k, n].
TP_API tp_status tp_ops_matmul(tp_device *device, const float *a, const float *b, float *result,
                               int64_t m, int64_t k, int64_t n);
// result[cols, rows] = a[rows, cols], transposed.
TP_API tp_status tp_ops_transpose(tp_device *device, const float *a, float *result, int64_t rows,
                                  int64_t cols);
TP_API tp_status tp_ops_matrix_add(tp_device *device, const float *a, const float *b, float *result,
                                   int64_t rows, int64_t cols);
TP_API tp_status tp_ops_matrix_scale(tp_device *device, const float *a, float factor, float *result,
                                     int64_t rows, int64_t cols);

TP_END_C

#endif
