// The transforms of C functions. The Python tests hold their rules.
#include "support.h"

#include <math.h>

#define ARRAYS(...) \
    (tp_array *[]) { __VA_ARGS__ }

static void near(tp_array *x, double wanted) { assert_true(fabs(number(x) - wanted) < 1e-4); }
static tp_array *at(tp_array *x, int64_t i) { return tp_select(x, 0, i); }

// 1, 2, 3 and so on.
static tp_array *counting(void **state, int64_t count) {
    return tp_add(tp_arange(*state, TP_F32, count), tp_int(1));
}

// For (a, b, c) it is a + a b + b c, by a write in place.
static tp_status chain(void *context, tp_array *const *x, tp_array **y) {
    if (context) ++*(int *)context;
    tp_array *own = tp_copy(x[0]);
    tp_status status = tp_update(tp_slice(own, 0, 1, 3, 1), tp_multiply, tp_slice(own, 0, 0, 2, 1));
    y[0] = tp_sum(own, NULL);
    return status;
}

static const tp_function of_chain = {chain, NULL, 1, 1};

static tp_status slope(void *f, tp_array *const *x, tp_array **y) {
    return tp_value_and_grad(f, x, NULL, y);
}

static void derivatives(void **state) {
    tp_array *x = counting(state, 3), *value, *gradient, *tangent;
    OK(tp_value_and_grad(&of_chain, &x, &value, &gradient));
    near(value, 9);
    near(at(gradient, 0), 3);
    near(at(gradient, 1), 4);
    OK(tp_jvp(&(tp_function){slope, (void *)&of_chain, 1, 1}, &x, &x, &value, &tangent));
    near(at(tangent, 1), 4);
    tp_tape *tape = tp_vjp(&of_chain, &x, &value);
    for (int factor = 1; factor < 3; factor++) {
        OK(tp_pull_back(tape, ARRAYS(tp_int(factor)), &gradient));
        near(at(gradient, 2), 2 * factor);
    }
    tp_release(tape);
}

static tp_status branch(void *calls, tp_array *const *x, tp_array **y) {
    bool is_small = false;
    ++*(int *)calls;
    tp_status status = tp_item_bool(tp_less(at(x[0], 0), tp_int(2)), &is_small);
    y[0] = is_small ? tp_negative(x[0]) : x[0];
    return status;
}

static void batches(void **state) {
    tp_array *x = tp_reshape(counting(state, 6), SHAPE(2, 3)), *y;
    int calls = 0;
    tp_function counted = {chain, &calls, 1, 1};
    OK(tp_vmap(&(tp_function){slope, &counted, 1, 1}, &x, &y));
    near(at(at(y, 1), 1), 10);
    assert_int_equal(calls, 1);
    OK(tp_vmap(&(tp_function){branch, &calls, 1, 1}, &x, &y));
    near(tp_sum(y, NULL), 9);
    assert_int_equal(calls, 3);
}

// It takes the input, the output and its cotangent.
static tp_status made_up(void *context, tp_array *const *x, tp_array **y) {
    (void)context;
    y[0] = tp_multiply(tp_add(x[0], x[1]), x[2]);
    return TP_OK;
}

static tp_status with_made_up_slope(void *context, tp_array *const *x, tp_array **y) {
    (void)context;
    tp_status status = tp_custom_vjp(&of_chain, &(tp_function){made_up, NULL, 3, 1}, x, y);
    y[0] = tp_multiply(y[0], tp_stop_gradient(at(x[0], 1)));
    return status;
}

static void own_derivatives(void **state) {
    tp_array *x = counting(state, 3), *gradient;
    OK(slope(&(tp_function){with_made_up_slope, NULL, 1, 1}, &x, &gradient));
    near(at(gradient, 1), 22);
}

static void mistakes(void **state) {
    tp_array *x = counting(state, 3), *y = x, *integers = tp_arange(*state, TP_I32, 3);
    int calls = 0;
    FAILS(slope(&(tp_function){branch, &calls, 1, 1}, &x, &y), TP_ERROR_TYPE, "shape (3,)");
    assert_null(y);
    FAILS(tp_value_and_grad(&of_chain, &integers, NULL, &y), TP_ERROR_TYPE, "i32");
    FAILS(tp_value_and_grad(NULL, &x, NULL, &y), TP_ERROR_VALUE, "needs a function");
    FAILS(tp_vmap(&of_chain, &x, &y), TP_ERROR_INDEX, "axis 0");
    FAILS(tp_jvp(&of_chain, &x, ARRAYS(at(x, 0)), NULL, &y), TP_ERROR_VALUE, "tangent");
    FAILS(!tp_vjp(&of_chain, ARRAYS(at(x, 7)), &y), TP_ERROR_INDEX, "index 7");
    FAILS(tp_custom_vjp(&of_chain, &of_chain, &x, &y), TP_ERROR_VALUE, "must take 3");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(derivatives), TEST(batches), TEST(own_derivatives),
                                       TEST(mistakes)};
    device_under_test = tp_device_open("cpu");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
