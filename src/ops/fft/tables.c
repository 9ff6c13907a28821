// Roots of unity for the transforms. The host computes them in doubles, so that a device with only
// floats has them to its last bit. The latest tables are kept on their devices.
#include "base/threads.h"
#include "ops/fft/fft.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TABLES = 64, MOST_BYTES = 256 << 20, GRAIN = 1 << 14 };

// The newest is first. A thread that finds the lock held goes without, as a forked child then does.
static struct {
    pthread_mutex_t lock;
    struct kept {
        table_key key;
        tp_array *table;
    } at[MOST_TABLES];
    int count;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool same_key(const table_key *a, const table_key *b) {
    return a->device == b->device && a->m == b->m && a->n == b->n && a->dtype == b->dtype &&
           a->kind == b->kind && a->sign == b->sign;
}

static void put_first(struct kept entry, int from) {
    memmove(cache.at + 1, cache.at, sizeof entry * (size_t)from);
    cache.at[0] = entry;
}

// A recorded call has tables of its own.
tp_array *recall_table(const table_key *key) {
    if (active_recorder() || pthread_mutex_trylock(&cache.lock)) return NULL;
    tp_array *table = NULL;
    for (int i = 0; i < cache.count && !table; i++) {
        if (!same_key(&cache.at[i].key, key)) continue;
        table = retain(cache.at[i].table);
        put_first(cache.at[i], i);
    }
    pthread_mutex_unlock(&cache.lock);
    return scope_adopt(table);
}

static size_t bytes_of(const tp_array *x) { return bytes_in(dtype_of(x), x->rank, x->shape); }

static void forget_tables(tp_device *device) {
    if (pthread_mutex_trylock(&cache.lock)) return;
    int staying = 0;
    for (int i = 0; i < cache.count; i++) {
        if (cache.at[i].key.device == device)
            tp_release(cache.at[i].table);
        else
            cache.at[staying++] = cache.at[i];
    }
    cache.count = staying;
    pthread_mutex_unlock(&cache.lock);
}

tp_array *keep_table(const table_key *key, tp_array *table) {
    size_t room = (size_t)min64(MOST_BYTES, (int64_t)(memory_limit_of(key->device) / 16));
    if (!table || bytes_of(table) > room || active_recorder() || pthread_mutex_trylock(&cache.lock))
        return table;
    key->device->forget = forget_tables;
    room -= bytes_of(table);
    int staying = 0;
    while (staying < min64(cache.count, MOST_TABLES - 1) &&
           bytes_of(cache.at[staying].table) <= room)
        room -= bytes_of(cache.at[staying++].table);
    while (cache.count > staying) tp_release(cache.at[--cache.count].table);
    put_first((struct kept){*key, retain(table)}, cache.count++);
    pthread_mutex_unlock(&cache.lock);
    return table;
}

// The nearest quarter turn is taken out in integers, which leaves a small angle and loses nothing.
static void root_of(int64_t turns, int64_t whole, double *re, double *im) {
    turns %= whole;
    int64_t quarters = (4 * turns + whole / 2) / whole;
    double angle = M_PI_2 * ((double)(4 * turns - quarters * whole) / (double)whole);
    double c = cos(angle), s = sin(angle), flip = quarters & 2 ? -1 : 1;
    *re = flip * (quarters & 1 ? -s : c);
    *im = flip * (quarters & 1 ? c : s);
}

typedef struct filling {
    const table_key *key;
    void *data;
} filling;

static void put(const filling *f, int64_t at, double value) {
    if (f->key->dtype == TP_F32)
        ((float *)f->data)[at] = (float)value;
    else
        ((double *)f->data)[at] = value;
}

static void fill(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const filling *f = context;
    int64_t m = f->key->m, n = f->key->n;
    for (int64_t i = first; i < last; i++) {
        int64_t j = i / n, k = i % n;
        double re, im;
        switch (f->key->kind) {
        case TABLE_PASS: root_of(j * k, m, &re, &im); break;
        case TABLE_TWIDDLES: root_of(j * k, m * n, &re, &im); break;
        case TABLE_HALVES: root_of(2 * j + m - 1, 4 * (m - 1), &re, &im); break;
        default: root_of((int64_t)((int128)j * j % ((int128)m * 2)), 2 * m, &re, &im);
        }
        put(f, i, re);
        put(f, i + m * n, -f->key->sign * im);
        put(f, i + 2 * m * n, f->key->sign * im);
    }
}

tp_array *table_of_roots(const table_key *key) {
    tp_array *table = recall_table(key);
    if (table) return table;
    const int64_t shape[] = {3, key->m, key->n};
    filling f = {key, allocate(bytes_in(key->dtype, 3, shape))};
    if (!f.data) return NULL;
    parallel_for(key->m * key->n, GRAIN, fill, &f);
    table = tp_from_host(key->device, key->dtype, 3, shape, f.data);
    free(f.data);
    return keep_table(key, table);
}
