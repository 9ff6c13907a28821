// Conversions and functions for targets whose own are missing, inexact or not vectorised. They have
// no branches, and each rounding is written out, so every CPU gives the same bits.

#ifndef HAS_F16_CONVERSIONS
INLINE f32 widen_f16(f16 x) {
    u32 size = x & 0x7fffu, moved = size << 13;
    u32 normal = moved + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    u32 subnormal = to_bits_f32((f32)(i32)size * 0x1p-24f);
    return from_bits_f32((size < 0x400 ? subnormal : normal) | (x & 0x8000u) << 16);
}

INLINE f16 round_f16(f32 x) {
    u32 bits = to_bits_f32(x), size = bits & 0x7fffffff;
    u32 normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // At 0.5, an f32's last bit is worth 2^-24, so the addition does the rounding.
    u32 subnormal = to_bits_f32(from_bits_f32(size) + 0.5f) - to_bits_f32(0.5f);
    u32 finite = size < 113u << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return (f16)((size > 0x7f800000 ? 0x7e00 : finite) | (bits >> 16 & 0x8000));
}
#endif

// Polynomials, highest power first. The first is a Chebyshev fit of (e^r - 1 - r) / r^2 for
// |r| <= ln(2)/2. The other is the series of (2 atanh(s)/s - 2) / z, for z = s^2.
#define DEFINE_POLYNOMIAL(name, T, ...)                                             \
    INLINE T name##_##T(T x) {                                                      \
        const T terms[] = {__VA_ARGS__};                                            \
        const int count = sizeof terms / sizeof(T);                                 \
        T y = terms[0];                                                             \
        UNROLLED for (int i = 1; i < count; i++) y = LIBM_##T(fma)(y, x, terms[i]); \
        return y;                                                                   \
    }
DEFINE_POLYNOMIAL(exp_tail, f32, 0x1.6d10fcp-10f, 0x1.120b62p-7f, 0x1.55551ap-5f, 0x1.5554dep-3f,
                  0x1.000000p-1f)
DEFINE_POLYNOMIAL(log_tail, f32, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3)

// POINT is the width of the fraction and BIAS the exponent's bias. ln(2) = LN2_HIGH + LN2_LOW,
// where the first has so few bits that its multiples are exact. e^x is 0 or infinite beyond
// +-REACH. Adding the rounder leaves the nearest integer in a float's low bits.
#define DEFINE_MATHS(T, BITS, POINT, BIAS, LN2_HIGH, LN2_LOW, REACH)                               \
    INLINE T inverse_root_##T(T x) { return 1 / LIBM_##T(sqrt)(x); }                               \
    /* x = n ln(2) + r. These give n in a float's low bits, n itself, and e^r - 1. */              \
    INLINE T rounder_##T(void) { return (T)((BITS)3 << (POINT - 1)); }                             \
    INLINE T split_exponent_##T(T x) {                                                             \
        return LIBM_##T(fma)(x, (T)1.4426950408889634, rounder_##T());                             \
    }                                                                                              \
    INLINE BITS doublings_##T(T split) { return to_bits_##T(split) - to_bits_##T(rounder_##T()); } \
    INLINE T growth_##T(T x, T split) {                                                            \
        T whole = split - rounder_##T();                                                           \
        T r = LIBM_##T(fma)(whole, (T)-LN2_LOW, LIBM_##T(fma)(whole, (T)-LN2_HIGH, x));            \
        return LIBM_##T(fma)(r * r, exp_tail_##T(r), r);                                           \
    }                                                                                              \
    INLINE T exponential_##T(T x) {                                                                \
        T within = pick_##T(x < -REACH, 0, pick_##T(x > REACH, REACH, x));                         \
        T split = split_exponent_##T(within), part = growth_##T(within, split);                    \
        /* Two factors reach the subnormals and infinity, where one could not. */                  \
        BITS both = doublings_##T(split) + 2 * BIAS, first = both >> 1;                            \
        T scale = from_bits_##T(first << POINT);                                                   \
        T y = LIBM_##T(fma)(part, scale, scale) * from_bits_##T((both - first) << POINT);          \
        return pick_##T(x < -REACH, 0, y);                                                         \
    }                                                                                              \
    /* e^x - 1, for x between -40 and 40. */                                                       \
    INLINE T grown_##T(T x) {                                                                      \
        T split = split_exponent_##T(x);                                                           \
        T scale = from_bits_##T((doublings_##T(split) + BIAS) << POINT);                           \
        return LIBM_##T(fma)(growth_##T(x, split), scale, scale - 1);                              \
    }                                                                                              \
    INLINE T hyperbolic_tangent_##T(T x) {                                                         \
        T size = LIBM_##T(fabs)(x), grown = grown_##T(pick_##T(size > 20, 40, 2 * size));          \
        return LIBM_##T(copysign)(grown / (grown + 2), x);                                         \
    }                                                                                              \
    INLINE T logarithm_##T(T x) {                                                                  \
        const BITS unit = (BITS)1 << POINT, root = to_bits_##T((T)0.7071067811865476);             \
        const T infinity = from_bits_##T((2 * BIAS + 1) * unit),                                   \
                undefined = from_bits_##T((4 * BIAS + 3) * (unit / 2));                            \
        T scale = pick_##T(x < from_bits_##T(unit), (T)unit, 1);                                   \
        /* x = 2^n (1 + f), with 1 + f between the roots of 1/2 and 2. */                          \
        BITS bits = to_bits_##T(x * scale) + (to_bits_##T(1) - root);                              \
        T n = from_bits_##T(bits >> POINT | to_bits_##T((T)unit)) - (T)unit -                      \
              pick_##T(scale == 1, BIAS, BIAS + POINT);                                            \
        T f = from_bits_##T((bits & (unit - 1)) + root) - 1, s = f / (2 + f), z = s * s;           \
        T y = n * (T)LN2_HIGH + (f - (s * (f - z * log_tail_##T(z)) - n * (T)LN2_LOW));            \
        T special = pick_##T(x == 0, -infinity, pick_##T(x < 0, undefined, x));                    \
        return pick_##T((x > 0) & (x < infinity), y, special);                                     \
    }
DEFINE_MATHS(f32, u32, 23, 127, 0x1.62e4p-1, 1.4286068203094173e-6, 104)

// Chebyshev fits of erf(x)/x - 1 in x^2, below 1; and of ln(1 - erf(x)) in x - 1, up to 4.
DEFINE_POLYNOMIAL(erf_near, f32, 0x1.4a5690p-14f, -0x1.a45088p-11f, 0x1.541270p-8f, -0x1.b7fabap-6f,
                  0x1.ce2d10p-4f, -0x1.81273ep-2f, 0x1.06eba8p-3f)
DEFINE_POLYNOMIAL(erf_far, f32, -0x1.45ac78p-24f, 0x1.623bb4p-19f, -0x1.4294b8p-15f,
                  0x1.60b9e8p-12f, -0x1.10db56p-9f, 0x1.4b1db6p-7f, -0x1.54b582p-5f,
                  -0x1.afaaeap-1f, -0x1.51c9b4p+1f, -0x1.d97fc0p+0f)

INLINE f32 error_function_f32(f32 x) {
    f32 size = LIBM_f32(fabs)(x), past = pick_f32(size < 1, 0, pick_f32(size > 4, 3, size - 1));
    f32 near = LIBM_f32(fma)(size, erf_near_f32(size * size), size);
    return LIBM_f32(copysign)(pick_f32(size < 1, near, 1 - exponential_f32(erf_far_f32(past))), x);
}

#ifdef HAS_F64
// Likewise.
DEFINE_POLYNOMIAL(exp_tail, f64, 0x1.af389ecfc4b9cp-26, 0x1.28917c89a43a7p-22,
                  0x1.71de0db2f6b19p-19, 0x1.a019b9149a41cp-16, 0x1.a01a01a7c2efep-13,
                  0x1.6c16c17889ef1p-10, 0x1.11111111109b5p-7, 0x1.5555555553d68p-5,
                  0x1.5555555555556p-3, 0x1.0000000000001p-1)
DEFINE_POLYNOMIAL(log_tail, f64, 2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9,
                  2. / 7, 2. / 5, 2. / 3)
DEFINE_MATHS(f64, u64, 52, 1023, 0x1.62e42feep-1, 1.9082149292705877e-10, 746)

INLINE f64 error_function_f64(f64 x) { return LIBM_f64(erf)(x); }
#endif
