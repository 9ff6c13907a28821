#include "base/dtype.h"

#include <math.h>
#include <string.h>

const dtype_facts dtype_table[DTYPE_COUNT] = {
    [TP_NO_DTYPE] = {.bytes = 1},
    [TP_BOOL] = {"bool", BOOL_CLASS, .bytes = 1},
    [TP_I8] = {"i8", SIGNED_CLASS, .bytes = 1},
    [TP_I16] = {"i16", SIGNED_CLASS, .bytes = 2},
    [TP_I32] = {"i32", SIGNED_CLASS, .bytes = 4},
    [TP_I64] = {"i64", SIGNED_CLASS, .bytes = 8},
    [TP_U8] = {"u8", UNSIGNED_CLASS, .bytes = 1},
    [TP_U16] = {"u16", UNSIGNED_CLASS, .bytes = 2},
    [TP_U32] = {"u32", UNSIGNED_CLASS, .bytes = 4},
    [TP_U64] = {"u64", UNSIGNED_CLASS, .bytes = 8},
    [TP_F8E4M3] = {"f8e4m3", FLOAT8_CLASS, .bytes = 1, .precision = 4, .top = 448},
    [TP_F8E5M2] = {"f8e5m2", FLOAT8_CLASS, .bytes = 1, .precision = 3, .top = INFINITY},
    [TP_F16] = {"f16", HALF_CLASS, .bytes = 2, .precision = 11, .top = INFINITY},
    [TP_BF16] = {"bf16", HALF_CLASS, .bytes = 2, .precision = 8, .top = INFINITY},
    [TP_F32] = {"f32", WIDE_FLOAT_CLASS, .bytes = 4, .precision = 24, .top = INFINITY},
    [TP_F64] = {"f64", WIDE_FLOAT_CLASS, .bytes = 8, .precision = 53, .top = INFINITY},
    [TP_C64] = {"c64", COMPLEX_CLASS, .bytes = 8},
    [TP_C128] = {"c128", COMPLEX_CLASS, .bytes = 16},
};

const char *tp_dtype_name(tp_dtype dtype) {
    return is_array_dtype(dtype) ? dtype_table[dtype].name : NULL;
}

size_t tp_dtype_size(tp_dtype dtype) {
    return is_array_dtype(dtype) ? (size_t)dtype_bytes(dtype) : 0;
}

int128 dtype_max(tp_dtype t) {
    return t == TP_BOOL ? 1 : ((int128)1 << (8 * dtype_bytes(t) - is_signed(t))) - 1;
}

int128 dtype_min(tp_dtype t) { return is_signed(t) ? -dtype_max(t) - 1 : 0; }

tp_dtype dtype_named(const char *name) {
    for (tp_dtype t = TP_BOOL; is_array_dtype(t); t++)
        if (is_dtype(t) && !strcmp(name, dtype_table[t].name)) return t;
    return TP_NO_DTYPE;
}
