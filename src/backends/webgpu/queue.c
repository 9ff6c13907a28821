// WebGPU's queue and its fences. A wait polls, since wgpu's own would hold up other threads' work.
#include "backends/webgpu/device.h"
#include "base/background.h"
#include "base/interrupt.h"
#include "base/object.h"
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
    if (!status) submit_safely_locked(d, commands);
    if (!status) status = webgpu_check(d, action);
    wgpu.CommandBufferRelease(commands);
    wgpu.CommandEncoderRelease(encoder);
    return status;
}

// On lavapipe a submission waits for two kinds of launch. A kernel's first is compiled on a thread
// that crashes if the process then exits. And one with loops must not be trusted until it has said
// that they ran to their ends. After an interruption, a thread of ours goes on waiting.
typedef struct follow_up {
    object object;
    webgpu_device *device;
    fence fence;
    uint32_t was_cut_short;
} follow_up;

static tp_status await_follow_up(void *context) {
    follow_up *f = context;
    TRY(webgpu_wait(f->device, &f->fence));
    if (!f->was_cut_short) return TP_OK;
    return FAIL(TP_ERROR_DEVICE,
                "%s ends a thread's loops after %d trips in all, so what this kernel has written "
                "is wrong; share its work among more programs, or use a newer Mesa or the CPU",
                f->device->facts.name, f->device->facts.target.most_trips);
}

static tp_status start_follow_up_locked(webgpu_device *d, follow_up *f) {
    f->device = d;
    if (d->needs_verdict)
        TRY(download_locked(d, &f->was_cut_short, d->verdict, 0, sizeof f->was_cut_short));
    f->fence.number = mark_locked(d);
    return TP_OK;
}

tp_status webgpu_submit(void *device, UNUSED void *queue, const command *c) {
    webgpu_device *d = device;
    if (c->kind == COMMAND_WAIT) return TP_OK;
    follow_up *f = d->facts.is_software ? object_new(sizeof *f, free) : NULL;
    if (d->facts.is_software && !f) return failure();
    pthread_mutex_lock(&d->lock);
    d->is_compiling = d->needs_verdict = false;
    // A copy can take several steps, and must not stop between them.
    bool is_copy = c->kind != COMMAND_LAUNCH;
    if (is_copy) hold_interrupts(true);
    tp_status status = is_copy ? move_locked(d, c) : launch_locked(d, c);
    if (is_copy) hold_interrupts(false);
    bool waits = f && (d->is_compiling || d->needs_verdict), only_compiles = !d->needs_verdict;
    if (waits && !status) status = start_follow_up_locked(d, f);
    pthread_mutex_unlock(&d->lock);
    if (waits && !status) {
        status = run_in_background(await_follow_up, f);
        // Such a command will be done, so it must count as submitted.
        if (status == TP_ERROR_INTERRUPTED && only_compiles) status = TP_OK;
    }
    tp_release(f);
    return status;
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
    poll_safely_locked(d);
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
