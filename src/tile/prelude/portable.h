// Helpers that are the same on every target. The target's own prelude comes first, and gives
// INLINE, LIBM_f32, LIBM_f64, the bit casts and the f16 conversions.

#define NEG(x) ((x) < 1 && (x) != 0)

#ifndef DIV
#define DIV(a, b) ((a) / (b))
#define REM(a, b) ((a) % (b))
#endif

INLINE u64 wrapping_power(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

#define DEFINE_COMMON_DIVISOR(T)            \
    INLINE T common_divisor_##T(T a, T b) { \
        for (; b != 0;) {                   \
            T rest = a % b;                 \
            a = b;                          \
            b = rest;                       \
        }                                   \
        return a;                           \
    }
DEFINE_COMMON_DIVISOR(u32)
DEFINE_COMMON_DIVISOR(u64)

// Sets every bit below the highest one that is set.
INLINE u64 smear_bits(u64 x) {
    x |= x >> 1, x |= x >> 2, x |= x >> 4, x |= x >> 8, x |= x >> 16;
    return x | x >> 32;
}

// NaN wins.
#define DEFINE_EXTREMES(T)                                                       \
    INLINE T larger_##T(T a, T b) { return pick_##T((a > b) | (a != a), a, b); } \
    INLINE T smaller_##T(T a, T b) { return pick_##T((a < b) | (a != a), a, b); }
#ifndef HAS_F32_EXTREMES
DEFINE_EXTREMES(f32)
#endif

#ifndef HAS_FAST_EXP2
INLINE f32 two_to_the_f32(f32 x) { return exponential_f32(x * 0.6931471805599453f); }
INLINE f32 logistic_f32(f32 x) { return 1 / (1 + exponential_f32(-x)); }
#endif

#define DEFINE_CLASSES(T, BITS, INFINITE)                                              \
    INLINE b8 is_infinite_##T(T x) { return (BITS)(to_bits_##T(x) << 1) == INFINITE; } \
    INLINE b8 is_finite_##T(T x) { return (BITS)(to_bits_##T(x) << 1) < INFINITE; }
DEFINE_CLASSES(f32, u32, 0xff000000u)

// nextafter. It goes by bits, since a device may take subnormals for zeros.
#define DEFINE_NEIGHBOUR(T, BITS, SIGN)                                                       \
    INLINE T neighbour_##T(T x, T to) {                                                       \
        BITS from = to_bits_##T(x), goal = to_bits_##T(to);                                   \
        BITS size = from & ~SIGN, reach = goal & ~SIGN;                                       \
        BITS next = PICK(BITS, (size > reach) | ((from ^ goal) >= SIGN), from - 1, from + 1); \
        next = PICK(BITS, size == 0, (goal & SIGN) | 1, next);                                \
        next = PICK(BITS, (from == goal) | ((size | reach) == 0) | (to != to), goal, next);   \
        return pick_##T(x != x, x, from_bits_##T(next));                                      \
    }
DEFINE_NEIGHBOUR(f32, u32, 0x80000000u)

// Python's % and //. The quotient starts from an exact remainder, so it is off by rounding alone.
#define DEFINE_DIVISION(T, F)                                               \
    INLINE T modulo_##T(T a, T b) {                                         \
        T rest = F(fmod)(a, b);                                             \
        if (rest == 0) return F(copysign)((T)0, b);                         \
        return (rest < 0) != (b < 0) ? rest + b : rest;                     \
    }                                                                       \
    INLINE T quotient_##T(T a, T b) {                                       \
        if (b == 0) return a / b;                                           \
        T rest = F(fmod)(a, b);                                             \
        T whole = (a - rest) / b - (T)(rest != 0 && (rest < 0) != (b < 0)); \
        if (whole == 0) return F(copysign)((T)0, a / b);                    \
        return F(floor)(whole) + (T)(whole - F(floor)(whole) > (T)0.5f);    \
    }
DEFINE_DIVISION(f32, LIBM_f32)

// Converts the float a, of type FROM, to an integer type whose range is [low, high].
#define SATURATE(TO, FROM, a, low, high) \
    ((a) != (a)            ? (TO)0       \
     : (a) <= (FROM)(low)  ? (TO)(low)   \
     : (a) >= (FROM)(high) ? (TO)(high)  \
                           : (TO)(a))

INLINE f32 widen_bf16(bf16 x) { return from_bits_f32((u32)x << 16); }

#ifndef HAS_BF16_ROUNDING
INLINE bf16 round_bf16(f32 x) {
    u32 bits = to_bits_f32(x);
    return (bf16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#endif

#ifndef HAS_FLOAT8_CONVERSIONS
// These two convert sizes with no sign, and know no infinity. The float8 has `kept` bits of
// fraction, and its exponent's bias is `less` than an f32's.
INLINE u32 widen_size(u32 size, u32 kept, u32 less) {
    u32 subnormal = to_bits_f32((f32)(i32)size * from_bits_f32((less + 1 - kept) << 23));
    return size < 1u << kept ? subnormal : (size << (23 - kept)) + (less << 23);
}

INLINE u32 round_size(u32 size, u32 kept, u32 less) {
    u32 lost = 23 - kept;
    u32 normal = (size - (less << 23) + (1u << (lost - 1)) - 1 + (size >> lost & 1)) >> lost;
    // The last bit of this f32 is worth the least float8, so an addition does the rounding.
    u32 anchor = (less + 1 + lost) << 23;
    u32 subnormal = to_bits_f32(from_bits_f32(size) + from_bits_f32(anchor)) - anchor;
    return size < (less + 1) << 23 ? subnormal : normal;
}

INLINE f32 widen_f8e4m3(f8e4m3 x) {
    u32 size = x & 0x7fu, finite = widen_size(size, 3, 120);
    return from_bits_f32((size == 0x7f ? 0x7fc00000u : finite) | (x & 0x80u) << 24);
}

INLINE f32 widen_f8e5m2(f8e5m2 x) {
    u32 size = x & 0x7fu, finite = widen_size(size, 2, 112);
    u32 other = size > 0x7c ? 0x7fc00000u : 0x7f800000u;
    return from_bits_f32((size >= 0x7c ? other : finite) | (x & 0x80u) << 24);
}

INLINE f8e4m3 round_f8e4m3(f32 x) {
    u32 bits = to_bits_f32(x), size = round_size(bits & 0x7fffffff, 3, 120);
    return (f8e4m3)((size < 0x7f ? size : 0x7f) | (bits >> 24 & 0x80));
}

INLINE f8e5m2 round_f8e5m2(f32 x) {
    u32 bits = to_bits_f32(x), size = round_size(bits & 0x7fffffff, 2, 112);
    u32 other = (bits & 0x7fffffff) > 0x7f800000 ? 0x7e : 0x7c;
    return (f8e5m2)((size < 0x7c ? size : other) | (bits >> 24 & 0x80));
}
#endif

// These round towards the neighbour with an odd last bit, after which rounding to a small float
// gives what a single rounding would have.
INLINE f32 round_u64_to_odd(u64 x) {
    u64 lost = smear_bits(x) >> 24;
    return (f32)((x & ~lost) | (x & lost ? lost + 1 : 0));
}

INLINE f32 round_i64_to_odd(i64 x) {
    f32 size = round_u64_to_odd(x < 0 ? 0 - (u64)x : (u64)x);
    return x < 0 ? -size : size;
}

#ifdef HAS_F64
INLINE f32 round_f64_to_odd(f64 x) {
    f32 nearest = (f32)x;
    u32 bits = to_bits_f32(nearest) - (LIBM_f64(fabs)((f64)nearest) > LIBM_f64(fabs)(x));
    return from_bits_f32(bits | ((f64)nearest != x));
}

INLINE f64 two_to_the_f64(f64 x) { return exponential_f64(x * 0.6931471805599453); }
INLINE f64 logistic_f64(f64 x) { return 1 / (1 + exponential_f64(-x)); }
DEFINE_EXTREMES(f64)
DEFINE_CLASSES(f64, u64, 0xffe0000000000000ul)
DEFINE_NEIGHBOUR(f64, u64, 0x8000000000000000ul)
DEFINE_DIVISION(f64, LIBM_f64)
#endif
