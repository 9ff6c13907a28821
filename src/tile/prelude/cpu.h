// The CPU's own helpers, for compiled kernels and the interpreter alike.

#define INLINE static inline __attribute__((always_inline, unused))
#define LIBM_f32(name) __builtin_##name##f
#define LIBM_f64(name) __builtin_##name
#define UNROLLED _Pragma("GCC unroll 16")

#define DEFINE_BIT_CASTS(T, BITS)    \
    INLINE BITS to_bits_##T(T x) {   \
        union {                      \
            T in;                    \
            BITS out;                \
        } v = {x};                   \
        return v.out;                \
    }                                \
    INLINE T from_bits_##T(BITS x) { \
        union {                      \
            BITS in;                 \
            T out;                   \
        } v = {x};                   \
        return v.out;                \
    }
DEFINE_BIT_CASTS(f32, u32)
DEFINE_BIT_CASTS(f64, u64)

// c ? a : b, by masks. Compilers turn the operator into branches and conditional loads, which
// they then fail to vectorise, and GCC 12 vectorises some such loads wrongly for AVX-512.
#define PICK(T, c, a, b) ((T)(((T)(a) & (T) - (T)(c)) | ((T)(b) & (T) ~-(T)(c))))
#define DEFINE_PICK(T, BITS)                                                 \
    INLINE T pick_##T(b8 c, T a, T b) {                                      \
        return from_bits_##T(PICK(BITS, c, to_bits_##T(a), to_bits_##T(b))); \
    }
DEFINE_PICK(f32, u32)
DEFINE_PICK(f64, u64)

// A CPU has no vector division of integers, but f64 gives the same for those of up to 32 bits.
#define DIVIDES_ITSELF(b) (BITS > 32 || __builtin_constant_p(b))
#define DIV(a, b) (DIVIDES_ITSELF(b) ? (T)((a) / (b)) : (T)((f64)(a) / (f64)(b)))
#define REM(a, b) (DIVIDES_ITSELF(b) ? (T)((a) % (b)) : (T)((U)(a) - (U)DIV(a, b) * (U)(b)))

// Replaces *place with `expression` of its `old` value, in one step as other threads see it, and
// gives that value.
#define ATOMIC_UPDATE(T, place, expression)                                                       \
    ({                                                                                            \
        T *at_ = (place), old, new_;                                                              \
        __atomic_load(at_, &old, __ATOMIC_RELAXED);                                               \
        do new_ = (expression);                                                                   \
        while (                                                                                   \
            !__atomic_compare_exchange(at_, &old, &new_, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
        old;                                                                                      \
    })
