// Roots of unity for the transforms. The host computes them in doubles, so that a device with only
// floats has them to its last bit. The latest tables are kept on their devices.
#include "base/threads.h"
#include "ops/fft/fft.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TABLES = 64, MOST_BYTES = 256 << 20, GRAIN = 1 << 14 };

typedef struct full_key {
    tp_device *device;
    tp_dtype dtype;
    table_key table;
} full_key;

// ---- Keeping ----

// The newest is first. A thread that finds the lock held goes without, as a forked child then does.
static struct {
    pthread_mutex_t lock;
    struct kept {
        full_key key;
        tp_array *table;
    } at[MOST_TABLES];
    int count;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool same_key(const full_key *a, const full_key *b) {
    const table_key *x = &a->table, *y = &b->table;
    return a->device == b->device && a->dtype == b->dtype && x->kind == y->kind &&
           x->rows == y->rows && x->columns == y->columns && x->whole == y->whole &&
           x->factor == y->factor;
}

static void put_first(struct kept entry, int from) {
    memmove(cache.at + 1, cache.at, sizeof entry * (size_t)from);
    cache.at[0] = entry;
}

// A recorded call has tables of its own.
static tp_array *recall_table(const full_key *key) {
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

static tp_array *keep_table(const full_key *key, tp_array *table) {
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

// ---- Computing ----

// The nearest quarter turn is taken out in integers, which leaves a small angle and loses nothing.
void root_of(int64_t turns, int64_t whole, double *re, double *im) {
    turns = (whole - turns % whole) % whole;
    int64_t quarters = (4 * turns + whole / 2) / whole;
    double angle = M_PI_2 * ((double)(4 * turns - quarters * whole) / (double)whole);
    double c = cos(angle), s = sin(angle), flip = quarters & 2 ? -1 : 1;
    *re = flip * (quarters & 1 ? -s : c);
    *im = flip * (quarters & 1 ? c : s);
}

static void chirp_at(int64_t k, int64_t n, int64_t sign, double *pair) {
    root_of(sign * (int64_t)((int128)k * k % ((int128)n * 2)), 2 * n, pair, pair + 1);
}

typedef struct filling {
    const table_key *key;
    double *pairs; // zeros at first
} filling;

static void fill(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const filling *f = context;
    const table_key *key = f->key;
    for (int64_t i = first; i < last; i++) {
        int64_t j = i / key->columns, k = i % key->columns, from_end = min64(k, key->columns - k);
        double *pair = f->pairs + 2 * i;
        switch (key->kind) {
        case TABLE_ROOTS: root_of(k, key->whole, pair, pair + 1); break;
        case TABLE_POWERS: root_of(j * k * key->factor, key->whole, pair, pair + 1); break;
        case TABLE_CHIRP: chirp_at(k, key->whole, key->factor, pair); break;
        case TABLE_FILTER:
            if (from_end < key->whole) chirp_at(from_end, key->whole, -1, pair);
        }
    }
}

static tp_status transform_on_host(double *pairs, int64_t n) {
    tp_scope scope = tp_scope_open();
    tp_array *x = tp_from_host(tp_device_open("cpu"), TP_C128, 1, &n, pairs);
    fft_axis how = {n, FFT_VALUES, FFT_VALUES, -1, 1 / (double)n, true};
    tp_array *y = transform_axis(x, 0, how);
    return scope_finish(scope, tp_to_host(y, pairs, bytes_in(TP_C128, 1, &n)));
}

static void round_in_place(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float rounded = (float)values[i];
        memcpy((char *)values + sizeof rounded * (size_t)i, &rounded, sizeof rounded);
    }
}

static tp_array *computed(const full_key *key) {
    int64_t count = key->table.rows * key->table.columns;
    if (check_shape(TP_C128, 1, &count)) return NULL;
    filling f = {&key->table, allocate_zeroed(bytes_in(TP_C128, 1, &count))};
    if (!f.pairs) return NULL;
    tp_status status = parallel_for_interruptibly(count, GRAIN, fill, &f);
    if (!status && key->table.kind == TABLE_FILTER) status = transform_on_host(f.pairs, count);
    if (!status && key->dtype == TP_C64) round_in_place(f.pairs, 2 * count);
    tp_array *table = status ? NULL : tp_from_host(key->device, key->dtype, 1, &count, f.pairs);
    free(f.pairs);
    return table;
}

tp_array *table_for(const tp_array *x, table_key key) {
    full_key full = {device_of(x), complex_of_dtype(x->storage->dtype), key};
    tp_array *table = recall_table(&full);
    return table ? table : keep_table(&full, computed(&full));
}
