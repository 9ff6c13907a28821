// The work of cpu_fft.c on vectors of WIDTH lanes of the type T, with those ending each name.

#define OWN(name) PASTE(PASTE(name##_, T), WIDTH)
#define FUNCTION TARGET static
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#define vector OWN(vector)
#define pair OWN(pair)
typedef T vector __attribute__((vector_size(WIDTH * sizeof(T))));
typedef struct pair {
    vector re, im;
} pair;

#include "ops/tuned/cpu_fft_memory.inc"
#include "ops/tuned/cpu_fft_passes.inc"

// ---- Before and after the passes ----

// Where `order` is NULL, the values are in their own.
FUNCTION void OWN(multiply_all)(pair *values, const uint32_t *order, const pair *factors,
                                int64_t count) {
    for (int64_t k = 0; k < count; k++) {
        pair *v = values + (order ? order[k] : k);
        *v = OWN(times)(*v, factors[k]);
    }
}

// The two ends of a half spectrum, whose parts have been exchanged.
FUNCTION void OWN(mend_ends)(const fft_step *s, pair *values, const column *columns, int lanes) {
    for (int lane = 0; lane < lanes; lane++) {
        for (int end = 0; end <= (s->nyquist > 0); end++) {
            int64_t past = end * s->nyquist - columns[lane].m;
            if (past < 0 || past % s->rest) continue;
            pair *v = values + past / s->rest;
            v->re[lane] = 0;
            if (s->method != FFT_HALVED) v->im[lane] /= 2;
        }
    }
}

// As `tangled` in fft.tile, for frequencies k and h - k together. The parts have been exchanged.
FUNCTION void OWN(tangle)(pair *values, int64_t h, const T *halves) {
    for (int64_t k = 0; 2 * k <= h; k++) {
        pair a = OWN(swapped)(values[k]), b = OWN(swapped)(values[h - k]);
        pair even = {a.re + b.re, a.im - b.im}, odd = {a.re - b.re, a.im + b.im};
        odd = OWN(times)(odd, OWN(swapped)(OWN(spread)(halves + 2 * k)));
        values[h - k] = (pair){odd.im - even.im, even.re - odd.re};
        values[k] = OWN(swapped)(OWN(plus)(even, odd));
    }
}

// Likewise, as `untangled`.
FUNCTION void OWN(untangle)(pair *values, const uint32_t *order, int64_t h, const T *halves) {
    pair first = values[0];
    values[0] = (pair){first.re + first.im, {0}};
    values[h] = (pair){first.re - first.im, {0}};
    for (int64_t k = 1; 2 * k <= h; k++) {
        pair a = OWN(scaled)(values[order[k]], 0.5f), b = OWN(scaled)(values[order[h - k]], 0.5f);
        pair even = {a.re + b.re, a.im - b.im}, odd = {a.im + b.im, b.re - a.re};
        odd = OWN(times)(odd, OWN(spread)(halves + 2 * k));
        values[order[h - k]] = (pair){even.re - odd.re, odd.im - even.im};
        values[order[k]] = OWN(plus)(even, odd);
    }
}

// The result is in `spare`.
FUNCTION void OWN(convolve)(const fft_run *run, pair *values, pair *spare) {
    const fft_step *s = &run->job->step;
    const T *chirp = run->at[BOUND_TABLES + FFT_BEFORE],
            *filter = run->at[BOUND_TABLES + FFT_FILTER];
    for (int64_t j = 0; j < s->length; j++)
        values[j] = OWN(times)(values[j], OWN(spread)(chirp + 2 * j));
    OWN(transform)(run, values);
    for (int64_t k = 0; k < s->points; k++)
        spare[k] = OWN(swapped)(OWN(times)(values[run->order[k]], OWN(spread)(filter + 2 * k)));
    OWN(transform)(run, spare);
    for (int64_t k = 0; k < s->length; k++) {
        pair *v = spare + run->order[k];
        *v = OWN(times)(OWN(swapped)(*v), OWN(spread)(chirp + 2 * k));
    }
}

// ---- Strips ----

// Reads what a table has for each of some columns, and returns how many values that is.
FUNCTION int64_t OWN(read_table)(const fft_run *run, fft_table which, const column *columns,
                                 int lanes, int64_t extent, course c, pair *to) {
    strip s = {0};
    place_strip(&s, columns, lanes, WIDTH, side_of_table(extent), c);
    OWN(read)(run->at[BOUND_TABLES + which], &s, false, (vector *)to, s.longest);
    return s.longest;
}

FUNCTION void OWN(twiddle)(const fft_run *run, const column *columns, int lanes, pair *values,
                           pair *spare) {
    const fft_step *s = &run->job->step;
    int64_t size = run->job->fine, count = ceil_div64(s->length, size);
    pair *fine = spare, *coarse = spare + size;
    OWN(read_table)(run, FFT_FINE, columns, lanes, INT64_MAX, (course){1, 0, s->rest, size}, fine);
    OWN(read_table)
    (run, FFT_COARSE, columns, lanes, INT64_MAX, (course){1, 0, s->rest, count}, coarse);
    OWN(multiply_all)(values, run->order + 1, fine + 1, size - 1);
    for (int64_t first = size; first < s->length; first += size) {
        pair factor = *++coarse;
        for (int64_t k = first; k < min64(first + size, s->length); k++) {
            pair *v = values + run->order[k];
            *v = OWN(times)(*v, OWN(times)(factor, fine[k - first]));
        }
    }
}

FUNCTION void OWN(take_strip)(const fft_run *run, const column *columns, int lanes, pair *values) {
    const fft_job *job = run->job;
    const fft_step *s = &job->step;
    void *const *tables = run->at + BOUND_TABLES;
    pair *spare = values + s->points + 2;
    course from = course_of_x(s), to = course_of_y(s);
    strip place = {0};
    place_strip(&place, columns, lanes, WIDTH, job->x, from);
    OWN(read)(run->at[BOUND_X], &place, s->sign > 0, (vector *)values, from.count);
    if (s->from == FFT_HALF_SPECTRUM) OWN(mend_ends)(s, values, columns, lanes);
    if (s->method == FFT_CONVOLVED) {
        OWN(convolve)(run, values, spare);
        values = spare;
    } else if (s->method == FFT_HALVED) {
        if (s->sign > 0) OWN(tangle)(values, s->points, tables[FFT_HALVES]);
        OWN(transform)(run, values);
        if (s->sign < 0) OWN(untangle)(values, run->order, s->points, tables[FFT_HALVES]);
    } else {
        if (tables[FFT_BEFORE]) {
            int64_t count =
                OWN(read_table)(run, FFT_BEFORE, columns, lanes, job->x.extent, from, spare);
            OWN(multiply_all)(values, NULL, spare, count);
        }
        OWN(transform)(run, values);
        if (s->rest > 1) OWN(twiddle)(run, columns, lanes, values, spare);
        if (tables[FFT_AFTER]) {
            int64_t count =
                OWN(read_table)(run, FFT_AFTER, columns, lanes, job->y.extent, to, spare);
            OWN(multiply_all)(values, run->order, spare, count);
        }
    }
    place_strip(&place, columns, lanes, WIDTH, job->y, to);
    OWN(write)(run->at[BOUND_Y], &place, s->sign > 0, (T)s->scale, (vector *)values, run->order);
}

static void OWN(take_strips)(void *context, int64_t first, int64_t last, int worker) {
    const fft_run *run = context;
    const fft_job *job = run->job;
    void *buffers = run->buffers + job->worker_bytes * (size_t)worker;
    column next = column_at(job, first * WIDTH), columns[WIDTH];
    for (int64_t number = first; number < last; number++) {
        int lanes = (int)min64(job->columns - number * WIDTH, WIDTH);
        for (int lane = 0; lane < WIDTH; lane++) {
            columns[lane] = next;
            advance(job, &next);
        }
        OWN(take_strip)(run, columns, lanes, buffers);
    }
}

#undef OWN
#undef FUNCTION
#undef INLINE
#undef UNROLLED
#undef vector
#undef pair
#undef T
#undef WIDTH
