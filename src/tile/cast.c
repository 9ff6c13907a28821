// Conversions between element types on the host. Each goes by way of i64, u64 or f64, whichever
// holds the source exactly, so it rounds once.
#include "tile/elementwise.h"
#include "tile/host.h"

#include <string.h>

enum { PIECE = 256 };

typedef union piece {
    i64 i64s[PIECE];
    u64 u64s[PIECE];
    f64 f64s[PIECE];
} piece;

#define READ(dtype, T, wide, convert)                                                      \
    case dtype:                                                                            \
        for (int i = 0; i < count; i++) p->wide##s[i] = (wide)convert(((const T *)in)[i]); \
        break;

static void read_piece(piece *p, int count, tp_dtype from, const void *in) {
    switch (from) {
    default:
        READ(TP_BOOL, b8, i64, )
        READ(TP_I8, i8, i64, )
        READ(TP_I16, i16, i64, )
        READ(TP_I32, i32, i64, )
        READ(TP_I64, i64, i64, )
        READ(TP_U8, u8, i64, )
        READ(TP_U16, u16, i64, )
        READ(TP_U32, u32, i64, )
        READ(TP_U64, u64, u64, )
        READ(TP_F8E4M3, f8e4m3, f64, widen_f8e4m3)
        READ(TP_F8E5M2, f8e5m2, f64, widen_f8e5m2)
        READ(TP_F16, f16, f64, widen_f16)
        READ(TP_BF16, bf16, f64, widen_bf16)
        READ(TP_F32, f32, f64, )
        READ(TP_F64, f64, f64, )
    }
}

#define WRITE(dtype, T, expression)          \
    case dtype:                              \
        for (int i = 0; i < count; i++) {    \
            __typeof__(*in) a = in[i];       \
            ((T *)out)[i] = (T)(expression); \
        }                                    \
        break;

#define WRAP(TO, FROM, a, low, high) (a)

#define DEFINE_WRITE(FROM, TO_INTEGER)                                            \
    static void write_##FROM(void *out, int count, tp_dtype to, const FROM *in) { \
        switch (to) {                                                             \
        default:                                                                  \
            WRITE(TP_BOOL, b8, a != 0)                                            \
            WRITE(TP_I8, i8, TO_INTEGER(i8, FROM, a, INT8_MIN, INT8_MAX))         \
            WRITE(TP_I16, i16, TO_INTEGER(i16, FROM, a, INT16_MIN, INT16_MAX))    \
            WRITE(TP_I32, i32, TO_INTEGER(i32, FROM, a, INT32_MIN, INT32_MAX))    \
            WRITE(TP_I64, i64, TO_INTEGER(i64, FROM, a, INT64_MIN, INT64_MAX))    \
            WRITE(TP_U8, u8, TO_INTEGER(u8, FROM, a, 0, UINT8_MAX))               \
            WRITE(TP_U16, u16, TO_INTEGER(u16, FROM, a, 0, UINT16_MAX))           \
            WRITE(TP_U32, u32, TO_INTEGER(u32, FROM, a, 0, UINT32_MAX))           \
            WRITE(TP_U64, u64, TO_INTEGER(u64, FROM, a, 0, UINT64_MAX))           \
            WRITE(TP_F8E4M3, f8e4m3, round_f8e4m3(round_##FROM##_to_odd(a)))      \
            WRITE(TP_F8E5M2, f8e5m2, round_f8e5m2(round_##FROM##_to_odd(a)))      \
            WRITE(TP_F16, f16, round_f16(round_##FROM##_to_odd(a)))               \
            WRITE(TP_BF16, bf16, round_bf16(round_##FROM##_to_odd(a)))            \
            WRITE(TP_F32, f32, a)                                                 \
            WRITE(TP_F64, f64, a)                                                 \
        }                                                                         \
    }
DEFINE_WRITE(i64, WRAP)
DEFINE_WRITE(u64, WRAP)
DEFINE_WRITE(f64, SATURATE)

void cast_elements(int64_t count, tp_dtype to, void *result, tp_dtype from, const void *operand) {
    if (to == from && to != TP_BOOL) {
        memmove(result, operand, (size_t)(count * dtype_bytes(to)));
        return;
    }
    piece p;
    for (int64_t done = 0; done < count; done += PIECE) {
        int now = (int)min64(count - done, PIECE);
        void *out = (char *)result + done * dtype_bytes(to);
        read_piece(&p, now, from, (const char *)operand + done * dtype_bytes(from));
        if (is_float(from))
            write_f64(out, now, to, p.f64s);
        else if (from == TP_U64)
            write_u64(out, now, to, p.u64s);
        else
            write_i64(out, now, to, p.i64s);
    }
}

uint64_t cast_bits(tp_dtype to, tp_dtype from, uint64_t bits) {
    if (to == from && to != TP_BOOL) return bits & UINT64_MAX >> (64 - 8 * dtype_bytes(to));
    uint64_t result = 0;
    cast_elements(1, to, &result, from, &bits);
    return result;
}

uint64_t bits_of_double(tp_dtype to, double value) {
    return cast_bits(to, TP_F64, to_bits_f64(value));
}
