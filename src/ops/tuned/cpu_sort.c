// A radix sort of each row of unsigned keys, on the CPU. A tile kernel would check three bounds for
// each key that it moves, and take twice as long.
//
// Each pass orders the keys stably by 8 bits. A row is cut into chunks, and threads count each
// chunk's digits. Running totals turn the counts into *places*: where each chunk's next key with
// each digit goes. Threads then deal the keys to those. A row of one chunk stays with one thread
// through all its passes.
#include "base/threads.h"
#include "ops/tuned/tuned.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, CHUNK = 1 << 15 };

typedef struct sort_job {
    int64_t rows, n, chunks; // in each row
    int bytes, low, high;
} sort_job;

typedef struct pass {
    const sort_job *job;
    void *from, *to;
    int64_t (*places)[DIGITS]; // for each chunk of each row
    int shift;
} pass;

// Neighbours are counted apart, so that a run of one digit is not one chain of additions.
#define DEFINE_FOR(Key)                                                                        \
    static void count_##Key(const Key *keys, int64_t n, int shift, int64_t *counts) {          \
        uint32_t even[DIGITS] = {0}, odd[DIGITS] = {0};                                        \
        for (int64_t i = 1; i < n; i += 2) {                                                   \
            even[keys[i - 1] >> shift & (DIGITS - 1)]++;                                       \
            odd[keys[i] >> shift & (DIGITS - 1)]++;                                            \
        }                                                                                      \
        if (n % 2) even[keys[n - 1] >> shift & (DIGITS - 1)]++;                                \
        for (int digit = 0; digit < DIGITS; digit++) counts[digit] = even[digit] + odd[digit]; \
    }                                                                                          \
    static void deal_##Key(const Key *keys, int64_t n, int shift, const int64_t *places,       \
                           void *to) {                                                         \
        __typeof__(Key) *next[DIGITS];                                                         \
        for (int digit = 0; digit < DIGITS; digit++) next[digit] = (Key *)to + places[digit];  \
        for (int64_t i = 0; i < n; i++) *next[keys[i] >> shift & (DIGITS - 1)]++ = keys[i];    \
    }
DEFINE_FOR(uint32_t)
DEFINE_FOR(uint64_t)

// ---- One chunk, numbered through all the rows ----

static const void *keys_in(const pass *p, int64_t chunk, int64_t *count) {
    const sort_job *job = p->job;
    int64_t row = chunk / job->chunks, first = chunk % job->chunks * CHUNK;
    *count = min64(job->n - first, CHUNK);
    return (const char *)p->from + (row * job->n + first) * job->bytes;
}

static void count_chunk(const pass *p, int64_t chunk, int64_t *counts) {
    int64_t n;
    const void *keys = keys_in(p, chunk, &n);
    if (p->job->bytes == 8)
        count_uint64_t(keys, n, p->shift, counts);
    else
        count_uint32_t(keys, n, p->shift, counts);
}

static void deal_chunk(const pass *p, int64_t chunk, const int64_t *places) {
    int64_t n;
    const void *keys = keys_in(p, chunk, &n);
    if (p->job->bytes == 8)
        deal_uint64_t(keys, n, p->shift, places, p->to);
    else
        deal_uint32_t(keys, n, p->shift, places, p->to);
}

// ---- Passes ----

static void counts_to_places(const sort_job *job, int64_t row, int64_t (*counts)[DIGITS]) {
    int64_t place = row * job->n;
    for (int digit = 0; digit < DIGITS; digit++) {
        for (int64_t chunk = 0; chunk < job->chunks; chunk++) {
            int64_t count = counts[chunk][digit];
            counts[chunk][digit] = place;
            place += count;
        }
    }
}

static pass next_pass(pass p) {
    return (pass){p.job, p.to, p.from, p.places, p.shift + DIGIT_BITS};
}

static void sort_short_rows(void *context, int64_t first, int64_t last, UNUSED int worker) {
    int64_t places[DIGITS];
    for (int64_t row = first; row < last; row++) {
        for (pass p = *(pass *)context; p.shift < p.job->high; p = next_pass(p)) {
            count_chunk(&p, row, places);
            counts_to_places(p.job, row, &places);
            deal_chunk(&p, row, places);
        }
    }
}

static void count_chunks(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const pass *p = context;
    for (int64_t chunk = first; chunk < last; chunk++) count_chunk(p, chunk, p->places[chunk]);
}

static void deal_chunks(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const pass *p = context;
    for (int64_t chunk = first; chunk < last; chunk++) deal_chunk(p, chunk, p->places[chunk]);
}

static tp_status run_sort(UNUSED void *queue, void *const *at, const void *scalars) {
    const sort_job *job = scalars;
    pass p = {job, at[0], at[1], at[2], job->low};
    if (job->chunks == 1)
        return parallel_for_interruptibly(job->rows, CHUNK / job->n, sort_short_rows, &p);
    for (; p.shift < job->high; p = next_pass(p)) {
        TRY(parallel_for_interruptibly(job->rows * job->chunks, 1, count_chunks, &p));
        for (int64_t row = 0; row < job->rows; row++)
            counts_to_places(job, row, p.places + row * job->chunks);
        TRY(parallel_for_interruptibly(job->rows * job->chunks, 1, deal_chunks, &p));
    }
    return TP_OK;
}

tp_array *cpu_radix_sort(tp_array *keys, tp_array *spare, int low, int high) {
    if (!keys || !spare) return NULL;
    int64_t rows = keys->shape[0], n = keys->shape[1];
    sort_job job = {rows, n, ceil_div64(n, CHUNK), dtype_bytes(dtype_of(keys)), low, high};
    tp_array *arrays[] = {keys, spare, NULL};
    if (job.chunks > 1) {
        arrays[2] = tp_empty(device_of(keys), TP_I64, 2, (int64_t[]){rows * job.chunks, DIGITS});
        if (!arrays[2]) return NULL;
    }
    if (call_on_arrays("radix_sort", run_sort, &job, sizeof job, 2 + (job.chunks > 1), arrays, ~0u))
        return NULL;
    return ceil_div64(high - low, DIGIT_BITS) % 2 ? spare : keys;
}
