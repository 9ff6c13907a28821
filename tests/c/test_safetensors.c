// Safetensors files from C. tests/python/test_safetensors.py holds the format against its makers'.
#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { COUNT = 1200000 }; // which is read in several pieces

static const char *scratch_path(void) {
    static char path[64];
    snprintf(path, sizeof path, "weights-%d.safetensors", getpid());
    return path;
}

static void arrays_and_metadata_come_back(void **state) {
    static int32_t table[COUNT], back[COUNT];
    for (int i = 0; i < COUNT; i++) table[i] = i;
    const uint16_t bias[] = {0x3F80, 0x4000, 0x4040};
    tp_array *arrays[] = {tp_from_host(*state, TP_BF16, SHAPE(3), bias),
                          tp_from_host(*state, TP_I32, SHAPE(3, COUNT / 3), table), tp_int(7)};
    const char *names[] = {"bias", "table \"é\"", "step"}, *metadata[] = {"format", "pt", NULL};
    OK(tp_safetensors_save(scratch_path(), 3, names, arrays, metadata));

    tp_safetensors *file = tp_safetensors_open(scratch_path());
    unlink(scratch_path());
    for (int i = 0; i < 3; i++) assert_string_equal(tp_safetensors_name(file, i), names[i]);
    assert_string_equal(tp_safetensors_metadata(file, tp_safetensors_key(file, 0)), "pt");
    assert_null(tp_safetensors_name(file, 3));
    assert_null(tp_safetensors_key(file, -1));
    assert_null(tp_safetensors_metadata(file, "absent"));
    FAILS(!tp_safetensors_load(file, *state, "absent"), TP_ERROR_VALUE, "no such tensor");
    tp_array *loaded[3];
    for (int i = 0; i < 3; i++) loaded[i] = tp_safetensors_load(file, *state, names[i]);
    tp_release(file);

    assert_int_equal(tp_array_dtype(loaded[0]), TP_BF16);
    assert_int_equal(tp_array_shape(loaded[1])[0], 3);
    OK(tp_to_host(loaded[0], back, sizeof bias));
    assert_memory_equal(back, bias, sizeof bias);
    OK(tp_to_host(loaded[1], back, sizeof back));
    assert_memory_equal(back, table, sizeof table);
    assert_true(number(loaded[2]) == 7);
}

static void a_file_that_is_cut_while_open_is_an_error(void **state) {
    tp_array *x = tp_empty(*state, TP_I32, SHAPE(COUNT));
    const char *name = "x";
    OK(tp_safetensors_save(scratch_path(), 1, &name, &x, NULL));
    tp_safetensors *file = tp_safetensors_open(scratch_path());
    assert_int_equal(truncate(scratch_path(), 3000000), 0);
    FAILS(!tp_safetensors_load(file, *state, name), TP_ERROR_VALUE, "cut short");
    tp_release(file);
    unlink(scratch_path());
}

static void mistakes_are_named_and_passed_on(void **state) {
    const char *path = scratch_path(), *twice[] = {"a", "a"}, *latin[] = {"gr\xf6\xdf"},
               *odd[] = {"key", NULL};
    tp_array *x = tp_empty(*state, TP_F32, SHAPE(2)), *both[] = {x, x};
    FAILS(tp_safetensors_save(path, 2, twice, both, NULL), TP_ERROR_VALUE, "two tensors");
    FAILS(tp_safetensors_save(path, 1, latin, both, NULL), TP_ERROR_VALUE, "UTF-8");
    FAILS(tp_safetensors_save(path, 1, twice, both, odd), TP_ERROR_VALUE, "no value");
    FAILS(tp_safetensors_save(path, 1, NULL, both, NULL), TP_ERROR_VALUE, "names");
    x = tp_reshape(x, SHAPE(3));
    FAILS(tp_safetensors_save(path, 1, twice, &x, NULL), TP_ERROR_VALUE, "(3,)");
    assert_null(tp_safetensors_open(path));
    assert_int_equal(errno, ENOENT);
    FAILS(!tp_safetensors_load(NULL, *state, "a"), TP_ERROR_FILE, path);
}

RUN_ON_EVERY_DEVICE(TEST(arrays_and_metadata_come_back),
                    TEST(a_file_that_is_cut_while_open_is_an_error),
                    TEST(mistakes_are_named_and_passed_on))
