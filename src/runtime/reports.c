#include "runtime/reports.h"

#include "base/interrupt.h"
#include "base/slow.h"
#include "msl/msl.h"
#include "runtime/recorder.h"
#include "tile/report.h"

#include <stdio.h>

enum { HEAD_BYTES = 4 * LOG_PRINTS, LOG_BYTES = 4 * LOG_WORDS };

void (*_Atomic print_handler)(const char *chars, size_t length);

// ---- Opening ----

static tp_status clear_locked(tp_buffer *log) {
    work zero = {{.kind = COMMAND_FILL, .size = HEAD_BYTES}, &(use){log, 0, true}, .use_count = 1};
    return submit_locked(log->device->queue, &zero);
}

// Threads that race here keep the first.
static tp_status make_log(tp_device *device) {
    pause_recorder(true);
    tp_buffer *log = tp_buffer_new(device, LOG_BYTES, TP_MEMORY_DEVICE);
    pause_recorder(false);
    tp_status status = log ? flush_and_lock(device) : failure();
    if (!status) {
        if (!device->reports.log) status = clear_locked(log);
        if (!device->reports.log && !status) device->reports.log = retain(log);
        device_unlock(device);
    }
    // A lender's queue would not wait for the clearing.
    if (!status && device->backend->finish_all) status = wait_for_buffer(log, false);
    tp_release(log);
    return status;
}

typedef struct numbering {
    tp_device *device;
    const char *sites;
    uint32_t first;
} numbering;

// The descriptions are kept for good, since a record may outlast its kernel. Equal ones are shared.
static void number_sites(arena *a, void *context) {
    numbering *n = context;
    struct reports *r = &n->device->reports;
    uint32_t *first = table_get(&r->numbers, n->sites);
    if (!first) {
        const char *copy = arena_string(a, n->sites, strlen(n->sites));
        first = ARENA_NEW(a, uint32_t, 1);
        *first = (uint32_t)r->site_count + 1;
        for (const char *site = copy; *site; site = strchr(site, SITE_END) + 1)
            *ARENA_PUSH(a, const char *, r->sites, r->site_count) = site;
        table_set(a, &r->numbers, copy, first);
    }
    n->first = *first;
}

tp_status open_reports(tp_device *device, const char *sites, uint32_t *first_site) {
    if (!device->reports.log) TRY(make_log(device));
    numbering n = {device, sites, 0};
    TRY(device_lock(device));
    tp_status status = arena_run(&device->reports.arena, number_sites, &n);
    device_unlock(device);
    *first_site = n.first;
    return status;
}

// ---- Showing ----

typedef struct showing {
    const tp_device *device;
    const char **sites;
    int site_count;
    const uint32_t *words;
} showing;

// NULL for a number that no launch has had.
static const char *site_numbered(const showing *s, uint32_t number) {
    return number - 1 < (uint32_t)s->site_count ? s->sites[number - 1] : NULL;
}

static void describe_prints(const showing *s, text *out) {
    size_t end = LOG_PRINTS + (size_t)s->words[LOG_LENGTH];
    for (size_t at = LOG_PRINTS; at < end && at < LOG_WORDS;) {
        const char *site = site_numbered(s, s->words[at]);
        if (!site || record_length(site) > LOG_WORDS - at) break;
        (*site == SITE_MESSAGE ? msl_describe_message : describe_record)(out, site, s->words + at);
        at += record_length(site);
    }
    if (end > LOG_WORDS)
        text_add(out, "tinplate: the log of %s is full, so later prints are lost\n", s->device->id);
}

static void show(arena *a, void *context) {
    const showing *s = context;
    text prints = {.arena = a}, message = {.arena = a};
    describe_prints(s, &prints);
    if (prints.length && print_handler) {
        print_handler(prints.chars, prints.length);
    } else if (prints.length) {
        fwrite(prints.chars, 1, prints.length, stdout);
        fflush(stdout);
    }
    const char *site = site_numbered(s, s->words[LOG_FAILURE]);
    if (!site) return;
    describe_record(&message, site, s->words + LOG_FAILURE);
    tp_status status = TP_ERROR_ASSERT;
    if (*site == SITE_INDEX) status = TP_ERROR_INDEX;
    if (*site == SITE_BAD_VALUE) status = TP_ERROR_VALUE;
    set_error(status, "%s", text_chars(&message));
    arena_escape(a);
}

// ---- Reading ----

static bool is_empty(const uint32_t *words) { return !words[LOG_LENGTH] && !words[LOG_FAILURE]; }

// Copies the start of the log to the host. If that is all of it, the log is cleared in the same
// step.
static tp_status fetch(tp_buffer *log, tp_buffer *copy) {
    if (!copy) return failure();
    const use uses[] = {{copy, 0, true}, {log, 0, true}};
    TRY(flush_and_lock(log->device));
    tp_status status =
        submit_locked(log->device->queue,
                      &(work){{.kind = COMMAND_COPY, .size = copy->size}, uses, .use_count = 2});
    if (!status && copy->size == LOG_BYTES) status = clear_locked(log);
    device_unlock(log->device);
    return status ? status : wait_for_buffer(copy, false);
}

static tp_status take_and_show(tp_device *device) {
    tp_buffer *copy = staging_new(device, LOG_BYTES);
    hold_interrupts(true);
    tp_status status = fetch(device->reports.log, copy);
    hold_interrupts(false);
    if (!status) status = device_lock(device);
    if (!status) {
        showing s = {device, device->reports.sites, device->reports.site_count, copy->memory.host};
        device_unlock(device);
        arena a = {0};
        status = arena_run(&a, show, &s);
        arena_free(&a);
    }
    tp_release(copy);
    return status;
}

static tp_status look_at_log(tp_device *device) {
    tp_buffer *head = staging_new(device, HEAD_BYTES);
    tp_status status = fetch(device->reports.log, head);
    if (!status && !is_empty(head->memory.host)) status = take_and_show(device);
    tp_release(head);
    return status;
}

// A number that changes with each launch that binds the log.
static uint64_t stamp_of_launches_locked(const tp_buffer *log) {
    uint64_t sum = 0;
    for (int i = 0; i < TRACKED_READERS; i++) {
        point p = log->read[i];
        if (p.queue) sum += p.serial + ((uint64_t)p.queue->number << 48);
    }
    return sum;
}

tp_status read_reports(tp_device *device) {
    const tp_buffer *log = device->reports.log;
    if (!log) return TP_OK;
    TRY(device_lock(device));
    uint64_t launches = stamp_of_launches_locked(log);
    bool has_news = is_cpu(device) ? !is_empty(log->memory.host) : launches != device->reports.seen;
    device_unlock(device);
    if (device->reports.lenders_may_report) {
        device->reports.lenders_may_report = false;
        note_slow_work();
        TRY(device->backend->finish_all(device->native));
    } else if (!has_news) {
        return TP_OK;
    }
    pause_recorder(true);
    tp_status status = look_at_log(device);
    pause_recorder(false);
    if (!status) device->reports.seen = launches;
    return status;
}
