#include "runtime/held.h"

#include "base/interrupt.h"
#include "runtime/profile/profile.h"
#include "runtime/recorder.h"

#include <stdlib.h>

// The work, its uses and its scalars are one allocation. It has a reference to its owner, but none
// to its buffers: the pool may give those to later work, and does not free them.
typedef struct held_work {
    struct held_work *next;
    work work;
    work_label label;
    use uses[];
} held_work;

// A long loop would otherwise keep the device waiting, and take the host's memory.
enum { MOST_HELD = 1 << 14 };

bool holds_work_on(const tp_device *device) {
    const recorder *r = holding_recorder();
    return r && r->script.device == device && !is_profiling();
}

// Others may use a buffer that the recorder does not know.
static bool may_hold(const tp_queue *queue, const work *w) {
    const command *c = &w->command;
    bool moves = c->kind == COMMAND_COPY || c->kind == COMMAND_FILL || c->kind == COMMAND_WRITE;
    if (!(moves || c->may_wait) || queue != queue->device->queue || !holds_work_on(queue->device))
        return false;
    for (const use *u = w->uses; u < w->uses + w->use_count; u++) {
        const tp_buffer *b = u->buffer;
        if (b && (b->recorder != holding_recorder()->number || !b->capacity || b->memory.host))
            return false;
    }
    return queue->device->held.count < MOST_HELD;
}

static void count_uses(const work *w, int change) {
    for (const use *u = w->uses; u < w->uses + w->use_count; u++)
        if (u->buffer) u->buffer->held_uses += change;
}

static tp_status hold(tp_device *device, const work *w) {
    size_t use_bytes = sizeof(use) * (size_t)w->use_count;
    held_work *h = allocate(sizeof *h + use_bytes + w->command.scalar_size);
    if (!h) return failure();
    *h = (held_work){.work = *w};
    h->work.uses = memcpy(h->uses, w->uses, use_bytes);
    if (w->command.scalar_size)
        h->work.command.scalars =
            memcpy(h->uses + w->use_count, w->command.scalars, w->command.scalar_size);
    if (w->label) h->work.label = memcpy(&h->label, w->label, sizeof h->label);
    tp_retain(w->owner);
    pthread_mutex_lock(&device->lock);
    count_uses(w, 1);
    if (device->held.count++)
        device->held.last->next = h;
    else
        device->held.first = h;
    device->held.last = h;
    device_unlock(device);
    note_command();
    return TP_OK;
}

// If it has been submitted, it is taken from the list and returned.
static held_work *submit_first_locked(tp_device *device) {
    held_work *h = device->held.first;
    if (submit_locked(device->queue, &h->work)) return NULL;
    count_uses(&h->work, -1);
    device->held.first = h->next;
    device->held.count--;
    return h;
}

// The device's lock is let go for the wait, and another thread may submit the work meanwhile.
static tp_status await_first_locked(tp_device *device, bool waits, bool *is_late) {
    void *owner = retain(device->held.first->work.owner);
    command c = device->held.first->work.command;
    device_unlock(device);
    *is_late = !waits && is_being_built(owner);
    tp_status status = *is_late ? TP_OK : await_function(&c, owner);
    pthread_mutex_lock(&device->lock);
    for (held_work *h = device->held.first; c.function && h; h = h->next)
        if (h->work.owner == owner) h->work.command.function = c.function;
    device_unlock(device);
    tp_release(owner);
    return status;
}

static tp_status submit_some(tp_device *device, bool waits) {
    for (bool is_late = false; device->held.count && !is_late;) {
        TRY(device_lock(device));
        if (!device->held.count) {
            device_unlock(device);
        } else if (lacks_function(&device->held.first->work.command)) {
            TRY(await_first_locked(device, waits, &is_late));
        } else {
            held_work *h = submit_first_locked(device);
            device_unlock(device);
            if (!h) return failure();
            tp_release(h->work.owner);
            free(h);
        }
    }
    return TP_OK;
}

tp_status submit_held(tp_device *device) { return submit_some(device, true); }

tp_status hold_if_need_be(tp_queue *queue, const work *w, bool *is_held) {
    tp_device *device = queue->device;
    bool may_wait = may_hold(queue, w);
    TRY(submit_some(device, !may_wait));
    *is_held = may_wait && (device->held.count || lacks_function(&w->command));
    return *is_held ? hold(device, w) : TP_OK;
}
