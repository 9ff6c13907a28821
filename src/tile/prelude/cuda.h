// CUDA's own helpers. It includes no header, which would triple NVRTC's time.

#define INLINE static __device__ __forceinline__
#define GLOBAL
#define SHARED
#define LIBM_f32(name) name##f
#define LIBM_f64(name) name

INLINE u32 to_bits_f32(f32 x) { return __float_as_uint(x); }
INLINE f32 from_bits_f32(u32 x) { return __uint_as_float(x); }
INLINE u64 to_bits_f64(f64 x) { return (u64)__double_as_longlong(x); }
INLINE f64 from_bits_f64(u64 x) { return __longlong_as_double((i64)x); }

INLINE f32 widen_f16(f16 x) {
    f32 y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
    return y;
}

INLINE f16 round_f16(f32 x) {
    f16 y;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}

#define HAS_FAST_EXP2
INLINE f32 two_to_the_f32(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE f32 logistic_f32(f32 x) {
    x = 1 + two_to_the_f32(x * -1.4426950408889634f);
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#if __CUDA_ARCH__ >= 800
#define HAS_BF16_ROUNDING
INLINE bf16 round_bf16(f32 x) {
    bf16 y;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}

#define HAS_F32_EXTREMES
#define DEFINE_EXTREME(name, instruction)                   \
    INLINE f32 name(f32 a, f32 b) {                         \
        asm(instruction " %0, %0, %1;" : "+f"(a) : "f"(b)); \
        return a;                                           \
    }
DEFINE_EXTREME(larger_f32, "max.NaN.f32")
DEFINE_EXTREME(smaller_f32, "min.NaN.f32")
#endif

// The card converts pairs. It saturates, and loses the sign of a NaN, so both are put right.
#if __CUDA_ARCH__ >= 890
#define HAS_FLOAT8_CONVERSIONS
#define DEFINE_FLOAT8(T, format, overflows, beyond)                                           \
    INLINE f32 widen_##T(T x) {                                                               \
        u32 pair;                                                                             \
        asm("cvt.rn.f16x2." format " %0, %1;" : "=r"(pair) : "h"((u16)x));                    \
        f32 y = widen_f16((f16)pair);                                                         \
        return y == y ? y : from_bits_f32((u32)x << 24 | 0x7fc00000);                         \
    }                                                                                         \
    INLINE T round_##T(f32 x) {                                                               \
        u16 pair;                                                                             \
        asm("cvt.rn.satfinite." format ".f32 %0, %1, %1;" : "=h"(pair) : "f"(x));             \
        return (T)(fabsf(x) < (overflows) ? pair : (to_bits_f32(x) >> 24 & 0x80) | (beyond)); \
    }
DEFINE_FLOAT8(f8e4m3, "e4m3x2", 0x1.d00002p8f, 0x7f)
DEFINE_FLOAT8(f8e5m2, "e5m2x2", 61440.0f, x == x ? 0x7c : 0x7e)
#endif

// The compiler takes a struct's store apart, and often fails to put it together again.
#define DEFINE_STORE(name, store)                                                                \
    template <class vector> INLINE void name(void *place, vector moved) {                        \
        u32 words[4];                                                                            \
        memcpy(words, &moved, sizeof moved);                                                     \
        size_t at = __cvta_generic_to_global(place);                                             \
        if (sizeof moved == 8)                                                                   \
            asm volatile(store ".v2.b32 [%0], {%1, %2};" ::"l"(at), "r"(words[0]), "r"(words[1]) \
                         : "memory");                                                            \
        else                                                                                     \
            asm volatile(store ".v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(words[0]),       \
                         "r"(words[1]), "r"(words[2]), "r"(words[3])                             \
                         : "memory");                                                            \
    }
DEFINE_STORE(store_vector, "st.global")
DEFINE_STORE(store_last, "st.global.cs")
#define STORE_VECTOR(bytes, place, moved) store_vector(place, moved)
#define STORE_LAST(bytes, place, moved) store_last(place, moved)

// In a loop, the compiler makes each conditional load a branch, and awaits some before it starts
// the rest. This one has a predicate. It is for a tensor that the kernel does not write.
#define DEFINE_FETCH(name, load)                                                              \
    template <class vector> INLINE void name(bool inside, const void *place, vector &moved) { \
        u32 words[4];                                                                         \
        memcpy(words, &moved, sizeof moved);                                                  \
        size_t at = __cvta_generic_to_global(place);                                          \
        if (sizeof moved == 8)                                                                \
            asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p " load                     \
                         ".v2.b32 {%0, %1}, [%2]; }"                                          \
                         : "+r"(words[0]), "+r"(words[1])                                     \
                         : "l"(at), "r"((int)inside));                                        \
        else                                                                                  \
            asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p " load                     \
                         ".v4.b32 {%0, %1, %2, %3}, [%4]; }"                                  \
                         : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])     \
                         : "l"(at), "r"((int)inside));                                        \
        memcpy(&moved, words, sizeof moved);                                                  \
    }
DEFINE_FETCH(fetch_words, "ld.global")
DEFINE_FETCH(fetch_last, "ld.global.cs")
#define FETCH_WORDS(inside, place, moved) fetch_words(inside, place, moved)
#define FETCH_LAST(inside, place, moved) fetch_last(inside, place, moved)

// It does nothing at an address that is not mapped.
#define PREFETCH(wanted, place)                                                               \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L2 [%0]; }" ::"l"( \
                     __cvta_generic_to_global(place)),                                        \
                 "r"((int)(wanted)))

// The same number, of which the optimiser knows nothing.
#define OPAQUE(x) opaque(x)
INLINE i64 opaque(i64 x) {
    asm("" : "+l"(x));
    return x;
}

// Likewise, for a place in a tensor.
#define KEEP_POINTER(T, place) \
    ((T *)__cvta_global_to_generic(opaque(__cvta_generic_to_global(place))))

// The next kernel's programs can then start as soon as all of this one's have, and wait for its
// end.
#define ADMIT_NEXT_KERNEL() asm volatile("griddepcontrol.launch_dependents;")
#define AWAIT_EARLIER_KERNELS() asm volatile("griddepcontrol.wait;" ::: "memory")

// The value of x in the lane whose number differs from this one's by the bits of `mask`.
#define SHUFFLE(x, mask) __shfl_xor_sync(0xffffffffu, x, mask)

#define PEEK(BITS, place) (*(volatile BITS *)(place))
#define SWAP_IF(BITS, place, expected, wanted) atomicCAS((BITS *)(place), expected, wanted)

#define DEFINE_NATIVE_ATOMIC(name, T, AS, own) \
    INLINE T atomic_##name##_##T(T *place, T x) { return (T)own((AS *)place, (AS)x); }
#define DEFINE_INTEGER_ATOMICS(T, BITS)                   \
    DEFINE_INTEGER_BITS(T, BITS)                          \
    DEFINE_SWAPPED_PRODUCT(T, BITS, BITS)                 \
    DEFINE_NATIVE_ATOMIC(add, T, BITS, atomicAdd)         \
    DEFINE_NATIVE_ATOMIC(minimum, T, T, atomicMin)        \
    DEFINE_NATIVE_ATOMIC(maximum, T, T, atomicMax)        \
    DEFINE_NATIVE_ATOMIC(bitwise_and, T, BITS, atomicAnd) \
    DEFINE_NATIVE_ATOMIC(bitwise_or, T, BITS, atomicOr)   \
    DEFINE_NATIVE_ATOMIC(bitwise_xor, T, BITS, atomicXor)
DEFINE_INTEGER_ATOMICS(i32, u32)
DEFINE_INTEGER_ATOMICS(u32, u32)
DEFINE_INTEGER_ATOMICS(i64, u64)
DEFINE_INTEGER_ATOMICS(u64, u64)

// The card's own addition of f32 takes subnormals for zeros. Only a tiny term can tell.
DEFINE_SWAPPED(add_tiny, f32, u32, to_bits_f32(old + x) == expected, old + x)
INLINE f32 atomic_add_f32(f32 *place, f32 x) {
    return fabsf(x) < 0x1p-100f ? atomic_add_tiny_f32(place, x) : atomicAdd(place, x);
}
#if __CUDA_ARCH__ >= 600
INLINE f64 atomic_add_f64(f64 *place, f64 x) { return atomicAdd(place, x); }
#else
DEFINE_SWAPPED_ADD(f64, u64)
#endif
DEFINE_SWAPPED_FLOATS(f32, u32)
DEFINE_SWAPPED_FLOATS(f64, u64)

#define DEFINE_EXCHANGE(T, BITS)                                         \
    INLINE T atomic_exchange_##T(T *place, T x) {                        \
        return from_bits_##T(atomicExch((BITS *)place, to_bits_##T(x))); \
    }

#define IS_ODD(array) ((int)((u64)(array) >> 1) & 1)
#define DEFINE_NATIVE_HALF(name, T, wanted)                         \
    INLINE T atomic_add_##T(T *array, i64 index, T x, T expected) { \
        asm volatile("atom.add.noftz." #T " %0, [%1], %0;"          \
                     : "+h"(x)                                      \
                     : "l"(array + index)                           \
                     : "memory");                                   \
        return x;                                                   \
    }
#if __CUDA_ARCH__ >= 700
#define DEFINE_ADD_f16 DEFINE_NATIVE_HALF
#endif
#if __CUDA_ARCH__ >= 900
#define DEFINE_ADD_bf16 DEFINE_NATIVE_HALF
#endif

#define UNLIKELY(x) __builtin_expect(x, 0)
