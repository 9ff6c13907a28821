// Opening and stopping profiles, and giving each activity to those that cover it.
#include "runtime/profile/records.h"

#include "base/source.h"
#include "base/table.h"
#include "base/threads.h"
#include "runtime/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RECORDS = 1000000, CATALOGUE_BYTES = 128 << 20, LONGEST_FILE = 511 };

struct catalogue {
    object object;
    arena arena;
    table strings, sites;
    size_t site_count;
};

atomic_int open_profiles;

static struct {
    pthread_mutex_t lock;
    tp_profile *first;    // of the open ones
    catalogue *catalogue; // which they share
    int64_t next_ticket;
} profiles = {.lock = PTHREAD_MUTEX_INITIALIZER};

void hold_profiles(bool hold) {
    if (hold)
        pthread_mutex_lock(&profiles.lock);
    else
        pthread_mutex_unlock(&profiles.lock);
}

// ---- The calling thread ----

static _Thread_local struct {
    char file[LONGEST_FILE + 1];
    int line, mutes;
    int number; // from 1, once it has recorded a span
} caller;

// A path's end says most, so that is what is kept of a long one.
void tp_profile_at(const char *file, int line) {
    size_t length = file ? strlen(file) : 0;
    if (length > LONGEST_FILE) {
        file += length - LONGEST_FILE;
        while (continues_character(*file)) file++;
    }
    snprintf(caller.file, sizeof caller.file, "%s", file ? file : "");
    caller.line = file ? line : 0;
}

void mute_profiles(bool mute) { caller.mutes += mute ? 1 : -1; }

bool is_recording(void) { return is_profiling() && !caller.mutes; }

// ---- Sites ----

static void free_catalogue(void *handle) {
    arena_free(&((catalogue *)handle)->arena);
    free(handle);
}

static void *take_room(arena *a, size_t size) {
    if (a->held <= CATALOGUE_BYTES) return arena_alloc(a, size);
    set_error(TP_ERROR_MEMORY, "the profile has no room for more names");
    arena_escape(a);
}

static char *copy_string(arena *a, const char *string) {
    size_t size = strlen(string) + 1;
    return memcpy(take_room(a, size), string, size);
}

static const char *intern(catalogue *c, const char *string) {
    if (!string || !*string) return "";
    char *kept = table_get(&c->strings, string);
    if (kept) return kept;
    kept = copy_string(&c->arena, string);
    table_set(&c->arena, &c->strings, kept, kept);
    return kept;
}

typedef struct search {
    catalogue *catalogue;
    subject what;
    const site *found;
} search;

static void find_site(arena *a, void *context) {
    search *s = context;
    catalogue *c = s->catalogue;
    site wanted = {s->what, intern(c, caller.file), caller.line, c->site_count};
    subject *what = &wanted.what;
    what->name = intern(c, what->name);
    what->cause = intern(c, what->cause);
    what->source = intern(c, what->source);
    char key[128];
    snprintf(key, sizeof key, "%d %d %p %p %p %p %d", what->kind, what->device->index,
             (const void *)what->name, (const void *)what->cause, (const void *)what->source,
             (const void *)wanted.file, wanted.line);
    s->found = table_get(&c->sites, key);
    if (s->found) return;
    site *made = take_room(a, sizeof *made);
    *made = wanted;
    table_set(a, &c->sites, copy_string(a, key), made);
    c->site_count++;
    s->found = made;
}

// ---- Records ----

bool open_record(subject what, pending *p) {
    saved_error before;
    error_save(&before);
    pthread_mutex_lock(&profiles.lock);
    search s = {profiles.catalogue, what, NULL};
    p->ticket = profiles.next_ticket++;
    if (s.catalogue && arena_run(&s.catalogue->arena, find_site, &s)) error_restore(&before);
    p->record.site = s.found;
    p->catalogue = s.found ? retain(s.catalogue) : NULL;
    pthread_mutex_unlock(&profiles.lock);
    return s.found;
}

// Makes an array hold an item at `index`, with zeros in what is new. NULL if memory has run out.
static void *reach_index(void *items, size_t *count, size_t index, size_t item_size) {
    if (index < *count) return items;
    size_t larger = (size_t)1 << ceil_log2(index + 1);
    char *moved = realloc(items, larger * item_size);
    if (!moved) return NULL;
    memset(moved + *count * item_size, 0, (larger - *count) * item_size);
    *count = larger;
    return moved;
}

static void add_record_locked(tp_profile *p, size_t index, const record *r) {
    total *totals = reach_index(p->totals, &p->total_count, r->site->number, sizeof *totals);
    if (!totals) return;
    p->totals = totals;
    total *t = &totals[r->site->number];
    t->site = r->site;
    t->count++;
    t->seconds += r->seconds;
    t->bytes += (double)r->bytes;
    p->counted++;

    if (index >= MOST_RECORDS) return;
    record *records = reach_index(p->records, &p->record_count, index, sizeof *records);
    if (!records) return;
    p->records = records;
    records[index] = *r;
}

void finish_record(pending *done) {
    pthread_mutex_lock(&profiles.lock);
    for (tp_profile *p = profiles.first; p; p = p->next)
        if (done->ticket >= p->first_ticket && done->ticket < p->end_ticket)
            add_record_locked(p, (size_t)(done->ticket - p->first_ticket), &done->record);
    pthread_mutex_unlock(&profiles.lock);
    tp_release(done->catalogue);
}

void abandon_record(pending *p) { tp_release(p->catalogue); }

double begin_span(void) { return is_recording() ? seconds_now() : 0; }

void end_span(double start, subject what, uint64_t bytes) {
    static atomic_int threads;
    if (!start) return;
    if (!caller.number) caller.number = ++threads;
    pending p = {.record = {.start = start,
                            .seconds = seconds_now() - start,
                            .bytes = bytes,
                            .track = caller.number}};
    if (open_record(what, &p)) finish_record(&p);
}

// ---- Starting and stopping ----

static void destroy(void *handle) {
    tp_profile *p = handle;
    saved_error before;
    error_save(&before);
    if (p->catalogue) tp_profile_stop(p);
    error_restore(&before);
    tp_release(p->catalogue);
    free(p->totals);
    free(p->records);
    free(p);
}

static tp_status start_locked(tp_profile *p) {
    if (profiles.catalogue)
        retain(profiles.catalogue);
    else
        profiles.catalogue = object_new(sizeof(catalogue), free_catalogue);
    if (!profiles.catalogue) return failure();
    p->catalogue = profiles.catalogue;
    p->first_ticket = profiles.next_ticket;
    p->end_ticket = INT64_MAX;
    p->started = seconds_now();
    p->next = profiles.first;
    profiles.first = p;
    open_profiles++;
    return TP_OK;
}

tp_profile *tp_profile_start(void) {
    tp_profile *p = flush_all_deferred() ? NULL : object_new(sizeof *p, destroy);
    if (!p) return NULL;
    pthread_mutex_lock(&profiles.lock);
    tp_status status = start_locked(p);
    pthread_mutex_unlock(&profiles.lock);
    if (!status) return p;
    tp_release(p);
    return NULL;
}

static void close_locked(tp_profile *p) {
    tp_profile **link = &profiles.first;
    while (*link != p) link = &(*link)->next;
    *link = p->next;
    if (!profiles.first) profiles.catalogue = NULL;
    open_profiles--;

    size_t kept = 0;
    for (size_t i = 0; i < p->record_count; i++)
        if (p->records[i].site) p->records[kept++] = p->records[i];
    p->record_count = kept;
    p->stopped = seconds_now();
    p->has_stopped = true;
}

tp_status tp_profile_stop(tp_profile *p) {
    if (!p) return failure();
    if (p->has_stopped) return TP_OK;
    tp_status flushed = flush_all_deferred();
    pthread_mutex_lock(&profiles.lock);
    int64_t end = p->end_ticket = min64(p->end_ticket, profiles.next_ticket);
    pthread_mutex_unlock(&profiles.lock);
    tp_status status = flushed ? flushed : collect_timings(end);
    pthread_mutex_lock(&profiles.lock);
    if (!p->has_stopped) close_locked(p);
    pthread_mutex_unlock(&profiles.lock);
    return status;
}

// ---- Reading ----

tp_status check_stopped(const tp_profile *p) {
    if (!p) return failure();
    if (p->has_stopped) return TP_OK;
    return FAIL(TP_ERROR_VALUE, "the profile is still open; read it once it has stopped");
}

int64_t count_missed(const tp_profile *p) { return p->end_ticket - p->first_ticket - p->counted; }

int64_t tp_profile_count(const tp_profile *p) {
    return check_stopped(p) ? 0 : (int64_t)p->record_count;
}

int64_t tp_profile_dropped(const tp_profile *p) {
    return check_stopped(p) ? 0 : p->end_ticket - p->first_ticket - (int64_t)p->record_count;
}

tp_status tp_profile_get(const tp_profile *p, int64_t index, tp_activity *activity) {
    TRY(check_stopped(p));
    if (!activity) return failure();
    if (index < 0 || index >= (int64_t)p->record_count)
        return FAIL(TP_ERROR_INDEX, "a profile of %zu activities has none numbered %" PRId64,
                    p->record_count, index);
    const record *r = &p->records[index];
    const subject *what = &r->site->what;
    *activity = (tp_activity){.kind = what->kind,
                              .name = what->name,
                              .device = what->device->id,
                              .source = what->source,
                              .cause = what->cause,
                              .file = r->site->file,
                              .line = r->site->line,
                              .start = r->start - p->started,
                              .seconds = r->seconds,
                              .bytes = r->bytes};
    return TP_OK;
}

typedef struct presentation {
    const tp_profile *profile;
    void (*job)(const tp_profile *, text *);
    tp_text *result;
} presentation;

static void write_presentation(arena *a, void *context) {
    presentation *p = context;
    text out = {.arena = a};
    p->job(p->profile, &out);
    p->result = text_handle(text_chars(&out), out.length);
}

tp_text *present(const tp_profile *profile, void (*job)(const tp_profile *, text *)) {
    if (check_stopped(profile)) return NULL;
    arena a = {0};
    presentation p = {profile, job, NULL};
    arena_run(&a, write_presentation, &p);
    arena_free(&a);
    return p.result;
}
