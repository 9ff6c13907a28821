// For languages whose own maths functions are accurate.

#define PICK(T, c, a, b) ((c) ? (T)(a) : (T)(b))

#define DEFINE_MATHS(T)                                                       \
    INLINE T pick_##T(b8 c, T a, T b) { return c ? a : b; }                   \
    INLINE T inverse_root_##T(T x) { return LIBM_##T(rsqrt)(x); }             \
    INLINE T exponential_##T(T x) { return LIBM_##T(exp)(x); }                \
    INLINE T error_function_##T(T x) { return LIBM_##T(erf)(x); }             \
    INLINE T logarithm_##T(T x) { return LIBM_##T(log)(x); }                  \
    INLINE T hyperbolic_tangent_##T(T x) { return LIBM_##T(tanh)(x); }        \
    INLINE T sine_##T(T x) { return LIBM_##T(sin)(x); }                       \
    INLINE T cosine_##T(T x) { return LIBM_##T(cos)(x); }                     \
    INLINE T tangent_##T(T x) { return LIBM_##T(tan)(x); }                    \
    INLINE T angle_##T(T y, T x) { return LIBM_##T(atan2)(y, x); }            \
    INLINE T power_##T(T x, T y) { return LIBM_##T(pow)(x, y); }              \
    /* It is exact where one side is too small to count. */                   \
    INLINE T hypotenuse_##T(T a, T b) {                                       \
        T x = LIBM_##T(fabs)(a), y = LIBM_##T(fabs)(b);                       \
        return x + y == LIBM_##T(fmax)(x, y) ? x + y : LIBM_##T(hypot)(a, b); \
    }
DEFINE_MATHS(f32)
#ifdef HAS_F64
DEFINE_MATHS(f64)
#endif
