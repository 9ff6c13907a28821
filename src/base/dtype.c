#include "base/dtype.h"

#include <string.h>

static const char *const names[ARRAY_DTYPE_COUNT] = {NULL,  "bool", "i8",  "i16", "i32", "i64",
                                                     "u8",  "u16",  "u32", "u64", "f16", "bf16",
                                                     "f32", "f64",  "c64", "c128"};

const char *tp_dtype_name(tp_dtype dtype) { return is_array_dtype(dtype) ? names[dtype] : NULL; }
size_t tp_dtype_size(tp_dtype dtype) {
    return is_array_dtype(dtype) ? (size_t)dtype_bytes(dtype) : 0;
}

int128 dtype_max(tp_dtype t) {
    return t == TP_BOOL ? 1 : ((int128)1 << (8 * dtype_bytes(t) - is_signed(t))) - 1;
}

int128 dtype_min(tp_dtype t) { return is_signed(t) ? -dtype_max(t) - 1 : 0; }

tp_dtype dtype_named(const char *name) {
    for (tp_dtype t = TP_BOOL; t <= TP_F64; t++)
        if (!strcmp(name, names[t])) return t;
    return TP_NO_DTYPE;
}
