// Samples of a population, with or without chances and replacement.
#include "ops/ops.h"

#include <inttypes.h>
#include <math.h>
#include <tinplate/random.h>

// A few different members of a larger population are drawn without putting it all in order.
enum { LARGE_POPULATION = 1 << 24, FEW_IN = 16 };

// Chances become whole multiples of 1 / CERTAIN. Their running sum is then exact on every device,
// and stands still at a chance of zero.
static const double CERTAIN = 0x1p62;

typedef struct sampling {
    tp_generator *generator;
    tp_device *device;
    int64_t population, count;
} sampling;

static tp_array *integers_below(const sampling *s, int64_t end, int64_t count) {
    return tp_random_integers(s->generator, s->device, TP_I64, 1, &count, tp_int(0),
                              tp_int(end - 1));
}

static tp_array *first_of(tp_array *x, int64_t count) {
    return tp_copy(tp_slice(x, 0, 0, count, 1));
}

// ---- Equal chances ----

// Draws with replacement, and keeps each member's first appearance.
static tp_array *without_repeats(const sampling *s) {
    for (;;) {
        tp_array *drawn = integers_below(s, s->population, 2 * s->count), *firsts;
        if (!tp_unique(drawn, &(tp_unique_options){.indices = &firsts})) return NULL;
        if (firsts->size >= s->count)
            return take_within(drawn, first_of(tp_sort(firsts, 0, false), s->count), 0);
    }
}

static tp_array *equally(const sampling *s, bool distinct) {
    if (!distinct || !s->count) return integers_below(s, s->population, s->count);
    if (s->population > LARGE_POPULATION && s->count <= s->population / FEW_IN)
        return without_repeats(s);
    return first_of(tp_random_permutation(s->generator, s->device, s->population), s->count);
}

// ---- Given chances ----

// How far their sum may be from 1: the square root of the type's epsilon, as in NumPy.
static double tolerance_for(tp_dtype dtype) {
    return sqrt(ldexp(1, 1 - dtype_precision(is_float(dtype) ? dtype : TP_F64)));
}

// Checks the chances, and gives their sum in units. It waits for their device.
static tp_status add_up(tp_array *chances, tp_array *units, double tolerance, int64_t *total) {
    tp_array *fits = tp_less(tp_sum(chances, NULL), tp_float(1.5));
    tp_array *sum = tp_where(fits, tp_sum(units, NULL), tp_int(0));
    tp_array *sound = tp_all(tp_greater_equal(chances, tp_int(0)), NULL);
    TRY(tp_item_int(tp_where(sound, sum, tp_int(-1)), total));
    if (*total < 0) return FAIL(TP_ERROR_VALUE, "choice: a chance is negative or NaN");
    if (fabs((double)*total / CERTAIN - 1) <= tolerance) return TP_OK;
    return FAIL(TP_ERROR_VALUE, "choice: the chances must add up to 1, to within %.1e", tolerance);
}

// Exponential times. They come from 63 bits, so that even the shortest of very many differ.
static tp_array *waiting_times(const sampling *s, tp_dtype dtype) {
    tp_array *whole = tp_astype(integers_below(s, INT64_MAX, s->population), dtype);
    tp_array *fraction = tp_multiply(tp_add(whole, tp_float(0.5)), tp_float(0x1p-63));
    tp_array *below_one = tp_float(dtype == TP_F64 ? 1 - 0x1p-53 : 1 - 0x1p-24);
    return tp_negative(tp_log1p(tp_negative(tp_minimum(fraction, below_one))));
}

// Each member waits at the rate of its chance, and the first to finish are taken. As logarithms,
// the times are finite for the least of chances.
static tp_array *by_race(const sampling *s, tp_array *chances) {
    tp_dtype dtype = default_on(s->device, TP_F64);
    tp_array *logarithms = as_dtype(tp_log(chances), default_on(s->device, dtype_of(chances)));
    int64_t possible;
    if (tp_item_int(tp_count_nonzero(tp_isfinite(logarithms), NULL), &possible)) return NULL;
    if (possible < s->count)
        return FAIL_NULL(TP_ERROR_VALUE,
                         "choice: cannot take %" PRId64 " different samples when only %" PRId64
                         " have a chance",
                         s->count, possible);
    tp_array *times = tp_subtract(tp_log(waiting_times(s, dtype)), moved_to(s->device, logarithms));
    return first_of(tp_argsort(times, 0, false), s->count);
}

static tp_array *by_chances(const sampling *s, tp_array *given, bool distinct) {
    if (given->paired) return FAIL_NULL(TP_ERROR_TYPE, "choice: the chances must be real");
    if (given->rank != 1 || given->size != s->population)
        return FAIL_NULL(TP_ERROR_VALUE, "choice: there must be %" PRId64 " chances, not %s",
                         s->population, shape_text_of(given).chars);
    tp_array *chances = as_dtype(given, floating_on(device_of(given), dtype_of(given)));
    tp_array *units = tp_astype(tp_multiply(chances, tp_float(CERTAIN)), TP_I64);
    int64_t total;
    if (!units || add_up(chances, units, tolerance_for(dtype_of(given)), &total)) return NULL;
    if (distinct) return by_race(s, chances);
    tp_array *ends = tp_cumulative_sum(moved_to(s->device, units), 0, NULL);
    return tp_searchsorted(ends, integers_below(s, total, s->count), true);
}

tp_array *tp_random_choice(tp_generator *generator, tp_device *device, int rank,
                           const int64_t *shape, int64_t population, tp_array *chances,
                           bool distinct) {
    if (!device || !chances || check_shape(TP_I64, rank, shape)) return failure_null();
    sampling s = {generator, device, population, product(rank, shape)};
    if (s.count && population < 1)
        return FAIL_NULL(TP_ERROR_VALUE, "choice: there is nothing to choose from");
    if (distinct && s.count > population)
        return FAIL_NULL(TP_ERROR_VALUE,
                         "choice: cannot take %" PRId64 " different samples from %" PRId64, s.count,
                         population);
    RETURN_SCOPED(tp_reshape(
        chances->weak ? equally(&s, distinct) : by_chances(&s, chances, distinct), rank, shape));
}
