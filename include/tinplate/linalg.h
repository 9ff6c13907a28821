// Linear algebra. Each tp_NAME is the function of that name in the Array API standard's `linalg`,
// or else in NumPy's. A matrix is an array's last two axes, and the axes before them are a batch.
//
// Decompositions, and all that needs one, wait for the device. They use cuSOLVER on CUDA, and
// LAPACK on the host for other devices. Integers become the device's default float, and 16-bit
// floats become f32. Results are new row-major arrays. TP_ERROR_LINALG means that a matrix does not
// suit the operation, or that the library is missing.
//
// Where results come through pointers, each that is not NULL receives a new reference, or NULL on
// failure. Work that only the others need is not done.
#ifndef TINPLATE_LINALG_H
#define TINPLATE_LINALG_H

#include <tinplate/compute.h>

TP_BEGIN_C

// ---- Decompositions ----

// The lower triangular l for which x = l l*, or if `upper`, its conjugate transpose. It reads that
// triangle of x alone.
TP_API tp_array *tp_cholesky(tp_array *x, bool upper);
// x = q r. If `complete`, q is square.
TP_API tp_status tp_qr(tp_array *x, bool complete, tp_array **q, tp_array **r);
// x = u diag(s) vh, with s descending. If `complete`, u and vh are square.
TP_API tp_status tp_svd(tp_array *x, bool complete, tp_array **u, tp_array **s, tp_array **vh);
// Of a Hermitian matrix, given by one triangle. The values ascend, and the vectors are columns.
TP_API tp_status tp_eigh(tp_array *x, bool upper, tp_array **values, tp_array **vectors);
// Of any square matrix. Both results are complex, and the values are in no order.
TP_API tp_status tp_eig(tp_array *x, tp_array **values, tp_array **vectors);

// ---- Square systems ----

// The x for which a x = b, where b is one vector, or matrices whose batch broadcasts with a's.
TP_API tp_array *tp_solve(tp_array *a, tp_array *b);
TP_API tp_array *tp_inv(tp_array *x);
TP_API tp_array *tp_det(tp_array *x);
// The determinant is sign * exp(logarithm).
TP_API tp_status tp_slogdet(tp_array *x, tp_array **sign, tp_array **logarithm);
TP_API tp_array *tp_matrix_power(tp_array *x, int64_t exponent);

// ---- Systems of any shape and rank ----

// Singular values up to the greater of two limits count as zero. Each is a number, or has one for
// each matrix. With neither, `relative` is the type's epsilon times the matrix's longer side.
typedef struct tp_rank_options {
    tp_array *relative; // to the largest singular value
    tp_array *absolute;
    uint64_t reserved[4];
} tp_rank_options;

TP_API tp_array *tp_matrix_rank(tp_array *x, const tp_rank_options *options);
TP_API tp_array *tp_pinv(tp_array *x, const tp_rank_options *options);
// The shortest x that brings a x nearest to b, with a's rank and its singular values.
TP_API tp_status tp_lstsq(tp_array *a, tp_array *b, const tp_rank_options *options, tp_array **x,
                          tp_array **rank, tp_array **s);

// ---- Norms and products ----

// The order may be infinite. For 0, it counts the elements that are not zero.
TP_API tp_array *tp_vector_norm(tp_array *x, double order, const tp_reduce_options *options);

typedef enum tp_matrix_norm_kind {
    TP_NORM_FROBENIUS,
    TP_NORM_NUCLEAR,      // the sum of the singular values
    TP_NORM_MAX_SINGULAR, // NumPy's order 2
    TP_NORM_MIN_SINGULAR, // -2
    TP_NORM_MAX_COLUMN,   // 1: the largest sum of magnitudes in a column
    TP_NORM_MIN_COLUMN,   // -1
    TP_NORM_MAX_ROW,      // infinity
    TP_NORM_MIN_ROW,      // -infinity
} tp_matrix_norm_kind;

TP_API tp_array *tp_matrix_norm(tp_array *x, tp_matrix_norm_kind kind);
// Of vectors of 3 elements, along an axis of each.
TP_API tp_array *tp_cross(tp_array *x, tp_array *y, int axis);

TP_END_C

#endif
