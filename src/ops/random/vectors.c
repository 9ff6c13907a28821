// Distributions of vectors, which lie along the last axis.
#include "ops/random/sampler.h"

#include <math.h>
#include <tinplate/special.h>

static tp_array *part(tp_array *x, int64_t start, int64_t stop) {
    return tp_slice(x, -1, start, stop, 1);
}

static int64_t length_of(const tp_array *x) { return x->rank ? x->shape[x->rank - 1] : 1; }

static tp_status check_vector(const sampler *s, const tp_array *x, const tp_array *total) {
    if (x->rank && length_of(x) == s->shape[s->rank - 1] && (!total || length_of(total) == 1))
        return TP_OK;
    return FAIL(TP_ERROR_VALUE, "%s: a vector must span the last axis, and a total must not",
                s->name);
}

tp_array *dirichlet(sampler *s, tp_array *const *p) {
    if (check_vector(s, p[0], NULL)) return NULL;
    if (!ever(s, tp_less(p[0], tp_int(1)))) {
        tp_array *gammas = unit_gamma(s, p[0], p[0]);
        return tp_divide(gammas, tp_sum(gammas, TP_KEEP_AXIS(-1)));
    }
    tp_array *is_out = placed_as(s, tp_equal(p[0], tp_int(0)), TP_BOOL);
    tp_array *logarithms = tp_where(is_out, tp_float(-INFINITY), log_unit_gamma(s, p[0]));
    return tp_where(is_out, tp_int(0), tp_softmax(logarithms, TP_AXIS(-1)));
}

// Shares a total out by weights. The two halves of the vector are merged into pairs, the total is
// shared among those, and one draw then splits every pair. So n weights take log2(n) draws.
static tp_array *shared_out(sampler s, sharing *split, tp_array *weights, tp_array *total) {
    if (!weights) return NULL;
    int64_t n = length_of(weights), half = n / 2;
    s.shape[s.rank - 1] = n > 1 ? half : n;
    if (n <= 1) return tp_copy(tp_broadcast_to(placed_as(&s, total, TP_I64), s.rank, s.shape));
    tp_array *first = part(weights, 0, half), *second = part(weights, n - half, n);
    tp_array *merged[] = {tp_add(first, second), part(weights, half, n - half)};
    tp_array *shares = shared_out(s, split, tp_concat(2, merged, -1), total);
    tp_array *pairs = part(shares, 0, half), *taken = split(&s, first, second, pairs);
    tp_array *parts[] = {taken, part(shares, half, n - half), tp_subtract(pairs, taken)};
    return tp_concat(3, parts, -1);
}

// As in NumPy, the last chance is what the others leave. One that differs from that only by
// rounding stays as it is, so that a chance of 0 is never drawn.
tp_array *multinomial(sampler *s, tp_array *const *p) {
    if (check_vector(s, p[1], p[0])) return NULL;
    int64_t n = length_of(p[1]);
    tp_array *rounding = tp_float(dtype_of(p[1]) == TP_F64 ? 1e-12 : 1e-6);
    tp_array *others = part(p[1], 0, n - 1), *last = part(p[1], n - 1, n);
    tp_array *rest = tp_subtract(tp_int(1), tp_sum(others, TP_KEEP_AXIS(-1)));
    if (refused(s, tp_greater(tp_negative(rest), rounding), "pvals[:-1] add up to more than 1"))
        return NULL;
    last = tp_where(tp_less_equal(tp_abs(tp_subtract(rest, last)), rounding), last,
                    tp_maximum(rest, tp_int(0)));
    return shared_out(*s, binomial_count, tp_concat(2, (tp_array *[]){others, last}, -1), p[0]);
}

tp_array *multivariate_hypergeometric(sampler *s, tp_array *const *p) {
    if (check_vector(s, p[0], p[1])) return NULL;
    tp_array *all = tp_sum(p[0], TP_KEEP_AXIS(-1));
    if (refused(s, tp_greater_equal(all, tp_int(1000000000)), "colors must add up to below 1e9") ||
        refused(s, tp_greater(p[1], all), "nsample is more than the sum of colors"))
        return NULL;
    return shared_out(*s, hypergeometric_count, p[0], p[1]);
}
