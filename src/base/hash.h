#ifndef TP_BASE_HASH_H
#define TP_BASE_HASH_H

#include "base/common.h"

#include <string.h>

// A quick 64-bit hash for tables and checksums. It is not collision-proof: compare whole keys.
static inline uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    const char *at = bytes;
    uint64_t h = seed ^ (size * odd), word = 0;
    for (; size >= 8; size -= 8, at += 8) {
        memcpy(&word, at, 8);
        h = (h ^ word) * odd;
        h ^= h >> 29;
    }
    for (word = 0; size; size--) word = word << 8 | (uint8_t)*at++;
    h = (h ^ word) * odd;
    return h ^ (h >> 32);
}

#endif
