// Arrays that grow. A zeroed one is empty, and its owner frees `at`.
#ifndef TP_BASE_LIST_H
#define TP_BASE_LIST_H

#include "base/common.h"

#define LIST_OF(T)              \
    struct {                    \
        T *at;                  \
        size_t count, capacity; \
    }

// Adds so many zeroed items, and gives the first. If memory runs out it gives NULL, and records no
// error.
#define LIST_ADD(list, more) \
    ((__typeof__((list)->at))list_add((void *)(list), sizeof(__typeof__(*(list)->at)[1]), (more)))

void *list_add(void *list, size_t item_size, size_t more);

#endif
