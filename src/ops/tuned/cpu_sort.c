// Sorts each row of unsigned keys on the CPU. A tile kernel would check three bounds for each key
// that it moves, and could not recurse.
//
// One thread sorts by a quicksort on vectors, which ends in a network (cpu_sort.inc). Threads share
// a long row by *passes*, which deal its keys stably into *buckets* by the highest bits in which
// they differ. Each thread then takes a bucket at a time.
#include "base/settings.h"
#include "base/threads.h"
#include "ops/tuned/tuned.h"

#include <math.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { DIGIT_BITS = 10 };
// One thread sorts up to the first of these alone, and up to the second if the others have work.
enum { SHORT_ROW = 1 << 15, LONGEST_ALONE = 1 << 20 };
enum { LEAST_CHUNK = 1 << 14, MOST_CHUNKS = 64 };

// How values become keys, as keys_of makes them. A NaN loses its sign, and then bits are flipped.
typedef struct coding {
    uint64_t infinity, always, if_negative;
} coding;

typedef struct bounds {
    uint64_t least, most;
} bounds;

// A key's digit is (key - least) >> shift.
typedef struct digits {
    uint64_t least;
    int shift, count;
} digits;

typedef struct sorter {
    int64_t bytes;
    void (*encode)(void *keys, const void *values, int64_t n, const coding *c);
    void (*decode)(void *keys, int64_t n, const coding *c);
    bounds (*find_bounds)(const void *keys, int64_t n);
    void (*count)(const void *keys, int64_t n, digits d, int64_t *counts);
    // Each place moves on to its bucket's end.
    void (*deal)(void *to, const void *keys, int64_t n, digits d, int64_t *places);
    // The target is one of the other two.
    void (*sort)(void *target, void *keys, void *spare, int64_t n);
} sorter;

static digits choose_digits(bounds b, int low) {
    uint64_t least = b.least >> low << low, span = b.most - least;
    int shift = (int)max64(64 - __builtin_clzll(span | 1) - DIGIT_BITS, low);
    return (digits){least, shift, (int)(span >> shift) + 1};
}

// Each chunk has a row of counts. They become the places of its first keys with each digit.
static inline void counts_to_places(int64_t *counts, int64_t chunks, int64_t digit_count) {
    for (int64_t digit = 0, place = 0; digit < digit_count; digit++) {
        for (int64_t *own = counts + digit; own < counts + chunks * digit_count;
             own += digit_count) {
            int64_t count = *own;
            *own = place;
            place += count;
        }
    }
}

#define UNROLLED _Pragma("GCC unroll 16")
#define FOURFOLD _Pragma("GCC unroll 4")
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" // as some loops do under sanitizers
#endif
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define OWN(name) JOIN(JOIN(name##_u, BITS), JOIN(_in_, BYTES))
#define KEY JOIN(JOIN(uint, BITS), _t)
#define VECTOR OWN(vector)
#define LANES (8 * BYTES / BITS)
#define HELD_BITS (BYTES == 64 ? 4 : 3) // the largest network's vectors take half of the registers
#define HELPER TARGET static inline __attribute__((always_inline))

#define TARGET
#define BYTES 16
#define BITS 32
#include "ops/tuned/cpu_sort.inc"
#define BITS 64
#include "ops/tuned/cpu_sort.inc"

#ifdef __x86_64__
// For each set of eight lanes, an order of all eight that has those last.
static uint8_t split_orders[256][8];

static void list_split_orders(void) {
    for (int set = 0; set < COUNT(split_orders); set++) {
        uint8_t *next = split_orders[set];
        for (int lane = 0; lane < 16; lane++)
            if ((set >> lane % 8 & 1) == lane / 8) *next++ = lane % 8;
    }
}

#undef TARGET
#undef BYTES
#define TARGET __attribute__((target("avx2,bmi2")))
#define BYTES 32
#define BITS 32
#include "ops/tuned/cpu_sort.inc"
#define BITS 64
#include "ops/tuned/cpu_sort.inc"

#undef TARGET
#undef BYTES
#define TARGET __attribute__((target("avx512f,bmi2")))
#define BYTES 64
#define BITS 32
#include "ops/tuned/cpu_sort.inc"
#define BITS 64
#include "ops/tuned/cpu_sort.inc"
#endif

static const sorter *sorter_for(int bytes) {
    bool is_wide = bytes == 8;
#ifdef __x86_64__
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("bmi2"))
        return is_wide ? &sorter_u64_in_64 : &sorter_u32_in_64;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        pthread_once(&once, list_split_orders);
        return is_wide ? &sorter_u64_in_32 : &sorter_u32_in_32;
    }
#endif
    return is_wide ? &sorter_u64_in_16 : &sorter_u32_in_16;
}

// ---- A long row, on all threads ----

typedef struct sort_job {
    const sorter *sorter;
    int64_t rows, n;
    int low;
    coding coding;
} sort_job;

typedef struct pass {
    const sort_job *job;
    char *target, *keys, *spare;
    const char *values; // if they are still to be made keys; or NULL
    int64_t n, chunk_size;
    bounds bounds[MOST_CHUNKS];
    digits digits;
    int64_t *places; // for each chunk and digit
    const int64_t *ends;
} pass;

static int64_t start_of(const pass *p, int64_t chunk) {
    return chunk * p->chunk_size * p->job->sorter->bytes;
}

static int64_t size_of(const pass *p, int64_t chunk) {
    return min64(p->n - chunk * p->chunk_size, p->chunk_size);
}

static void bound_chunks(void *context, int64_t first, int64_t last, UNUSED int worker) {
    pass *p = context;
    const sorter *s = p->job->sorter;
    for (int64_t chunk = first; chunk < last; chunk++) {
        char *keys = p->keys + start_of(p, chunk);
        if (p->values)
            s->encode(keys, p->values + start_of(p, chunk), size_of(p, chunk), &p->job->coding);
        p->bounds[chunk] = s->find_bounds(keys, size_of(p, chunk));
    }
}

static void count_chunks(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const pass *p = context;
    for (int64_t chunk = first; chunk < last; chunk++)
        p->job->sorter->count(p->keys + start_of(p, chunk), size_of(p, chunk), p->digits,
                              p->places + chunk * p->digits.count);
}

static void deal_chunks(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const pass *p = context;
    for (int64_t chunk = first; chunk < last; chunk++)
        p->job->sorter->deal(p->spare, p->keys + start_of(p, chunk), size_of(p, chunk), p->digits,
                             p->places + chunk * p->digits.count);
}

// The next pass's view of a bucket that has been dealt.
static void find_bucket(const pass *p, int64_t digit, pass *next) {
    int64_t start = digit ? p->ends[digit - 1] : 0, offset = start * p->job->sorter->bytes;
    next->job = p->job;
    next->target = p->target + offset;
    next->keys = p->spare + offset;
    next->spare = p->keys + offset;
    next->values = NULL;
    next->n = p->ends[digit] - start;
}

static bool is_shared(const pass *p, int64_t size) {
    return size > max64(SHORT_ROW, min64(p->n / 8, LONGEST_ALONE));
}

static void sort_alone(const pass *p) {
    const sorter *s = p->job->sorter;
    if (p->values) s->encode(p->keys, p->values, p->n, &p->job->coding);
    bool is_sorted =
        p->job->low && choose_digits(s->find_bounds(p->keys, p->n), p->job->low).count == 1;
    if (!is_sorted)
        s->sort(p->target, p->keys, p->spare, p->n);
    else if (p->target != p->keys)
        memcpy(p->target, p->keys, (size_t)(p->n * s->bytes));
    s->decode(p->target, p->n, &p->job->coding);
}

static void sort_buckets(void *context, int64_t first, int64_t last, UNUSED int worker) {
    for (int64_t digit = first; digit < last; digit++) {
        pass next;
        find_bucket(context, digit, &next);
        if (next.n && !is_shared(context, next.n)) sort_alone(&next);
    }
}

static void finish_chunks(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const pass *p = context;
    for (int64_t chunk = first; chunk < last; chunk++) {
        char *target = p->target + start_of(p, chunk);
        size_t size = (size_t)(size_of(p, chunk) * p->job->sorter->bytes);
        if (p->keys != p->target) memcpy(target, p->keys + start_of(p, chunk), size);
        p->job->sorter->decode(target, size_of(p, chunk), &p->job->coding);
    }
}

static tp_status sort_together(pass *p);

static tp_status deal_together(pass *p, int64_t chunks) {
    TRY(parallel_for_interruptibly(chunks, 1, count_chunks, p));
    counts_to_places(p->places, chunks, p->digits.count);
    TRY(parallel_for_interruptibly(chunks, 1, deal_chunks, p));
    p->ends = p->places + (chunks - 1) * p->digits.count;
    TRY(parallel_for_interruptibly(p->digits.count, 1, sort_buckets, p));
    for (int64_t digit = 0; digit < p->digits.count; digit++) {
        pass next;
        find_bucket(p, digit, &next);
        if (is_shared(p, next.n)) TRY(sort_together(&next));
    }
    return TP_OK;
}

static tp_status sort_together(pass *p) {
    int64_t most_chunks = min64(4 * (int64_t)settings()->threads + p->n / (1 << 24), MOST_CHUNKS);
    p->chunk_size = max64(ceil_div64(p->n, most_chunks), LEAST_CHUNK);
    int64_t chunks = ceil_div64(p->n, p->chunk_size);
    TRY(parallel_for_interruptibly(chunks, 1, bound_chunks, p));
    bounds all = p->bounds[0];
    for (const bounds *b = p->bounds; b < p->bounds + chunks; b++) {
        if (b->least < all.least) all.least = b->least;
        if (b->most > all.most) all.most = b->most;
    }
    p->digits = choose_digits(all, p->job->low);
    if (p->digits.count == 1) return parallel_for_interruptibly(chunks, 1, finish_chunks, p);
    p->places = allocate(sizeof *p->places * (size_t)(chunks * p->digits.count));
    tp_status status = p->places ? deal_together(p, chunks) : failure();
    free(p->places);
    return status;
}

// ---- Rows ----

typedef struct rows {
    const sort_job *job;
    void *const *at; // the result, the spare rows and the values
} rows;

// There is a spare row for each thread, unless there are fewer rows.
static int64_t count_spare_rows(const sort_job *job) {
    return min64(job->rows, settings()->threads);
}

static int64_t spare_row_for(const sort_job *job, int64_t row, int worker) {
    return job->rows < settings()->threads ? row : worker;
}

static void find_row(const rows *r, int64_t row, int64_t spare_row, pass *p) {
    int64_t size = r->job->n * r->job->sorter->bytes;
    p->job = r->job;
    p->target = p->keys = (char *)r->at[0] + row * size;
    p->spare = (char *)r->at[1] + spare_row * size;
    p->values = (const char *)r->at[2] + row * size;
    p->n = r->job->n;
}

static void sort_rows_alone(void *context, int64_t first, int64_t last, int worker) {
    const rows *r = context;
    for (int64_t row = first; row < last; row++) {
        pass p;
        find_row(r, row, spare_row_for(r->job, row, worker), &p);
        sort_alone(&p);
    }
}

static tp_status run_sort(UNUSED void *queue, void *const *at, const void *scalars) {
    const sort_job *job = scalars;
    rows all = {job, at};
    if (job->n <= SHORT_ROW || (job->n <= LONGEST_ALONE && job->rows >= 4 * settings()->threads))
        return parallel_for_interruptibly(job->rows, ceil_div64(LEAST_CHUNK, job->n),
                                          sort_rows_alone, &all);
    for (int64_t row = 0; row < job->rows; row++) {
        pass p;
        find_row(&all, row, 0, &p);
        TRY(sort_together(&p));
    }
    return TP_OK;
}

static coding coding_of(tp_dtype dtype, bool descending) {
    uint64_t sign = (uint64_t)1 << (8 * dtype_bytes(dtype) - 1);
    coding c = {.infinity = UINT64_MAX, .always = descending ? UINT64_MAX : 0};
    if (is_float(dtype) || is_signed(dtype)) c.always ^= sign;
    if (!is_float(dtype)) return c;
    c.infinity = bits_of_double(dtype, INFINITY);
    c.if_negative = sign - 1;
    return c;
}

static sort_job job_for(const tp_array *x, int low, bool descending) {
    return (sort_job){sorter_for(dtype_bytes(dtype_of(x))), x->shape[0], x->shape[1], low,
                      coding_of(dtype_of(x), descending)};
}

tp_array *cpu_sort(tp_array *x, int low, bool descending) {
    if (!(x = tp_ascontiguousarray(x))) return NULL;
    tp_dtype dtype = dtype_of(x);
    sort_job job = job_for(x, low, descending);
    tp_array *arrays[] = {
        tp_empty(device_of(x), dtype, 2, x->shape),
        tp_empty(device_of(x), dtype, 2, (int64_t[]){count_spare_rows(&job), job.n}), x};
    if (!arrays[0] || !arrays[1] ||
        call_on_arrays("sort", run_sort, &job, sizeof job, COUNT(arrays), arrays, 3))
        return NULL;
    return arrays[0];
}

// ---- The order of short rows ----

typedef struct order_job {
    sort_job rows; // whose coding is for an ascending order
    const sorter *wide;
    bool descending;
} order_job;

// Keys as 64 bits. Values that compare as equal have one key, as all NaNs do.
static void list_keys(const order_job *job, uint64_t *keys, void *room, const void *values) {
    const sort_job *r = &job->rows;
    bool is_wide = r->sorter->bytes == 8, are_floats = r->coding.if_negative;
    uint64_t zero = r->coding.always, nan = are_floats ? zero + r->coding.infinity + 1 : UINT64_MAX;
    uint64_t negative_zero = are_floats ? zero - 1 : zero, flip = job->descending ? UINT64_MAX : 0;
    r->sorter->encode(room, values, r->n, &r->coding);
    for (int64_t i = 0; i < r->n; i++) {
        uint64_t key = is_wide ? ((uint64_t *)room)[i] : ((uint32_t *)room)[i];
        key = key == negative_zero ? zero : key;
        keys[i] = (key < nan ? key : nan) ^ flip;
    }
}

// Each key has its position below it. If that has pushed out some of its bits, the runs that tie
// without those are sorted again by them.
static void order_row(const order_job *job, uint64_t *order, uint64_t *keys, uint64_t *spare) {
    int64_t n = job->rows.n;
    bounds b = job->wide->find_bounds(keys, n);
    int low = ceil_log2((uint64_t)n);
    int lost = (int)max64(low - __builtin_clzll((b.most - b.least) | 1), 0);
    uint64_t positions = ((uint64_t)1 << low) - 1;
    for (int64_t i = 0; i < n; i++) order[i] = (keys[i] - b.least) >> lost << low | (uint64_t)i;
    job->wide->sort(order, order, spare, n);
    for (int64_t start = 0, end; lost && start < n; start = end) {
        for (end = start + 1; end < n && (order[end] ^ order[start]) <= positions;) end++;
        if (end == start + 1) continue;
        for (uint64_t *own = order + start; own < order + end; own++)
            *own = (keys[*own & positions] - b.least) << (64 - lost) | (*own & positions);
        job->wide->sort(order + start, order + start, spare, end - start);
    }
    for (int64_t i = 0; i < n; i++) order[i] &= positions;
}

static void order_rows(void *context, int64_t first, int64_t last, int worker) {
    const rows *r = context;
    const order_job *job = (const order_job *)r->job;
    int64_t n = r->job->n;
    for (int64_t row = first; row < last; row++) {
        uint64_t *keys = (uint64_t *)r->at[1] + spare_row_for(r->job, row, worker) * 2 * n;
        list_keys(job, keys, keys + n, (char *)r->at[2] + row * n * r->job->sorter->bytes);
        order_row(job, (uint64_t *)r->at[0] + row * n, keys, keys + n);
    }
}

static tp_status run_order(UNUSED void *queue, void *const *at, const void *scalars) {
    const sort_job *job = scalars;
    return parallel_for_interruptibly(job->rows, ceil_div64(LEAST_CHUNK, job->n), order_rows,
                                      &(rows){job, at});
}

tp_array *cpu_order(tp_array *x, bool descending) {
    if (!(x = tp_ascontiguousarray(x))) return NULL;
    order_job job = {job_for(x, 0, false), sorter_for(8), descending};
    tp_array *arrays[] = {
        tp_empty(device_of(x), TP_I64, 2, x->shape),
        tp_empty(device_of(x), TP_U64, 2, (int64_t[]){count_spare_rows(&job.rows), 2 * job.rows.n}),
        x};
    if (!arrays[0] || !arrays[1] ||
        call_on_arrays("argsort", run_order, &job, sizeof job, COUNT(arrays), arrays, 3))
        return NULL;
    return arrays[0];
}
