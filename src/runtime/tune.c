// Choosing among the candidates of a kernel's consts, by timing each combination once for a class
// of sizes. The winner is kept in memory and on disk.
#include "base/interrupt.h"
#include "base/threads.h"
#include "runtime/cache.h"
#include "runtime/kernel.h"
#include "runtime/profile/profile.h"
#include "runtime/recorder.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_COMBINATIONS = 1024, MOST_RUNS = 8 };
static const double ENOUGH_SECONDS = 0.02;

typedef struct winner {
    object object;
    int64_t combination;
} winner;

// What a choice holds for: the kernel, the types and consts that were given, and sizes to within a
// factor of two. An integer scalar is a size if the amount of work depends on it.
typedef struct key {
    uint64_t id[2];
    int64_t statics[MAX_STATICS];
    uint8_t classes[MAX_SYMBOLS];
} key;

typedef struct contest {
    tp_device *device;
    const tp_kernel *kernel;
    const binding *given;
    const placement *tensors;
    int64_t count;
} contest;

static bool is_open(const binding *b, int i) {
    return !b->given[i] && b->kernel->symbols[i].candidates;
}

static int64_t count_combinations(const binding *b) {
    int64_t count = 1;
    for (int i = 0; i < b->kernel->static_count; i++)
        if (is_open(b, i))
            count = min64(count * b->kernel->symbols[i].candidate_count, MOST_COMBINATIONS + 1);
    return count;
}

bool needs_tuning(const binding *b) { return count_combinations(b) > 1; }

static void choose(binding *b, int64_t combination) {
    for (int i = 0; i < b->kernel->static_count; i++) {
        if (!is_open(b, i)) continue;
        b->choices[i] = (uint16_t)(combination % b->kernel->symbols[i].candidate_count);
        combination /= b->kernel->symbols[i].candidate_count;
    }
}

// ---- Trials ----

typedef struct trial {
    binding binding;
    placement places[MAX_TENSORS];
    int64_t strides[MAX_WORDS];
    tp_buffer *copies[MAX_TENSORS];
} trial;

// Points a tensor at memory of its own. One that was given keeps its strides, alignment and values.
static tp_status stand_in(const contest *c, trial *t, const symbol *s, bool with_memory) {
    placement *place = &t->places[s->tensor], given = *place;
    const int64_t *shape = &t->binding.words[s->slot];
    int64_t first = given.offset, last = given.offset, *strides = t->strides + s->slot;
    for (int axis = s->rank - 1; axis >= 0; axis--) {
        strides[axis] = given.buffer ? given.strides[axis] : last + 1;
        int64_t reach, *end = strides[axis] < 0 ? &first : &last;
        if (__builtin_mul_overflow(strides[axis], max64(shape[axis] - 1, 0), &reach) ||
            __builtin_add_overflow(*end, reach, end) || last > INT64_MAX / 16)
            return FAIL(TP_ERROR_VALUE, "%s: `%s` is too big", c->kernel->routine->name,
                        s->info.name);
    }
    first -= first % 16;
    *place = (placement){NULL, given.offset - first, strides};
    if (!with_memory) return TP_OK;
    size_t element = tp_dtype_size(t->binding.dtypes[s->tensor]),
           size = (size_t)(last + 1 - first) * element;
    place->buffer = t->copies[s->tensor] = tp_buffer_new(c->device, size, TP_MEMORY_DEVICE);
    if (!place->buffer) return failure();
    if (!given.buffer || !given.buffer->size) return TP_OK;
    const use uses[] = {{place->buffer, 0, true}, {given.buffer, (size_t)first * element, false}};
    return submit_work(c->device->queue,
                       &(work){{.kind = COMMAND_COPY, .size = size}, uses, .use_count = 2});
}

// Records one run of a combination, which also builds it.
static tp_commands *record(const contest *c, int64_t combination, bool with_memory) {
    trial *t = allocate_zeroed(sizeof *t);
    tp_commands *commands = t ? tp_commands_new(c->device) : NULL;
    if (!commands) {
        free(t);
        return NULL;
    }
    const routine *r = c->kernel->routine;
    t->binding = *c->given;
    choose(&t->binding, combination);
    memcpy(t->places, c->tensors, sizeof(placement) * (size_t)r->tensor_count);
    tp_status status = bind_rest(&t->binding);
    for (const symbol *s = r->symbols; s < r->symbols + r->symbol_count && !status; s++)
        if (is_tensor(s) && s->info.kind != TP_PARAM_IN) status = stand_in(c, t, s, with_memory);
    if (!status) status = launch_tile(c->device, commands, c->kernel, &t->binding, t->places);
    for (int i = 0; i < r->tensor_count; i++) tp_release(t->copies[i]);
    free(t);
    if (status) tp_release(commands);
    return status ? NULL : commands;
}

static void build_some(void *context, int64_t first, int64_t last, UNUSED int worker) {
    for (; first < last && !check_interrupt_while_busy(); first++)
        tp_release(record(context, first, false));
}

// The best of a few runs. It gives up on a combination that is far behind the leader.
static tp_status time_combination(const contest *c, int64_t combination, double leader,
                                  double *best) {
    double total = 0, seconds = 0;
    for (int run = 0; run < MOST_RUNS && (run < 2 || total < ENOUGH_SECONDS); run++) {
        TRY(check_interrupt_while_busy());
        tp_commands *commands = record(c, combination, true);
        tp_event *event = tp_submit(c->device->queue, commands);
        tp_status status = tp_event_seconds(event, event, &seconds);
        tp_release(event);
        tp_release(commands);
        TRY(status);
        total += seconds;
        if (!run || seconds < *best) *best = seconds;
        if (run && leader > 0 && *best > 2 * leader) break;
    }
    return TP_OK;
}

// One that fails does not fit the device. If all do, the leader is -1, and the first is left to say
// why.
static tp_status find_leader(const contest *c, int64_t *leader) {
    *leader = -1;
    double leading = 0;
    for (int64_t i = 0; i < c->count; i++) {
        double seconds = 0;
        tp_status status = time_combination(c, i, leading, &seconds);
        if (status == TP_ERROR_INTERRUPTED) return status;
        if (status || (*leader >= 0 && seconds >= leading)) continue;
        *leader = i;
        leading = seconds;
    }
    return TP_OK;
}

// A profile sees the trials as one wait, since its own fences would spoil their times.
static tp_status hold_contest(contest *c, int64_t *leader) {
    saved_error before;
    error_save(&before);
    TRY(parallel_for_interruptibly(c->count, 1, build_some, c));
    double start = begin_span();
    mute_profiles(true);
    tp_status status = find_leader(c, leader);
    mute_profiles(false);
    const char *name = c->kernel->routine->name, *cause = "its candidates are being timed";
    end_span(start, (subject){TP_ACTIVITY_WAIT, c->device, name, .cause = cause}, 0);
    if (!status) error_restore(&before);
    return status;
}

// ---- Remembering ----

static bool is_size(const binding *b, const symbol *s) {
    if (s->info.kind != TP_PARAM_SCALAR) return s->info.kind == TP_PARAM_DIMENSION;
    return s->sizes_work && !is_float(bound_type(b, s->type));
}

// A scalar may be negative, as the start of a range can be.
static uint8_t size_class(int64_t size) {
    if (size < 0) return (uint8_t)(128 + ceil_log2(-(uint64_t)size));
    return (uint8_t)(1 + ceil_log2((uint64_t)size));
}

static size_t make_key(const tp_kernel *kernel, const binding *b, key *k) {
    const routine *r = b->kernel;
    size_t size = offsetof(key, classes) + (size_t)r->symbol_count;
    memset(k, 0, size);
    memcpy(k->id, kernel->id, sizeof k->id);
    for (int i = 0; i < r->symbol_count; i++) {
        const symbol *s = &r->symbols[i];
        if (!b->given[i]) continue;
        if (is_static(s)) {
            k->statics[s->slot] = b->statics[s->slot];
            k->classes[i] = 1;
        } else if (is_size(b, s)) {
            k->classes[i] = size_class(b->words[s->slot]);
        }
    }
    return size;
}

bool recall_tuning(tp_device *device, const tp_kernel *kernel, binding *b) {
    key k;
    size_t size = make_key(kernel, b, &k);
    if (device_lock(device)) return false;
    const winner *w = lru_find(&device->winners, &k, size);
    if (w) choose(b, w->combination);
    device_unlock(device);
    return w;
}

tp_status tune(tp_device *device, const tp_kernel *kernel, binding *b, const placement *tensors) {
    contest c = {device, kernel, b, tensors, count_combinations(b)};
    if (c.count > MOST_COMBINATIONS)
        return FAIL(TP_ERROR_VALUE, "%s has more than %d combinations of candidates",
                    kernel->routine->name, MOST_COMBINATIONS);
    key k;
    size_t size = make_key(kernel, b, &k);
    int64_t combination = recall_number(device, &k, size);
    if (combination < 0 || combination >= c.count) {
        pause_recorder(true);
        tp_status status = hold_contest(&c, &combination);
        pause_recorder(false);
        TRY(status);
        if (combination < 0) return TP_OK;
        remember_number(device, &k, size, combination);
    }
    choose(b, combination);
    winner *w = object_new(sizeof *w, free);
    if (!w) return failure();
    w->combination = combination;
    pthread_mutex_lock(&device->lock);
    tp_release(lru_insert(&device->winners, &k, size, w));
    device_unlock(device);
    return TP_OK;
}
