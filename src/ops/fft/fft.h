// What the files of Fourier transforms share. These functions leave what they make to the caller's
// scope, and may return their argument with no new reference.
//
// A transform's sign is that of its exponent: -1 forwards. None of these divides by the length.
#ifndef TP_OPS_FFT_FFT_H
#define TP_OPS_FFT_FFT_H

#include "ops/ops.h"

// ---- signal.c: by our own kernel, along one axis of an array that has some elements ----

tp_array *transform_complex(tp_array *x, int axis, int sign);
tp_array *transform_from_reals(tp_array *x, int axis);
tp_array *transform_to_reals(tp_array *x, int axis, int64_t n);

// ---- tables.c ----

// A table is [3, m, n]: the planes re, -im and im of complex numbers. Element [j, k] is a root of
// unity, of so many turns:
typedef enum table_kind {
    TABLE_PASS,     // j k / m
    TABLE_TWIDDLES, // j k / (m n)
    TABLE_HALVES,   // j / (2 m - 2) + 1 / 4
    TABLE_CHIRP,    // j j / (2 m)
    TABLE_FILTER,   // none: the caller computes it
} table_kind;

typedef struct table_key {
    tp_device *device;
    int64_t m, n;
    tp_dtype dtype;
    table_kind kind;
    int sign;
} table_key;

// A table that has been kept, or NULL; that is no error.
tp_array *recall_table(const table_key *key);
// Keeps a table if there is room, and returns it.
tp_array *keep_table(const table_key *key, tp_array *table);
// Recalls or computes one.
tp_array *table_of_roots(const table_key *key);

#endif
