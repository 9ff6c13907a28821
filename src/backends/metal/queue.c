// Command buffers in flight. Each one's status is read, or a fault would pass unseen.
#include "backends/metal/metal.h"

#include <stdio.h>
#include <stdlib.h>

// The place between one command buffer and the next, which is all that a fence is. The device holds
// those from the oldest unfinished buffer on. All of it is under the device's lock.
typedef struct gap {
    int references;
    uint64_t number;
    id after; // until it has finished
    struct gap *next;
    double ended, started; // the buffer before it, and the one after
} gap;

tp_status open_gaps(metal_device *d) {
    d->oldest = d->newest = allocate_zeroed(sizeof(gap));
    if (!d->oldest) return failure();
    d->oldest->references = 1;
    return TP_OK;
}

static void drop_locked(gap *g) {
    if (!--g->references) free(g);
}

static tp_status collect_locked(metal_device *d) {
    for (gap *g; (g = d->oldest)->after; drop_locked(g)) {
        NSUInteger status = SEND(g->after, status);
        if (status != MTLCommandBufferStatusCompleted && status != MTLCommandBufferStatusError)
            break;
        if (status == MTLCommandBufferStatusError && !d->fault[0])
            snprintf(d->fault, sizeof d->fault, "Metal could not finish its work: %s",
                     to_chars(SEND(SEND(g->after, error), description)));
        g->started = SEND(g->after, start_time);
        g->next->ended = SEND(g->after, end_time);
        SEND(g->after, release);
        g->after = NULL;
        d->oldest = g->next;
    }
    return d->fault[0] ? FAIL(TP_ERROR_DEVICE, "%s", d->fault) : TP_OK;
}

tp_status run_commands(metal_device *d, const command *commands, int count) {
    WITH_POOL;
    id buffer = SEND(d->queue, command_buffer);
    if (!buffer) return FAIL(TP_ERROR_DEVICE, "Metal could not make a command buffer");
    TRY(encode_commands(d, buffer, commands, count));
    gap *next = allocate(sizeof *next);
    if (!next) return failure();
    pthread_mutex_lock(&d->lock);
    tp_status status = collect_locked(d);
    if (!status) {
        *next = (gap){.references = 1, .number = d->newest->number + 1};
        d->newest->after = SEND(buffer, retain);
        d->newest = d->newest->next = next;
        SEND(buffer, commit);
    }
    pthread_mutex_unlock(&d->lock);
    if (status) free(next);
    return status;
}

tp_status metal_mark(void *device, UNUSED void *queue, UNUSED bool timed, void **fence) {
    metal_device *d = device;
    pthread_mutex_lock(&d->lock);
    d->newest->references++;
    *fence = d->newest;
    pthread_mutex_unlock(&d->lock);
    return TP_OK;
}

void metal_free_fence(void *device, void *fence) {
    metal_device *d = device;
    pthread_mutex_lock(&d->lock);
    drop_locked(fence);
    pthread_mutex_unlock(&d->lock);
}

// Gives the oldest buffer before the fence that has not finished, for the caller to release; or
// nil.
static tp_status find_unfinished(metal_device *d, const gap *fence, id *buffer) {
    pthread_mutex_lock(&d->lock);
    tp_status status = collect_locked(d);
    *buffer = d->oldest->number < fence->number ? SEND(d->oldest->after, retain) : NULL;
    pthread_mutex_unlock(&d->lock);
    return status;
}

tp_status metal_poll(void *device, void *fence, bool *done) {
    WITH_POOL;
    id buffer;
    tp_status status = find_unfinished(device, fence, &buffer);
    *done = !buffer;
    SEND(buffer, release);
    return status;
}

// It waits even after a fault, since memory is freed once it returns.
tp_status metal_wait(void *device, void *fence) {
    WITH_POOL;
    for (id buffer;;) {
        tp_status status = find_unfinished(device, fence, &buffer);
        if (!buffer) return status;
        SEND(buffer, wait);
        SEND(buffer, release);
    }
}

tp_status metal_elapsed(UNUSED void *device, void *first, void *last, double *seconds) {
    const gap *from = first, *to = last;
    *seconds = from == to                  ? 0
               : from->number < to->number ? to->ended - from->started
                                           : to->started - from->ended;
    return TP_OK;
}
