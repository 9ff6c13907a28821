// jit from C, mainly so that the sanitizers see it. The Python tests try it on every device.
#include "support.h"

#include <pthread.h>

static int calls;

// x[i] += x[i - 1] for each i, and then the sum of x[picks].
static tp_status accumulate(void *context, tp_array *const *inputs, tp_array **outputs) {
    if (context) ++*(int *)context;
    for (int i = 1; i < 40; i++) {
        tp_status status =
            tp_update(tp_select(inputs[0], 0, i), tp_add, tp_select(inputs[0], 0, i - 1));
        if (status) return status;
    }
    outputs[0] = tp_sum(tp_take(inputs[0], inputs[1], 0), NULL);
    outputs[1] = inputs[0];
    return TP_OK;
}

static tp_array *two_of(tp_device *device, int value) {
    return tp_full(device, TP_I32, SHAPE(2), tp_int(value));
}

static void replays_writes_and_results(void **state) {
    tp_jit *jit = tp_jit_new(&(tp_function){accumulate, &calls, 2, 2}, NULL);
    tp_array *outputs[5][2];
    calls = 0;
    for (int turn = 0; turn < 5; turn++) {
        tp_array *x = tp_full(*state, TP_F32, SHAPE(40), tp_int(turn));
        OK(tp_jit_call(jit, (tp_array *[]){x, two_of(*state, 9)}, outputs[turn]));
        assert_true(tp_same_storage(x, outputs[turn][1]));
        assert_true(number(tp_select(x, 0, -1)) == 40 * turn);
    }
    for (int turn = 0; turn < 5; turn++) assert_true(number(outputs[turn][0]) == 20 * turn);
    assert_true(calls == 1 && tp_jit_replays(jit) == 4);

    tp_array *x = tp_ones(*state, TP_F32, SHAPE(40));
    double sum;
    OK(tp_jit_call(jit, (tp_array *[]){x, two_of(*state, 77)}, outputs[0]));
    FAILS(tp_item_float(outputs[0][0], &sum), TP_ERROR_INDEX, "77");
    assert_true(calls == 1 && number(tp_select(x, 0, -1)) == 40);
    tp_release(jit);
}

static tp_status add_noise(void *generator, tp_array *const *inputs, tp_array **outputs) {
    tp_array *noise = tp_random_uniform(generator, tp_array_device(*inputs), TP_F32, 0, NULL);
    *outputs = tp_add(*inputs, noise);
    return TP_OK;
}

static void generators_advance(void **state) {
    tp_generator ours = {.seed = 5}, plain = ours;
    tp_jit_options options = {.generators = (tp_generator *[]){&ours}, .generator_count = 1};
    tp_jit *jit = tp_jit_new(&(tp_function){add_noise, &ours, 1, 1}, &options);
    tp_array *x = tp_ones(*state, TP_F32, 0, NULL), *got, *wanted;
    for (int turn = 0; turn < 4; turn++) {
        OK(tp_jit_call(jit, &x, &got));
        OK(add_noise(&plain, &x, &wanted));
        assert_true(number(got) == number(wanted));
    }
    assert_true(tp_jit_replays(jit) == 3);
    tp_release(jit);
}

static tp_status reads(void *context, tp_array *const *inputs, tp_array **outputs) {
    (void)context;
    *outputs = tp_add(*inputs, tp_float(number(*inputs)));
    return TP_OK;
}

static tp_status adds_context(void *context, tp_array *const *inputs, tp_array **outputs) {
    *outputs = tp_add(*inputs, context);
    return TP_OK;
}

static tp_status keeps(void *context, tp_array *const *inputs, tp_array **outputs) {
    tp_array **kept = context;
    tp_release(*kept);
    *kept = tp_retain(tp_negative(*inputs));
    *outputs = tp_add(*inputs, *inputs);
    return TP_OK;
}

static void what_cannot_be_replayed_is_run(void **state) {
    tp_generator unlisted = {.seed = 1};
    tp_array *x = tp_zeros(*state, TP_F32, 0, NULL), *kept = NULL, *y;
    const struct {
        tp_function f;
        const char *why;
    } cases[] = {{{reads, NULL, 1, 1}, "to the host"},
                 {{adds_context, x, 1, 1}, "not one of its inputs"},
                 {{keeps, (void *)&kept, 1, 1}, "keeps an array"},
                 {{add_noise, &unlisted, 1, 1}, "generator"}};
    for (int i = 0; i < 4; i++) {
        tp_jit *jit = tp_jit_new(&cases[i].f, NULL);
        for (int turn = 1; turn < 4; turn++) {
            OK(tp_assign(x, tp_int(turn)));
            OK(tp_jit_call(jit, (tp_array *[]){tp_copy(x)}, &y));
            assert_true(i == 3 || number(y) == 2 * turn);
        }
        tp_text *text = tp_jit_explain(jit);
        assert_true(!tp_jit_replays(jit) && strstr(tp_text_get(text), cases[i].why));
        tp_release(text);
        tp_release(jit);
    }
    tp_release(kept);
}

static void mistakes(void **state) {
    FAILS(!tp_jit_new(&(tp_function){0}, NULL), TP_ERROR_VALUE, "needs a function");
    tp_function f = {accumulate, NULL, 2, 2};
    FAILS(!tp_jit_new(&f, &(tp_jit_options){.generator_count = 1}), TP_ERROR_VALUE, "generator 0");
    tp_jit *jit = tp_jit_new(&f, NULL);
    tp_array *short_one = two_of(*state, 1), *outputs[2];
    FAILS(tp_jit_call(jit, NULL, outputs), TP_ERROR_VALUE, "missing");
    FAILS(tp_jit_call(jit, (tp_array *[]){short_one, short_one}, outputs), TP_ERROR_INDEX, "2");
    assert_true(!outputs[0] && !outputs[1]);
    tp_release(jit);
}

static void *call_often(void *jit) {
    bool is_right = true;
    for (int turn = 0; turn < 50 && is_right; turn++) {
        tp_scope scope = tp_scope_open();
        tp_array *x = tp_full(device_under_test, TP_F32, SHAPE(40 + turn % 3), tp_int(turn));
        tp_array *outputs[2];
        double sum;
        is_right = !tp_jit_call(jit, (tp_array *[]){x, two_of(device_under_test, 9)}, outputs) &&
                   !tp_item_float(outputs[0], &sum) && sum == 20 * turn;
        tp_scope_close(scope);
    }
    return is_right ? jit : NULL;
}

static void threads_share_one(void **state) {
    (void)state;
    tp_jit *jit = tp_jit_new(&(tp_function){accumulate, NULL, 2, 2}, NULL);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, call_often, jit);
    for (int i = 0; i < 4; i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        assert_non_null(outcome);
    }
    assert_true(tp_jit_replays(jit) > 0);
    tp_release(jit);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(replays_writes_and_results), TEST(generators_advance),
                                       TEST(what_cannot_be_replayed_is_run), TEST(mistakes),
                                       TEST(threads_share_one)};
    device_under_test = tp_device_open("cpu");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
