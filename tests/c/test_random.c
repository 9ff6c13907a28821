// Distributions and special functions from C, mainly so that the sanitizers see them. The Python
// tests check the values at length, and on every device.
#include "support.h"

#include <math.h>

#define PARAMETERS(...) \
    (int)(sizeof((tp_array *[]){__VA_ARGS__}) / sizeof(void *)), (tp_array *[]) { __VA_ARGS__ }
#define SAMPLE(dtype, shape, ...) tp_random_sample(&generator, *state, dtype, shape, __VA_ARGS__)

static void near(tp_array *x, double wanted, double tolerance) {
    assert_true(fabs(number(x) - wanted) <= tolerance);
}

static void distributions(void **state) {
    tp_generator generator = {.seed = 1};
    near(tp_mean(SAMPLE(TP_F32, SHAPE(2000), "gamma", PARAMETERS(tp_float(0.5), tp_int(4))), NULL),
         2, 0.3);
    tp_array *trials = tp_arange(*state, TP_I32, 1000);
    tp_array *wins = SAMPLE(TP_I64, SHAPE(2, 1000), "binomial", PARAMETERS(trials, tp_float(0.75)));
    near(tp_mean(wins, NULL), 0.75 * 499.5, 1);
    tp_array *thirds = tp_full(*state, TP_F32, SHAPE(3), tp_float(0.333));
    tp_array *shares = SAMPLE(TP_I64, SHAPE(9, 3), "multinomial", PARAMETERS(tp_int(7), thirds));
    near(tp_all(tp_equal(tp_sum(shares, TP_AXIS(1)), tp_int(7)), NULL), 1, 0);
    tp_array *mixed = tp_random_permuted(&generator, tp_reshape(trials, SHAPE(10, 100)), 0);
    near(tp_sum(tp_select(mixed, 1, 1), NULL), 4510, 0);
}

static void mistakes(void **state) {
    tp_generator generator = {.seed = 1};
    tp_array *one = tp_int(1), *pair = tp_ones(*state, TP_I64, SHAPE(2));
    FAILS(!SAMPLE(TP_F32, SHAPE(2), "gauss", 0, NULL), TP_ERROR_VALUE, "no distribution");
    FAILS(!SAMPLE(TP_F32, SHAPE(2), "beta", PARAMETERS(one)), TP_ERROR_TYPE, "2 parameters");
    FAILS(!SAMPLE(TP_F32, SHAPE(2), "poisson", PARAMETERS(one)), TP_ERROR_TYPE, "cannot give");
    FAILS(!SAMPLE(TP_I64, SHAPE(2), "zipf", PARAMETERS(pair)), TP_ERROR_VALUE, "above 1");
    FAILS(!SAMPLE(TP_I64, SHAPE(3), "poisson", PARAMETERS(pair)), TP_ERROR_VALUE, "broadcast");
    FAILS(!SAMPLE(TP_F32, SHAPE(2), "dirichlet", PARAMETERS(one)), TP_ERROR_VALUE, "last axis");
    FAILS(!SAMPLE(TP_I64, SHAPE(2), "poisson", PARAMETERS(tp_select(pair, 0, 2))), TP_ERROR_INDEX,
          "index 2");
    FAILS(!tp_random_permuted(&generator, pair, 1), TP_ERROR_INDEX, "axis");
    assert_true(generator.position == 0);
}

static void special_functions(void **state) {
    tp_array *x = tp_arange(*state, TP_F32, 5), *sign;
    near(tp_sum(tp_gamma(tp_add(x, tp_int(1))), NULL), 34, 0);
    near(tp_sum(tp_softmax(x, NULL), NULL), 1, 1e-6);
    near(tp_logsumexp(x, tp_int(-1), &sign, TP_AXIS(0)), log((exp(5) - 1) / (exp(1) - 1)), 1e-5);
    near(sign, -1, 0);
    FAILS(!tp_logsumexp(x, tp_int(1), &sign, TP_AXIS(1)), TP_ERROR_INDEX, "axis");
    assert_null(sign);
    FAILS(!tp_erfc(tp_make_complex(x, x)), TP_ERROR_TYPE, "complex");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(distributions), TEST(mistakes),
                                       TEST(special_functions)};
    device_under_test = tp_device_open("cpu");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
