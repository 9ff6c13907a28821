// Chooses a kernel's radices, threads and columns, by trying all that fit.
#include "ops/fft/kernel.h"

#include <math.h>

// The compiler would give a smaller group this many threads anyway.
enum { LEAST_THREADS = 128 };

typedef struct search {
    fft_plan tried, best;
    double least_cost;
} search;

// Of all the prime radices, 11 leaves the most of a thread's room empty.
int64_t most_points(int64_t capacity, int64_t points) {
    return points == next_pow2(points) ? capacity : capacity * 11 / MOST_HELD;
}

// Or 0, if not even one fits.
static int most_columns(const fft_plan *p) {
    int columns = p->threads * MOST_HELD;
    for (int i = 0; i < p->passes; i++) {
        int radix = p->radices[i], butterflies = p->class.points / radix;
        int fitting = p->threads * (MOST_HELD / radix) / butterflies;
        if (p->class.is_brief && fitting) fitting = (int)max64(p->threads / butterflies, 1);
        columns = (int)min64(columns, fitting);
    }
    bool goes_across = p->class.reads_across || p->class.writes_across;
    return goes_across ? (int)next_pow2(columns + 1) / 2 : columns;
}

// How many neighbours in memory a pass reads or writes together.
static int run_length(const fft_plan *p, bool across, int radix) {
    return across ? p->columns : p->class.points / radix;
}

// The time for each value, in no unit. Each slot has its own indices. A larger group waits longer
// at its barriers, and short runs waste the memory's time.
static double cost_of(const fft_plan *p) {
    double work = 0;
    for (int i = 0; i < p->passes; i++) work += slots_for(p, p->radices[i]) * (p->radices[i] + 1);
    if (p->class.is_brief) return work;
    double idleness = (double)p->threads / (p->columns * p->class.points);
    double waits = 1 + p->threads / 4096.0;
    int first = run_length(p, p->class.reads_across, p->radices[0]);
    int last = run_length(p, p->class.writes_across, p->radices[p->passes - 1]);
    return work * idleness * waits * (1 + 1.0 / first + 2.0 / last);
}

static void try_groups(search *s) {
    fft_plan *p = &s->tried;
    int most = p->class.capacity / MOST_HELD;
    for (p->threads = (int)min64(LEAST_THREADS, most); p->threads <= most; p->threads *= 2) {
        p->columns = most_columns(p);
        if (!p->columns || cost_of(p) >= s->least_cost) continue;
        s->least_cost = cost_of(p);
        s->best = *p;
    }
}

static void try_radices(search *s, int left, int largest) {
    fft_plan *p = &s->tried;
    if (left == 1 && p->passes) {
        try_groups(s);
        return;
    }
    for (int radix = largest; radix >= min64(left, 2) && p->passes < MOST_PASSES; radix--) {
        if (left % radix) continue;
        p->radices[p->passes++] = radix;
        try_radices(s, left / radix, radix);
        p->passes--;
    }
}

fft_plan plan_step(const fft_class *class) {
    search s = {.tried.class = *class, .least_cost = INFINITY};
    try_radices(&s, class->points, MOST_HELD);
    return s.best;
}
