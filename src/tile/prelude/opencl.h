// OpenCL C's own helpers. They need version 1.2, and no extension.

#pragma OPENCL FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wconstant-logical-operand"

#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define LIBM_f32(name) name
#define LIBM_f64(name) name

INLINE u32 to_bits_f32(f32 x) { return as_uint(x); }
INLINE f32 from_bits_f32(u32 x) { return as_float(x); }
#ifdef HAS_F64
INLINE u64 to_bits_f64(f64 x) { return as_ulong(x); }
INLINE f64 from_bits_f64(u64 x) { return as_double(x); }
#endif

INLINE f32 widen_f16(f16 x) { return vload_half(0, (const half *)&x); }

INLINE f16 round_f16(f32 x) {
    f16 y;
    vstore_half_rte(x, 0, (half *)&y);
    return y;
}

// NVIDIA's compiler takes a struct's store apart, and often fails to put it together again.
typedef uint2 __attribute__((may_alias)) words_of_8;
typedef uint4 __attribute__((may_alias)) words_of_16;
#define STORE_VECTOR(bytes, place, moved) \
    (*(GLOBAL words_of_##bytes *)(place) = *(words_of_##bytes *)&(moved))

#define PEEK(BITS, place) (*(volatile GLOBAL BITS *)(place))
#define SWAP_IF(BITS, place, expected, wanted) \
    SWAP_IF_##BITS((volatile GLOBAL BITS *)(place), expected, wanted)
#define SWAP_IF_u32 atomic_cmpxchg
#define SWAP_IF_u64 atom_cmpxchg

#define DEFINE_NATIVE_ATOMICS(T)                                                   \
    INLINE void atomic_add_##T(GLOBAL T *place, T x) { atomic_add(place, x); }     \
    INLINE void atomic_minimum_##T(GLOBAL T *place, T x) { atomic_min(place, x); } \
    INLINE void atomic_maximum_##T(GLOBAL T *place, T x) { atomic_max(place, x); }
DEFINE_NATIVE_ATOMICS(i32)
DEFINE_NATIVE_ATOMICS(u32)
DEFINE_SWAPPED_ADD(f32, u32)
DEFINE_SWAPPED_EXTREMES(f32, u32)

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define DEFINE_WIDE_ATOMICS(T)                                               \
    DEFINE_INTEGER_BITS(T, u64)                                              \
    INLINE void atomic_add_##T(GLOBAL T *place, T x) { atom_add(place, x); } \
    DEFINE_SWAPPED_EXTREMES(T, u64)
DEFINE_WIDE_ATOMICS(i64)
DEFINE_WIDE_ATOMICS(u64)
#ifdef HAS_F64
DEFINE_SWAPPED_ADD(f64, u64)
DEFINE_SWAPPED_EXTREMES(f64, u64)
#endif
#endif
