#include "base/table.h"

#include "base/hash.h"

typedef struct table_slot {
    const char *key;
    void *value;
} table_slot;

static table_slot *find(const table *t, const char *key) {
    for (size_t at = hash_bytes(key, strlen(key), 0);; at++) {
        table_slot *slot = &t->slots[at & (t->capacity - 1)];
        if (!slot->key || !strcmp(slot->key, key)) return slot;
    }
}

void *table_get(const table *t, const char *key) { return t->count ? find(t, key)->value : NULL; }

void table_set(arena *a, table *t, const char *key, void *value) {
    if (2 * t->count >= t->capacity) {
        table larger = {.count = t->count, .capacity = t->capacity ? 2 * t->capacity : 64};
        larger.slots = ARENA_NEW(a, table_slot, larger.capacity);
        for (size_t i = 0; i < t->capacity; i++)
            if (t->slots[i].key) *find(&larger, t->slots[i].key) = t->slots[i];
        *t = larger;
    }
    table_slot *slot = find(t, key);
    t->count += !slot->key;
    *slot = (table_slot){key, value};
}
