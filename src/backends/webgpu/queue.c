// WebGPU's queue and its fences. A wait polls, since wgpu's own would hold up other threads' work.
#include "backends/webgpu/device.h"
#include "base/threads.h"

#include <stdlib.h>

// A timed fence has a timestamp; or, on a device with no clock, the time at which it was reached.
typedef struct fence {
    uint64_t number;
    WGPUQuerySet timestamp;
    double seconds;
} fence;

tp_status submit_encoded_locked(webgpu_device *d, WGPUCommandEncoder encoder, const char *action) {
    WGPUCommandBuffer commands = wgpu.CommandEncoderFinish(encoder, NULL);
    tp_status status = webgpu_check(d, action);
    if (!status) wgpu.QueueSubmit(d->queue, 1, &commands);
    wgpu.CommandBufferRelease(commands);
    wgpu.CommandEncoderRelease(encoder);
    return status;
}

tp_status webgpu_submit(void *device, UNUSED void *queue, const command *c) {
    webgpu_device *d = device;
    if (c->kind == COMMAND_WAIT) return TP_OK;
    pthread_mutex_lock(&d->lock);
    tp_status status = c->kind == COMMAND_LAUNCH ? launch_locked(d, c) : move_locked(d, c);
    fence compiled = {.number = d->compiled};
    bool is_compiling = d->reached < compiled.number;
    pthread_mutex_unlock(&d->lock);
    return !status && is_compiling ? webgpu_wait(d, &compiled) : status;
}

// ---- Fences ----

static void count_fence(UNUSED WGPUQueueWorkDoneStatus status, void *device, UNUSED void *second) {
    ((webgpu_device *)device)->reached++;
}

uint64_t mark_locked(webgpu_device *d) {
    wgpu.QueueOnSubmittedWorkDone(
        d->queue, (WGPUQueueWorkDoneCallbackInfo){.mode = WGPUCallbackMode_AllowProcessEvents,
                                                  .callback = count_fence,
                                                  .userdata1 = d});
    return ++d->marked;
}

static tp_status stamp_locked(webgpu_device *d, fence *f) {
    f->timestamp = wgpu.DeviceCreateQuerySet(
        d->device, &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp, .count = 1});
    WGPUComputePassTimestampWrites writes = {f->timestamp, WGPU_QUERY_SET_INDEX_UNDEFINED, 0};
    WGPUCommandEncoder encoder = wgpu.DeviceCreateCommandEncoder(d->device, NULL);
    WGPUComputePassEncoder pass = wgpu.CommandEncoderBeginComputePass(
        encoder, &(WGPUComputePassDescriptor){.timestampWrites = &writes});
    wgpu.ComputePassEncoderEnd(pass);
    wgpu.ComputePassEncoderRelease(pass);
    return submit_encoded_locked(d, encoder, "record an event");
}

void webgpu_free_fence(UNUSED void *device, void *own) {
    fence *f = own;
    if (f->timestamp) wgpu.QuerySetRelease(f->timestamp);
    free(f);
}

tp_status webgpu_mark(void *device, UNUSED void *queue, bool timed, void **own) {
    webgpu_device *d = device;
    fence *f = *own = allocate_zeroed(sizeof *f);
    if (!f) return failure();
    pthread_mutex_lock(&d->lock);
    tp_status status =
        timed && d->has_clock ? stamp_locked(d, f) : webgpu_check(d, "record an event");
    if (!status) f->number = mark_locked(d);
    pthread_mutex_unlock(&d->lock);
    if (!status && timed && !d->has_clock) status = webgpu_wait(d, f);
    f->seconds = seconds_now();
    if (status) webgpu_free_fence(d, f);
    *own = status ? NULL : f;
    return status;
}

tp_status webgpu_poll(void *device, void *own, bool *done) {
    webgpu_device *d = device;
    uint64_t number = ((const fence *)own)->number;
    pthread_mutex_lock(&d->lock);
    if (!d->lost) wgpu.DevicePoll(d->device, false, NULL);
    *done = d->reached >= number && !downloading_locked(d, number);
    tp_status status = webgpu_check(d, "finish its work");
    pthread_mutex_unlock(&d->lock);
    return status;
}

tp_status webgpu_wait(void *device, void *own) {
    for (double start = seconds_now();; pause_briefly(seconds_now() - start)) {
        bool done;
        TRY(webgpu_poll(device, own, &done));
        if (done) return TP_OK;
    }
}

static tp_status read_clock(webgpu_device *d, const fence *f, uint64_t *ticks) {
    WGPUBuffer buffer =
        new_buffer(d, sizeof *ticks, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
    if (!buffer) return failure();
    pthread_mutex_lock(&d->lock);
    WGPUCommandEncoder encoder = wgpu.DeviceCreateCommandEncoder(d->device, NULL);
    wgpu.CommandEncoderResolveQuerySet(encoder, f->timestamp, 0, 1, buffer, 0);
    tp_status status = submit_encoded_locked(d, encoder, "read its clock");
    if (!status) status = download_locked(d, ticks, buffer, 0, sizeof *ticks);
    fence read = {.number = status ? 0 : mark_locked(d)};
    pthread_mutex_unlock(&d->lock);
    wgpu.BufferRelease(buffer);
    return status ? status : webgpu_wait(d, &read);
}

tp_status webgpu_elapsed(void *device, void *first, void *last, double *seconds) {
    webgpu_device *d = device;
    *seconds = ((const fence *)last)->seconds - ((const fence *)first)->seconds;
    if (!d->has_clock) return TP_OK;
    uint64_t start, end;
    TRY(read_clock(d, first, &start));
    TRY(read_clock(d, last, &end));
    *seconds = 1e-9 * wgpu.QueueGetTimestampPeriod(d->queue) * (double)(int64_t)(end - start);
    return TP_OK;
}
