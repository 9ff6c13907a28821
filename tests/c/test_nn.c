// Each function of networks from C, mainly so that the sanitizers see it. The Python tests check
// the values at length, and on every device.
#include "support.h"

#include <math.h>

static tp_array *counting(tp_device *device, int rank, const int64_t *shape) {
    int64_t size = 1;
    for (int axis = 0; axis < rank; axis++) size *= shape[axis];
    return tp_reshape(tp_arange(device, TP_F32, size), rank, shape);
}

static void sums_to(tp_array *x, double total) {
    assert_true(fabs(number(tp_sum(x, NULL)) - total) < 1e-4);
}

static void images(void **state) {
    tp_array *x = counting(*state, SHAPE(1, 3, 3, 1));
    tp_array *taps = tp_ones(*state, TP_F32, SHAPE(2, 2, 1, 1));
    sums_to(tp_conv(x, taps, NULL), 64);
    sums_to(tp_conv(x, taps, &(tp_conv_options){.stride = {2, 2}, .padding = {1, 1}}), 36);
    sums_to(tp_max_pool(x, (int64_t[]){2, 2}, &(tp_pool_options){.stride = {1, 1}}), 24);
    sums_to(tp_avg_pool(x, (int64_t[]){3, 1}, NULL), 12);
    FAILS(!tp_conv(x, taps, &(tp_conv_options){.stride = {-1}}), TP_ERROR_VALUE, "a stride");
    FAILS(!tp_conv(x, taps, &(tp_conv_options){.groups = -1}), TP_ERROR_VALUE, "groups");
    FAILS(!tp_max_pool(x, NULL, NULL), TP_ERROR_VALUE, "NULL");
}

static void sequences(void **state) {
    tp_array *q = tp_zeros(*state, TP_F32, SHAPE(2, 3, 4)), *v = counting(*state, SHAPE(1, 5, 1));
    tp_array *k = tp_ones(*state, TP_F32, SHAPE(1, 5, 4)), *values, *indices;
    sums_to(tp_attention(q, k, v, NULL), 12);
    sums_to(tp_attention(q, k, v, &(tp_attention_options){true, .length = tp_given(tp_int(3))}), 3);
    tp_attention_options failed = {.mask = tp_given(tp_select(q, 0, 7))};
    FAILS(!tp_attention(q, k, v, &failed), TP_ERROR_INDEX, "index 7");
    sums_to(tp_square(tp_rope(k, NULL)), 20);
    OK(tp_top_k(v, 2, 1, &values, &indices));
    sums_to(tp_multiply(values, indices), 25);
    FAILS(tp_top_k(v, 2, 0, &values, &indices), TP_ERROR_VALUE, "cannot take 2");
    assert_true(!values && !indices);
}

static void rows(void **state) {
    tp_array *x = counting(*state, SHAPE(2, 2));
    sums_to(tp_layer_norm(x, 0, &(tp_norm_options){.bias = tp_given(tp_float(2))}), 8);
    sums_to(tp_square(tp_rms_norm(x, 0, NULL)), 4);
    sums_to(tp_cross_entropy(x, tp_arange(*state, TP_I32, 2), TP_LOSS_SUM), 2 * log1p(exp(1)) - 1);
    FAILS(!tp_cross_entropy(x, x, 3), TP_ERROR_VALUE, "no reduction");
    sums_to(tp_subtract(tp_gelu(x), tp_gelu(tp_negative(x))), 6);
    sums_to(tp_relu(tp_float(-1)), 0);
}

static void quantized(void **state) {
    tp_array *w = tp_remainder(counting(*state, SHAPE(3, 80)), tp_int(16));
    tp_quantized q;
    OK(tp_quantize(w, 0, 0, &q));
    assert_true(q.bits == 4 && q.group == 64 && q.columns == 80);
    assert_int_equal(tp_array_size(q.codes), 3 * 64);
    sums_to(tp_abs(tp_subtract(tp_round(tp_dequantize(&q, TP_NO_DTYPE)), w)), 0);
    sums_to(tp_round(tp_quantized_matmul(tp_ones(*state, TP_F32, SHAPE(80)), &q)), 3 * 5 * 120);
    FAILS(!tp_quantized_matmul(tp_matrix_transpose(w), &q), TP_ERROR_VALUE, "(80, 3) and (3, 80)");
    q.columns = 129;
    FAILS(!tp_dequantize(&q, TP_F32), TP_ERROR_VALUE, "129 columns");
    FAILS(tp_quantize(w, 2, 0, &q), TP_ERROR_VALUE, "4 or 8 bits");
    assert_null(q.codes);
    FAILS(!tp_dequantize(&q, TP_F32), TP_ERROR_VALUE, "4 or 8 bits");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(images), TEST(sequences), TEST(rows), TEST(quantized)};
    device_under_test = tp_device_open("cpu");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
