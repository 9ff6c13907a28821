// Random arrays, from the counter-based generator Philox4x32-10.
//
// A seed and a position give the same bits on every device, and so the same uniform values,
// integers and permutations. Other values may differ in their last bits, as logarithms do, and
// now and then that decides whether a draw is rejected.
#ifndef TINPLATE_RANDOM_H
#define TINPLATE_RANDOM_H

#include <tinplate/array.h>

TP_BEGIN_C

// Start one as {.seed = 42}. Each draw moves its position on, and threads may share it.
typedef struct tp_generator {
    uint64_t seed, position;
} tp_generator;

// From [0, 1), and with mean 0 and deviation 1. TP_NO_DTYPE means f64.
TP_API tp_array *tp_random_uniform(tp_generator *generator, tp_device *device, tp_dtype dtype,
                                   int rank, const int64_t *shape);
TP_API tp_array *tp_random_normal(tp_generator *generator, tp_device *device, tp_dtype dtype,
                                  int rank, const int64_t *shape);
// From `least` to `most`, both included, which are numbers such as tp_int(6), or arrays of the
// result's type that broadcast to its shape. Checking those waits for the device. TP_NO_DTYPE means
// i64.
TP_API tp_array *tp_random_integers(tp_generator *generator, tp_device *device, tp_dtype dtype,
                                    int rank, const int64_t *shape, tp_array *least,
                                    tp_array *most);
// 0, 1, ..., count - 1 in a random order, as i64.
TP_API tp_array *tp_random_permutation(tp_generator *generator, tp_device *device, int64_t count);
// A copy of x in which each line along an axis is in a random order of its own.
TP_API tp_array *tp_random_permuted(tp_generator *generator, tp_array *x, int axis);
// Samples of 0, 1, ..., population - 1, as i64, all different if `distinct`. The chances are a
// vector on any device, which adds up to 1; checking it waits for that device. For equal chances,
// pass a number such as tp_int(1).
TP_API tp_array *tp_random_choice(tp_generator *generator, tp_device *device, int rank,
                                  const int64_t *shape, int64_t population, tp_array *chances,
                                  bool distinct);

// Samples of the distribution that NumPy's Generator has under this name, with all of its
// parameters, in NumPy's order:
//
//     floats  beta chisquare dirichlet exponential f gamma gumbel laplace logistic lognormal
//             noncentral_chisquare noncentral_f pareto power rayleigh standard_cauchy standard_t
//             triangular vonmises wald weibull
//     i64     binomial geometric hypergeometric logseries multinomial multivariate_hypergeometric
//             negative_binomial poisson zipf
//
// A parameter is a number, or an array on any device that broadcasts to the shape. Checking an
// array waits for its device. The shape of a distribution of vectors ends with their length, and a
// total that is shared out along them has size 1 on that axis. TP_NO_DTYPE means f64 or i64.
TP_API tp_array *tp_random_sample(tp_generator *generator, tp_device *device, tp_dtype dtype,
                                  int rank, const int64_t *shape, const char *name, int count,
                                  tp_array *const *parameters);

TP_END_C

#endif
