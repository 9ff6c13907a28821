#include "tile/ast.h"

static bool is_in_range(int128 n) { return n >= INT64_MIN && n <= (int128)UINT64_MAX; }

static bool multiply(int128 a, int128 b, int128 *result) {
    bool both_large =
        (a > UINT32_MAX || a < -(int128)UINT32_MAX) && (b > UINT32_MAX || b < -(int128)UINT32_MAX);
    *result = both_large ? 0 : a * b;
    return !both_large && is_in_range(*result);
}

static folding power(int128 base, int128 exponent, int128 *result) {
    if (exponent < 0) return NOT_FOLDABLE;
    *result = 1;
    for (int left = exponent > 128 ? 128 + (int)(exponent & 1) : (int)exponent; left; left--)
        if (!multiply(*result, base, result)) return FOLD_OVERFLOW;
    return FOLDED;
}

static int128 floor_divide(int128 a, int128 b) {
    if (a >= 0 && b > 0) return (uint64_t)a / (uint64_t)b;
    return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
}

folding fold_integers(function fn, int128 a, int128 b, int128 *result) {
    switch (fn) {
    case FN_add: *result = a + b; break;
    case FN_subtract: *result = a - b; break;
    case FN_multiply: return multiply(a, b, result) ? FOLDED : FOLD_OVERFLOW;
    case FN_square: return power(a, 2, result);
    case FN_pow: return power(a, b, result);
    case FN_floor_divide: *result = floor_divide(a, b); break;
    case FN_ceil_div: *result = floor_divide(a + b - (b > 0 ? 1 : -1), b); break;
    case FN_remainder: *result = b ? a - b * floor_divide(a, b) : 0; break;
    case FN_positive: *result = a; break;
    case FN_negative: *result = -a; break;
    case FN_abs: *result = a < 0 ? -a : a; break;
    case FN_minimum: *result = a < b ? a : b; break;
    case FN_maximum: *result = a > b ? a : b; break;
    case FN_next_pow2: *result = (int128)1 << ceil_log2(a > 0 ? (uint64_t)a : 0); break;
    case FN_bitwise_and: *result = a & b; break;
    case FN_bitwise_or: *result = a | b; break;
    case FN_bitwise_xor: *result = a ^ b; break;
    case FN_bitwise_invert: *result = ~a; break;
    case FN_bitwise_left_shift:
        return b >= 0 && b < 64 && multiply(a, (int128)1 << b, result) ? FOLDED : FOLD_OVERFLOW;
    case FN_bitwise_right_shift: *result = a >> (b >= 0 && b < 64 ? b : 64); break;
    case FN_equal: *result = a == b; break;
    case FN_not_equal: *result = a != b; break;
    case FN_less: *result = a < b; break;
    case FN_less_equal: *result = a <= b; break;
    case FN_greater: *result = a > b; break;
    case FN_greater_equal: *result = a >= b; break;
    case FN_logical_and: *result = a && b; break;
    case FN_logical_or: *result = a || b; break;
    case FN_logical_not: *result = !a; break;
    default: return NOT_FOLDABLE;
    }
    return is_in_range(*result) ? FOLDED : FOLD_OVERFLOW;
}
