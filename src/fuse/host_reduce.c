#include "fuse/host_reduce.h"

#include "tile/host.h"

#include <math.h>
#include <string.h>

enum { LANES = REDUCTION_LANES, MOST_COLUMNS = 64 };

typedef void float_reduction(void *to, const void *from, int64_t width, int64_t length);

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))

// A part is some of the columns. A lane has an element for each of those. If they are all the
// columns, the lanes take their terms together.
#define DEFINE_REDUCTION(name, T, combine, identity)                                               \
    INLINE void name##_start(T to[], int64_t count) {                                              \
        for (int64_t i = 0; i < count; i++) to[i] = identity;                                      \
    }                                                                                              \
    INLINE void name##_take(T to[], const T from[], int64_t count) {                               \
        ROLLED for (int64_t i = 0; i < count; i++) to[i] = combine(to[i], from[i]);                \
    }                                                                                              \
    INLINE void name##_part(T to[], const T x[], int64_t columns, int64_t step, int64_t length) {  \
        T totals[LANES * MOST_COLUMNS], lanes[LANES * MOST_COLUMNS];                               \
        int64_t full = length - length % LANES, all = columns * LANES;                             \
        int64_t together = step == columns ? LANES : 1;                                            \
        name##_start(totals, full ? all : columns);                                                \
        for (int64_t at = 0; at < full;) {                                                         \
            name##_start(lanes, all);                                                              \
            for (int64_t end = min64(at + REDUCTION_BLOCK, full); at < end; at += LANES)           \
                for (int64_t lane = 0; lane < LANES; lane += together)                             \
                    name##_take(lanes + lane * columns, x + (at + lane) * step,                    \
                                together * columns);                                               \
            name##_take(totals, lanes, all);                                                       \
        }                                                                                          \
        for (int64_t half = all / 2; full && half >= columns; half /= 2)                           \
            name##_take(totals, totals + half, half);                                              \
        name##_start(lanes, columns);                                                              \
        for (int64_t at = full; at < length; at++) name##_take(lanes, x + at * step, columns);     \
        for (int64_t i = 0; i < columns; i++) to[i] = combine(totals[i], lanes[i]);                \
    }                                                                                              \
    static void name(void *to, const void *from, int64_t width, int64_t length) {                  \
        if (width == 1) name##_part(to, from, 1, 1, length);                                       \
        for (int64_t done = 0; width > 1 && done < width; done += MOST_COLUMNS)                    \
            name##_part((T *)to + done, (const T *)from + done, min64(width - done, MOST_COLUMNS), \
                        width, length);                                                            \
    }

#define DEFINE_FOR(T)                                    \
    DEFINE_REDUCTION(sum_of_##T, T, ADD, 0)              \
    DEFINE_REDUCTION(product_of_##T, T, MULTIPLY, 1)     \
    DEFINE_REDUCTION(most_##T, T, larger_##T, -INFINITY) \
    DEFINE_REDUCTION(least_##T, T, smaller_##T, INFINITY)
// NOLINTBEGIN(clang-analyzer-core.*): it takes `columns` to be 0 in one loop and not in the next
DEFINE_FOR(f32)
DEFINE_FOR(f64)
// NOLINTEND(clang-analyzer-core.*)

static float_reduction *const of_floats[FUNCTION_COUNT][2] = {
    [FN_add] = {sum_of_f32, sum_of_f64},
    [FN_multiply] = {product_of_f32, product_of_f64},
    [FN_maximum] = {most_f32, most_f64},
    [FN_minimum] = {least_f32, least_f64},
};

// Integers give the same in any order. Each round folds the upper half of the rows onto the lower.
static void fold_in_halves(elementwise_loop *combine, char *to, const char *from, int64_t width,
                           int64_t step, int64_t length) {
    for (; length > 1; length -= length / 2, from = to) {
        int64_t half = length / 2;
        if (length % 2 && from != to) memcpy(to + half * step, from + half * step, (size_t)step);
        combine(half * width, to, (const void *[]){from, from + (length - half) * step});
    }
    if (from != to) memcpy(to, from, (size_t)step);
}

void reduce_on_host(function fn, tp_dtype dtype, void *to, const void *from, int64_t width,
                    int64_t length) {
    if (is_float(dtype))
        of_floats[fn][dtype == TP_F64](to, from, width, length);
    else
        fold_in_halves(loop_for(fn, dtype), to, from, width, width * dtype_bytes(dtype), length);
}
