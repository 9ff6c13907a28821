// The rules by which transforms take the decompositions, and what needs one.
//
// Each derivative is that of the function as it is computed. So where only one triangle of a matrix
// is read, the other gets zeros.
#include "ops/linalg/linalg.h"

static tp_array *diagonal_of(tp_array *x) { return tp_diagonal(x, 0, -2, -1); }
static tp_array *as_row(tp_array *vector) { return tp_expand_dims(vector, -2); }
static tp_array *as_column(tp_array *vector) { return tp_expand_dims(vector, -1); }
static tp_array *as_matrix(tp_array *number) { return as_row(as_column(number)); }

static tp_array *on_diagonal(const tp_array *square) {
    return square ? tp_eye(device_of(square), TP_BOOL, rows_of(square), rows_of(square), 0) : NULL;
}

static tp_array *triple(tp_array *a, tp_array *b, tp_array *c) {
    return tp_matmul(tp_matmul(a, b), c);
}

static tp_array *zeros_like(const tp_array *x) {
    return x ? tp_zeros(device_of(x), dtype_of(x), x->rank, x->shape) : NULL;
}

static tp_array *or_zeros(tp_array *g, const tp_array *x) { return g ? g : zeros_like(x); }

// Zero over zero is zero, so equal eigenvalues do no harm unless their vectors are used.
static tp_array *quotient(tp_array *top, tp_array *bottom) {
    tp_array *is_idle = tp_logical_and(tp_equal(top, tp_int(0)), tp_equal(bottom, tp_int(0)));
    return tp_divide(top, tp_where(is_idle, tp_int(1), bottom));
}

// Element [i, j] of x over value j less value i; and zeros on the diagonal.
static tp_array *over_gaps(tp_array *x, tp_array *values) {
    tp_array *gaps = tp_subtract(as_row(values), as_column(values));
    return quotient(tp_where(on_diagonal(x), tp_int(0), x), gaps);
}

// From the cotangent of a Hermitian matrix to that of the triangle which stands for it.
static tp_array *to_triangle(tp_array *g, bool upper) {
    tp_array *both = tp_add(g, adjoint(g));
    return tp_where(on_diagonal(g), tp_real(g), upper ? tp_triu(both, 0) : tp_tril(both, 0));
}

static linalg_options options_of(const operation *op) {
    return *(const linalg_options *)op->options;
}

// ---- Systems ----

static tp_status run_solve(const operation *op) {
    tp_array *a = op->inputs[0], *b = op->inputs[1];
    drop_repeated_matrices(&a, &b);
    return made(*op->outputs = tp_solve(a, b));
}

static tp_status solve_back(const operation *op, tp_array *const *g, uint32_t wanted,
                            tp_array **results) {
    TRY(made(results[1] = tp_solve(adjoint(op->inputs[0]), *g)));
    if (!(wanted & 1)) return TP_OK;
    return made(results[0] = tp_negative(tp_matmul(results[1], adjoint(*op->outputs))));
}

static tp_status run_inv(const operation *op) { return made(*op->outputs = tp_inv(*op->inputs)); }

static tp_status inv_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                          tp_array **results) {
    tp_array *y = adjoint(*op->outputs);
    return made(*results = tp_negative(triple(y, *g, y)));
}

static tp_status run_pinv(const operation *op) {
    tp_rank_options limits = {.relative = op->inputs[1], .absolute = op->inputs[2]};
    return made(*op->outputs = tp_pinv(*op->inputs, &limits));
}

// Golub and Pereyra's formula, which holds while the rank stays the same.
static tp_status pinv_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                           tp_array **results) {
    tp_array *a = *op->inputs, *p = *op->outputs, *ph = adjoint(p), *gh = adjoint(*g);
    tp_array *left = tp_matmul(gh, tp_matmul(p, ph)), *right = tp_matmul(ph, tp_matmul(p, gh));
    left = tp_subtract(left, tp_matmul(a, tp_matmul(p, left)));
    right = tp_subtract(right, tp_matmul(right, tp_matmul(p, a)));
    return made(*results = tp_subtract(tp_add(left, right), tp_matmul(ph, tp_matmul(*g, ph))));
}

static tp_status run_det(const operation *op) { return made(*op->outputs = tp_det(*op->inputs)); }

static tp_status times_inverse_adjoint(const operation *op, tp_array *factor, tp_array **result) {
    return made(*result = tp_multiply(as_matrix(factor), adjoint(tp_inv(*op->inputs))));
}

// The product of all the singular values but each.
static tp_array *cofactors_by_svd(tp_array *x) {
    tp_array *u, *s, *vh;
    if (tp_svd(x, false, &u, &s, &vh)) return NULL;
    tp_array *others = tp_prod(tp_where(on_diagonal(x), tp_int(1), as_row(s)), TP_AXIS(-1));
    tp_array *turn = conjugate(tp_multiply(tp_det(u), tp_det(vh)));
    return tp_multiply(as_matrix(turn), tp_matmul(tp_multiply(u, as_row(others)), vh));
}

static tp_status det_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                          tp_array **results) {
    tp_status status = times_inverse_adjoint(op, tp_multiply(*g, conjugate(*op->outputs)), results);
    if (status != TP_ERROR_LINALG) return status;
    return made(*results = tp_multiply(as_matrix(*g), cofactors_by_svd(*op->inputs)));
}

static tp_status run_slogdet(const operation *op) {
    return tp_slogdet(*op->inputs, &op->outputs[0], &op->outputs[1]);
}

static tp_status slogdet_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                              tp_array **results) {
    tp_array *factor = or_zeros(g[1], op->outputs[1]), *sign = op->outputs[0];
    if (g[0] && sign->paired)
        factor = tp_make_complex(factor, tp_imag(tp_multiply(g[0], tp_conj(sign))));
    return times_inverse_adjoint(op, factor, results);
}

// ---- Decompositions ----

static tp_status run_cholesky(const operation *op) {
    return made(*op->outputs = tp_cholesky(*op->inputs, options_of(op).upper));
}

static tp_status cholesky_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                               tp_array **results) {
    bool upper = options_of(op).upper;
    tp_array *lh = upper ? *op->outputs : adjoint(*op->outputs);
    tp_array *p = tp_tril(tp_matmul(lh, upper ? adjoint(*g) : *g), 0);
    p = tp_where(on_diagonal(p), tp_multiply(p, tp_float(0.5)), p);
    return made(*results = to_triangle(tp_solve(lh, adjoint(tp_solve(lh, p))), upper));
}

static tp_status run_qr(const operation *op) {
    return tp_qr(*op->inputs, options_of(op).complete, &op->outputs[0], &op->outputs[1]);
}

// The columns that complete a basis are not a function of the matrix that has a derivative.
static tp_status refuse_complete(const operation *op, const char *advice) {
    return FAIL(TP_ERROR_TYPE, "%s of the shape %s has a derivative only with %s", op->rule->name,
                shape_text_of(*op->inputs).chars, advice);
}

// r is square.
static tp_array *square_qr_back(tp_array *q, tp_array *r, tp_array *gq, tp_array *gr) {
    tp_array *m = tp_subtract(tp_matmul(r, adjoint(gr)), tp_matmul(adjoint(gq), q));
    tp_array *lower = tp_tril(m, -1);
    m = tp_where(on_diagonal(m), tp_real(m), tp_add(lower, adjoint(lower)));
    return adjoint(tp_solve(r, adjoint(tp_add(gq, tp_matmul(q, m)))));
}

static tp_status qr_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                         tp_array **results) {
    tp_array *a = *op->inputs, *q = op->outputs[0], *r = op->outputs[1];
    int64_t m = rows_of(a), n = columns_of(a);
    if (m > n && options_of(op).complete) return refuse_complete(op, "mode=\"reduced\"");
    tp_array *gq = or_zeros(g[0], q), *gr = or_zeros(g[1], r);
    if (m >= n) return made(*results = square_qr_back(q, r, gq, gr));
    tp_array *rest = tp_slice(gr, -1, m, n, 1);
    gq = tp_add(gq, tp_matmul(tp_slice(a, -1, m, n, 1), adjoint(rest)));
    tp_array *parts[] = {square_qr_back(q, tp_slice(r, -1, 0, m, 1), gq, tp_slice(gr, -1, 0, m, 1)),
                         tp_matmul(q, rest)};
    return made(*results = tp_concat(2, parts, -1));
}

static tp_status run_svd(const operation *op) {
    tp_array **y = op->outputs;
    return tp_svd(*op->inputs, options_of(op).complete, &y[0], &y[1], &y[2]);
}

// The part of the cotangent that comes by one side's singular vectors, whose own is g. It is to be
// multiplied by the adjoint of the other side's.
static tp_array *by_singular_vectors(tp_array *u, tp_array *s, tp_array *g) {
    tp_array *along = tp_matmul(adjoint(u), g), *turn = over_gaps(along, tp_square(s));
    turn = tp_multiply(tp_add(turn, adjoint(turn)), as_row(s));
    if (u->paired) {
        tp_array *phase = tp_make_complex(tp_int(0), tp_imag(along));
        turn = tp_where(on_diagonal(turn), quotient(phase, as_row(tp_add(s, s))), turn);
    }
    tp_array *within = tp_matmul(u, turn);
    if (rows_of(u) == columns_of(u)) return within;
    return tp_add(within, quotient(tp_subtract(g, tp_matmul(u, along)), as_row(s)));
}

static tp_status svd_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                          tp_array **results) {
    tp_array *s = op->outputs[1];
    int64_t k = s->shape[s->rank - 1];
    tp_array *u = tp_slice(op->outputs[0], -1, 0, k, 1),
             *vh = tp_slice(op->outputs[2], -2, 0, k, 1);
    if (!u || !vh) return failure();
    if ((g[0] && columns_of(g[0]) > k) || (g[2] && rows_of(g[2]) > k))
        return refuse_complete(op, "full_matrices=False");
    tp_array *left = tp_multiply(u, as_row(or_zeros(g[1], s)));
    if (g[0]) left = tp_add(left, by_singular_vectors(u, s, g[0]));
    tp_array *sum = tp_matmul(left, vh), *v = g[2] ? adjoint(vh) : NULL;
    if (g[2])
        sum =
            v ? tp_add(sum, tp_matmul(u, adjoint(by_singular_vectors(v, s, adjoint(g[2]))))) : NULL;
    return made(*results = sum);
}

static tp_status run_eigh(const operation *op) {
    return tp_eigh(*op->inputs, options_of(op).upper, &op->outputs[0], &op->outputs[1]);
}

static tp_status eigh_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                           tp_array **results) {
    tp_array *values = op->outputs[0], *v = op->outputs[1];
    tp_array *inner = g[1] ? over_gaps(tp_matmul(adjoint(v), g[1]), values) : tp_int(0);
    inner = tp_where(on_diagonal(v), as_row(or_zeros(g[0], values)), inner);
    return made(*results = to_triangle(triple(v, inner, adjoint(v)), options_of(op).upper));
}

static tp_status run_eig(const operation *op) {
    return tp_eig(*op->inputs, &op->outputs[0], &op->outputs[1]);
}

// The vectors keep their length of 1. The function must not depend on their phases.
static tp_status eig_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                          tp_array **results) {
    tp_array *values = op->outputs[0], *v = op->outputs[1], *vh = adjoint(v), *inner = tp_int(0);
    if (g[1]) {
        tp_array *along = tp_matmul(vh, g[1]);
        tp_array *growth = tp_matmul(vh, tp_multiply(v, as_row(tp_real(diagonal_of(along)))));
        inner = over_gaps(tp_subtract(along, growth), tp_conj(values));
    }
    inner = tp_where(on_diagonal(v), as_row(or_zeros(g[0], values)), inner);
    return made(*results = tp_solve(vh, tp_matmul(inner, vh)));
}

// clang-format off
const rule linalg_rules[] = {
    //                name        run           pull_back      saved inputs, outputs; takes_batch
    [RULE_SOLVE]    = {"solve",    run_solve,    solve_back,    1, 1, true},
    [RULE_INV]      = {"inv",      run_inv,      inv_back,      0, 1, true},
    [RULE_PINV]     = {"pinv",     run_pinv,     pinv_back,     1, 1, true},
    [RULE_DET]      = {"det",      run_det,      det_back,      1, 1, true},
    [RULE_SLOGDET]  = {"slogdet",  run_slogdet,  slogdet_back,  1, 1, true},
    [RULE_CHOLESKY] = {"cholesky", run_cholesky, cholesky_back, 0, 1, true},
    [RULE_QR]       = {"qr",       run_qr,       qr_back,       1, 3, true},
    [RULE_SVD]      = {"svd",      run_svd,      svd_back,      0, 7, true},
    [RULE_EIGH]     = {"eigh",     run_eigh,     eigh_back,     0, 3, true},
    [RULE_EIG]      = {"eig",      run_eig,      eig_back,      0, 3, true},
};
// clang-format on

tp_status by_linalg_rule(linalg_rule which, linalg_options options, tp_array *x, int count,
                         tp_array **results) {
    const rule *r = &linalg_rules[which];
    return run_rule(&(operation){r, &options, sizeof options, 1, count, &x, results});
}
