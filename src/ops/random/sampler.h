// What the distributions share.
//
// A call's parameters have a *home*, which is the CPU unless one is an array on another device.
// They are checked and prepared there, so numbers keep f64's digits and cost no wait. Only then are
// they *placed* on the device of the result.
//
// Two draws never stand in one expression, since C would leave their order to the compiler.
#ifndef TP_OPS_RANDOM_SAMPLER_H
#define TP_OPS_RANDOM_SAMPLER_H

#include "ops/ops.h"

#include <tinplate/random.h>

enum { MOST_PARAMETERS = 3 };

typedef struct sampler {
    const char *name;
    tp_generator *generator;
    tp_device *device;
    tp_dtype work; // f32 or f64
    int rank;
    int64_t shape[TP_MAX_RANK];
    bool failed; // in finding something out, which has set the error
} sampler;

// ---- draws.c ----

// Where a draw starts. A replay starts elsewhere, so a recorded call has the two as arrays too.
typedef struct stream {
    uint64_t seed, position;
    tp_array *arrays[2]; // of rank 0, or NULL
} stream;

// Moves a generator on by whole runs of blocks, and gives where it was. It needs an open scope.
tp_status take_stream(tp_generator *generator, tp_device *device, int64_t count, stream *s);

// ---- parameters.c ----

typedef enum domain {
    ANY_REAL,
    NOT_NEGATIVE,
    POSITIVE,
    ABOVE_ONE,
    CHANCE,
    CHANCE_ABOVE_ZERO,
    CHANCE_BELOW_ONE,
    SUCCESSES,
    POISSON_MEAN,
    TRIALS,
    MEMBERS,
} domain;

// A parameter that a distribution takes.
typedef struct wanted {
    const char *name; // NULL after the last
    domain domain;
} wanted;

// The most that leaves a Poisson count ten deviations within i64.
#define MOST_POISSON_MEAN 9.223372006484771e18

// Checks the arrays, and puts them in `at_home`, as i64 or as the home's default float.
tp_status take_parameters(sampler *s, const wanted *list, int count, tp_array *const *given,
                          tp_array **at_home);
// Whether a condition holds anywhere. It waits for the condition's device.
bool ever(sampler *s, tp_array *condition);
// The same, and if so the call fails with this reason.
bool refused(sampler *s, tp_array *condition, const char *reason);
tp_array *placed_as(const sampler *s, tp_array *x, tp_dtype dtype);
static inline tp_array *placed(const sampler *s, tp_array *x) { return placed_as(s, x, s->work); }

// ---- standard.c. These give the sampler's shape, and take parameters from either place. ----

tp_array *open_uniform(const sampler *s); // never 0 or 1
tp_array *unit_normal(const sampler *s);
tp_array *unit_exponential(const sampler *s); // never 0

// `least` is at home, and is nowhere above the shape.
tp_array *unit_gamma(sampler *s, tp_array *shape, tp_array *least);
// Its logarithm, which is finite where a small shape makes it underflow.
tp_array *log_unit_gamma(const sampler *s, tp_array *shape);

tp_array *vonmises_angle(const sampler *s, tp_array *kappa);
tp_array *zipf_count(const sampler *s, tp_array *exponent);
tp_array *poisson_count(const sampler *s, tp_array *mean, tp_dtype dtype);

// How many of `total` are good: with replacement, by weights; and without, by counts.
typedef tp_array *sharing(const sampler *s, tp_array *good, tp_array *bad, tp_array *total);
sharing binomial_count, hypergeometric_count;

// ---- vectors.c ----

// A distribution takes its parameters at home, and gives floats of the working type, or i64.
typedef tp_array *distribution(sampler *s, tp_array *const *p);
distribution dirichlet, multinomial, multivariate_hypergeometric;

#endif
