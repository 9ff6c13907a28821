// 64 threads feed one buffer through a sink, while a kernel multiplies it. Each write is followed
// by its own run of the kernel, and its writer reads that result back and checks all of it.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tinplate/tinplate.h>

enum { WRITERS = 64, ROUNDS = 3, COUNT = 1 << 18, FACTOR = 321 };

static const char source[] =
    "kernel times(by: i32, x: i32[n], out y: i32[n]) grid(ceil_div(n, 1024)) {\n"
    "    let at = program_id(0) * 1024;\n"
    "    store(y[at +: 1024], by * load(x[at +: 1024]));\n"
    "}\n";

typedef struct writer {
    pthread_t thread;
    int number;
    tp_commands *multiply; // the shared input, into this writer's own result
    tp_stream *result;
} writer;

static tp_sink *sink;
static atomic_int wrong;

static void *need(void *made) {
    if (made) return made;
    fprintf(stderr, "%s\n", tp_last_error());
    exit(1);
}

static void *write_and_check(void *context) {
    const writer *w = context;
    for (int round = 0; round < ROUNDS; round++) {
        int32_t first = round * WRITERS + w->number;

        tp_turn *turn = tp_sink_reserve(sink);
        int32_t *values = need(tp_turn_wait(turn, TP_FOREVER));
        for (int i = 0; i < COUNT; i++) values[i] = first + i;
        tp_release(need(tp_turn_flush(turn, w->multiply)));
        tp_release(turn);

        turn = tp_stream_reserve(w->result);
        const int32_t *products = need(tp_turn_wait(turn, TP_FOREVER));
        for (int i = 0; i < COUNT; i++)
            if (products[i] != FACTOR * (first + i)) wrong++;
        tp_release(turn);
    }
    return NULL;
}

int main(void) {
    tp_device *device = need(tp_device_open(NULL));
    tp_queue *queue = tp_device_queue(device);
    tp_kernel *times = need(tp_kernel_new(source, NULL));
    const size_t bytes = COUNT * sizeof(int32_t);
    size_t offset;

    tp_scope scope = tp_scope_open();
    tp_array *x = tp_zeros(device, TP_I32, 1, (int64_t[]){COUNT}), *y = NULL;
    tp_buffer *buffer = need(tp_array_buffer(x, &offset));
    sink = need(tp_sink_new(queue, buffer, offset, bytes));

    writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writer *w = &writers[i];
        *w = (writer){.number = i, .multiply = tp_commands_new(device)};
        const tp_arg args[] = {tp_arg_int("by", FACTOR), tp_arg_array("x", x)};
        tp_call(times, args, 2, &y, &(tp_call_options){.commands = need(w->multiply)});
        buffer = need(tp_array_buffer(y, &offset));
        w->result = need(tp_stream_new(queue, buffer, offset, bytes));
        if (pthread_create(&w->thread, NULL, write_and_check, w)) {
            fprintf(stderr, "cannot start thread %d\n", i);
            exit(1);
        }
    }
    for (writer *w = writers; w < writers + WRITERS; w++) {
        pthread_join(w->thread, NULL);
        tp_release(w->multiply);
        tp_release(w->result);
    }
    tp_release(sink);
    tp_release(times);
    tp_scope_close(scope);

    printf("%s: %d writes of %d values from %d threads, and %d wrong results: %s\n",
           tp_device_get_info(device)->id, WRITERS * ROUNDS, COUNT, WRITERS, wrong,
           wrong ? "FAIL" : "PASS");
    return wrong != 0;
}
