// Tile kernels from C: steering their tuning, and where their outputs come from.
#include "support.h"

static const char SOURCE[] =
    "kernel twice<const B = 4>(x: f32[n], out y: f32[n], out first: f32[]) grid(ceil_div(n, B)) {"
    "    let at = program_id(0) * B;"
    "    store(y[at +: B], 2 * load(x[at +: B]));"
    "    store(first[], load(x[0]));"
    "}";

static void a_tuning_shows_each_trial(void **state) {
    const tp_arg sizes[] = {tp_arg_int("B", 3), tp_arg_int("B", 4)};
    const tp_configuration both[] = {{sizes, 1}, {sizes + 1, 1}};
    tp_kernel *plain = tp_kernel_new(SOURCE, NULL);
    tp_kernel *kernel = tp_kernel_with_configurations(plain, both, 2);
    FAILS(!tp_kernel_with_search(plain, (const char *[]){"n", NULL}), TP_ERROR_TYPE, "`n`");
    tp_release(plain);
    assert_null(tp_kernel_tuning(kernel));

    tp_arg x = tp_arg_array(NULL, tp_arange(*state, TP_F32, 10));
    tp_array *outputs[2];
    OK(tp_call(kernel, &x, 1, outputs, NULL));
    const tp_tuning *tuning = tp_kernel_tuning(kernel);
    assert_true(tuning->device == *state && tuning->count == 2);
    const tp_trial *best = tuning->trials;
    assert_true(!best->skipped && best->configuration.count == 1);
    assert_string_equal(best->configuration.consts->name, "B");
    assert_int_equal(best->configuration.consts->as.integer, 4);
    assert_non_null(strstr(tuning->trials[1].skipped, "B is 3"));
    tp_release(kernel); // while its outputs are still pending
    assert_true(number(tp_sum(outputs[0], NULL)) == 90);
}

static tp_array *vector_of_ten(void *device, tp_dtype dtype, int rank, const int64_t *shape) {
    return rank ? tp_zeros(device, dtype, SHAPE(10)) : tp_zeros(device, dtype, rank, shape);
}

static void the_caller_may_allocate_the_outputs(void **state) {
    tp_kernel *kernel = tp_kernel_new(SOURCE, NULL);
    const tp_call_options options = {.allocate = vector_of_ten, .context = *state};
    tp_arg x = tp_arg_array(NULL, tp_arange(*state, TP_F32, 10));
    tp_array *outputs[2];
    OK(tp_call(kernel, &x, 1, outputs, &options));
    assert_true(number(tp_sum(outputs[0], NULL)) == 90);
    x = tp_arg_array(NULL, tp_arange(*state, TP_F32, 11));
    FAILS(tp_call(kernel, &x, 1, outputs, &options), TP_ERROR_VALUE, "made for `y`");
    tp_release(kernel);
}

RUN_ON_EVERY_DEVICE(TEST(a_tuning_shows_each_trial), TEST(the_caller_may_allocate_the_outputs))
