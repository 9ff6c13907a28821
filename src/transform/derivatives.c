// The derivatives of elementwise nodes, as a table.
//
// A cotangent meets a derivative in `multiply_no_nan`, for which zero times an infinity is zero.
// So the branch that a `where` did not choose adds nothing, whatever was computed there.
#include "transform/taped.h"

#include <math.h>
#include <tinplate/special.h>

// These keep the rows short. The operands are x and y, and the result is r.
#define ADD tp_add
#define SUB tp_subtract
#define MUL tp_multiply
#define DIV tp_divide
#define NEG tp_negative
#define N tp_float

enum { X = FIRST, Y = SECOND, R = RESULT };

static tp_array *one_over(tp_array *x) { return tp_reciprocal(x); }
static tp_array *no_nan(tp_array *a, tp_array *b) { return apply(FN_multiply_no_nan, a, b); }
static tp_array *one_less_square(tp_array *x) { return MUL(SUB(N(1), x), ADD(N(1), x)); }
static tp_array *bell(tp_array *x, double factor, double width) {
    return MUL(tp_exp(MUL(tp_square(x), N(width))), N(factor));
}

// Equal operands of a maximum or a minimum share its cotangent.
static tp_array *share_if(function wins, tp_array *x, tp_array *y) {
    return tp_where(tp_equal(x, y), N(0.5), as_dtype(apply(wins, x, y), tp_array_dtype(x)));
}

static tp_array *over_squared_length(tp_array *top, tp_array *x, tp_array *y) {
    tp_array *length = tp_hypot(x, y);
    return DIV(DIV(top, length), length);
}

// By reflection to the right of 1/2, a few steps further, and then its asymptotic series.
static tp_array *trigamma(tp_array *x) {
    static const double bernoulli[] = {-691. / 2730, 5. / 66, -1. / 30, 1. / 42, -1. / 30, 1. / 6};
    enum { STEPS = 10 };
    tp_array *is_left = tp_less(x, N(0.5)), *z = tp_where(is_left, SUB(N(1), x), x), *sum = N(0);
    for (int i = 0; i < STEPS; i++) sum = ADD(sum, one_over(tp_square(ADD(z, N(i)))));
    tp_array *w = one_over(ADD(z, N(STEPS))), *w2 = tp_square(w), *series = MUL(w2, N(*bernoulli));
    for (int i = 1; i < COUNT(bernoulli); i++) series = MUL(ADD(series, N(bernoulli[i])), w2);
    sum = ADD(sum, MUL(ADD(ADD(series, N(1)), MUL(w, N(0.5))), w));
    tp_array *wave = DIV(N(M_PI), tp_sin(MUL(SUB(x, tp_round(x)), N(M_PI))));
    return tp_where(is_left, SUB(tp_square(wave), sum), sum);
}

// I1(x) / I0(x), by Perron's continued fraction.
static tp_array *bessel_ratio(tp_array *x) {
    tp_array *size = tp_abs(x), *twice = ADD(size, size), *tail = N(0);
    for (int k = tp_array_dtype(x) == TP_F64 ? 44 : 20; k > 0; k--)
        tail = DIV(MUL(size, N(2 * k + 1)), SUB(ADD(twice, N(k + 2)), tail));
    return DIV(x, SUB(ADD(size, N(2)), tail));
}

#define ROOT_PI (2 / M_2_SQRTPI)

// ROW(function, operand, what the derivative reads, the derivative). Those that complex numbers
// take are holomorphic, and hold for them too.
// clang-format off
#define DERIVATIVES(ROW)                                                                          \
    ROW(add, 0, 0, N(1))                     ROW(add, 1, 0, N(1))                                 \
    ROW(subtract, 0, 0, N(1))                ROW(subtract, 1, 0, N(-1))                           \
    ROW(multiply, 0, Y, y)                   ROW(multiply, 1, X, x)                               \
    ROW(multiply_no_nan, 0, Y, y)            ROW(multiply_no_nan, 1, X, x)                        \
    ROW(divide, 0, Y, one_over(y))           ROW(divide, 1, Y | R, NEG(DIV(r, y)))                \
    ROW(remainder, 0, 0, N(1))               ROW(remainder, 1, X | Y, NEG(tp_floor_divide(x, y))) \
    ROW(maximum, 0, X | Y, share_if(FN_greater, x, y))                                            \
    ROW(maximum, 1, X | Y, share_if(FN_less, x, y))                                               \
    ROW(minimum, 0, X | Y, share_if(FN_less, x, y))                                               \
    ROW(minimum, 1, X | Y, share_if(FN_greater, x, y))                                            \
    ROW(pow, 0, X | Y, no_nan(y, tp_pow(x, SUB(y, N(1)))))                                        \
    ROW(pow, 1, X | R, no_nan(r, tp_log(x)))                                                      \
    ROW(hypot, 0, X | R, no_nan(x, one_over(r)))                                                  \
    ROW(hypot, 1, Y | R, no_nan(y, one_over(r)))                                                  \
    ROW(atan2, 0, X | Y, over_squared_length(y, x, y))                                            \
    ROW(atan2, 1, X | Y, over_squared_length(NEG(x), x, y))                                       \
    ROW(logaddexp, 0, X | R, tp_exp(SUB(x, r)))                                                   \
    ROW(logaddexp, 1, Y | R, tp_exp(SUB(y, r)))                                                   \
    ROW(copysign, 0, X | Y, MUL(tp_copysign(N(1), x), tp_copysign(N(1), y)))                      \
    ROW(copysign, 1, 0, N(0))                                                                     \
    ROW(nextafter, 0, 0, N(1))               ROW(nextafter, 1, 0, N(0))                           \
    ROW(floor_divide, 0, 0, N(0))            ROW(floor_divide, 1, 0, N(0))                        \
    ROW(positive, 0, 0, N(1))                ROW(negative, 0, 0, N(-1))                           \
    ROW(sign, 0, 0, N(0))                    ROW(round, 0, 0, N(0))                               \
    ROW(floor, 0, 0, N(0))                   ROW(ceil, 0, 0, N(0))                                \
    ROW(trunc, 0, 0, N(0))                   ROW(abs, 0, X, tp_sign(x))                           \
    ROW(square, 0, X, ADD(x, x))             ROW(reciprocal, 0, R, NEG(tp_square(r)))             \
    ROW(sqrt, 0, R, DIV(N(0.5), r))          ROW(rsqrt, 0, X | R, DIV(MUL(r, N(-0.5)), x))        \
    ROW(exp, 0, R, r)                        ROW(expm1, 0, X, tp_exp(x))                          \
    ROW(log, 0, X, one_over(x))              ROW(log1p, 0, X, one_over(ADD(x, N(1))))             \
    ROW(log2, 0, X, DIV(N(M_LOG2E), x))      ROW(log10, 0, X, DIV(N(M_LOG10E), x))                \
    ROW(sin, 0, X, tp_cos(x))                ROW(cos, 0, X, NEG(tp_sin(x)))                       \
    ROW(tan, 0, R, ADD(tp_square(r), N(1)))  ROW(atan, 0, X, one_over(ADD(tp_square(x), N(1))))   \
    ROW(asin, 0, X, one_over(tp_sqrt(one_less_square(x))))                                        \
    ROW(acos, 0, X, NEG(one_over(tp_sqrt(one_less_square(x)))))                                   \
    ROW(sinh, 0, X, tp_cosh(x))              ROW(cosh, 0, X, tp_sinh(x))                          \
    ROW(tanh, 0, R, one_less_square(r))      ROW(atanh, 0, X, one_over(one_less_square(x)))       \
    ROW(asinh, 0, R, one_over(tp_cosh(r)))   ROW(acosh, 0, R, one_over(tp_sinh(r)))               \
    ROW(fast_exp2, 0, R, MUL(r, N(M_LN2)))   ROW(fast_sigmoid, 0, R, MUL(r, SUB(N(1), r)))        \
    ROW(erf, 0, X, bell(x, M_2_SQRTPI, -1))

#define SPECIAL_DERIVATIVES(ROW)                                                                  \
    ROW(erfc, 0, X, bell(x, -M_2_SQRTPI, -1))                                                     \
    ROW(erfcx, 0, X | R, SUB(MUL(ADD(x, x), r), N(M_2_SQRTPI)))                                   \
    ROW(erfinv, 0, R, bell(r, ROOT_PI / 2, 1))                                                    \
    ROW(erfcinv, 0, R, bell(r, -ROOT_PI / 2, 1))                                                  \
    ROW(ndtr, 0, X, bell(x, M_SQRT1_2 / ROOT_PI, -0.5))                                           \
    ROW(ndtri, 0, R, bell(r, M_SQRT2 * ROOT_PI, 0.5))                                             \
    ROW(log_ndtr, 0, X, DIV(N(M_SQRT2 / ROOT_PI), tp_erfcx(MUL(x, N(-M_SQRT1_2)))))               \
    ROW(expit, 0, R, MUL(r, SUB(N(1), r)))   ROW(logit, 0, X, one_over(MUL(x, SUB(N(1), x))))     \
    ROW(log_expit, 0, X, tp_expit(NEG(x)))   ROW(entr, 0, X, SUB(N(-1), tp_log(x)))               \
    ROW(gamma, 0, X | R, MUL(r, tp_digamma(x)))                                                   \
    ROW(gammaln, 0, X, tp_digamma(x))        ROW(gammasgn, 0, 0, N(0))                            \
    ROW(digamma, 0, X, trigamma(x))                                                               \
    ROW(i0, 0, X | R, MUL(r, bessel_ratio(x)))                                                    \
    ROW(i0e, 0, X | R, MUL(r, SUB(bessel_ratio(x), tp_sign(x))))                                  \
    ROW(betaln, 0, X | Y, SUB(tp_digamma(x), tp_digamma(ADD(x, y))))                              \
    ROW(betaln, 1, X | Y, SUB(tp_digamma(y), tp_digamma(ADD(x, y))))                              \
    ROW(beta, 0, X | Y | R, MUL(r, SUB(tp_digamma(x), tp_digamma(ADD(x, y)))))                    \
    ROW(beta, 1, X | Y | R, MUL(r, SUB(tp_digamma(y), tp_digamma(ADD(x, y)))))                    \
    ROW(xlogy, 0, Y, tp_log(y))              ROW(xlogy, 1, X | Y, no_nan(x, one_over(y)))         \
    ROW(xlog1py, 0, Y, tp_log1p(y))                                                               \
    ROW(xlog1py, 1, X | Y, no_nan(x, one_over(ADD(y, N(1)))))
// clang-format on

#define CASE(code, operand) case 2 * (code) + (operand):
#define NEEDS(name, operand, needs, derivative) CASE(FN_##name, operand) return needs;
#define SPECIAL_NEEDS(name, operand, needs, derivative) \
    CASE(-1 - SPECIAL_##name, operand) return needs;
#define VALUE(name, operand, needs, derivative) CASE(FN_##name, operand) return derivative;
#define SPECIAL_VALUE(name, operand, needs, derivative) \
    CASE(-1 - SPECIAL_##name, operand) return derivative;

static int code_of(const action *node) {
    return node->node == NODE_SPECIAL ? -1 - (int)node->fn : (int)node->fn;
}

// NOLINTBEGIN(bugprone-branch-clone)
uint32_t needs_of_derivative(const action *node, int operand) {
    if (node->node == NODE_WHERE) return FIRST;
    if (node->node == NODE_PAIR_PRODUCT) return 1u << (operand ^ 1);
    if (node->node == NODE_REAL_OF || node->node == NODE_IMAG_OF) return RESULT - 1;
    if (node->node != NODE_MAP && node->node != NODE_SPECIAL) return 0;
    switch (2 * code_of(node) + operand) {
        DERIVATIVES(NEEDS)
        SPECIAL_DERIVATIVES(SPECIAL_NEEDS)
    default: return 0;
    }
}

static tp_array *derivative(const action *node, int operand, tp_array *x, tp_array *y,
                            tp_array *r) {
    switch (2 * code_of(node) + operand) {
        DERIVATIVES(VALUE)
        SPECIAL_DERIVATIVES(SPECIAL_VALUE)
    default:
        return FAIL_NULL(TP_ERROR_TYPE, "%s has no derivative",
                         node->node == NODE_SPECIAL ? special_names[node->fn]
                                                    : functions[node->fn].name);
    }
}
// NOLINTEND(bugprone-branch-clone)

// ---- Nodes ----

static double number_in(const tape_entry *e, int i) {
    uint64_t bits = cast_bits(TP_F64, e->action.work, e->action.bits[i]);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

// In the type that derivatives are computed in.
static tp_array *operand_of(const tape_entry *e, int i) {
    tp_dtype wide = dtype_wide(e->action.work);
    if (e->inputs[i].device) return as_dtype(saved_reals(&e->inputs[i]), wide);
    uint64_t bits = cast_bits(wide, e->action.work, e->action.bits[i]);
    return constant_array(e->outputs->device, wide, 0, NULL, bits);
}

static tp_status chain(tp_array *g, tp_array *slope, tp_array **result) {
    if (!g || !slope) return failure();
    if (!slope->weak) return made(*result = no_nan(g, slope));
    double factor = weak_value(slope);
    if (factor == 0) return TP_OK;
    return made(*result = factor == 1 ? g : MUL(g, slope));
}

static tp_status through_function(const tape_entry *e, int operand, tp_array *g,
                                  tp_array **result) {
    const action *a = &e->action;
    // Where this is the same array as it came, its readers can share one kernel's result.
    if (a->node == NODE_MAP && (a->fn == FN_add || a->fn == FN_positive)) return made(*result = g);
    g = as_dtype(g, dtype_wide(a->work));
    bool scales = a->node == NODE_MAP && (a->fn == FN_multiply || (a->fn == FN_divide && !operand));
    if (scales && !e->inputs[!operand].device && isnormal(number_in(e, !operand)))
        return made(*result = apply(a->fn, g, N(number_in(e, !operand))));
    uint32_t needs = needs_of_derivative(a, operand);
    tp_array *x = needs & X ? operand_of(e, 0) : NULL, *y = needs & Y ? operand_of(e, 1) : NULL;
    tp_array *r = needs & R ? as_dtype(saved_reals(e->outputs), dtype_wide(a->work)) : NULL;
    return chain(g, derivative(a, operand, x, y, r), result);
}

// The operands are the real and imaginary parts of z, and of any second argument.
static tp_status through_complex(const tape_entry *e, int operand, tp_array *g, tp_array **result) {
    const action *a = &e->action;
    tp_array *z = tp_make_complex(operand_of(e, 0), operand_of(e, 1)), *i = tp_complex(0, 1);
    tp_array *w = a->input_count > 2 ? tp_make_complex(operand_of(e, 2), operand_of(e, 3)) : NULL;
    tp_array *r = apply(a->fn, z, w), *slope;
    if (a->fn == FN_sign) // it only turns, and so is not holomorphic
        slope = MUL(MUL(r, i), (operand ? tp_real : tp_imag)(one_over(z)));
    else if (operand % 2)
        slope = MUL(derivative(a, operand / 2, z, w, r), i);
    else
        slope = derivative(a, operand / 2, z, w, r);
    return chain(g, (a->node == NODE_REAL_OF ? tp_real : tp_imag)(slope), result);
}

// The second term is subtracted from the real part, and added to the imaginary one.
static tp_status through_pairs(const tape_entry *e, int operand, tp_array *g, tp_array **result) {
    if (operand >= 2) g = tp_where(positions_along(e->outputs->device, 1, 0, 2, 0), g, NEG(g));
    return chain(g, operand_of(e, operand ^ 1), result);
}

static tp_status through_choice(const tape_entry *e, int operand, tp_array *g, tp_array **result) {
    if (!operand) return TP_OK;
    tp_array *condition = e->inputs->device ? saved_reals(e->inputs) : tp_bool(e->action.bits[0]);
    if (operand == 1) return made(*result = tp_where(condition, g, tp_int(0)));
    return made(*result = tp_where(condition, tp_int(0), g));
}

tp_status pull_back_elementwise(const tape_entry *e, int operand, tp_array *g, tp_array **result) {
    *result = NULL;
    switch (e->action.node) {
    case NODE_MAP:
    case NODE_SPECIAL: return through_function(e, operand, g, result);
    case NODE_REAL_OF:
    case NODE_IMAG_OF: return through_complex(e, operand, g, result);
    case NODE_PAIR_PRODUCT: return through_pairs(e, operand, g, result);
    case NODE_WHERE: return through_choice(e, operand, g, result);
    default: return FAIL(TP_ERROR_TYPE, "%s has no derivative", node_kinds[e->action.node].name);
    }
}
