// Bounds the memory that pending work keeps alive.
//
// A pending node keeps its operands, so a logged mean could hold a whole field. An *orphan* is a
// buffer that no array views any more. Around each large allocation, an orphan's frontier runs if
// it is far smaller than what that frees.
#include "fuse/frontier.h"

// A frontier runs if that frees this many times what it takes. If memory is short, any gain will
// do. A smaller ratio would break up expressions that could fuse.
enum { WORTHWHILE_GAIN = 4 };
// Each look at the orphans takes the newest and this many more, so that its time does not grow with
// their number.
enum { ORPHANS_AT_ONCE = 8 };

// Returns whether it ran the frontier. A failure is left for whoever needs the value.
static bool consider(storage *orphan, size_t gain) {
    if (gain > 1 && predates_recording(orphan)) return false;
    frontier f = {.budget = graph_of(orphan->device)->orphan_bytes / gain, .counts_freed = true};
    if (!find_frontier(&f, orphan) || f.freed <= f.bytes || f.freed / gain < f.bytes) return false;
    saved_error users;
    error_save(&users);
    if (run_frontier(&f, orphan)) error_restore(&users);
    return true;
}

// Those that stay go to the other end of the list, so each has its turn.
static bool consider_oldest(graph *g, size_t count, size_t gain) {
    bool has_run = false;
    for (; count && g->orphans.oldest; count--) {
        storage *orphan = g->orphans.oldest;
        move_to_list(orphan, &g->orphans);
        has_run |= consider(orphan, gain);
    }
    return has_run;
}

bool reclaim(tp_device *device, size_t wanted) {
    graph *g = graph_of(device);
    bool has_run = false;
    if (g->orphan_count && !g->is_reclaiming) {
        size_t limit = memory_limit_of(device), count = g->orphan_count;
        bool is_short = wanted > limit || memory_in_use(device) + wanted > limit / 4 * 3;
        size_t gain = is_short ? 1 : WORTHWHILE_GAIN;
        g->is_reclaiming = true;
        if (count > ORPHANS_AT_ONCE) has_run = consider(g->orphans.newest, gain);
        has_run |= consider_oldest(g, count < ORPHANS_AT_ONCE ? count : ORPHANS_AT_ONCE, gain);
        g->is_reclaiming = false;
    }
    g->has_grown = false;
    return has_run;
}

bool reclaim_all(tp_device *device) {
    graph *g = graph_of(device);
    if (g->is_reclaiming) return false;
    size_t before = g->orphan_bytes;
    g->is_reclaiming = true;
    consider_oldest(g, g->orphan_count, 1);
    g->is_reclaiming = false;
    return g->orphan_bytes < before;
}

tp_buffer *array_buffer_new(tp_device *device, size_t size) {
    guard g;
    if (graph_enter(&g, device, 0, NULL)) return NULL;
    if (size >= LEAST_ORPHAN) reclaim(device, size);
    tp_buffer *buffer = tp_buffer_new(device, size, TP_MEMORY_DEVICE);
    while (!buffer && tp_last_status() == TP_ERROR_MEMORY && reclaim_all(device))
        buffer = tp_buffer_new(device, size, TP_MEMORY_DEVICE);
    graph_leave(&g, TP_OK);
    return buffer;
}
