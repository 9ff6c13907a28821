// What the C tests share. A test's state is the device that it runs on.
#ifndef TP_TESTS_SUPPORT_H
#define TP_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <tinplate/tinplate.h>

#define OK(call)                                              \
    do {                                                      \
        if ((call) != TP_OK) fail_msg("%s", tp_last_error()); \
    } while (0)

#define FAILS(failed, status, words)                                                               \
    do {                                                                                           \
        assert_true(failed);                                                                       \
        assert_int_equal(tp_last_status(), status);                                                \
        if (!strstr(tp_last_error(), words)) fail_msg("no \"%s\" in: %s", words, tp_last_error()); \
    } while (0)

#define SHAPE(...) \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) { __VA_ARGS__ }

static tp_device *device_under_test;
static tp_scope test_scope;
static uint64_t bytes_before;

static inline int enter_test(void **state) {
    *state = device_under_test;
    bytes_before = tp_get_stats().bytes_live;
    test_scope = tp_scope_open();
    return *state == NULL;
}

// Every test must give back all the memory that it took.
static inline int leave_test(void **state) {
    tp_scope_close(test_scope);
    return tp_synchronize(*state) || tp_get_stats().bytes_live != bytes_before;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_test, leave_test)

static inline int run_on_every_device(const struct CMUnitTest *tests, size_t count) {
    int failures = 0;
    for (int i = 0; tp_device_list(i); i++) {
        print_message("On %s\n", tp_device_list(i)->id);
        device_under_test = tp_device_open(tp_device_list(i)->id);
        failures += _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
    }
    return failures;
}

#define RUN_ON_EVERY_DEVICE(...)                                              \
    int main(void) {                                                          \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                      \
        return run_on_every_device(tests, sizeof tests / sizeof *tests) != 0; \
    }

static inline double number(tp_array *x) {
    double value = 0;
    OK(tp_item_float(x, &value));
    return value;
}

#endif
