// The Cholesky, QR, singular value and eigenvalue decompositions.
#include "ops/linalg/linalg.h"

static tp_array *as_result(const problem *p, tp_array *working) {
    return tp_matrix_transpose(brought_home(p, working));
}

static tp_array *identities(const problem *p, int64_t rows, int64_t columns) {
    return working_copy(p, tp_eye(p->place, p->dtype, rows, columns, 0));
}

// The libraries' iterations may print, or never end, on other numbers.
static tp_status check_finite(const problem *p, tp_array *a) {
    tp_array *bad = tp_any(tp_logical_not(tp_isfinite(a)), MATRIX_AXES);
    return check_outcomes(p, tp_astype(bad, TP_I32), "holds an infinity or a NaN");
}

static tp_status cholesky_by_library(problem *p, tp_array *const *x, tp_array **factor) {
    tp_array *a = working_copy(p, *x);
    tp_array *outcomes = run_step(p, (solver_job){.step = STEP_CHOLESKY}, &a, MATRIX);
    TRY(check_outcomes(p, outcomes, "is not positive definite"));
    *factor = brought_home(p, tp_tril(tp_matrix_transpose(a), 0));
    return TP_OK;
}

static tp_status lower_cholesky(tp_array *x, tp_array **factor) {
    if (is_many_small(SMALL_FACTORS, x, TP_NO_DTYPE))
        return small_cholesky(x, cholesky_by_library, factor);
    problem p;
    TRY(pose(&p, "cholesky", STEP_CHOLESKY, x, TP_NO_DTYPE));
    return cholesky_by_library(&p, &x, factor);
}

static tp_array *cholesky(tp_array *x, bool upper) {
    tp_array *factor = NULL;
    if (is_taped(x))
        return by_linalg_rule(RULE_CHOLESKY, (linalg_options){.upper = upper}, x, 1, &factor)
                   ? NULL
                   : factor;
    if (check_matrices("cholesky", x, true) ||
        lower_cholesky(upper ? tp_matrix_transpose(x) : x, &factor))
        return NULL;
    return tp_ascontiguousarray(upper ? tp_matrix_transpose(factor) : factor);
}

tp_array *tp_cholesky(tp_array *x, bool upper) { RETURN_SCOPED(cholesky(x, upper)); }

// ---- QR ----

static tp_status qr(tp_array *x, bool complete, bool wants_q, tp_array *results[2]) {
    if (is_taped(x))
        return by_linalg_rule(RULE_QR, (linalg_options){.complete = complete}, x, 2, results);
    problem p;
    TRY(pose(&p, "qr", STEP_QR, x, TP_NO_DTYPE));
    int k = (int)min64(p.m, p.n), inner = complete ? p.m : k;
    tp_array *a = working_copy(&p, x), *arrays[] = {a, new_vectors(&p, p.dtype, k)};
    if (!run_step(&p, (solver_job){.step = STEP_QR}, arrays, MATRIX | VALUES)) return failure();
    results[1] = brought_home(&p, tp_triu(tp_slice(tp_matrix_transpose(a), -2, 0, inner, 1), 0));
    if (!wants_q) return TP_OK;
    if (inner != p.n) {
        arrays[0] = identities(&p, p.m, inner);
        TRY(tp_assign(tp_slice(arrays[0], -2, 0, k, 1), tp_slice(a, -2, 0, k, 1)));
    }
    if (k && !run_step(&p, (solver_job){.step = STEP_FORM_Q, .k = k}, arrays, MATRIX | VALUES))
        return failure();
    results[0] = as_result(&p, arrays[0]);
    return TP_OK;
}

tp_status tp_qr(tp_array *x, bool complete, tp_array **q, tp_array **r) {
    tp_array *results[2] = {0};
    tp_scope scope = tp_scope_open();
    return deliver(scope, qr(x, complete, q, results), 2, results, (tp_array * *[]){q, r});
}

// ---- Singular values ----

static tp_status svd_by(problem *p, solver_job job, tp_array *x, tp_array *results[3]) {
    tp_array *arrays[AT_OUTCOME] = {working_copy(p, x),
                                    new_vectors(p, real_of_dtype(p->dtype), p->n)};
    TRY(check_finite(p, arrays[AT_MATRIX]));
    if (job.vectors) {
        arrays[AT_LEFT] = p->n ? new_matrices(p, p->m, job.k) : identities(p, p->m, job.k);
        arrays[AT_RIGHT] = new_matrices(p, p->n, p->n);
    }
    tp_array *outcomes =
        run_step(p, job, arrays, MATRIX | VALUES | (job.vectors ? LEFT | RIGHT : 0));
    TRY(check_outcomes(p, outcomes, "did not converge"));
    results[1] = brought_home(p, arrays[AT_VALUES]);
    if (!job.vectors) return TP_OK;
    results[0] = as_result(p, arrays[AT_LEFT]);
    results[2] = as_result(p, arrays[AT_RIGHT]);
    if (job.step == STEP_POLAR_SVD) results[2] = adjoint(results[2]);
    return TP_OK;
}

static tp_status svd_of_wide(tp_array *x, bool complete, bool vectors, tp_array *results[3]) {
    TRY(svd(tp_matrix_transpose(x), complete, vectors, results));
    if (!vectors) return TP_OK;
    tp_array *u = tp_matrix_transpose(results[2]);
    results[2] = tp_matrix_transpose(results[0]);
    results[0] = u;
    return TP_OK;
}

// The iterations then see only a small square. LAPACK does this by itself.
static tp_status svd_of_tall(tp_array *x, bool vectors, tp_array *results[3]) {
    tp_array *factors[2] = {0};
    TRY(qr(x, false, vectors, factors));
    TRY(svd(factors[1], false, vectors, results));
    if (vectors) results[0] = tp_matmul(factors[0], results[0]);
    return TP_OK;
}

// The polar method is several times as fast, but it disturbs a matrix that is nearly singular, by
// thousands of rounding errors. In doubles, that is still far below a float's.
static tp_status svd_by_polar(problem p, solver_job job, tp_array *x, tp_array *results[3],
                              bool *done) {
    job.step = STEP_POLAR_SVD;
    tp_status status = svd_by(&p, job, x, results);
    if (!status && p.imprecise && widen(&p)) {
        status = svd_by(&p, job, x, results);
        p.imprecise = false;
    }
    *done = !status && !p.imprecise;
    return status == TP_ERROR_LINALG ? TP_OK : status;
}

tp_status svd(tp_array *x, bool complete, bool vectors, tp_array *results[3]) {
    if (is_taped(x))
        return by_linalg_rule(RULE_SVD, (linalg_options){.complete = complete && vectors}, x, 3,
                              results);
    problem p;
    TRY(pose(&p, "svd", STEP_SVD, x, TP_NO_DTYPE));
    if (p.m < p.n) return svd_of_wide(x, complete, vectors, results);
    solver_job job = {.step = STEP_SVD, .vectors = vectors, .k = complete && vectors ? p.m : p.n};
    if (p.solver == &cuda_solver && x->size && job.k <= p.m / 2)
        return svd_of_tall(x, vectors, results);
    bool done = false;
    if (vectors && p.solver->has(STEP_POLAR_SVD)) TRY(svd_by_polar(p, job, x, results, &done));
    return done ? TP_OK : svd_by(&p, job, x, results);
}

tp_status tp_svd(tp_array *x, bool complete, tp_array **u, tp_array **s, tp_array **vh) {
    tp_array *results[3] = {0};
    tp_scope scope = tp_scope_open();
    return deliver(scope, svd(x, complete, u || vh, results), 3, results,
                   (tp_array * *[]){u, s, vh});
}

// ---- Eigenvalues ----

static tp_status eigh_posed(problem *p, tp_array *x, bool vectors, tp_array *results[2]) {
    tp_array *arrays[] = {working_copy(p, x), new_vectors(p, real_of_dtype(p->dtype), p->n)};
    TRY(check_finite(p, tp_triu(arrays[AT_MATRIX], 0)));
    solver_job job = {.step = STEP_EIGH, .vectors = vectors};
    TRY(check_outcomes(p, run_step(p, job, arrays, MATRIX | VALUES), "did not converge"));
    results[0] = brought_home(p, arrays[AT_VALUES]);
    if (vectors) results[1] = as_result(p, arrays[AT_MATRIX]);
    return TP_OK;
}

static tp_status values_by_library(problem *p, tp_array *const *x, tp_array **results) {
    return eigh_posed(p, *x, false, results);
}

static tp_status vectors_by_library(problem *p, tp_array *const *x, tp_array **results) {
    return eigh_posed(p, *x, true, results);
}

static tp_status eigh(tp_array *x, bool upper, bool vectors, tp_array *results[2]) {
    if (is_taped(x))
        return by_linalg_rule(RULE_EIGH, (linalg_options){.upper = upper}, x, 2, results);
    TRY(check_matrices("eigh", x, true));
    if (upper) x = adjoint(x);
    if (is_many_small(vectors ? SMALL_EIGENVECTORS : SMALL_EIGENVALUES, x, TP_NO_DTYPE))
        return small_eigh(x, vectors, vectors ? vectors_by_library : values_by_library, results);
    problem p;
    TRY(pose(&p, "eigh", STEP_EIGH, x, TP_NO_DTYPE));
    return eigh_posed(&p, x, vectors, results);
}

tp_status tp_eigh(tp_array *x, bool upper, tp_array **values, tp_array **vectors) {
    tp_array *results[2] = {0};
    tp_scope scope = tp_scope_open();
    return deliver(scope, eigh(x, upper, vectors, results), 2, results,
                   (tp_array * *[]){values, vectors});
}

// Of a conjugate pair, the value with the positive imaginary part comes first. Its vector's real
// part is in its own place, and the imaginary part in the other's.
static tp_array *unpack_pairs(tp_array *vectors, tp_array *imaginary) {
    tp_array *side = tp_expand_dims(imaginary, -1), *zero = tp_int(0);
    tp_array *first = tp_greater(side, zero), *second = tp_less(side, zero);
    return tp_make_complex(
        tp_where(second, tp_roll(vectors, 1, -2), vectors),
        tp_where(first, tp_roll(vectors, -1, -2), tp_where(second, tp_negative(vectors), zero)));
}

static tp_status eig(tp_array *x, bool vectors, tp_array *results[2]) {
    if (is_taped(x)) return by_linalg_rule(RULE_EIG, (linalg_options){0}, x, 2, results);
    problem p;
    TRY(pose(&p, "eig", STEP_EIG, x, TP_NO_DTYPE));
    bool real = !is_complex(p.dtype);
    tp_array *values = new_vectors(&p, p.dtype, (int64_t)p.n << real);
    tp_array *right = vectors ? new_matrices(&p, p.n, p.n) : NULL;
    tp_array *arrays[] = {working_copy(&p, x), values, NULL, right};
    TRY(check_finite(&p, arrays[AT_MATRIX]));
    solver_job job = {.step = STEP_EIG, .vectors = vectors};
    tp_array *outcomes = run_step(&p, job, arrays, MATRIX | VALUES | (vectors ? RIGHT : 0));
    TRY(check_outcomes(&p, outcomes, "did not converge"));
    if (real) {
        tp_array *imaginary = tp_slice(values, -1, p.n, INT64_MAX, 1);
        values = tp_make_complex(tp_slice(values, -1, 0, p.n, 1), imaginary);
        if (vectors) right = unpack_pairs(right, imaginary);
    }
    results[0] = brought_home(&p, values);
    if (vectors) results[1] = as_result(&p, right);
    return TP_OK;
}

tp_status tp_eig(tp_array *x, tp_array **values, tp_array **vectors) {
    tp_array *results[2] = {0};
    tp_scope scope = tp_scope_open();
    return deliver(scope, eig(x, vectors, results), 2, results, (tp_array * *[]){values, vectors});
}
