// What comes from the LU decomposition: solutions, inverses and determinants; and powers.
#include "ops/linalg/linalg.h"

#include <limits.h>

// Sets the factors and the pivots, and gives the outcomes.
static tp_array *factorise(problem *p, tp_array *x, tp_array **arrays) {
    arrays[AT_MATRIX] = working_copy(p, x);
    arrays[AT_VALUES] = new_vectors(p, p->solver->pivot_dtype, p->n);
    return run_step(p, (solver_job){.step = STEP_LU}, arrays, MATRIX | VALUES);
}

// Whether work in floats may have left their range, as NumPy's in doubles would not: a pivot is
// very large, very small or zero, or the solution, if there is one, is not finite.
static tp_status check_range_of(const problem *p, tp_array *factors, tp_array *solution,
                                bool *suspect) {
    *suspect = false;
    if (real_of_dtype(p->dtype) == TP_F64) return TP_OK;
    tp_array *sizes = tp_abs(tp_diagonal(factors, 0, -2, -1));
    tp_array *usual =
        tp_logical_and(tp_greater(sizes, tp_float(0x1p-60)), tp_less(sizes, tp_float(0x1p60)));
    tp_array *sound = tp_all(usual, NULL);
    if (solution) sound = tp_logical_and(sound, tp_all(tp_isfinite(as_reals(solution)), NULL));
    return read_flag(tp_logical_not(sound), suspect);
}

static tp_array *solve_posed(problem *p, tp_array *a, tp_array *b) {
    problem all = *p;
    if (!b || broadcast_systems(a, b, &all.rank, all.shape)) return NULL;
    tp_array *arrays[AT_OUTCOME] = {[AT_LEFT] = working_copy(&all, b)}, *x = arrays[AT_LEFT];
    if (!x) return NULL;
    // One matrix is factorised once, and takes a whole batch as more columns.
    problem *factorised = product(p->rank, p->shape) == 1 ? p : &all;
    int64_t columns = x->size / max64(product(factorised->rank, factorised->shape) * p->n, 1);
    if (columns > INT_MAX) return FAIL_NULL(TP_ERROR_LINALG, "solve: there are too many columns");
    tp_array *outcomes = factorise(factorised, a, arrays);
    solver_job job = {.step = STEP_LU_SOLVE, .k = (int)columns};
    bool suspect;
    if (!outcomes || (columns && !run_step(factorised, job, arrays, MATRIX | VALUES | LEFT)) ||
        check_range_of(p, arrays[AT_MATRIX], x, &suspect))
        return NULL;
    if (suspect && widen(p)) return solve_posed(p, a, b);
    // Floats have had their pivots checked.
    if (real_of_dtype(p->dtype) == TP_F64 && check_outcomes(factorised, outcomes, "is singular"))
        return NULL;
    return tp_ascontiguousarray(tp_matrix_transpose(brought_home(p, x)));
}

static tp_status solve_by_library(problem *p, tp_array *const *operands, tp_array **solution) {
    *solution = solve_posed(p, operands[0], operands[1]);
    return *solution ? TP_OK : failure();
}

static tp_array *solve_matrices(tp_array *a, tp_array *b) {
    if (check_matrices("solve", b, false)) return NULL;
    if (is_taped(a) || is_taped(b))
        return by_rule_of_matrices(&linalg_rules[RULE_SOLVE], NULL, 0, a, b);
    tp_array *x = NULL;
    if (b->size && is_many_small(SMALL_FACTORS, a, dtype_of(b)))
        return small_solve("solve", a, b, solve_by_library, &x) ? NULL : x;
    problem p;
    return pose(&p, "solve", STEP_LU, a, dtype_of(b)) ? NULL : solve_posed(&p, a, b);
}

static tp_array *solve(tp_array *a, tp_array *b) {
    if (!b) return failure_null();
    if (check_matrices("solve", a, true) || check_on("solve", device_of(a), b)) return NULL;
    if (b->rank == 1) return tp_select(solve_matrices(a, tp_expand_dims(b, 1)), -1, 0);
    return solve_matrices(a, b);
}

tp_array *tp_solve(tp_array *a, tp_array *b) { RETURN_SCOPED(solve(a, b)); }

static tp_array *inv(tp_array *x) {
    if (is_taped(x)) return result_of_rule(&linalg_rules[RULE_INV], NULL, 0, 1, &x);
    if (is_many_small(SMALL_FACTORS, x, TP_NO_DTYPE)) {
        tp_array *inverse = NULL;
        tp_array *identity = tp_eye(device_of(x), dtype_of(x), rows_of(x), rows_of(x), 0);
        return small_solve("inv", x, identity, solve_by_library, &inverse) ? NULL : inverse;
    }
    problem p;
    if (pose(&p, "inv", STEP_LU, x, TP_NO_DTYPE)) return NULL;
    return solve_posed(&p, x, tp_eye(p.place, p.dtype, p.n, p.n, 0));
}

tp_array *tp_inv(tp_array *x) { RETURN_SCOPED(inv(x)); }

// ---- Determinants ----

// Doubles whose product is the determinant: the pivots, negated where rows were exchanged.
static tp_array *signed_pivots(problem *p, tp_array *x) {
    tp_array *arrays[2];
    bool suspect;
    if (!factorise(p, x, arrays) || check_range_of(p, arrays[AT_MATRIX], NULL, &suspect) ||
        (suspect && widen(p) && !factorise(p, x, arrays)))
        return NULL;
    tp_array *pivots =
        as_dtype(tp_diagonal(arrays[AT_MATRIX], 0, -2, -1), with_precision_of(TP_F64, p->dtype));
    tp_array *stayed = tp_equal(arrays[AT_VALUES], positions_along(p->place, 1, 0, p->n, 1));
    return tp_where(stayed, pivots, tp_negative(pivots));
}

// Adding zero turns -0 into 0.
static tp_array *sign_of(tp_array *pivots) {
    return tp_add(tp_prod(tp_sign(pivots), TP_AXIS(-1)), tp_int(0));
}

static tp_array *logarithm_of(tp_array *pivots) {
    return tp_sum(tp_log(tp_abs(pivots)), TP_AXIS(-1));
}

// The plain product is the more exact, unless a part of it leaves the range of normal numbers.
static tp_array *product_of(tp_array *pivots) {
    tp_array *plain = tp_prod(pivots, TP_AXIS(-1));
    tp_array *size = tp_exp(logarithm_of(pivots)), *safe = tp_multiply(sign_of(pivots), size);
    tp_array *agrees =
        tp_less(tp_abs(tp_subtract(plain, safe)), tp_multiply(size, tp_float(1e-10)));
    return tp_where(agrees, plain, safe);
}

static tp_status det_by_library(problem *p, tp_array *const *x, tp_array **value) {
    tp_array *pivots = signed_pivots(p, *x);
    if (!pivots) return failure();
    *value = brought_home(p, product_of(pivots));
    return TP_OK;
}

static tp_status slogdet_by_library(problem *p, tp_array *const *x, tp_array **results) {
    tp_array *pivots = signed_pivots(p, *x);
    if (!pivots) return failure();
    results[0] = brought_home(p, sign_of(pivots));
    results[1] = brought_home(p, logarithm_of(pivots));
    return TP_OK;
}

static tp_status determinant(tp_array *x, bool logarithmic, tp_array **results) {
    if (is_taped(x))
        return by_linalg_rule(logarithmic ? RULE_SLOGDET : RULE_DET, (linalg_options){0}, x,
                              1 + logarithmic, results);
    const char *name = logarithmic ? "slogdet" : "det";
    by_library *library = logarithmic ? slogdet_by_library : det_by_library;
    if (is_many_small(SMALL_FACTORS, x, TP_NO_DTYPE))
        return small_determinant(name, x, logarithmic, library, results);
    problem p;
    TRY(pose(&p, name, STEP_LU, x, TP_NO_DTYPE));
    return library(&p, &x, results);
}

tp_array *tp_det(tp_array *x) {
    tp_array *value = NULL;
    RETURN_SCOPED(determinant(x, false, &value) ? NULL : value);
}

tp_status tp_slogdet(tp_array *x, tp_array **sign, tp_array **logarithm) {
    tp_array *results[2] = {0};
    tp_scope scope = tp_scope_open();
    return deliver(scope, determinant(x, true, results), 2, results,
                   (tp_array * *[]){sign, logarithm});
}

// ---- Powers ----

static tp_array *power(tp_array *x, uint64_t exponent) {
    if (exponent == 1) return tp_copy(x);
    tp_scope scope = tp_scope_open();
    tp_array *half = power(x, exponent / 2), *even = tp_matmul(half, half);
    return scope_return(scope, exponent % 2 ? tp_matmul(even, x) : even);
}

tp_array *tp_matrix_power(tp_array *x, int64_t exponent) {
    if (check_matrices("matrix_power", x, true)) return NULL;
    if (exponent > 0) return power(x, (uint64_t)exponent);
    if (exponent < 0) RETURN_SCOPED(power(tp_inv(x), -(uint64_t)exponent));
    RETURN_SCOPED(tp_full(device_of(x), dtype_of(x), x->rank, x->shape,
                          tp_eye(device_of(x), dtype_of(x), rows_of(x), rows_of(x), 0)));
}
