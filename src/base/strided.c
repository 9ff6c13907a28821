#include "base/strided.h"

#include <string.h>

enum { SHORT_ROW = 4 }; // which is sooner copied by columns

#define FOR_ELEMENT(element, action)  \
    switch (element) {                \
    case 1: action(uint8_t); break;   \
    case 2: action(uint16_t); break;  \
    case 4: action(uint32_t); break;  \
    default: action(uint64_t); break; \
    }

void fill_elements(void *to, int element, int64_t count, uint64_t bits) {
#define FILL(T) _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)((T *)to)[i] = (T)bits
    FOR_ELEMENT(element, FILL)
}

uint64_t read_element(const void *from, int element, int64_t i) {
#define READ(T) return ((const T *)from)[i]
    FOR_ELEMENT(element, READ)
}

void select_elements(void *to, int element, int64_t count, const uint8_t *conditions,
                     const void *yes, const void *no) {
#define SELECT(T)                                                       \
    for (int64_t i = 0; i < count; i++) {                               \
        T if_true = ((const T *)yes)[i], if_false = ((const T *)no)[i]; \
        ((T *)to)[i] = conditions[i] ? if_true : if_false;              \
    }
    FOR_ELEMENT(element, SELECT)
}

void gather_elements(void *to, int element, int64_t count, const int64_t *offsets,
                     const void *table, int64_t size) {
#define GATHER(T)                       \
    for (int64_t i = 0; i < count; i++) \
    ((T *)to)[i] = (uint64_t)offsets[i] < (uint64_t)size ? ((const T *)table)[offsets[i]] : 0
    FOR_ELEMENT(element, GATHER)
}

static void copy_row(void *to, const void *from, int element, copy_axis row) {
#define COPY_BY(T, to_step, from_step)      \
    for (int64_t i = 0; i < row.count; i++) \
    ((T *)to)[i * (to_step)] = ((const T *)from)[i * (from_step)]
#define COPY(T) _Pragma("GCC unroll 4") COPY_BY(T, row.to_step, row.from_step)
#define COPY_IN(T) _Pragma("GCC unroll 4") COPY_BY(T, 1, row.from_step)
#define COPY_HALF(T) COPY_BY(T, 1, 2)
#define COPY_BACK(T) COPY_BY(T, 1, -1)
    if (row.to_step == 1 && row.from_step == 1)
        memcpy(to, from, (size_t)(row.count * element));
    else if (row.to_step == 1 && !row.from_step && row.count)
        fill_elements(to, element, row.count, read_element(from, element, 0));
    else if (row.to_step == 1 && row.from_step == -1)
        FOR_ELEMENT(element, COPY_BACK)
    else if (row.to_step == 1 && row.from_step == 2) // as for one part of complex numbers
        FOR_ELEMENT(element, COPY_HALF)
    else if (row.to_step == 1)
        FOR_ELEMENT(element, COPY_IN)
    else
        FOR_ELEMENT(element, COPY)
}

// Transposes four runs of `count` elements, `from_step` apart, into `count` runs of four. The
// compiler turns each 4 x 4 block into vector shuffles.
#define DEFINE_TRANSPOSE(T)                                                                        \
    static void transpose_##T(T *to, int64_t to_step, const T *from, int64_t from_step,            \
                              int64_t count) {                                                     \
        typedef T four __attribute__((vector_size(4 * sizeof(T)), aligned(sizeof(T)), may_alias)); \
        int64_t i = 0;                                                                             \
        for (; i + 4 <= count; i += 4) {                                                           \
            four a = *(const four *)(from + i), b = *(const four *)(from + from_step + i);         \
            four c = *(const four *)(from + 2 * from_step + i);                                    \
            four d = *(const four *)(from + 3 * from_step + i);                                    \
            four p = {a[0], b[0], a[1], b[1]}, q = {c[0], d[0], c[1], d[1]};                       \
            four r = {a[2], b[2], a[3], b[3]}, s = {c[2], d[2], c[3], d[3]};                       \
            *(four *)(to + i * to_step) = (four){p[0], p[1], q[0], q[1]};                          \
            *(four *)(to + (i + 1) * to_step) = (four){p[2], p[3], q[2], q[3]};                    \
            *(four *)(to + (i + 2) * to_step) = (four){r[0], r[1], s[0], s[1]};                    \
            *(four *)(to + (i + 3) * to_step) = (four){r[2], r[3], s[2], s[3]};                    \
        }                                                                                          \
        for (; i < count; i++)                                                                     \
            for (int j = 0; j < 4; j++) to[i * to_step + j] = from[j * from_step + i];             \
    }
DEFINE_TRANSPOSE(uint8_t)
DEFINE_TRANSPOSE(uint16_t)
DEFINE_TRANSPOSE(uint32_t)
DEFINE_TRANSPOSE(uint64_t)

// The source runs along `read` and the destination along `written`.
static void transpose_block(char *to, const char *from, int element, copy_axis read,
                            copy_axis written) {
#define STRIP(T) \
    transpose_##T((T *)to, read.to_step, (const T *)from, written.from_step, read.count)
    for (int64_t left = written.count; left > 0;) {
        int64_t done = left >= 4 ? 4 : 1;
        if (done == 4)
            FOR_ELEMENT(element, STRIP)
        else
            copy_row(to, from, element, read);
        to += done * element;
        from += done * written.from_step * element;
        left -= done;
    }
}

// Unless a side is short, it goes by blocks with a cache line on each side, so that it visits each
// line once. The processor cannot foresee such reads, so each block asks for the one below it.
static void transpose(char *to, const char *from, int element, copy_axis read, copy_axis written) {
    int64_t side = CACHE_LINE / element, step = written.from_step * element;
    if (min64(read.count, written.count) <= 2 * side) {
        transpose_block(to, from, element, read, written);
        return;
    }
    for (int64_t j = 0; j < written.count; j += side)
        for (int64_t i = 0; i < read.count; i += side) {
            const char *block = from + j * step + i * element;
            for (int64_t row = side; row < 2 * side; row++)
                __builtin_prefetch(block + row * step, 0, 2);
            transpose_block(to + (i * read.to_step + j) * element, block, element,
                            (copy_axis){min64(side, read.count - i), read.to_step, 1},
                            (copy_axis){min64(side, written.count - j), 1, written.from_step});
        }
}

void strided_copy(void *to, const void *from, int element, int rank, const copy_axis *axes) {
    if (rank <= 1) {
        copy_row(to, from, element, rank ? axes[0] : (copy_axis){1, 1, 1});
    } else if (rank == 2 && axes[0].from_step == 1 && axes[1].to_step == 1 &&
               axes[1].from_step != 1) {
        transpose(to, from, element, axes[0], axes[1]);
    } else if (rank == 2 && axes[1].from_step == 1 && axes[0].to_step == 1 &&
               axes[1].to_step != 1) {
        transpose(to, from, element, axes[1], axes[0]);
    } else if (rank == 2 && axes[0].to_step == axes[1].count * axes[1].to_step &&
               axes[0].from_step == axes[1].count * axes[1].from_step) {
        copy_row(to, from, element,
                 (copy_axis){axes[0].count * axes[1].count, axes[1].to_step, axes[1].from_step});
    } else if (rank == 2 && axes[1].count <= SHORT_ROW && axes[0].count > SHORT_ROW) {
        for (int64_t i = 0; i < axes[1].count; i++)
            copy_row((char *)to + i * axes[1].to_step * element,
                     (const char *)from + i * axes[1].from_step * element, element, axes[0]);
    } else {
        for (int64_t i = 0; i < axes->count; i++)
            strided_copy((char *)to + i * axes->to_step * element,
                         (const char *)from + i * axes->from_step * element, element, rank - 1,
                         axes + 1);
    }
}
