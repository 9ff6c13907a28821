// Steps of Fourier transforms on the CPU, which ops/fft/fft.h describes. The tile kernel for a step
// takes eight times as long here, after seconds in the C compiler for each length.
//
// A thread takes a *strip* of columns, one in each lane of its vectors, so the arithmetic is that
// of a single transform and no lane meets another. Reading a strip transposes or unzips it into a
// buffer. The passes work there in place, by decimation in frequency, which leaves frequency k at
// order[k]. Writing picks each from there. The build lets the compiler fuse multiplies
// and adds in this file, which saves roundings.
#include "base/settings.h"
#include "base/threads.h"
#include "ops/fft/fft.h"
#include "ops/tuned/tuned.h"

// A pass takes time in proportion to its radix. Beyond this prime, a convolution is faster.
enum { MOST_RADIX = 61, MOST_PASSES = 16, MOST_LANES = 16 };
// The bytes of a complex value in each lane of the widest vectors.
enum { WIDEST_PAIR = 128 };
// A block of this many bytes goes through all of its passes at once, in the nearest cache.
enum { NEAR_BYTES = 16 << 10 };
// The least elements for one thread's piece of the work.
enum { GRAIN = 1 << 14 };

// 1 - sin(2 pi / 3), which loses less in rounding than the sine does.
static const double SINE_DEFICIT = 0.13397459621556135324;

enum { BOUND_X, BOUND_Y, BOUND_ROOM, BOUND_TABLES, BOUND_COUNT = BOUND_TABLES + FFT_TABLE_COUNT };

// How some memory holds x[outer, extent, inner]. The strides count reals.
typedef struct side {
    int64_t outer, along, inner, extent;
    int64_t part; // from a real part to its imaginary one
    bool is_real; // so there is none
} side;

typedef struct fft_job {
    fft_step step; // without its arrays
    side x, y;
    int64_t inner, columns;
    int64_t fine;       // twiddles
    size_t order_bytes; // the room starts with the order. Each worker's buffers follow
    size_t worker_bytes;
    bool is_double, is_shared;
    uint8_t radices[MOST_PASSES + 1]; // which end in 0
} fft_job;

typedef struct column {
    int64_t o, m, d, i;
} column;

// Element j of a lane is at its offset plus j steps, if j is below its count.
typedef struct strip {
    int64_t offsets[MOST_LANES], counts[MOST_LANES];
    int64_t step, part;
    int64_t common, longest; // the least count and the greatest
    int lanes;               // that are in use. The others repeat the first
    int spacing;             // 1 or 2, if all lanes are in use and are neighbours; or else 0
    bool is_real;
} strip;

// What the strips of one call share.
typedef struct fft_run {
    const fft_job *job;
    void *const *at;
    uint32_t *order;
    char *buffers;
} fft_run;

// ---- Where a strip is ----

static column column_at(const fft_job *job, int64_t number) {
    int64_t row = number / job->inner, group = row / job->step.done;
    return (column){group / job->step.rest, group % job->step.rest, row % job->step.done,
                    number % job->inner};
}

static void advance(const fft_job *job, column *c) {
    if (++c->i < job->inner) return;
    c->i = 0;
    if (++c->d < job->step.done) return;
    c->d = 0;
    if (++c->m < job->step.rest) return;
    c->m = 0;
    c->o++;
}

// Positions along the axis: that of a column's element 0, and the gap between its elements.
typedef struct course {
    int64_t per_m, per_d, gap, count;
} course;

static course course_of_x(const fft_step *s) {
    int64_t count = s->points + (s->method == FFT_HALVED);
    return (course){s->done, 1, s->done * s->rest, count};
}

static course course_of_y(const fft_step *s) {
    int64_t count = s->points + (s->method == FFT_HALVED);
    return (course){s->done * s->length, 1, s->done, count};
}

static side side_of_table(int64_t extent) {
    return (side){.along = 2, .extent = extent, .part = 1};
}

static void place_strip(strip *s, const column *columns, int lanes, int width, side in, course c) {
    s->step = c.gap * in.along;
    s->part = in.part;
    s->is_real = in.is_real;
    s->lanes = lanes;
    s->spacing = in.part == 1 ? 2 : 1;
    s->common = c.count;
    s->longest = 0;
    for (int lane = 0; lane < width; lane++) {
        const column *own = &columns[lane < lanes ? lane : 0];
        int64_t first = own->m * c.per_m + own->d * c.per_d, left = max64(in.extent - first, 0);
        int64_t count = c.gap == 1 ? min64(left, c.count) : c.count;
        if ((count - 1) * c.gap >= left) count = ceil_div64(left, c.gap);
        s->offsets[lane] = own->o * in.outer + first * in.along + own->i * in.inner;
        s->counts[lane] = count;
        s->common = min64(s->common, count);
        s->longest = max64(s->longest, count);
        if (s->offsets[lane] != s->offsets[0] + (int64_t)lane * s->spacing) s->spacing = 0;
    }
}

// Each element follows the one before, with its parts.
static bool runs_along(const strip *s) {
    return s->is_real ? s->step == 1 : s->step == 2 && s->part == 1;
}

// ---- The work, for each type and width ----

typedef int32_t integer_float;
typedef int64_t integer_double;

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define LANES_2(f) f(0), f(1)
#define LANES_4(f) LANES_2(f), f(2), f(3)
#define LANES_8(f) LANES_4(f), f(4), f(5), f(6), f(7)
#define LANES_16(f) LANES_8(f), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)

#define TARGET
#define T float
#define WIDTH 4
#include "ops/tuned/cpu_fft_strips.inc"
#define T double
#define WIDTH 2
#include "ops/tuned/cpu_fft_strips.inc"
#undef TARGET

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#define T float
#define WIDTH 8
#include "ops/tuned/cpu_fft_strips.inc"
#define T double
#define WIDTH 4
#include "ops/tuned/cpu_fft_strips.inc"
#undef TARGET

#define TARGET __attribute__((target("avx512f,fma")))
#define T float
#define WIDTH 16
#include "ops/tuned/cpu_fft_strips.inc"
#define T double
#define WIDTH 8
#include "ops/tuned/cpu_fft_strips.inc"
#undef TARGET
#endif

typedef struct version {
    parallel_job *take_strips;
    int width;
} version;

// Few columns take narrower vectors, whose strips need less of the cache.
static version version_for(const fft_job *job) {
    static const version plain[] = {{take_strips_float4, 4}, {take_strips_double2, 2}};
#ifdef __x86_64__
    static const version wide[] = {{take_strips_float8, 8}, {take_strips_double4, 4}},
                         widest[] = {{take_strips_float16, 16}, {take_strips_double8, 8}};
    if (job->columns > wide[job->is_double].width && __builtin_cpu_supports("avx512f"))
        return widest[job->is_double];
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return wide[job->is_double];
#endif
    return plain[job->is_double];
}

// ---- Calling ----

// The first pass's digit of a frequency is its lowest, and chooses the largest block.
static void find_order(const fft_job *job, uint32_t *order) {
    uint32_t known = 1, block = (uint32_t)job->step.points;
    order[0] = 0;
    for (const uint8_t *radix = job->radices; *radix; known *= *radix++) {
        block /= *radix;
        for (uint32_t digit = 1; digit < *radix; digit++)
            for (uint32_t k = 0; k < known; k++)
                order[digit * known + k] = order[k] + digit * block;
    }
    order[known] = known;
}

static tp_status run_step(UNUSED void *queue, void *const *at, const void *scalars) {
    const fft_job *job = scalars;
    char *room = at[BOUND_ROOM];
    room += -(uintptr_t)room % CACHE_LINE;
    fft_run run = {job, at, (uint32_t *)room, room + job->order_bytes};
    find_order(job, run.order);
    version v = version_for(job);
    int64_t strips = ceil_div64(job->columns, v.width);
    if (job->is_shared)
        return parallel_for_interruptibly(strips, ceil_div64(GRAIN, job->step.points * v.width),
                                          v.take_strips, &run);
    v.take_strips(&run, 0, strips, 0);
    return TP_OK;
}

// The last pass needs no twiddles, so an 8 is best there.
static void choose_radices(int64_t n, uint8_t *radices) {
    int twos = __builtin_ctzll((uint64_t)n);
    n >>= twos;
    for (uint8_t radix = 3; n > 1; radix += 2)
        for (; n % radix == 0; n /= radix) *radices++ = radix;
    if (twos == 1) *radices++ = 2;
    for (; twos > 1 && twos % 3; twos -= 2) *radices++ = 4;
    for (; twos > 1; twos -= 3) *radices++ = 8;
}

// With `in_pairs`, reals along the middle axis count as complex numbers.
static side side_of(const tp_array *x, bool in_pairs) {
    const int64_t *s = x->strides;
    if (x->paired) return (side){2 * s[0], 2 * s[1], 2 * s[2], x->shape[1], 1, false};
    if (in_pairs) return (side){s[0], 2 * s[1], s[2], x->shape[1] / 2, s[1], false};
    return (side){s[0], s[1], s[2], x->shape[1], 0, true};
}

static tp_status take(fft_step *s) {
    tp_array *x = s->x;
    fft_job job = {.step = *s,
                   .x = side_of(x, s->method == FFT_HALVED),
                   .y = side_of(s->y, s->method == FFT_HALVED),
                   .inner = x->shape[2],
                   .columns = x->shape[0] * x->shape[2] * s->done * s->rest,
                   .fine = (int64_t)1 << (ceil_log2((uint64_t)s->length) + 1) / 2,
                   .order_bytes = round_up(sizeof(uint32_t) * (size_t)(s->points + 1), CACHE_LINE),
                   .is_double = x->storage->dtype == TP_F64};
    job.step.x = job.step.y = NULL;
    memset(job.step.tables, 0, sizeof job.step.tables);
    job.is_shared = job.columns * s->points > GRAIN;
    bool has_spare = s->tables[FFT_BEFORE] || s->tables[FFT_AFTER] || s->rest > 1;
    job.worker_bytes = WIDEST_PAIR * (size_t)(s->points + 2) * (has_spare ? 2 : 1);
    choose_radices(s->points, job.radices);
    table_key roots = {TABLE_ROOTS, 1, s->points, s->points, 1};
    TRY(made(s->tables[FFT_ROOTS] = table_for(x, roots)));
    TRY(add_twiddles(s, job.fine));
    size_t workers = job.is_shared ? (size_t)settings()->threads : 1;
    int64_t room = (int64_t)(CACHE_LINE + job.order_bytes + workers * job.worker_bytes);
    tp_array *arrays[BOUND_COUNT] = {x, s->y, tp_empty(device_of(x), TP_U8, 1, &room)};
    TRY(made(arrays[BOUND_ROOM]));
    memcpy(arrays + BOUND_TABLES, s->tables, sizeof s->tables);
    return call_on_arrays("fft", run_step, &job, sizeof job, BOUND_COUNT, arrays,
                          1 << BOUND_Y | 1 << BOUND_ROOM);
}

// A strip should stay in a core's own cache, fill its lanes, and leave other threads some strips.
// A transform in several steps has many columns, but more passes over memory.
static int64_t most_alone(const tp_array *x, UNUSED int64_t points, fft_method method) {
    enum { MOST_POINTS = 8192, POINTS_A_COLUMN = 64, LEAST_POINTS = 128 };
    int64_t most =
        max64(min64(x->shape[0] * x->shape[2], MOST_POINTS) * POINTS_A_COLUMN, LEAST_POINTS);
    return min64(most, MOST_POINTS) * (method == FFT_CONVOLVED ? 2 : 1);
}

static int64_t most_in_turn(UNUSED const tp_array *x, UNUSED int64_t points) { return 4096; }

const fft_engine fft_by_vectors = {.largest_prime = MOST_RADIX,
                                   .most_alone = most_alone,
                                   .most_in_turn = most_in_turn,
                                   .works_in_place = true,
                                   .take = take};
