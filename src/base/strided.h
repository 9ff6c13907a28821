// Copying and filling host memory.
#ifndef TP_BASE_STRIDED_H
#define TP_BASE_STRIDED_H

#include "base/common.h"

// One axis of a copy. Steps are in elements.
typedef struct copy_axis {
    int64_t count, to_step, from_step;
} copy_axis;

// Copies a block of elements of 1, 2, 4 or 8 bytes. Axes go from the outermost in.
void strided_copy(void *to, const void *from, int element, int rank, const copy_axis *axes);

// Sets `count` elements to the low bytes of `bits`.
void fill_elements(void *to, int element, int64_t count, uint64_t bits);

// Element `i`, in the low bytes of a word.
uint64_t read_element(const void *from, int element, int64_t i);

// Takes each element from `yes` where its condition, a byte, is not 0, and otherwise from `no`.
void select_elements(void *to, int element, int64_t count, const uint8_t *conditions,
                     const void *yes, const void *no);

// Takes each element from its offset in a table of `size` elements, or 0 if that is outside.
void gather_elements(void *to, int element, int64_t count, const int64_t *offsets,
                     const void *table, int64_t size);

#endif
