// Profiles, through the C API.
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, FILLS = 200 };

static int64_t count_named(const tp_profile *profile, const char *name, tp_activity *last) {
    int64_t count = 0;
    for (int64_t i = 0; i < tp_profile_count(profile); i++) {
        tp_activity activity;
        OK(tp_profile_get(profile, i, &activity));
        if (strcmp(activity.name, name) != 0) continue;
        *last = activity;
        count++;
    }
    return count;
}

static void assert_has(tp_text *text, const char *words) {
    assert_non_null(text);
    if (!strstr(tp_text_get(text), words)) fail_msg("no \"%s\" in: %s", words, tp_text_get(text));
    tp_release(text);
}

static void a_launch_outlasts_its_kernel(void **state) {
    const char *source = "kernel ones(out y: f32[n]) grid(n) { store(y[program_id(0)], 1); }";
    tp_kernel *kernel = tp_kernel_new(source, NULL);
    tp_arg y = tp_arg_array("y", tp_empty(*state, TP_F32, SHAPE(1000)));
    OK(tp_call(kernel, &y, 1, NULL, NULL));
    tp_profile *profile = tp_profile_start();
    tp_profile_at("a \"quoted\" name.c", 12);
    OK(tp_call(kernel, &y, 1, NULL, NULL));
    tp_profile_at(NULL, 0);
    tp_release(kernel);
    FAILS(!tp_profile_table(profile), TP_ERROR_VALUE, "still open");
    OK(tp_profile_stop(profile));
    OK(tp_profile_stop(profile));

    tp_activity launch = {0};
    assert_int_equal(count_named(profile, "ones", &launch), 1);
    assert_int_equal(launch.kind, TP_ACTIVITY_LAUNCH);
    assert_string_equal(launch.source, source);
    assert_string_equal(launch.device, tp_device_get_info(*state)->id);
    assert_int_equal(launch.bytes, 4000);
    assert_int_equal(launch.line, 12);
    assert_true(launch.seconds > 0 && launch.start >= 0);
    FAILS(tp_profile_get(profile, tp_profile_count(profile), &launch), TP_ERROR_INDEX, "numbered");
    assert_has(tp_profile_table(profile), "a \"quoted\" name.c:12");
    assert_has(tp_profile_trace(profile), "a \\u0022quoted\\u0022 name.c:12");
    tp_release(profile);
}

static tp_commands *record_fills(tp_device *device, int count) {
    tp_buffer *buffer = tp_buffer_new(device, 64, TP_MEMORY_DEVICE);
    tp_commands *list = tp_commands_new(device);
    for (int i = 0; i < count; i++) OK(tp_record_fill(list, buffer, 0, 64, 1));
    tp_release(buffer);
    return list;
}

static atomic_int failures;

// Its own profiles start and end while others' work is under way, and one is never stopped.
static void *fill_on_own_queue(void *device) {
    tp_queue *queue = tp_queue_new(device);
    tp_commands *list = record_fills(device, FILLS / 4);
    for (int i = 0; i < 4; i++) {
        tp_profile *own = tp_profile_start();
        tp_release(tp_submit(queue, list));
        if (i && (tp_profile_stop(own) || tp_profile_dropped(own))) failures++;
        if (i && tp_profile_count(own) < FILLS / 4) failures++;
        tp_release(own);
    }
    tp_release(list);
    tp_release(queue);
    return NULL;
}

static void threads_and_overlapping_profiles(void **state) {
    tp_profile *profile = tp_profile_start();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fill_on_own_queue, *state), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    OK(tp_profile_stop(profile));
    tp_activity fill = {0};
    assert_int_equal(failures, 0);
    assert_int_equal(count_named(profile, "fill", &fill), THREADS * FILLS);
    assert_int_equal(fill.bytes, 64);
    tp_release(profile);
}

RUN_ON_EVERY_DEVICE(TEST(a_launch_outlasts_its_kernel), TEST(threads_and_overlapping_profiles))
