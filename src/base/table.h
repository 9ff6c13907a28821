// A map from strings to pointers, in an arena.
#ifndef TP_BASE_TABLE_H
#define TP_BASE_TABLE_H

#include "base/arena.h"

// A zeroed one is empty.
typedef struct table {
    struct table_slot *slots;
    size_t count, capacity;
} table;

// NULL if the key has no value.
void *table_get(const table *t, const char *key);
// The key is not copied.
void table_set(arena *a, table *t, const char *key, void *value);

#endif
