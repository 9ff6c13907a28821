// The draws that all other distributions are made from. kernels/rejection.tile has those that loop.
#include "ops/call/library.h"
#include "ops/random/sampler.h"

// As the kernel numbers them.
typedef enum rejection { GAMMA, VONMISES, ZIPF, POISSON, BINOMIAL, HYPERGEOMETRIC } rejection;

// A tile tries again until its last element succeeds, so it is the shortest that is vectorised. On
// a GPU each thread goes its own way.
enum { CPU_TILE = 64 };
// A GPU's thread takes several elements in turn, once there are threads enough to fill the device.
enum { MANY_THREADS = 1 << 18, MOST_IN_TURN = 16 };

static int64_t programs_for(const tp_device *device, int64_t tiles, bool alike) {
    if (!alike || is_cpu(device)) return tiles;
    return min64(tiles, max64(MANY_THREADS, ceil_div64(tiles, MOST_IN_TURN)));
}

static tp_array *by_rejection(const sampler *s, rejection kind, tp_dtype dtype, tp_array *first,
                              tp_array *second, tp_array *third) {
    tp_array *p[] = {first, second, third};
    bool alike = true;
    for (int i = 0; i < COUNT(p); i++) {
        if (!p[i]) return failure_null();
        alike &= p[i]->size == 1;
    }
    for (int i = 0; i < COUNT(p); i++) {
        if (i && p[i] == first) {
            p[i] = p[0];
            continue;
        }
        p[i] = placed(s, p[i]);
        p[i] = flattened(alike ? p[i] : tp_broadcast_to(p[i], s->rank, s->shape));
    }
    int64_t size = product(s->rank, s->shape);
    stream from;
    if (take_stream(s->generator, s->device, size, &from)) return NULL;
    tp_array *words = from.arrays[0] ? tp_stack(2, from.arrays, 0) : p[0];
    int64_t tile = is_cpu(s->device) && size > 1 ? CPU_TILE : 1;
    tp_array *y = RESULT_OF(by_rejection, TENSOR(p[0]), TENSOR(p[1]), TENSOR(p[2]), TENSOR(words),
                            NAMED(programs, programs_for(s->device, ceil_div64(size, tile), alike)),
                            tp_arg_uint("seed", from.seed), tp_arg_uint("position", from.position),
                            NAMED(HAS_WORDS, from.arrays[0] != NULL), tp_arg_dtype("R", dtype),
                            NAMED(KIND, kind), NAMED(ALIKE, alike), NAMED(B, tile), NAMED(n, size));
    return tp_reshape(y, s->rank, s->shape);
}

// ---- Reals ----

tp_array *open_uniform(const sampler *s) {
    return tp_maximum(tp_random_uniform(s->generator, s->device, s->work, s->rank, s->shape),
                      tp_float(s->work == TP_F64 ? 0x1p-53 : 0x1p-25));
}

tp_array *unit_normal(const sampler *s) {
    return tp_random_normal(s->generator, s->device, s->work, s->rank, s->shape);
}

tp_array *unit_exponential(const sampler *s) { return tp_negative(tp_log(open_uniform(s))); }

static tp_array *gamma_from_one_up(const sampler *s, tp_array *shape) {
    return by_rejection(s, GAMMA, s->work, shape, shape, shape);
}

// A shape below 1 is raised by 1, and the draw is then scaled by a uniform one to the 1 / shape.
tp_array *unit_gamma(sampler *s, tp_array *shape, tp_array *least) {
    if (shape == least && !ever(s, tp_not_equal(shape, tp_int(1)))) return unit_exponential(s);
    if (!ever(s, tp_less(least, tp_int(1)))) return gamma_from_one_up(s, shape);
    tp_array *raised = gamma_from_one_up(s, tp_add(shape, tp_int(1)));
    return tp_multiply(raised, tp_exp(tp_divide(tp_log(open_uniform(s)), placed(s, shape))));
}

tp_array *log_unit_gamma(const sampler *s, tp_array *shape) {
    tp_array *raised = gamma_from_one_up(s, tp_add(shape, tp_int(1)));
    shape = tp_maximum(placed(s, shape), tp_float(s->work == TP_F64 ? 1e-306 : 1e-36));
    return tp_subtract(tp_log(raised), tp_divide(unit_exponential(s), shape));
}

tp_array *vonmises_angle(const sampler *s, tp_array *kappa) {
    kappa = tp_minimum(placed(s, kappa), tp_float(s->work == TP_F64 ? 1e300 : 1e36));
    tp_array *tangent = by_rejection(s, VONMISES, s->work, kappa, kappa, kappa);
    return tp_multiply(tp_atan2(tangent, tp_int(1)), tp_int(2));
}

// ---- Counts ----

tp_array *zipf_count(const sampler *s, tp_array *exponent) {
    tp_array *power = tp_minimum(tp_subtract(exponent, tp_int(1)), tp_int(1024));
    return by_rejection(s, ZIPF, TP_I64, power, power, power);
}

tp_array *poisson_count(const sampler *s, tp_array *mean, tp_dtype dtype) {
    double most = s->work == TP_F64 ? MOST_POISSON_MEAN : 0x1p63 - 0x1p39; // the last f32 below it
    if (dtype == TP_I64) mean = tp_minimum(mean, tp_float(most));
    return by_rejection(s, POISSON, dtype, mean, mean, mean);
}

// The kernel counts the rarer kind.
static tp_array *of_good(const sampler *s, tp_array *rarer, tp_array *good, tp_array *bad,
                         tp_array *total) {
    return tp_where(placed_as(s, tp_greater(good, bad), TP_BOOL), tp_subtract(total, rarer), rarer);
}

tp_array *binomial_count(const sampler *s, tp_array *good, tp_array *bad, tp_array *total) {
    tp_array *least = tp_minimum(good, bad);
    tp_array *chance = tp_where(least, tp_divide(least, tp_add(good, bad)), tp_int(0));
    total = placed_as(s, total, TP_I64);
    return of_good(s, by_rejection(s, BINOMIAL, TP_I64, total, chance, total), good, bad, total);
}

// It also counts among those that are left, if they are fewer than those that are taken.
tp_array *hypergeometric_count(const sampler *s, tp_array *good, tp_array *bad, tp_array *total) {
    good = placed_as(s, good, TP_I64);
    bad = placed_as(s, bad, TP_I64);
    total = placed_as(s, total, TP_I64);
    tp_array *fewer = tp_minimum(good, bad), *left = tp_subtract(tp_add(good, bad), total);
    tp_array *found = by_rejection(s, HYPERGEOMETRIC, TP_I64, fewer, tp_maximum(good, bad),
                                   tp_minimum(total, left));
    found = tp_where(tp_less(left, total), tp_subtract(fewer, found), found);
    return of_good(s, found, good, bad, total);
}
