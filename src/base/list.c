#include "base/list.h"

#include <stdlib.h>
#include <string.h>

void *list_add(void *list, size_t item_size, size_t more) {
    LIST_OF(char) *l = list;
    if (!l->at || l->count + more > l->capacity) {
        size_t capacity = l->count + more + l->count / 2 + 8;
        char *larger = realloc(l->at, capacity * item_size);
        if (!larger) return NULL;
        l->at = larger;
        l->capacity = capacity;
    }
    l->count += more;
    return memset(l->at + (l->count - more) * item_size, 0, more * item_size);
}
