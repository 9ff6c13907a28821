// One thread's part in a sort, for keys of BITS bits and vectors of BYTES bytes. OWN gives each
// name an ending of its own, and TARGET each function its instruction set.

typedef KEY VECTOR __attribute__((vector_size(BYTES)));

HELPER VECTOR OWN(lanes)(void) {
#if LANES == 2
    return (VECTOR){0, 1};
#elif LANES == 4
    return (VECTOR){0, 1, 2, 3};
#elif LANES == 8
    return (VECTOR){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (VECTOR){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#endif
}

// ---- What each instruction set does in its own way ----

// A load of the first n keys, or of none or all, gives the greatest key in the other lanes.
// `split` adds a vector's keys to those before `*low` or to those from `*high` on, and may spoil
// two vectors' worth between them.
#if BYTES == 64

#define FOR_KEYS(name) JOIN(name, BITS)

HELPER unsigned OWN(first_lanes)(int64_t n) { return (1u << min64(max64(n, 0), LANES)) - 1; }

HELPER VECTOR OWN(load_some)(const KEY *from, int64_t n) {
    return (VECTOR)FOR_KEYS(_mm512_mask_loadu_epi)(_mm512_set1_epi32(-1), OWN(first_lanes)(n),
                                                   from);
}

HELPER void OWN(store_some)(KEY *to, VECTOR keys, int64_t n) {
    FOR_KEYS(_mm512_mask_storeu_epi)(to, OWN(first_lanes)(n), (__m512i)keys);
}

// The form that zeroes the other lanes would wait, on AMD's cores, for its register's last value.
HELPER VECTOR OWN(compress)(VECTOR keys, unsigned chosen) {
    return (VECTOR)FOR_KEYS(_mm512_mask_compress_epi)((__m512i)keys, chosen, (__m512i)keys);
}

HELPER void OWN(split_some)(KEY **low, KEY **high, VECTOR keys, int64_t n, KEY pivot) {
    VECTOR pivots = (VECTOR){0} + pivot;
    unsigned greater = JOIN(FOR_KEYS(_mm512_cmpgt_epu), _mask)((__m512i)keys, (__m512i)pivots);
    unsigned lesser = ~greater & OWN(first_lanes)(n), count = (unsigned)__builtin_popcount(lesser);
    OWN(store_some)(*low, OWN(compress)(keys, lesser), n);
    *low += count;
    *high -= n - count;
    FOR_KEYS(_mm512_mask_storeu_epi)
    (*high, (1u << (n - count)) - 1, (__m512i)OWN(compress)(keys, greater));
}

#elif BYTES == 32

HELPER VECTOR OWN(first_lanes)(int64_t n) {
    return (VECTOR)(OWN(lanes)() < (KEY)min64(max64(n, 0), LANES));
}

HELPER VECTOR OWN(load_some)(const KEY *from, int64_t n) {
    VECTOR wanted = OWN(first_lanes)(n);
    return (VECTOR)_mm256_maskload_epi32((const int *)from, (__m256i)wanted) | ~wanted;
}

HELPER void OWN(store_some)(KEY *to, VECTOR keys, int64_t n) {
    _mm256_maskstore_epi32((int *)to, (__m256i)OWN(first_lanes)(n), (__m256i)keys);
}

HELPER void OWN(split)(KEY **low, KEY **high, VECTOR keys, KEY pivot) {
    unsigned greater = (unsigned)_mm256_movemask_ps((__m256)(keys > pivot));
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)split_orders[greater]));
    __m256i parted = _mm256_permutevar8x32_epi32((__m256i)keys, order);
    memcpy(*low, &parted, BYTES);
    memcpy(*high - LANES, &parted, BYTES);
    int count = __builtin_popcount(greater) / (BITS / 32);
    *low += LANES - count;
    *high -= count;
}

#else

HELPER VECTOR OWN(load_some)(const KEY *from, int64_t n) {
    VECTOR keys = ~(VECTOR){0};
    if (n >= LANES) memcpy(&keys, from, BYTES);
    for (int i = 0; n < LANES && i < n; i++) keys[i] = from[i];
    return keys;
}

HELPER void OWN(store_some)(KEY *to, VECTOR keys, int64_t n) {
    if (n >= LANES) memcpy(to, &keys, BYTES);
    for (int i = 0; n < LANES && i < n; i++) to[i] = keys[i];
}

#endif

// The keys up to the pivot come first. It returns how many those are.
HELPER int64_t OWN(partition)(KEY *to, const KEY *from, int64_t n, KEY pivot) {
    UNUSED KEY *low = to, *high = to + n;
    int64_t i = 0;
#if BYTES == 64
    for (; i + LANES <= n; i += LANES)
        OWN(split_some)(&low, &high, OWN(load_some)(from + i, LANES), LANES, pivot);
    OWN(split_some)(&low, &high, OWN(load_some)(from + i, n - i), n - i, pivot);
#else
#if BYTES == 32
    for (VECTOR keys; i + 2 * (int64_t)LANES <= n; i += LANES) {
        memcpy(&keys, from + i, BYTES);
        OWN(split)(&low, &high, keys, pivot);
    }
#endif
    // The keys that are left fill the gap, so one place follows from the other.
    FOURFOLD for (int64_t gap = n - i - 1; gap >= 0; gap--, i++) {
        KEY key = *low = low[gap] = from[i];
        low += key <= pivot;
    }
#endif
    return low - to;
}

// ---- A bitonic network on 2^bits vectors. Key i is in lane i >> bits. ----

// Lanes from LANES on are the second vector's. The choice is always a constant.
HELPER VECTOR OWN(shuffle)(VECTOR a, VECTOR b, VECTOR choice) {
#ifdef __clang__
    VECTOR chosen;
    UNROLLED for (int i = 0; i < LANES; i++) chosen[i] =
        (choice[i] < LANES ? a : b)[choice[i] % LANES];
    return chosen;
#else
    return __builtin_shuffle(a, b, choice);
#endif
}

HELPER void OWN(order)(VECTOR *low, VECTOR *high) {
    VECTOR a = *low, b = *high, least, most;
#ifdef __clang__
    VECTOR is_less = (VECTOR)(a < b);
    least = (a & is_less) | (b & ~is_less);
    most = (b & is_less) | (a & ~is_less);
#else
    // This becomes two instructions, unless it is unrolled first.
#pragma GCC unroll 1
    for (int i = 0; i < LANES; i++) {
        least[i] = a[i] < b[i] ? a[i] : b[i];
        most[i] = a[i] < b[i] ? b[i] : a[i];
    }
#endif
    *low = least;
    *high = most;
}

// Puts each key in order with the one whose number differs by `flipped`, of which `top` is the
// highest bit.
HELPER void OWN(exchange)(VECTOR *keys, int bits, int flipped, int top) {
    VECTOR lanes = OWN(lanes)(), partners = lanes ^ (KEY)(flipped >> bits);
    VECTOR upper = lanes + ((VECTOR)((lanes & (KEY)(top >> bits)) != 0) & (KEY)LANES);
    int count = 1 << bits;
    UNROLLED for (int own = 0; own < count; own++) {
        int other = own ^ (flipped & (count - 1));
        if (other < own) continue;
        VECTOR low = keys[own], high = OWN(shuffle)(keys[other], keys[other], partners);
        OWN(order)(&low, &high);
        VECTOR theirs = OWN(shuffle)(high, low, upper);
        keys[other] = OWN(shuffle)(theirs, theirs, partners);
        keys[own] = OWN(shuffle)(low, high, upper);
    }
}

HELPER void OWN(interleave)(VECTOR *keys, int count) {
    VECTOR old[1 << HELD_BITS], first = OWN(lanes)() / 2 + OWN(lanes)() % 2 * (KEY)LANES;
    UNROLLED for (int i = 0; i < count; i++) old[i] = keys[i];
    UNROLLED for (int i = 0; i < count; i++) keys[i] =
        OWN(shuffle)(old[i / 2], old[i / 2 + count / 2], first + (KEY)(i % 2 * LANES / 2));
}

HELPER void OWN(sort_vectors)(KEY *to, const KEY *from, int64_t n, int bits) {
    int count = 1 << bits, runs = bits + __builtin_ctz(LANES);
    VECTOR keys[1 << HELD_BITS];
    UNROLLED for (int64_t i = 0; i < count; i++) {
        keys[i] = OWN(load_some)(from + i * LANES, i < count / 2 ? LANES : n - i * LANES);
    }
    UNROLLED for (int run = 0; run < runs; run++) {
        UNROLLED for (int bit = runs - 1; bit >= 0; bit--) {
            int flipped = bit == run ? (2 << bit) - 1 : 1 << bit;
            if (bit <= run) OWN(exchange)(keys, bits, flipped, 1 << bit);
        }
    }
    UNROLLED for (int i = 0; i < bits; i++) OWN(interleave)(keys, count);
    UNROLLED for (int64_t i = 0; i < count; i++) {
        OWN(store_some)(to + i * LANES, keys[i], i < count / 2 ? LANES : n - i * LANES);
    }
}

// It takes the fewest vectors that hold the keys.
TARGET __attribute__((noinline)) static void OWN(sort_few)(KEY *to, const KEY *from, int64_t n) {
    if (HELD_BITS > 3 && n > 8 * (int64_t)LANES)
        OWN(sort_vectors)(to, from, n, HELD_BITS);
    else if (n > 4 * (int64_t)LANES)
        OWN(sort_vectors)(to, from, n, 3);
    else if (n > 2 * (int64_t)LANES)
        OWN(sort_vectors)(to, from, n, 2);
    else if (n > LANES)
        OWN(sort_vectors)(to, from, n, 1);
    else
        OWN(sort_vectors)(to, from, n, 0);
}

// ---- Passes ----

TARGET static void OWN(encode)(void *keys, const void *values, int64_t n, const coding *c) {
    const KEY sign = (KEY)1 << (BITS - 1), infinity = (KEY)c->infinity;
    const KEY always = (KEY)c->always, if_negative = (KEY)c->if_negative;
    for (int64_t i = 0; i < n; i++) {
        KEY word = ((const KEY *)values)[i], size = word & ~sign;
        word = size > infinity ? size : word;
        ((KEY *)keys)[i] = word ^ always ^ (word & sign ? if_negative : 0);
    }
}

TARGET static void OWN(decode)(void *keys, int64_t n, const coding *c) {
    const KEY sign = (KEY)1 << (BITS - 1);
    const KEY always = (KEY)c->always, if_negative = (KEY)c->if_negative;
    for (int64_t i = 0; i < n; i++) {
        KEY word = ((KEY *)keys)[i] ^ always;
        ((KEY *)keys)[i] = word ^ (word & sign ? if_negative : 0);
    }
}

TARGET static bounds OWN(find_bounds)(const void *keys, int64_t n) {
    KEY least = (KEY)-1, most = 0;
    for (int64_t i = 0; i < n; i++) {
        KEY key = ((const KEY *)keys)[i];
        least = key < least ? key : least;
        most = key > most ? key : most;
    }
    return (bounds){least, most};
}

TARGET static void OWN(count)(const void *keys, int64_t n, digits d, int64_t *counts) {
    memset(counts, 0, sizeof *counts * (size_t)d.count);
    FOURFOLD for (int64_t i = 0; i < n; i++)
        counts[(((const KEY *)keys)[i] - (KEY)d.least) >> d.shift]++;
}

TARGET static void OWN(deal)(void *to, const void *keys, int64_t n, digits d, int64_t *places) {
    FOURFOLD for (int64_t i = 0; i < n; i++) {
        KEY key = ((const KEY *)keys)[i];
        ((KEY *)to)[places[(key - (KEY)d.least) >> d.shift]++] = key;
    }
}

// ---- Quicksort ----

HELPER KEY OWN(middle)(KEY a, KEY b, KEY c) {
    KEY least = a < b ? a : b, most = a < b ? b : a;
    most = most < c ? most : c;
    return least > most ? least : most;
}

HELPER KEY OWN(sample)(const KEY *keys, int64_t n) {
    int64_t step = n / 9;
    KEY middles[3];
    UNROLLED for (int64_t i = 0; i < 3; i++) middles[i] =
        OWN(middle)(keys[i * step], keys[(i + 3) * step], keys[(i + 6) * step]);
    return OWN(middle)(middles[0], middles[1], middles[2]);
}

// After a lopsided partition the pivot halves the keys' range, so no order of keys makes it slow.
TARGET static void OWN(sort)(void *target, void *keys, void *spare, int64_t n) {
    enum { LOPSIDED = 16 };
    KEY *to = target, *from = keys, *other = spare;
    for (bool was_lopsided = false; n > LANES << HELD_BITS;) {
        KEY pivot = OWN(sample)(from, n);
        if (was_lopsided) {
            bounds b = OWN(find_bounds)(from, n);
            if (b.least == b.most) {
                if (to != from) memcpy(to, from, sizeof *to * (size_t)n);
                return;
            }
            pivot = (KEY)(b.least + (b.most - b.least) / 2);
        }
        int64_t lesser = OWN(partition)(other, from, n, pivot), fewer = min64(lesser, n - lesser);
        int64_t start = fewer == lesser ? 0 : lesser, rest = fewer == lesser ? lesser : 0;
        if (fewer) OWN(sort)(to + start, other + start, from + start, fewer);
        KEY *parted = other + rest;
        other = from + rest;
        from = parted;
        to += rest;
        was_lopsided = !was_lopsided && fewer < n / LOPSIDED;
        n -= fewer;
    }
    OWN(sort_few)(to, from, n);
}

static const sorter OWN(sorter) = {sizeof(KEY), OWN(encode), OWN(decode), OWN(find_bounds),
                                   OWN(count),  OWN(deal),   OWN(sort)};

#undef BITS
