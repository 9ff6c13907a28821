// The compiler and the .npy parser on damaged text. The sanitizers do much of the checking.
#include "array/npy_header.h"
#include "base/files.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const pieces[] = {
    "0",       "1",    "-1", "64", "65536", "T",     "f16", "inf", "(",         ")",
    "[",       "]",    ",",  ";",  "{",     "}",     "+:",  "sum", "transpose", "arange(8)",
    "return;", "\xff", "/*", " ",  "'",     "1e999", "n",   "*",   "var"};

// Replaces a few characters with a piece of the language, or with some from elsewhere.
static void mutate(const char *text, char *result, size_t size, unsigned *seed) {
    size_t length = strlen(text), at = (size_t)rand_r(seed) % length,
           cut = (size_t)rand_r(seed) % 4;
    bool borrows = rand_r(seed) % 3 == 0;
    const char *piece =
        borrows ? text + (size_t)rand_r(seed) % length : pieces[rand_r(seed) % COUNT(pieces)];
    snprintf(result, size, "%.*s%.*s%s", (int)at, text, borrows ? rand_r(seed) % 9 : 99, piece,
             at + cut < length ? text + at + cut : "");
}

// The first `count` targets. The last ones are slow, and share most of their code with CUDA.
static bool emits(const char *source, int count) {
    static const char *const targets[] = {"ir", "c", "cuda", "opencl", "msl", "wgsl"};
    tp_kernel *kernel = tp_kernel_new(source, NULL);
    bool worked = kernel;
    for (int i = 0; i < count && worked; i++) {
        tp_text *code = tp_kernel_emit(kernel, targets[i], NULL, 0);
        worked = code;
        tp_release(code);
    }
    tp_release(kernel);
    return worked;
}

static void damaged_kernels_compile_or_are_refused(UNUSED void **state) {
    static const char *const files[] = {KERNELS "attention.tile", KERNELS "matmul.tile",
                                        KERNELS "softmax.tile", KERNELS "histogram.tile"};
    unsigned seed = 1;
    for (int i = 0; i < COUNT(files); i++) {
        size_t size;
        char *source = read_file(files[i], &size), damaged[4096];
        assert_true(source && emits(source, 6));
        for (int round = 0; source && round < 600; round++) {
            mutate(source, damaged, sizeof damaged, &seed);
            if (!emits(damaged, round % 8 ? 3 : 6) &&
                (strstr(tp_last_error(), "a fault in tinplate") ||
                 strstr(tp_last_error(), "<generated>")))
                fail_msg("%s\n%s", damaged, tp_last_error());
        }
        free(source);
    }
}

static void damaged_headers_parse_or_are_refused(UNUSED void **state) {
    unsigned seed = 2;
    for (int round = 0; round < 5000; round++) {
        char damaged[256];
        npy_header h;
        mutate("{'descr': '<f4', 'fortran_order': False, 'shape': (3, 40000, 5), }", damaged,
               sizeof damaged, &seed);
        if (!parse_npy_header(damaged, &h)) assert_true(is_dtype(h.dtype) && h.rank <= 4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(damaged_kernels_compile_or_are_refused),
                                       cmocka_unit_test(damaged_headers_parse_or_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
