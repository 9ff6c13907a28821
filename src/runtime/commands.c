// Command lists: work that is recorded once, and submitted any number of times.
#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

// The work, its uses and its scalars are one allocation. Entries are never changed or removed.
typedef struct entry {
    struct entry *next;
    work work;
    use uses[];
} entry;

struct tp_commands {
    object object;
    tp_device *device;
    entry *first, **end; // under the device's lock
    int count, use_count;
    int submitted_count; // of its entries, at its last submission
    struct baked *baked; // all of those, if they have been submitted twice
};

// Several entries as one piece of work, which uses all that they do.
typedef struct baked {
    work work;
    int launches;
    use uses[];
} baked;

static void unbake_locked(tp_commands *list) {
    if (list->baked)
        list->device->backend->free_baked(list->device->native, list->baked->work.command.function);
    free(list->baked);
    list->baked = NULL;
}

// If this fails, the entries go on being submitted one by one.
static void bake_locked(tp_commands *list) {
    const tp_device *device = list->device;
    size_t uses = (size_t)list->use_count;
    baked *b = calloc(1, sizeof *b + sizeof(use) * uses);
    command *commands =
        calloc(1, sizeof *commands * (size_t)list->count + sizeof(binding_place) * uses);
    if (b && commands) {
        b->work = (work){{.kind = COMMAND_REPLAY}, b->uses, 0, NULL};
        binding_place *bindings = (binding_place *)(commands + list->count);
        command *next = commands;
        for (const entry *e = list->first; e; e = e->next) {
            *next++ = bound_command(&e->work, bindings + b->work.use_count);
            b->launches += e->work.command.kind == COMMAND_LAUNCH;
            for (int i = 0; i < e->work.use_count; i++) b->uses[b->work.use_count++] = e->uses[i];
        }
        if (!device->backend->bake(device->native, commands, list->count,
                                   &b->work.command.function))
            list->baked = b;
    }
    free(commands);
    if (!list->baked) free(b);
}

static void destroy(void *handle) {
    tp_commands *list = handle;
    if (list->baked && !device_lock(list->device)) {
        unbake_locked(list);
        device_unlock(list->device);
    }
    for (entry *e = list->first, *next; e; e = next) {
        next = e->next;
        for (int i = 0; i < e->work.use_count; i++) tp_release(e->uses[i].buffer);
        tp_release(e->work.owner);
        free(e);
    }
    free(list);
}

tp_commands *tp_commands_new(tp_device *device) {
    tp_commands *list = device ? object_new(sizeof *list, destroy) : failure_null();
    if (!list) return NULL;
    list->device = device;
    list->end = &list->first;
    return list;
}

tp_device *commands_device(const tp_commands *commands) { return commands->device; }

static tp_status record(tp_commands *list, const work *w) {
    for (int i = 0; i < w->use_count; i++)
        if (w->uses[i].buffer && w->uses[i].buffer->device != list->device)
            return FAIL(TP_ERROR_VALUE, "the command list is for %s, but a buffer is on %s",
                        list->device->id, w->uses[i].buffer->device->id);
    entry *e = allocate(sizeof *e + sizeof(use) * (size_t)w->use_count + w->command.scalar_size);
    if (!e || device_lock(list->device)) {
        free(e);
        return failure();
    }
    e->next = NULL;
    e->work = *w;
    e->work.uses = e->uses;
    for (int i = 0; i < w->use_count; i++) {
        e->uses[i] = w->uses[i];
        tp_retain(e->uses[i].buffer);
    }
    tp_retain(w->owner);
    if (w->command.scalar_size)
        e->work.command.scalars =
            memcpy(e->uses + w->use_count, w->command.scalars, w->command.scalar_size);
    *list->end = e;
    list->end = &e->next;
    list->count++;
    list->use_count += w->use_count;
    device_unlock(list->device);
    return TP_OK;
}

tp_status dispatch(tp_device *device, tp_commands *commands, const work *w) {
    if (!commands) return submit_work(device->queue, w);
    if (commands->device == device) return record(commands, w);
    return FAIL(TP_ERROR_VALUE, "the command list is for %s, but the launch is on %s",
                commands->device->id, device->id);
}

tp_status tp_record_copy(tp_commands *commands, tp_buffer *to, size_t to_offset, tp_buffer *from,
                         size_t from_offset, size_t size) {
    if (!commands) return failure();
    TRY(check_range(to, to_offset, size));
    TRY(check_range(from, from_offset, size));
    if (to == from && to_offset < from_offset + size && from_offset < to_offset + size)
        return FAIL(TP_ERROR_VALUE, "the two ranges of a copy overlap");
    const use uses[] = {{to, to_offset, true}, {from, from_offset, false}};
    return size ? record(commands, &(work){{.kind = COMMAND_COPY, .size = size}, uses, 2, NULL})
                : TP_OK;
}

tp_status tp_record_fill(tp_commands *commands, tp_buffer *buffer, size_t offset, size_t size,
                         uint8_t value) {
    if (!commands) return failure();
    TRY(check_range(buffer, offset, size));
    work fill = {{.kind = COMMAND_FILL, .size = size, .value = value},
                 &(use){buffer, offset, true},
                 1,
                 NULL};
    return size ? record(commands, &fill) : TP_OK;
}

// Another thread may go on recording, so a submission takes the entries that are there now.
typedef struct snapshot {
    const entry *first;
    tp_buffer **buffers;
    int count, buffer_count;
} snapshot;

static tp_status take_snapshot(const tp_commands *list, snapshot *s) {
    TRY(device_lock(list->device));
    *s =
        (snapshot){list->first, allocate(sizeof(void *) * (size_t)list->use_count), list->count, 0};
    for (const entry *e = list->first; e && s->buffers; e = e->next)
        for (int i = 0; i < e->work.use_count; i++)
            s->buffers[s->buffer_count++] = e->uses[i].buffer;
    device_unlock(list->device);
    return s->buffers ? TP_OK : failure();
}

static tp_status submit_entries_locked(tp_queue *queue, tp_commands *list, const snapshot *s) {
    if (list->baked) {
        TRY(submit_locked(queue, &list->baked->work));
        counters.launches += (uint64_t)list->baked->launches;
        return TP_OK;
    }
    const entry *e = s->first;
    for (int i = 0; i < s->count; i++, e = e->next) TRY(submit_locked(queue, &e->work));
    return TP_OK;
}

// Baking pays from a list's second submission on.
static tp_status replay(tp_queue *queue, tp_commands *list, const snapshot *s, tp_event *event) {
    TRY(claim_buffers(queue->device, s->buffers, s->buffer_count));
    pthread_mutex_lock(&queue->device->lock);
    bool repeats = s->count == list->submitted_count && s->count == list->count;
    list->submitted_count = s->count;
    if (!repeats) unbake_locked(list);
    if (repeats && !list->baked && s->count > 1 && queue->device->backend->bake) bake_locked(list);
    tp_status status = event_mark_locked(event, false);
    if (!status) status = submit_entries_locked(queue, list, s);
    if (!status) status = event_mark_locked(event, true);
    device_unlock(queue->device);
    give_up_buffers(queue->device, s->buffers, s->buffer_count);
    return status;
}

tp_event *tp_submit(tp_queue *queue, tp_commands *commands) {
    if (!queue || !commands) return failure_null();
    if (queue->device != commands->device)
        return FAIL_NULL(TP_ERROR_VALUE, "the command list is for %s, but the queue is on %s",
                         commands->device->id, queue->device->id);
    snapshot s = {0};
    tp_event *event = event_new(queue);
    bool failed = !event || take_snapshot(commands, &s) || replay(queue, commands, &s, event);
    free(s.buffers);
    if (failed) tp_release(event);
    return failed ? NULL : event;
}
