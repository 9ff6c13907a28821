// Atomics for what a GPU can only compare and swap. Its prelude gives GLOBAL, PEEK and SWAP_IF.

// Replaces the value `old` at a place with `wanted`, in one step, unless it is to be `kept`. Like
// every atomic, it gives the old value.
#define DEFINE_SWAPPED(name, T, BITS, kept, wanted)                     \
    INLINE T atomic_##name##_##T(GLOBAL T *place, T x) {                \
        BITS seen = PEEK(BITS, place);                                  \
        for (;;) {                                                      \
            const BITS expected = seen;                                 \
            const T old = from_bits_##T(expected);                      \
            if (kept) break;                                            \
            seen = SWAP_IF(BITS, place, expected, to_bits_##T(wanted)); \
            if (seen == expected) break;                                \
        }                                                               \
        return from_bits_##T(seen);                                     \
    }

// Whether this is the thread that changes a word from 0 to x.
#define CLAIM(place, x) (SWAP_IF(u32, place, 0u, x) == 0u)

#define DEFINE_SWAPPED_ADD(T, BITS) DEFINE_SWAPPED(add, T, BITS, 0, old + x)

// Integers are multiplied as unsigned ones, which wrap.
#define DEFINE_SWAPPED_PRODUCT(T, BITS, AS) \
    DEFINE_SWAPPED(multiply, T, BITS, 0, (T)((AS)old * (AS)x))

#define DEFINE_SWAPPED_BITWISE(T, BITS)             \
    DEFINE_SWAPPED(bitwise_and, T, BITS, 0, old &x) \
    DEFINE_SWAPPED(bitwise_or, T, BITS, 0, old | x) \
    DEFINE_SWAPPED(bitwise_xor, T, BITS, 0, old ^ x)

// NaN beats every number.
#define DEFINE_SWAPPED_EXTREMES(T, BITS)                        \
    DEFINE_SWAPPED(minimum, T, BITS, old != old || old <= x, x) \
    DEFINE_SWAPPED(maximum, T, BITS, old != old || old >= x, x)

#define DEFINE_SWAPPED_FLOATS(T, BITS) \
    DEFINE_SWAPPED_PRODUCT(T, BITS, T) \
    DEFINE_SWAPPED_EXTREMES(T, BITS)

#define DEFINE_INTEGER_BITS(T, BITS)                 \
    INLINE BITS to_bits_##T(T x) { return (BITS)x; } \
    INLINE T from_bits_##T(BITS x) { return (T)x; }
