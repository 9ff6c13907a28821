// The steps of matrix decompositions, as LAPACK and cuSOLVER both offer them.
#ifndef TP_OPS_TUNED_SOLVER_H
#define TP_OPS_TUNED_SOLVER_H

#include "ops/ops.h"

// Each overwrites the matrix, which is m by n. Those for Hermitian ones read the lower triangle.
typedef enum solver_step {
    STEP_CHOLESKY,
    STEP_LU,        // the values are the pivots
    STEP_LU_SOLVE,  // from those, for the k columns of the left matrix, in place
    STEP_QR,        // the values are the factors of the reflectors
    STEP_FORM_Q,    // from k of those
    STEP_SVD,       // for m >= n. The left matrix is u, with k columns, and the right one is vh
    STEP_POLAR_SVD, // cuSOLVER's faster way. The right matrix is v
    STEP_EIGH,      // the vectors replace the matrix
    STEP_EIG,       // the vectors are the right matrix. A real matrix has n real parts of values,
                    // then n imaginary ones, and the parts of a conjugate pair's vector adjoin
    STEP_COUNT,
} solver_step;

// A step's bindings. Matrices are column-major, with no gaps. The outcome is LAPACK's `info`.
enum { AT_MATRIX, AT_VALUES, AT_LEFT, AT_RIGHT, AT_OUTCOME, AT_ROOM, SOLVER_BINDINGS };

typedef struct solver_job {
    solver_step step;
    tp_dtype dtype;
    bool vectors; // are wanted
    int m, n, k;
    int device; // its index
    int64_t batch;
    int64_t strides[SOLVER_BINDINGS]; // bytes from one member of the batch to the next
} solver_job;

static inline void find_member(const solver_job *job, void *const *first, int64_t i, void **at) {
    for (int b = 0; b < SOLVER_BINDINGS; b++)
        at[b] = first[b] ? (char *)first[b] + i * job->strides[b] : NULL;
}

typedef struct solver {
    tp_dtype pivot_dtype;
    bool (*has)(solver_step step); // it loads the library
    const char *advice;            // for when it lacks one
    library_call *run;
    const char *name; // for profiles
} solver;

extern const solver lapack_solver, cuda_solver;

#endif
