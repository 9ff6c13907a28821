// The parts of cuSOLVER and cuFFT that tinplate uses. A test holds these tables against the
// vendor's headers, as it does those of backends/cuda/api.h.
#ifndef TP_OPS_TUNED_CUDA_MATHS_H
#define TP_OPS_TUNED_CUDA_MATHS_H

#include "backends/cuda/api.h"

#include <stdint.h>

// clang-format off
#define CUDA_MATHS_CONSTANTS(X)                                                              \
    X(CUDA_C_32F, 4) X(CUDA_C_64F, 5) X(CUBLAS_FILL_MODE_LOWER, 0)                           \
    X(CUSOLVER_EIG_MODE_NOVECTOR, 0) X(CUSOLVER_EIG_MODE_VECTOR, 1)                          \
    X(CUSOLVER_STATUS_ALLOC_FAILED, 2) X(CUSOLVER_STATUS_INVALID_VALUE, 3)                   \
    X(CUFFT_ALLOC_FAILED, 2) X(CUFFT_R2C, 0x2a) X(CUFFT_C2R, 0x2c) X(CUFFT_C2C, 0x29)        \
    X(CUFFT_D2Z, 0x6a) X(CUFFT_Z2D, 0x6c) X(CUFFT_Z2Z, 0x69)

#ifndef CUDA_TYPES_GIVEN
#define X(name, value) name = (value),
enum { CUDA_MATHS_CONSTANTS(X) };
#undef X
typedef int cusolverEigMode_t, cublasFillMode_t, cufftHandle, cufftType;
typedef void *cusolverDnHandle_t, *cusolverDnParams_t;
typedef struct cuComplex cuComplex;
typedef struct cuDoubleComplex cuDoubleComplex;
#endif

// Most of cuSOLVER's routines come with one that takes the same arguments, and sizes their room.
// Q is `const` for that one.
#define CUSOLVER_PAIR(X, name, PARAMETERS, ...)                                              \
    X(name##_bufferSize, (cusolverDnHandle_t, cusolverDnParams_t, PARAMETERS(const),         \
                          cudaDataType, size_t *, size_t *))                                 \
    X(name, (cusolverDnHandle_t, cusolverDnParams_t, PARAMETERS(), cudaDataType, void *,     \
             size_t, void *, size_t, __VA_ARGS__))
#define VECTOR_OF(Q) cudaDataType, Q void *
#define MATRIX_OF(Q) cudaDataType, Q void *, int64_t
#define POTRF(Q) cublasFillMode_t, int64_t, MATRIX_OF(Q)
#define GEQRF(Q) int64_t, int64_t, MATRIX_OF(Q), VECTOR_OF(Q)
#define SYEVD(Q) cusolverEigMode_t, cublasFillMode_t, int64_t, MATRIX_OF(Q), VECTOR_OF(Q)
#define FACTORS(Q) MATRIX_OF(Q), VECTOR_OF(Q), MATRIX_OF(Q), MATRIX_OF(Q)
#define GESVD(Q) signed char, signed char, int64_t, int64_t, FACTORS(Q)
#define GESVDP(Q) cusolverEigMode_t, int, int64_t, int64_t, FACTORS(Q)
#define GEEV(Q) cusolverEigMode_t, cusolverEigMode_t, int64_t, FACTORS(Q)
#define CUSOLVER_FORM_Q(X, name, T)                                                          \
    X(name##_bufferSize, (cusolverDnHandle_t, int, int, int, const T *, int, const T *, int *)) \
    X(name, (cusolverDnHandle_t, int, int, int, T *, int, const T *, T *, int, int *))

#define CUSOLVER_FUNCTIONS(X)                                                                \
    X(cusolverDnCreate, (cusolverDnHandle_t *))                                              \
    X(cusolverDnCreateParams, (cusolverDnParams_t *))                                        \
    X(cusolverDnSetStream, (cusolverDnHandle_t, CUstream))                                   \
    X(cusolverDnXgetrf_bufferSize, (cusolverDnHandle_t, cusolverDnParams_t, int64_t, int64_t, \
                                    MATRIX_OF(const), cudaDataType, size_t *, size_t *))     \
    X(cusolverDnXgetrf, (cusolverDnHandle_t, cusolverDnParams_t, int64_t, int64_t, MATRIX_OF(), \
                         int64_t *, cudaDataType, void *, size_t, void *, size_t, int *))    \
    X(cusolverDnXgetrs, (cusolverDnHandle_t, cusolverDnParams_t, cublasOperation_t, int64_t, \
                         int64_t, MATRIX_OF(const), const int64_t *, MATRIX_OF(), int *))    \
    CUSOLVER_PAIR(X, cusolverDnXpotrf, POTRF, int *)                                         \
    CUSOLVER_PAIR(X, cusolverDnXgeqrf, GEQRF, int *)                                         \
    CUSOLVER_PAIR(X, cusolverDnXsyevd, SYEVD, int *)                                         \
    CUSOLVER_PAIR(X, cusolverDnXgesvd, GESVD, int *)                                         \
    CUSOLVER_PAIR(X, cusolverDnXgesvdp, GESVDP, int *, double *)                             \
    CUSOLVER_FORM_Q(X, cusolverDnSorgqr, float)                                              \
    CUSOLVER_FORM_Q(X, cusolverDnDorgqr, double)                                             \
    CUSOLVER_FORM_Q(X, cusolverDnCungqr, cuComplex)                                          \
    CUSOLVER_FORM_Q(X, cusolverDnZungqr, cuDoubleComplex)
// Early releases of CUDA 12 lack these.
#define CUSOLVER_LATER_FUNCTIONS(X) CUSOLVER_PAIR(X, cusolverDnXgeev, GEEV, int *)

#define CUFFT_FUNCTIONS(X)                                                                   \
    X(cufftCreate, (cufftHandle *))                                                          \
    X(cufftDestroy, (cufftHandle))                                                           \
    X(cufftSetAutoAllocation, (cufftHandle, int))                                            \
    X(cufftMakePlanMany64, (cufftHandle, int, long long *, long long *, long long, long long, \
                            long long *, long long, long long, cufftType, long long, size_t *)) \
    X(cufftSetStream, (cufftHandle, CUstream))                                               \
    X(cufftSetWorkArea, (cufftHandle, void *))                                               \
    X(cufftXtExec, (cufftHandle, void *, void *, int))
// clang-format on

#endif
