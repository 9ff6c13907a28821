// The caching allocator. A released buffer waits in its size class for the next request.
#include "base/settings.h"
#include "base/slow.h"
#include "runtime/recorder.h"

#include <stdlib.h>

// Eight classes to each doubling waste an eighth at most.
enum { SMALLEST = 512, STEP_BITS = 3 };

static size_t class_size(size_t size) {
    return size <= SMALLEST ? SMALLEST
                            : round_up(size, (size_t)1 << (ceil_log2(size) - 1 - STEP_BITS));
}

static tp_buffer **class_of(pool *p, size_t capacity) {
    int shift = ceil_log2(capacity) - 1 - STEP_BITS;
    return &p->alike[((size_t)shift << STEP_BITS) + (capacity >> shift)];
}

static pool *pool_of(tp_device *device, tp_memory kind) {
    return &device->pools[kind != TP_MEMORY_DEVICE];
}

size_t memory_limit_of(const tp_device *device) {
    size_t all = device->facts.info.memory, chosen = settings()->memory_limit;
    return chosen && chosen < all ? chosen : all;
}

size_t memory_in_use(tp_device *device) {
    pthread_mutex_lock(&device->lock);
    size_t live = pool_of(device, TP_MEMORY_DEVICE)->live;
    device_unlock(device);
    return live;
}

// The host has other programs to serve, and pinned memory is taken from it for good.
static size_t cache_cap(const tp_device *device, tp_memory kind) {
    size_t share = memory_limit_of(device) / (device->facts.info.unified_memory ? 8 : 4),
           pinned = (size_t)1 << 30;
    return kind != TP_MEMORY_DEVICE && share > pinned ? pinned : share;
}

static void put(pool *p, tp_buffer *b) {
    tp_buffer **first = class_of(p, b->capacity);
    b->previous_alike = b->newer = NULL;
    b->next_alike = *first;
    b->older = p->newest;
    if (*first) (*first)->previous_alike = b;
    *(p->newest ? &p->newest->newer : &p->oldest) = b;
    *first = p->newest = b;
    p->cached += b->capacity;
    counters.bytes_cached += b->capacity;
}

static void take(pool *p, tp_buffer *b) {
    *(b->previous_alike ? &b->previous_alike->next_alike : class_of(p, b->capacity)) =
        b->next_alike;
    if (b->next_alike) b->next_alike->previous_alike = b->previous_alike;
    *(b->older ? &b->older->newer : &p->oldest) = b->newer;
    *(b->newer ? &b->newer->older : &p->newest) = b->older;
    p->cached -= b->capacity;
    counters.bytes_cached -= b->capacity;
}

static void trim_locked(pool *p, size_t keep) {
    tp_buffer *dropped = NULL;
    for (tp_buffer *b = p->oldest; b && p->cached > keep; b = b->newer) {
        if (awaits_flush(b)) continue;
        take(p, b);
        b->next_alike = dropped;
        dropped = b;
    }
    for (tp_buffer *b; (b = dropped);) {
        dropped = b->next_alike;
        note_slow_work();
        settle_buffer_locked(b);
        b->device->backend->free(b->device->native, b->memory, b->capacity);
        free(b);
    }
}

tp_status tp_device_trim(tp_device *device) {
    if (!device) return failure();
    void (*forget)(tp_device *) = device->forget;
    if (forget) forget(device);
    TRY(flush_and_lock(device));
    for (int i = 0; i < COUNT(device->pools); i++) trim_locked(&device->pools[i], 0);
    device_unlock(device);
    return TP_OK;
}

static void recycle(void *handle) {
    tp_buffer *b = handle;
    tp_device *device = b->device;
    if (device->inherited) return;
    tp_release(b->map.staging);
    b->map.staging = NULL;
    b->map.open = false;
    pool *p = pool_of(device, b->kind);
    lock_noting_wait(&device->lock);
    p->live -= b->capacity;
    counters.bytes_live -= b->capacity;
    put(p, b);
    trim_locked(p, cache_cap(device, b->kind));
    device_unlock(device);
}

static tp_buffer *out_of_memory(const tp_device *device, const pool *p, size_t size) {
    return FAIL_NULL(
        TP_ERROR_MEMORY,
        "out of memory on %s: cannot allocate %zu bytes, with %zu in use and a limit of %zu",
        device->id, size, p->live, memory_limit_of(device));
}

// An array that grows leaves a block in each class behind it. So before a new block is made, the
// host's memory is held to about twice the most that has been in use. A GPU is too slow to free.
static size_t worth_keeping(pool *p, size_t capacity) {
    enum { ALWAYS_KEPT = 4 << 20 };
    size_t live = p->live + capacity;
    if (live > p->most_live) p->most_live = live;
    return 2 * p->most_live - live + ALWAYS_KEPT;
}

static tp_buffer *new_block_locked(tp_device *device, size_t size, tp_memory kind) {
    pool *p = pool_of(device, kind);
    size_t capacity = class_size(size), limit = memory_limit_of(device);
    if (capacity > limit - p->live) return out_of_memory(device, p, size);
    size_t real =
        capacity < device->facts.info.max_buffer ? capacity : device->facts.info.max_buffer;
    note_slow_work();
    trim_locked(p, limit - p->live - capacity);
    if (is_cpu(device)) trim_locked(p, worth_keeping(p, capacity));
    if (p->cached > limit - p->live - capacity) return out_of_memory(device, p, size);
    tp_buffer *b = allocate_zeroed(sizeof *b);
    if (!b) return NULL;
    tp_status status = device->backend->alloc(device->native, real, kind, &b->memory);
    if (status == TP_ERROR_MEMORY && p->cached) {
        trim_locked(p, 0);
        status = device->backend->alloc(device->native, real, kind, &b->memory);
    }
    if (status) {
        free(b);
        return status == TP_ERROR_MEMORY ? out_of_memory(device, p, size) : NULL;
    }
    b->device = device;
    b->capacity = capacity;
    b->kind = kind;
    return b;
}

static tp_buffer *take_buffer(tp_device *device, size_t size, tp_memory kind, bool is_for_flush) {
    if (size > device->facts.info.max_buffer)
        return FAIL_NULL(
            TP_ERROR_MEMORY,
            "out of memory on %s: cannot allocate %zu bytes, since its largest buffer has %zu",
            device->id, size, (size_t)device->facts.info.max_buffer);
    if (check_usable(device)) return NULL;
    lock_noting_wait(&device->lock);
    if (is_cpu(device)) kind = TP_MEMORY_DEVICE;
    pool *p = pool_of(device, kind);
    tp_buffer *b = *class_of(p, class_size(size));
    while (b && is_for_flush && awaits_flush(b)) b = b->next_alike;
    if (b)
        take(p, b);
    else
        b = new_block_locked(device, size, kind);
    if (b) {
        object_init(&b->object, recycle);
        const recorder *r = active_recorder();
        b->size = size;
        b->recorder = r ? r->number : 0;
        b->slot = NO_SLOT;
        p->live += b->capacity;
        counters.bytes_live += b->capacity;
    }
    device_unlock(device);
    return b;
}

tp_buffer *tp_buffer_new(tp_device *device, size_t size, tp_memory kind) {
    if (!device) return failure_null();
    if (kind < TP_MEMORY_DEVICE || kind > TP_MEMORY_PINNED)
        return FAIL_NULL(TP_ERROR_VALUE, "%d is no kind of memory", kind);
    if (!device->backend->shares_memory) kind = TP_MEMORY_DEVICE;
    tp_buffer *b = take_buffer(device, size, kind, false);
    if (b || !(device->deferred.flush || device->held.count)) return b;
    // Deferred launches may be keeping some memory from being freed.
    return flush_deferred(device) ? NULL : take_buffer(device, size, kind, false);
}

tp_buffer *buffer_for_flush(tp_device *device, size_t size) {
    return take_buffer(device, size, TP_MEMORY_DEVICE, true);
}

tp_buffer *staging_new(tp_device *device, size_t size) {
    return take_buffer(device, size, TP_MEMORY_PINNED, false);
}
