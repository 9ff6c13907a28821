// Facts about element types.
#ifndef TP_BASE_DTYPE_H
#define TP_BASE_DTYPE_H

#include "base/common.h"

// Kernels have the real types. Arrays have the complex ones too.
enum { DTYPE_COUNT = TP_F64 + 1, ARRAY_DTYPE_COUNT = TP_C128 + 1 };
enum { ALL_DTYPES = (1 << ARRAY_DTYPE_COUNT) - 2, DOUBLE_DTYPES = 1 << TP_F64 | 1 << TP_C128 };

static inline bool is_dtype(tp_dtype t) { return t >= TP_BOOL && t <= TP_F64; }
static inline bool is_signed(tp_dtype t) { return t >= TP_I8 && t <= TP_I64; }
static inline bool is_unsigned(tp_dtype t) { return t >= TP_U8 && t <= TP_U64; }
static inline bool is_integer(tp_dtype t) { return t >= TP_I8 && t <= TP_U64; }
static inline bool is_float(tp_dtype t) { return t >= TP_F16 && t <= TP_F64; }
static inline bool is_half(tp_dtype t) { return t == TP_F16 || t == TP_BF16; }
static inline bool is_complex(tp_dtype t) { return t == TP_C64 || t == TP_C128; }
static inline bool is_array_dtype(tp_dtype t) { return is_dtype(t) || is_complex(t); }

// The type of each part of a complex number; any other type is its own.
static inline tp_dtype real_of_dtype(tp_dtype t) {
    return t == TP_C64 ? TP_F32 : t == TP_C128 ? TP_F64 : t;
}
// For a float.
static inline tp_dtype complex_of_dtype(tp_dtype t) { return t == TP_F64 ? TP_C128 : TP_C64; }

static inline int dtype_bytes(tp_dtype t) {
    static const uint8_t bytes[ARRAY_DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 1, 2,
                                                     4, 8, 2, 2, 4, 8, 8, 16};
    return bytes[t];
}

// The type in which sums of t are kept.
static inline tp_dtype dtype_wide(tp_dtype t) {
    return dtype_bytes(t) >= 4 ? t : is_float(t) ? TP_F32 : TP_I32;
}

// The range of an integer type, or of bool.
int128 dtype_min(tp_dtype t);
int128 dtype_max(tp_dtype t);

// The type with this name in the tile language, or TP_NO_DTYPE.
tp_dtype dtype_named(const char *name);

#endif
