// Products of floats that carry their exponents as integers.
//
// A product in parallel multiplies its factors in another order than they come in, so a branch of
// the tree can overflow where the whole does not: the odd elements of 100, 0.01, 100, 0.01... do.
// Scaling by a power of two is exact, so factors are scaled to near 1, and the result is scaled
// back.
#include "ops/ops.h"

#include <math.h>

// The product of this many mantissas fits any float, complex ones too.
enum { RUN = 64 };
// A subnormal number times 2 to this power is normal.
enum { SUBNORMAL_BITS = 64 };
// Of a logarithm in fixed point.
enum { FRACTION_BITS = 24 };

// A float's bits.
typedef struct layout {
    tp_dtype real, integer;
    int fraction_bits, bias;
} layout;

static layout layout_of(const tp_array *x) {
    if (real_of_dtype(dtype_of(x)) == TP_F64) return (layout){TP_F64, TP_I64, 52, 1023};
    return (layout){TP_F32, TP_I32, 23, 127};
}

static tp_array *shifted_right(tp_array *x, int bits) {
    return tp_bitwise_right_shift(x, tp_int(bits));
}

tp_array *exponent_of(tp_array *x) {
    if (!x) return NULL;
    layout f = layout_of(x);
    tp_array *size = x->paired ? tp_maximum(tp_abs(tp_real(x)), tp_abs(tp_imag(x))) : tp_abs(x);
    tp_array *is_subnormal = tp_less(size, tp_float(ldexp(1, 1 - f.bias)));
    size = tp_where(is_subnormal, tp_multiply(size, tp_float(ldexp(1, SUBNORMAL_BITS))), size);
    tp_array *field = shifted_right(with_bits_as(size, f.integer), f.fraction_bits);
    tp_array *exponent = tp_subtract(field, tp_int(f.bias));
    return tp_where(is_subnormal, tp_subtract(exponent, tp_int(SUBNORMAL_BITS)), exponent);
}

static tp_array *power_of_two(layout f, tp_array *exponent) {
    tp_array *field = tp_add(exponent, tp_int(f.bias));
    return with_bits_as(tp_bitwise_left_shift(field, tp_int(f.fraction_bits)), f.real);
}

// x times 2^exponent, in two steps, since that power may itself be out of range.
static tp_array *scaled(tp_array *x, tp_array *exponent) {
    if (!x) return NULL;
    layout f = layout_of(x);
    int most = 2 * (f.bias - 1);
    exponent = as_dtype(tp_clip(exponent, tp_int(-most), tp_int(most)), f.integer);
    tp_array *half = shifted_right(exponent, 1);
    x = tp_multiply(x, power_of_two(f, half));
    return tp_multiply(x, power_of_two(f, tp_subtract(exponent, half)));
}

// Scaling down takes its small step first, so that a subnormal result is rounded only once.
tp_array *times_power_of_two(tp_array *x, tp_array *exponent) {
    if (!x) return NULL;
    layout f = layout_of(x);
    int up = f.bias, down = 2 - f.bias + f.fraction_bits;
    exponent = as_dtype(tp_clip(exponent, tp_int(-3 * up), tp_int(3 * up)), f.integer);
    tp_array *last = tp_clip(exponent, tp_int(down), tp_int(up));
    tp_array *rest = tp_subtract(exponent, last);
    return tp_multiply(scaled(x, rest), power_of_two(f, last));
}

static tp_array *mantissa_of(tp_array *x) {
    return x ? scaled(x, tp_negative(exponent_of(x))) : NULL;
}

// The product of each run of mantissas along the last axis. The last run may be short.
static tp_array *run_products(tp_array *rows) {
    int last = rows->rank - 1;
    int64_t length = rows->shape[last], cut = length - length % RUN, shape[TP_MAX_RANK + 1];
    memcpy(shape, rows->shape, sizeof rows->shape);
    shape[last] = cut / RUN;
    shape[last + 1] = RUN;
    tp_array *runs = tp_reshape(tp_slice(rows, last, 0, cut, 1), last + 2, shape);
    tp_array *parts[2] = {plain_product(mantissa_of(runs))};
    if (cut == length) return parts[0];
    tp_array *rest = tp_slice(rows, last, cut, length, 1);
    parts[1] = tp_expand_dims(plain_product(mantissa_of(rest)), last);
    return tp_concat(2, parts, last);
}

tp_array *careful_product(tp_array *rows) {
    if (!rows || rows->shape[rows->rank - 1] <= 2) return plain_product(rows);
    tp_array *exponent = tp_int(0);
    for (; rows && rows->shape[rows->rank - 1] > RUN; rows = run_products(rows))
        exponent = tp_add(exponent, tp_sum(exponent_of(rows), TP_AXIS(-1)));
    if (!rows) return NULL;
    exponent = tp_add(exponent, tp_sum(exponent_of(rows), TP_AXIS(-1)));
    return scaled(plain_product(mantissa_of(rows)), exponent);
}

// log2 |x| in fixed point. It is some finite number for 0, an infinity or a NaN.
static tp_array *logarithm_of(tp_array *x) {
    tp_array *fraction = tp_log(tp_abs(mantissa_of(x)));
    fraction = tp_round(tp_multiply(fraction, tp_float(ldexp(M_LOG2E, FRACTION_BITS))));
    fraction = tp_astype(tp_where(tp_isfinite(fraction), fraction, tp_int(0)), TP_I64);
    tp_array *whole = as_dtype(exponent_of(x), TP_I64);
    return tp_add(tp_bitwise_left_shift(whole, tp_int(FRACTION_BITS)), fraction);
}

// A running sum of logarithms gives each result's exponent. Each factor is scaled by the step in
// that, so every running product is near 1, and so is the product of any neighbours.
tp_array *careful_running_product(tp_array *x, int axis) {
    if (!x) return NULL;
    tp_array *sums = tp_cumulative_sum(logarithm_of(x), axis, NULL);
    tp_array *before = shifted_right(tp_subtract(sums, logarithm_of(x)), FRACTION_BITS);
    tp_array *factors = scaled(x, tp_subtract(before, shifted_right(sums, FRACTION_BITS)));
    return scaled(plain_running_product(factors, axis), shifted_right(sums, FRACTION_BITS));
}
