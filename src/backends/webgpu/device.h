// The WebGPU back end's parts. devices.c finds and opens devices, kernels.c builds and launches,
// memory.c allocates and copies, queue.c submits and waits, clock.c has timestamps, and loss.c
// survives a lost device.
//
// wgpu ends the process when it is given an invalid command buffer. It reports what makes one
// invalid through a callback, on the calling thread, so every step is checked before a submission.
#ifndef TP_BACKENDS_WEBGPU_DEVICE_H
#define TP_BACKENDS_WEBGPU_DEVICE_H

#include "backends/backend.h"
#include "backends/webgpu/api.h"

#include <pthread.h>
#include <stdatomic.h>

enum { WORD_BYTES = 4096 }; // of a launch's scalars

// wgpu has one queue, which serves for all of ours.
typedef struct webgpu_device {
    WGPUAdapter adapter;
    WGPULimits limits;
    bool has_clock;
    device_facts facts;

    WGPUDevice device;
    WGPUQueue queue;
    WGPUBuffer words;   // each launch's scalars are written here, in the queue's order
    WGPUBuffer spare;   // stands for a tensor that has no buffer, and carries odd bytes
    WGPUBuffer verdict; // on lavapipe: a kernel sets this word if its loops were cut short
    struct webgpu_function *move_bytes;
    atomic_bool lost;

    // Submitting and polling run callbacks, so they, and what those touch, are under this lock.
    pthread_mutex_t lock;
    uint64_t marked, reached; // fences
    // What the command that is being submitted has launched on lavapipe, which must be waited for.
    bool is_compiling, needs_verdict;
    struct download *downloads;
    struct timestamp *unread;
} webgpu_device;

// ---- devices.c ----

int webgpu_enumerate(device_facts *facts, bool *has_hardware);
tp_status webgpu_open(int ordinal, void **device);
// Records any error that wgpu has reported to this thread since the last check.
tp_status webgpu_check(const webgpu_device *d, const char *action);

// ---- kernels.c ----

tp_status webgpu_load(void *device, const loadable *kernel, void **function);
void webgpu_unload(void *device, void *function);
tp_status launch_locked(webgpu_device *d, const command *c);

// ---- memory.c ----

// NULL after a failure.
WGPUBuffer new_buffer(const webgpu_device *d, size_t size, WGPUBufferUsage usage);
tp_status webgpu_alloc(void *device, size_t size, tp_memory kind, memory *block);
void webgpu_free(void *device, memory block, size_t size);
// A copy, a fill or a write.
tp_status move_locked(webgpu_device *d, const command *c);
// Starts a copy to the host, which has ended once a later fence has been reached.
tp_status download_locked(webgpu_device *d, void *to, WGPUBuffer from, size_t offset, size_t size);
// Whether a download that was started before a fence has yet to end.
bool downloading_locked(const webgpu_device *d, uint64_t fence);

// ---- clock.c ----

typedef struct timestamp timestamp;

// The time at which all that has been submitted ends. NULL after a failure.
timestamp *stamp_locked(webgpu_device *d);
tp_status read_timestamp(webgpu_device *d, timestamp *t, uint64_t *ticks);
void free_timestamp(webgpu_device *d, timestamp *t);

// ---- loss.c ----

// These do nothing once the device is lost, which they may be the first to find.
void submit_safely_locked(webgpu_device *d, WGPUCommandBuffer commands);
void poll_safely_locked(webgpu_device *d);

// ---- queue.c ----

// Finishes and releases an encoder, and submits its commands if nothing has gone wrong.
tp_status submit_encoded_locked(webgpu_device *d, WGPUCommandEncoder encoder, const char *action);
// The number of a new fence, after all that has been submitted.
uint64_t mark_locked(webgpu_device *d);
tp_status await_number(webgpu_device *d, uint64_t number);
tp_status webgpu_submit(void *device, void *queue, const command *c);
tp_status webgpu_mark(void *device, void *queue, bool timed, void **fence);
tp_status webgpu_poll(void *device, void *fence, bool *done);
tp_status webgpu_wait(void *device, void *fence);
tp_status webgpu_elapsed(void *device, void *first, void *last, double *seconds);
void webgpu_free_fence(void *device, void *fence);

#endif
