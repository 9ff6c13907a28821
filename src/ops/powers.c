// Powers of floats whose exponent is a small whole number, or half of one. Products and square
// roots are several times as fast as `pow`, and within a few units in the last place.
#include "ops/ops.h"

#include <math.h>

enum { MOST_FACTORS = 4 };

bool is_simple_power(const tp_array *x, const tp_array *y, tp_dtype work) {
    if (x->weak || !y->weak || dtype_of(x) != work || !is_wide_float(work)) return false;
    double size = fabs(weak_value(y));
    if (size == 0.5 || size == 1.5) return x->rank; // NumPy's scalars take `pow` for these
    return size >= 1 && size <= MOST_FACTORS && size == floor(size);
}

static tp_array *product_of(tp_array *x, int count) {
    if (count == 1) return tp_copy(x);
    tp_array *square = tp_square(x);
    if (count == 2) return square;
    return count == 3 ? tp_multiply(square, x) : tp_square(square);
}

// The divisor is scaled towards 1, since it would overflow where the result is subnormal.
static tp_array *inverse_product(tp_array *x, int count) {
    if (count == 1) return tp_reciprocal(x);
    tp_array *up = tp_full(device_of(x), dtype_of(x), 0, NULL, tp_float(0x1p30));
    tp_array *scale = tp_where(tp_greater(tp_abs(x), tp_int(1)), tp_float(0x1p-30), up);
    return tp_divide(product_of(scale, count), product_of(tp_multiply(x, scale), count));
}

// For 0.5, NumPy takes the plain root. Otherwise -0 and -inf count as their sizes.
static tp_array *power_by_roots(tp_array *x, double exponent) {
    if (exponent == 0.5) return tp_sqrt(x);
    tp_array *size = tp_abs(x), *root = tp_sqrt(tp_where(tp_isinf(x), size, tp_add(x, tp_int(0))));
    if (exponent == 1.5) return tp_multiply(size, root);
    if (exponent == -0.5) return tp_divide(tp_int(1), root);
    // A large divisor is scaled down, since it would overflow where the result is subnormal.
    tp_array *one = tp_ones(device_of(x), dtype_of(x), 0, NULL);
    tp_array *scale = tp_where(tp_greater(size, one), tp_float(0x1p-64), one);
    return tp_divide(scale, tp_multiply(tp_multiply(size, scale), root));
}

tp_array *simple_power(tp_array *x, double exponent) {
    if (exponent != floor(exponent)) return power_by_roots(x, exponent);
    return exponent > 0 ? product_of(x, (int)exponent) : inverse_product(x, (int)-exponent);
}
