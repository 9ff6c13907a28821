// How fast a device's memory is, as the best of a few copies that are too large for its caches.
// It goes straight to the back end, so that no profile sees it, and the pool is left as it was.
#include "base/interrupt.h"
#include "runtime/profile/records.h"

enum { RUNS = 4, MEBIBYTE = 1 << 20, FEWEST_BYTES = 16 * MEBIBYTE };

static size_t copy_size_locked(const tp_device *device) {
    const device_facts *facts = &device->facts;
    int64_t size = facts->info.unified_memory ? 128 * MEBIBYTE : 512 * MEBIBYTE;
    if (facts->is_software) size = FEWEST_BYTES;
    const pool *own = &device->pools[0];
    int64_t room = (int64_t)memory_limit_of(device) - (int64_t)(own->live + own->cached);
    size = min64(size, min64(room / 4, (int64_t)facts->info.max_buffer));
    return size < FEWEST_BYTES ? 0 : (size_t)size / MEBIBYTE * MEBIBYTE;
}

// 0 after a failure.
static double time_locked(const tp_device *device, const command *c) {
    const backend *b = device->backend;
    void *queue = device->queue->native, *before = NULL, *after = NULL;
    double seconds = 0;
    tp_status status = b->mark(device->native, queue, true, &before);
    if (!status) status = b->submit(device->native, queue, c);
    if (!status) status = b->mark(device->native, queue, true, &after);
    if (!status) status = await_fence(device, after, TP_FOREVER);
    if (!status) status = b->elapsed(device->native, before, after, &seconds);
    if (before) b->free_fence(device->native, before);
    if (after) b->free_fence(device->native, after);
    return status ? 0 : seconds;
}

static double best_speed_locked(const tp_device *device, memory to, memory from, size_t size) {
    const binding_place places[] = {{to.handle, 0, to.host}, {from.handle, 0, from.host}};
    // Memory that has never been written may all be one page of zeros.
    command fill = {COMMAND_FILL, &places[1], 1, .size = size, .value = 1};
    command copy = {COMMAND_COPY, places, 2, .size = size};
    time_locked(device, &fill);
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        double seconds = time_locked(device, &copy);
        if (seconds > 0 && 2 * (double)size / seconds > best) best = 2 * (double)size / seconds;
    }
    return best;
}

static double measure_locked(const tp_device *device) {
    const backend *b = device->backend;
    size_t size = copy_size_locked(device);
    memory from, to;
    if (!size || b->alloc(device->native, size, TP_MEMORY_DEVICE, &from)) return 0;
    double speed = 0;
    if (!b->alloc(device->native, size, TP_MEMORY_DEVICE, &to)) {
        speed = best_speed_locked(device, to, from, size);
        b->free(device->native, to, size);
    }
    b->free(device->native, from, size);
    return speed;
}

double copy_ceiling(tp_device *device) {
    static double known[MAX_DEVICES]; // each under its device's lock
    if (device->inherited) return 0;
    saved_error before;
    error_save(&before);
    hold_interrupts(true);
    pthread_mutex_lock(&device->lock);
    if (!known[device->index]) known[device->index] = measure_locked(device);
    double speed = known[device->index];
    device_unlock(device);
    hold_interrupts(false);
    error_restore(&before);
    return speed;
}
