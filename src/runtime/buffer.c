// The host's access to buffers: read, write, map and unmap.
#include "base/interrupt.h"
#include "runtime/recorder.h"
#include "runtime/reports.h"

size_t tp_buffer_size(const tp_buffer *buffer) { return buffer ? buffer->size : 0; }

tp_status check_range(const tp_buffer *buffer, size_t offset, size_t size) {
    if (!buffer) return failure();
    if (offset <= buffer->size && size <= buffer->size - offset) return TP_OK;
    return FAIL(TP_ERROR_VALUE, "%zu bytes at offset %zu do not fit in a buffer of %zu", size,
                offset, buffer->size);
}

tp_status await_unmap_locked(const tp_buffer *b) {
    if (b->map.open && pthread_equal(b->map.thread, pthread_self()))
        return FAIL(TP_ERROR_VALUE, "this thread has the buffer mapped; unmap it first");
    return await_signal(&b->device->map_changed, &b->device->lock, TP_FOREVER);
}

tp_status claim_buffers(tp_device *device, tp_buffer *const *buffers, int count) {
    TRY(device_lock(device));
    tp_status status = TP_OK;
    for (int i = 0; i < count && !status; i++) {
        if (!buffers[i] || !buffers[i]->map.open) continue;
        status = await_unmap_locked(buffers[i]);
        i = -1;
    }
    for (int i = 0; i < count && !status; i++)
        if (buffers[i]) buffers[i]->claims++;
    device_unlock(device);
    return status;
}

void give_up_buffers(tp_device *device, tp_buffer *const *buffers, int count) {
    pthread_mutex_lock(&device->lock);
    for (int i = 0; i < count; i++)
        if (buffers[i]) buffers[i]->claims--;
    pthread_cond_broadcast(&device->map_changed);
    device_unlock(device);
}

static tp_status transfer(tp_buffer *buffer, size_t offset, void *data, size_t size, bool writing) {
    TRY(check_range(buffer, offset, size));
    if (size && !data) return FAIL(TP_ERROR_VALUE, "the host pointer is NULL");
    TRY(claim_buffers(buffer->device, &buffer, 1));
    tp_status status =
        writing ? upload_whole(buffer, offset, data, size) : download(buffer, offset, data, size);
    give_up_buffers(buffer->device, &buffer, 1);
    return status;
}

tp_status tp_buffer_write(tp_buffer *buffer, size_t offset, const void *data, size_t size) {
    return transfer(buffer, offset, (void *)data, size, true);
}

tp_status tp_buffer_read(tp_buffer *buffer, size_t offset, void *data, size_t size) {
    TRY(transfer(buffer, offset, data, size, false));
    return is_cpu(buffer->device) ? TP_OK : read_reports(buffer->device);
}

tp_status reserve_buffer(tp_buffer *b) {
    give_up_recording("lets the host use a buffer");
    TRY(device_lock(b->device));
    tp_status status = TP_OK;
    while (!status && (b->map.open || b->claims)) status = await_unmap_locked(b);
    if (!status) {
        b->map.open = true;
        b->map.thread = pthread_self();
    }
    device_unlock(b->device);
    return status;
}

void unreserve_buffer(tp_buffer *b) {
    tp_release(b->map.staging);
    b->map.staging = NULL;
    pthread_mutex_lock(&b->device->lock);
    b->map.open = false;
    pthread_cond_broadcast(&b->device->map_changed);
    device_unlock(b->device);
}

static tp_status copy_staged(tp_buffer *b, bool back) {
    use own = {.buffer = b, .offset = b->map.offset}, staged = {.buffer = b->map.staging};
    return submit_copy(b->device->queue, back ? own : staged, back ? staged : own, b->map.size);
}

static void *reach(tp_buffer *b) {
    if (b->memory.host)
        return wait_for_buffer(b, b->map.access & TP_WRITE)
                   ? NULL
                   : (char *)b->memory.host + b->map.offset;
    tp_buffer *staging = b->map.staging = staging_new(b->device, b->map.size);
    if (!staging || ((b->map.access & TP_READ) && copy_staged(b, false)) ||
        wait_for_buffer(staging, true))
        return NULL;
    return staging->memory.host;
}

void *tp_buffer_map(tp_buffer *buffer, size_t offset, size_t size, tp_access access) {
    if (check_range(buffer, offset, size)) return NULL;
    if (access < TP_READ || access > TP_READ_WRITE)
        return FAIL_NULL(TP_ERROR_VALUE, "%d is no kind of access", access);
    if (reserve_buffer(buffer)) return NULL;
    buffer->map.access = access;
    buffer->map.offset = offset;
    buffer->map.size = size;
    void *bytes = reach(buffer);
    if (bytes && access & TP_READ && read_reports(buffer->device)) bytes = NULL;
    if (!bytes) unreserve_buffer(buffer);
    return bytes;
}

tp_status tp_buffer_unmap(tp_buffer *buffer) {
    if (!buffer) return failure();
    TRY(device_lock(buffer->device));
    bool open = buffer->map.open;
    device_unlock(buffer->device);
    if (!open) return FAIL(TP_ERROR_VALUE, "the buffer is not mapped");
    tp_status status =
        buffer->map.staging && (buffer->map.access & TP_WRITE) ? copy_staged(buffer, true) : TP_OK;
    unreserve_buffer(buffer);
    return status;
}
