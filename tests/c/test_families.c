// Each family of operations from C, mainly so that the sanitizers see it. The Python tests check
// the values at length, and on every device.
#include "support.h"

#include <math.h>

static tp_array *integers(tp_device *device, int count, const int64_t *values) {
    return tp_from_host(device, TP_I64, 1, (int64_t[]){count}, values);
}

static void holds(tp_array *x, int count, const int64_t *values) {
    int64_t got[16];
    OK(tp_to_host(tp_astype(x, TP_I64), got, sizeof *got * (size_t)count));
    assert_memory_equal(got, values, sizeof *got * (size_t)count);
}

#define VECTOR(...) integers(*state, SHAPE(__VA_ARGS__))
#define HOLDS(x, ...) holds(x, SHAPE(__VA_ARGS__))

static void indexing(void **state) {
    tp_array *x = tp_reshape(tp_arange(*state, TP_I32, 12), SHAPE(3, 4));
    HOLDS(tp_get(x, TP_KEYS(TP_BY(VECTOR(2, -3)), TP_NEW_AXIS, TP_RANGE(1, 9, 2))), 9, 11, 1, 3);
    OK(tp_set(x, TP_KEYS(TP_AT(0), TP_BY(VECTOR(1, 1))), VECTOR(50, 60)));
    OK(tp_add_at(x, TP_KEYS(TP_ELLIPSIS, TP_BY(VECTOR(3, 3))), tp_int(10)));
    HOLDS(tp_get(x, TP_KEYS(TP_BY(tp_greater(x, tp_int(25))))), 60, 27, 31);
    HOLDS(tp_nonzero(tp_greater(x, tp_int(30))), 0, 2, 1, 3);
    FAILS(tp_set(x, TP_KEYS(TP_ALL, TP_BY(VECTOR(0, 4))), tp_int(0)), TP_ERROR_INDEX, "index 4");
    FAILS(!tp_get(x, TP_KEYS(TP_BY(tp_arange(*state, TP_I64, -1)))), TP_ERROR_VALUE, "negative");
}

static void joining_and_scanning(void **state) {
    tp_array *x = VECTOR(1, 2, 3);
    HOLDS(tp_concat(2, (tp_array *[]){tp_roll(x, 1, 0), tp_repeat(x, VECTOR(0, 2, 1), 0)}, 0), 3, 1,
          2, 2, 2, 3);
    HOLDS(tp_pad(x, (int64_t[]){2}, (int64_t[]){1}, TP_PAD_REFLECT, NULL), 3, 2, 1, 2, 3, 2);
    HOLDS(tp_cumulative_prod(tp_tile(x, SHAPE(2)), 0, &(tp_scan_options){.include_initial = true}),
          1, 1, 2, 6, 6, 12, 36);
    HOLDS(tp_einsum("i,j,j->i", 3, (tp_array *[]){x, x, x}), 14, 28, 42);
    FAILS(!tp_stack(2, (tp_array *[]){x, tp_select(x, 0, 3)}, 0), TP_ERROR_INDEX, "index 3");
}

static void sorting_and_sets(void **state) {
    tp_array *x = VECTOR(5, -1, 5, 2), *inverse, *counts;
    HOLDS(tp_argsort(x, 0, true), 0, 2, 3, 1);
    HOLDS(tp_unique(x, &(tp_unique_options){.inverse = &inverse, .counts = &counts}), -1, 2, 5);
    HOLDS(inverse, 2, 0, 2, 1);
    HOLDS(tp_bincount(counts, tp_int(1), 0), 0, 2, 1);
    assert_true(number(tp_median(x, NULL)) == 3.5);
    tp_generator generator = {.seed = 1};
    tp_array *order = tp_random_permutation(&generator, *state, 3000);
    assert_true(
        number(tp_all(tp_equal(tp_sort(order, 0, false), tp_arange(*state, TP_I64, 3000)), NULL)));
}

static void partitions_and_bins(void **state) {
    tp_generator generator = {.seed = 1};
    tp_array *order = tp_random_permutation(&generator, *state, 300);
    HOLDS(tp_slice(tp_partition(order, 3, (int64_t[]){8, -293, 8}, 0), 0, 7, 9, 1), 7, 8);
    HOLDS(tp_take(order, tp_select(tp_argpartition(order, 1, (int64_t[]){99}, 0), 0, 99), 0), 99);
    FAILS(!tp_partition(order, 1, (int64_t[]){300}, 0), TP_ERROR_VALUE, "out of bounds");
    FAILS(!tp_partition(order, 1, NULL, 0), TP_ERROR_VALUE, "NULL");
    HOLDS(tp_histogram(order, VECTOR(10, 20, 50), tp_int(1)), 10, 31);
    HOLDS(tp_histogram(order, VECTOR(0, 2, 4), order), 1, 9);
    HOLDS(tp_histogram(tp_int(3), VECTOR(0, 2, 4), tp_float(5)), 0, 5);
    FAILS(!tp_histogram(order, tp_int(4), tp_int(1)), TP_ERROR_VALUE, "vector of edges");
}

static void samples(void **state) {
    tp_array *x = VECTOR(1, 2, 3), *knots = VECTOR(0, 2, 4), *heights = VECTOR(0, 10, 30);
    HOLDS(tp_interp(tp_int(3), knots, heights, NULL), 20);
    HOLDS(tp_interp(VECTOR(-1, 1, 9), knots, heights, &(tp_interp_options){.left = tp_int(7)}), 7,
          5, 30);
    FAILS(!tp_interp(x, knots, VECTOR(1), NULL), TP_ERROR_VALUE, "one length");
    HOLDS(tp_convolve(x, VECTOR(1, 10), TP_CONVOLVE_FULL), 1, 12, 23, 30);
    HOLDS(tp_correlate(x, VECTOR(1, 10), TP_CONVOLVE_VALID), 21, 32);
    HOLDS(tp_convolve(tp_int(2), x, TP_CONVOLVE_SAME), 2, 4, 6);
    FAILS(!tp_convolve(x, x, 3), TP_ERROR_VALUE, "no mode");
}

static void complex_numbers(void **state) {
    tp_array *z = tp_multiply(VECTOR(1, 2), tp_complex(3, 4));
    assert_int_equal(tp_array_dtype(z), TP_C128);
    HOLDS(tp_abs(z), 5, 10);
    assert_true(fabs(number(tp_imag(tp_sqrt(tp_select(z, 0, 0)))) - 1) < 1e-15);
    FAILS(!tp_zeros(*state, TP_C64, 32, (int64_t[32]){0}), TP_ERROR_VALUE, "31 axes");
}

static void linear_algebra(void **state) {
    tp_array *a = tp_reshape(VECTOR(4, 2, 2, 10), SHAPE(2, 2)), *u, *s, *vh, *rank;
    HOLDS(tp_round(tp_solve(a, VECTOR(8, 22))), 1, 2);
    HOLDS(tp_round(tp_cholesky(a, false)), 2, 0, 1, 3);
    HOLDS(tp_round(tp_det(a)), 36);
    for (int paired = 0; paired < 2; paired++) {
        tp_array *x = tp_astype(a, paired ? TP_C64 : TP_F64), *row = tp_slice(x, 0, 0, 1, 1);
        OK(tp_svd(row, false, &u, &s, &vh));
        HOLDS(tp_round(tp_real(tp_matmul(tp_multiply(u, s), vh))), 4, 2);
        OK(tp_qr(tp_matrix_transpose(row), true, &u, &vh));
        HOLDS(tp_round(tp_real(tp_matmul(u, vh))), 4, 2);
        OK(tp_eigh(x, true, &s, &u));
        HOLDS(tp_round(tp_prod(s, NULL)), 36);
        OK(tp_eig(x, &s, &u));
        HOLDS(tp_round(tp_real(tp_sum(s, NULL))), 14);
    }
    OK(tp_lstsq(a, VECTOR(8, 22), NULL, NULL, &rank, NULL));
    HOLDS(rank, 2);
    FAILS(!tp_inv(tp_ones(*state, TP_F32, SHAPE(2, 2))), TP_ERROR_LINALG, "singular");
    FAILS(tp_svd(tp_select(a, 0, 5), false, &u, &s, NULL), TP_ERROR_INDEX, "index 5");
    assert_true(!u && !s);
}

static void fourier_transforms(void **state) {
    tp_array *x = VECTOR(1, 2, 3, 4);
    HOLDS(tp_imag(tp_fft(x, NULL)), 0, 2, 0, -2);
    for (int64_t n = 66; n <= 67; n++) {
        tp_fft_options padded = {.lengths = &n, .norm = TP_FFT_ORTHO};
        tp_array *again = tp_irfft(tp_rfft(x, &padded), &padded);
        HOLDS(tp_round(tp_slice(again, 0, 0, 5, 1)), 1, 2, 3, 4, 0);
    }
    FAILS(!tp_fft(x, &(tp_fft_options){.count = 2}), TP_ERROR_INDEX, "2 axes");
    OK(tp_device_trim(*state));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(indexing),
                                       TEST(joining_and_scanning),
                                       TEST(sorting_and_sets),
                                       TEST(complex_numbers),
                                       TEST(linear_algebra),
                                       TEST(fourier_transforms),
                                       TEST(partitions_and_bins),
                                       TEST(samples)};
    device_under_test = tp_device_open("cpu");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
