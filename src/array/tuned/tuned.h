// Overrides of the library's own kernels, for particular back ends. Each may decline a call.
#ifndef TP_ARRAY_TUNED_TUNED_H
#define TP_ARRAY_TUNED_TUNED_H

#include "array/array.h"

// c[batch, m, n] = a[batch, m, k] b[batch, k, n], where c is new and all have one type.
// It needs an open scope.
tp_status tuned_matmul(tp_array *a, tp_array *b, tp_array *c, tp_precision precision, bool *done);
tp_status split_matmul(tp_array *a, tp_array *b, tp_array *c, bool *done);

// The scalars of a BLAS's product, which is row-major. Its bindings are a, b and c.
typedef struct gemm {
    tp_dtype dtype;
    bool tf32;  // is allowed
    int device; // its index
    int batch, m, n, k;
    struct gemm_operand {
        bool transposed;
        int row_step;
        int64_t batch_step;
    } a, b;
} gemm;

typedef struct gemm_library {
    const backend *backend;
    uint32_t dtypes;    // a bit for each type that it takes
    int64_t least_work; // below this many multiplications, loading it is not worth the wait
    bool (*load)(void);
    library_call *multiply;
} gemm_library;

extern const gemm_library blas_gemm, cublas_gemm;

#endif
