// Random arrays, from the counter-based generator Philox4x32-10.
//
// A seed and a position give the same bits on every device, and so the same uniform values,
// integers and permutations. Normal values may differ in their last bits, as logarithms do.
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
// Samples of 0, 1, ..., population - 1, as i64, all different if `distinct`. The chances are a
// vector on any device, which adds up to 1; checking it waits for that device. For equal chances,
// pass a number such as tp_int(1).
TP_API tp_array *tp_random_choice(tp_generator *generator, tp_device *device, int rank,
                                  const int64_t *shape, int64_t population, tp_array *chances,
                                  bool distinct);

TP_END_C

#endif
