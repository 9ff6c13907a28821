// A profile in Chrome's trace event format. The host is shown as a process with its threads, and
// each device as one whose threads are its queues.
#include "base/table.h"
#include "runtime/profile/records.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { HOST = 1, FIRST_DEVICE = 2 };

static void add_string(text *out, const char *string) {
    text_append(out, "\"", 1);
    for (const char *c = string; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            text_add(out, "\\u%04x", *c);
        else
            text_append(out, c, 1);
    }
    text_append(out, "\"", 1);
}

// The format counts microseconds. Integers are printed alike in every locale.
static void add_time(text *out, const char *key, int64_t nanoseconds) {
    text_add(out, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

static void add_name(text *out, const char *of, int process, int thread, const char *name) {
    text_add(out, ",\n{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%d,\"tid\":%d,", of, process,
             thread);
    text_add(out, "\"args\":{\"name\":");
    add_string(out, name);
    text_add(out, "}}");
}

typedef struct writer {
    const tp_profile *profile;
    text *out;
    const char **endings; // of events, by the site's number
    table threads;        // that have been named
} writer;

// All that an event takes from its site, starting within its arguments.
static const char *ending_of(writer *w, const site *s) {
    static const char *const categories[ACTIVITY_KINDS] = {"launch", "transfer", "compile", "load",
                                                           "wait"};
    if (w->endings[s->number]) return w->endings[s->number];
    arena *a = w->out->arena;
    text ending = {.arena = a};
    text_add(&ending, ",\"device\":\"%s\"", s->what.device->id);
    if (*s->what.cause) {
        text_add(&ending, ",\"cause\":");
        add_string(&ending, s->what.cause);
    }
    if (*s->file) {
        text_add(&ending, ",\"line\":");
        add_string(&ending, format(a, "%s:%d", s->file, s->line));
    }
    const char *category = categories[s->what.kind], *name = s->what.name;
    if (s->what.kind > TP_ACTIVITY_TRANSFER) name = format(a, "%s: %s", category, name);
    text_add(&ending, "},\"cat\":\"%s\",\"name\":", category);
    add_string(&ending, name);
    text_add(&ending, "}");
    return w->endings[s->number] = ending.chars;
}

static void name_thread(writer *w, const record *r, int process, int thread) {
    arena *a = w->out->arena;
    const tp_device *device = r->site->what.device;
    char key[32];
    snprintf(key, sizeof key, "%d %d", process, thread);
    if (table_get(&w->threads, key)) return;
    table_set(a, &w->threads, format(a, "%s", key), w);
    if (r->is_queued)
        add_name(w->out, "process", process, thread,
                 format(a, "%s (%s)", device->id, device->facts.name));
    add_name(w->out, "thread", process, thread,
             format(a, "%s %d", r->is_queued ? "queue" : "thread", r->track));
}

// Another thread's span may have begun before the profile did.
static int64_t nanoseconds_at(const writer *w, double time) {
    return max64(llround(1e9 * (time - w->profile->started)), 0);
}

static void add_event(writer *w, const record *r) {
    int process = r->is_queued ? FIRST_DEVICE + r->site->what.device->index : HOST;
    // A viewer may take a thread's number to be unique among all processes.
    int thread = (r->track + 1) * 1000 + process;
    name_thread(w, r, process, thread);
    int64_t start = nanoseconds_at(w, r->start), end = nanoseconds_at(w, r->start + r->seconds);
    text_add(w->out, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d", process, thread);
    add_time(w->out, "ts", start);
    add_time(w->out, "dur", end - start);
    text_add(w->out, ",\"args\":{\"bytes\":%" PRIu64 "%s", r->bytes, ending_of(w, r->site));
}

static void print_trace(const tp_profile *p, text *out) {
    writer w = {p, out, .endings = ARENA_NEW(out->arena, const char *, p->total_count)};
    text_add(out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
    text_add(out, "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,", HOST);
    text_add(out, "\"args\":{\"name\":\"host\"}}");
    for (size_t i = 0; i < p->record_count; i++) add_event(&w, &p->records[i]);
    if (tp_profile_dropped(p)) {
        text_add(out, ",\n{\"ph\":\"i\",\"s\":\"g\",\"pid\":%d,\"tid\":%d", HOST, HOST);
        add_time(out, "ts", nanoseconds_at(&w, p->stopped));
        text_add(out, ",\"name\":\"%" PRId64 " more activities were not kept\"}",
                 tp_profile_dropped(p));
    }
    text_add(out, "\n]}\n");
}

tp_text *tp_profile_trace(tp_profile *profile) { return present(profile, print_trace); }
