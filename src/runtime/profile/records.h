// What a profile holds.
//
// A loop does the same few things many times. So all that repeats about an activity (its kind,
// kernel, cause and line) is kept once, as a *site*, and a *record* holds only a site and numbers.
// A profile keeps a total for each site, which stays exact however long it runs, and records up to
// a cap.
//
// A launch's time is known only some while after it is submitted, when other profiles may be open.
// So each activity takes a *ticket*, from one sequence, and a profile covers a range of tickets.
//
// records.c collects these, and timing.c reads the devices' clocks. table.c and trace.c present
// them, with ceiling.c to say what a device can do, and traffic.c what a kernel moves.
#ifndef TP_RUNTIME_PROFILE_RECORDS_H
#define TP_RUNTIME_PROFILE_RECORDS_H

#include "runtime/profile/profile.h"

enum { ACTIVITY_KINDS = TP_ACTIVITY_WAIT + 1 };

// Its strings are never NULL, and equal strings have one address.
typedef struct site {
    subject what;
    const char *file;
    int line;
    size_t number; // from 0, within its catalogue
} site;

// The sites of profiles that overlap in time. It is a counted handle.
typedef struct catalogue catalogue;

typedef struct record {
    const site *site;
    double start, seconds; // it starts on the clock of seconds_now
    uint64_t bytes;
    int track; // the number of a thread, or of a queue
    bool is_queued;
} record;

typedef struct total {
    const site *site; // NULL if the profile has not met it
    int64_t count;
    double seconds, bytes;
} total;

// Until it has stopped, all of it is under the profiles' lock. Then it no longer changes.
struct tp_profile {
    object object;
    catalogue *catalogue;
    int64_t first_ticket, end_ticket;
    double started, stopped;
    atomic_bool has_stopped;

    total *totals; // by the site's number
    size_t total_count;
    record *records; // by ticket while it is open, and then with the gaps closed
    size_t record_count;
    int64_t counted; // in the totals

    tp_profile *next; // among the open ones
};

// ---- records.c ----

// An activity that has started, and is owed to the profiles that are open.
typedef struct pending {
    int64_t ticket;
    catalogue *catalogue; // a reference, which keeps the site
    record record;
} pending;

// Whether a profile is open, and this thread is not muted.
bool is_recording(void);
// Takes a ticket and finds the site, with this thread's line. False if there is nothing to finish.
bool open_record(subject what, pending *p);
// One of these two must follow.
void finish_record(pending *p);
void abandon_record(pending *p);

tp_status check_stopped(const tp_profile *profile);
// How many activities have been left out even of the totals.
int64_t count_missed(const tp_profile *profile);
// Runs a job that adds to a text, and gives that as a handle.
tp_text *present(const tp_profile *profile, void (*job)(const tp_profile *, text *));

// ---- timing.c ----

// Waits for the commands with tickets below this one, and finishes their records.
tp_status collect_timings(int64_t end_ticket);

// ---- ceiling.c ----

// The bytes that a large copy reads and writes in a second; or 0 if that cannot be measured now.
// It fails only if it is interrupted.
tp_status find_ceiling(tp_device *device, double *speed);

#endif
