// Devices, buffers, the pool, queues and events.
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static void opens_devices_by_id(void **state) {
    const tp_device_info *info = tp_device_get_info(*state);
    assert_ptr_equal(tp_device_open(info->id), *state);
    assert_true(info->memory >= info->max_buffer && info->compute_units > 0 &&
                (info->dtypes >> TP_F32 & 1));
    FAILS(!tp_device_open("abacus"), TP_ERROR_VALUE, "abacus");
    FAILS(!tp_device_open("cpu:x"), TP_ERROR_VALUE, "number");
    FAILS(!tp_device_open("cuda:99"), TP_ERROR_DEVICE, "cuda:99");
    FAILS(tp_configure(&(tp_config){.threads = 1}), TP_ERROR_VALUE, "before");
}

static void moves_bytes_in_every_kind_of_memory(void **state) {
    for (tp_memory kind = TP_MEMORY_DEVICE; kind <= TP_MEMORY_PINNED; kind++) {
        tp_buffer *buffer = tp_buffer_new(*state, 16, kind);
        OK(tp_buffer_write(buffer, 0, "0123456789abcdef", 16));
        char *bytes = tp_buffer_map(buffer, 2, 3, TP_READ_WRITE), back[17] = "";
        assert_memory_equal(bytes, "234", 3);
        bytes[1] = '_';
        OK(tp_buffer_unmap(buffer));
        tp_commands *commands = tp_commands_new(*state);
        OK(tp_record_fill(commands, buffer, 5, 2, '.'));
        OK(tp_record_copy(commands, buffer, 11, buffer, 2, 4));
        tp_release(tp_submit(tp_device_queue(*state), commands));
        OK(tp_buffer_read(buffer, 1, back, 15));
        assert_string_equal(back, "12_4..789a2_4.f");
        tp_release(commands);
        tp_release(buffer);
    }
}

static void checks_ranges(void **state) {
    tp_buffer *buffer = tp_buffer_new(*state, 8, TP_MEMORY_DEVICE),
              *empty = tp_buffer_new(*state, 0, TP_MEMORY_DEVICE);
    tp_commands *commands = tp_commands_new(*state);
    char bytes[16];
    OK(tp_buffer_read(empty, 0, NULL, 0));
    FAILS(tp_buffer_read(buffer, 1, bytes, 8), TP_ERROR_VALUE, "do not fit");
    FAILS(!tp_buffer_map(buffer, SIZE_MAX, 2, TP_READ), TP_ERROR_VALUE, "do not fit");
    FAILS(tp_record_copy(commands, buffer, 0, buffer, 3, 4), TP_ERROR_VALUE, "overlap");
    FAILS(tp_buffer_unmap(buffer), TP_ERROR_VALUE, "not mapped");
    FAILS(!tp_buffer_new(*state, SIZE_MAX, TP_MEMORY_DEVICE), TP_ERROR_MEMORY, "out of memory");
    tp_release(commands);
    tp_release(buffer);
    tp_release(empty);
}

static void reuses_and_trims_memory(void **state) {
    OK(tp_device_trim(*state));
    uint64_t cached = tp_get_stats().bytes_cached;
    for (size_t less = 0; less < 100; less++)
        tp_release(tp_buffer_new(*state, (1 << 20) - less, TP_MEMORY_DEVICE));
    assert_int_equal(tp_get_stats().bytes_cached - cached, 1 << 20);
    OK(tp_device_trim(*state));
    assert_int_equal(tp_get_stats().bytes_cached, cached);
}

// Each step needs the last, and runs on another queue. All is released while the work is queued.
static void orders_work_between_queues(void **state) {
    enum { SIZE = 8 << 20, STEPS = 12, QUEUES = 5 };
    tp_queue *queues[QUEUES];
    for (int i = 0; i < QUEUES; i++) queues[i] = tp_queue_new(*state);
    tp_buffer *last = NULL;
    for (int step = 0; step < STEPS; step++) {
        tp_buffer *next = tp_buffer_new(*state, SIZE, TP_MEMORY_DEVICE);
        tp_commands *commands = tp_commands_new(*state);
        if (last) OK(tp_record_copy(commands, next, 0, last, 0, SIZE));
        OK(tp_record_fill(commands, next, 0, SIZE - (size_t)step, (uint8_t)step));
        tp_release(tp_submit(queues[step % QUEUES], commands));
        tp_release(commands);
        tp_release(last);
        last = next;
    }
    for (int i = 0; i < QUEUES; i++) tp_release(queues[i]);
    uint8_t tail[STEPS];
    OK(tp_buffer_read(last, SIZE - STEPS, tail, STEPS));
    for (int i = 0; i < STEPS; i++) assert_int_equal(tail[i], STEPS - 1 - i);
    tp_release(last);
}

static void times_submissions(void **state) {
    tp_buffer *buffer = tp_buffer_new(*state, 1 << 24, TP_MEMORY_DEVICE);
    tp_commands *commands = tp_commands_new(*state);
    OK(tp_record_fill(commands, buffer, 0, 1 << 24, 1));
    tp_queue *queue = tp_device_queue(*state);
    tp_event *first = tp_submit(queue, commands), *second = tp_submit(queue, commands);
    double one, both;
    OK(tp_event_seconds(first, first, &one));
    OK(tp_event_seconds(first, second, &both));
    assert_true(0 < one && one < both);
    OK(tp_queue_wait(queue));
    void *handles[] = {first, second, commands, buffer};
    for (int i = 0; i < 4; i++) tp_release(handles[i]);
}

typedef struct reader {
    tp_array *array;
    atomic_bool done;
    int32_t sum;
} reader;

static void *add_up(void *context) {
    reader *r = context;
    tp_array *sum = tp_sum(r->array, &(tp_reduce_options){.dtype = TP_I32});
    tp_to_host(sum, &r->sum, sizeof r->sum);
    tp_release(sum);
    r->done = true;
    return NULL;
}

static void a_map_holds_other_threads_back(void **state) {
    tp_buffer *buffer = tp_buffer_new(*state, 8, TP_MEMORY_DEVICE);
    reader r = {.array = tp_from_buffer(buffer, 0, TP_I32, SHAPE(2))};
    int32_t *values = tp_buffer_map(buffer, 0, 8, TP_WRITE);
    FAILS(!tp_negative(r.array), TP_ERROR_VALUE, "unmap");
    FAILS(!tp_buffer_map(buffer, 0, 8, TP_READ), TP_ERROR_VALUE, "unmap");
    pthread_t thread;
    pthread_create(&thread, NULL, add_up, &r);
    usleep(20000);
    assert_true(number(tp_sum(tp_ones(*state, TP_F32, SHAPE(3)), NULL)) ==
                3); // other arrays still work
    assert_false(r.done);
    values[0] = 20;
    values[1] = 22;
    OK(tp_buffer_unmap(buffer));
    pthread_join(thread, NULL);
    assert_int_equal(r.sum, 42);
    tp_release(buffer);
}

static bool always(void *was_idle) {
    *(bool *)was_idle |= tp_interrupt_is_idle();
    return true;
}

static void interrupted_work_can_be_done_again(void **state) {
    enum { SIZE = 1 << 22 };
    tp_buffer *buffer = tp_buffer_new(*state, 4 * (size_t)SIZE, TP_MEMORY_DEVICE);
    int32_t *values = calloc(SIZE, sizeof *values), last = 0;
    values[SIZE - 1] = 7;
    tp_array *pending = tp_sum(tp_square(tp_ones(*state, TP_F32, SHAPE(SIZE))), NULL);
    bool was_idle = false;
    tp_interrupt_when(always, &was_idle);
    tp_status status = tp_eval(pending);
    assert_true(status == TP_OK || status == TP_ERROR_INTERRUPTED);
    assert_false(was_idle);
    while (tp_buffer_write(buffer, 0, values, 4 * (size_t)SIZE))
        assert_int_equal(tp_last_status(), TP_ERROR_INTERRUPTED);
    tp_interrupt_when(NULL, NULL);
    OK(tp_buffer_read(buffer, 4 * ((size_t)SIZE - 1), &last, sizeof last));
    assert_int_equal(last, 7);
    assert_true(number(pending) == SIZE);
    free(values);
    tp_release(buffer);
}

static void an_endless_kernel_on_the_cpu_is_interrupted(void **state) {
    if (*state != tp_device_open("cpu")) return;
    tp_kernel *kernel = tp_kernel_new(
        "kernel k(out y: i32[1]) grid(1) { for i in range(1 << 60) { atomic_add(y[0], 1); } }",
        NULL);
    bool was_idle = false;
    tp_array *y;
    OK(tp_call(kernel, NULL, 0, &y, &(tp_call_options){.device = *state}));
    tp_interrupt_when(always, &was_idle);
    tp_status status = tp_eval(y);
    tp_interrupt_when(NULL, NULL);
    FAILS(status, TP_ERROR_INTERRUPTED, "interrupted");
    assert_false(was_idle);
    tp_release(kernel);
}

RUN_ON_EVERY_DEVICE(TEST(opens_devices_by_id), TEST(moves_bytes_in_every_kind_of_memory),
                    TEST(checks_ranges), TEST(reuses_and_trims_memory),
                    TEST(orders_work_between_queues), TEST(times_submissions),
                    TEST(a_map_holds_other_threads_back), TEST(interrupted_work_can_be_done_again),
                    TEST(an_endless_kernel_on_the_cpu_is_interrupted))
