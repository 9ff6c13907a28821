// The runtime, step by step: open a device, share buffers with it, run a kernel and time it.
#include <tinplate/tinplate.h>

#include <stdio.h>

enum { COUNT = 1 << 20 };

// With no tiles in it, a kernel runs one program on each thread.
static const char source[] =
    "kernel vecadd(a: f32[n], b: f32[n], scale: f32, out c: f32[n]) grid(n) {\n"
    "    let i = program_id(0);\n"
    "    store(c[i], scale * (load(a[i]) + load(b[i])));\n"
    "}\n";

static int fail(void) {
    fprintf(stderr, "vecadd: %s\n", tp_last_error());
    return 1;
}

static tp_status write_ramp(tp_buffer *buffer, int first, int step) {
    float *values = (float *)tp_buffer_map(buffer, 0, COUNT * sizeof(float), TP_WRITE);
    if (!values) return tp_last_status();
    for (int i = 0; i < COUNT; i++) values[i] = (float)(first + i * step);
    return tp_buffer_unmap(buffer);
}

int main(void) {
    // 1. Open the best device, or the one that $TINPLATE_DEVICE names.
    tp_device *device = tp_device_open(NULL);
    if (!device) return fail();
    const tp_device_info *info = tp_device_get_info(device);
    printf("Device: %s (%s)\n", info->name, info->id);
    printf("Unified memory: %s\n", info->unified_memory ? "yes" : "no");
    printf("Largest buffer: %llu MB\n", (unsigned long long)(info->max_buffer >> 20));

    // 2. Make buffers that the host and the device both see, and fill two of them.
    tp_buffer *buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = tp_buffer_new(device, COUNT * sizeof(float), TP_MEMORY_SHARED);
    if (write_ramp(buffers[0], 0, 1) || write_ramp(buffers[1], COUNT, -1)) return fail();

    // 3. Record a launch. A tile kernel sees a buffer as an array, and takes scalars inline.
    // A failure passes down the chain, so one check serves.
    tp_kernel *kernel = tp_kernel_new(source, NULL);
    tp_call_options options = {0};
    options.commands = tp_commands_new(device);
    tp_scope scope = tp_scope_open();
    const int64_t shape[] = {COUNT};
    const tp_arg args[] = {tp_arg_array("a", tp_from_buffer(buffers[0], 0, TP_F32, 1, shape)),
                           tp_arg_array("b", tp_from_buffer(buffers[1], 0, TP_F32, 1, shape)),
                           tp_arg_array("c", tp_from_buffer(buffers[2], 0, TP_F32, 1, shape)),
                           tp_arg_float("scale", 2)};
    if (!options.commands || tp_call(kernel, args, 4, NULL, &options)) return fail();
    tp_scope_close(scope);

    // 4. Submit it, and read the device's clock.
    tp_queue *queue = tp_queue_new(device);
    tp_event *event = tp_submit(queue, options.commands);
    double seconds;
    if (tp_event_seconds(event, event, &seconds)) return fail();

    // 5. Check the results.
    const float *sums = (const float *)tp_buffer_map(buffers[2], 0, COUNT * sizeof(float), TP_READ);
    if (!sums) return fail();
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += sums[i] != 2 * COUNT;
    tp_buffer_unmap(buffers[2]);
    printf("%s: %d additions in %.3f ms\n", wrong ? "FAIL" : "PASS", COUNT, seconds * 1e3);

    void *handles[] = {event, queue, options.commands, kernel, buffers[0], buffers[1], buffers[2]};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) tp_release(handles[i]);
    return wrong != 0;
}
