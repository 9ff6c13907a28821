// What pending work may keep alive, and when it has to run.
//
// A pending node keeps its operands alive, so a logged mean could hold a whole field. To let go of
// some storage, the work that reads it must run. That work need not be stored node by node: it is
// enough to run the *frontier*, the first nodes downstream that some array views. The nodes between
// fuse into those, and are freed.
//
//     u ──> u * u ──> mean        u's frontier is the mean, which takes 4 bytes
//
// Two things call for it. A write must leave the old values to those who read them. And an
// *orphan*, a buffer that no array views any more, is worth freeing if its frontier is far smaller.
#include "fuse/evaluate.h"

#include <stdlib.h>

// The pool's least block.
enum { LEAST_COST = 512 };
// An orphan's frontier runs if that frees this many times what it takes. If memory is short, any
// gain will do. A smaller ratio would break up expressions that could fuse.
enum { WORTHWHILE_GAIN = 4 };
// Each look at the orphans takes the newest and this many more, so that its time does not grow with
// their number.
enum { ORPHANS_AT_ONCE = 8 };

static size_t cost_of(const storage *s) {
    size_t bytes = s->buffer ? s->buffer->size : node_bytes(s);
    return bytes > LEAST_COST ? bytes : LEAST_COST;
}

// ---- Frontiers ----
// These walks recurse, since no path through pending nodes is longer than MAX_WEIGHT.

typedef struct frontier {
    uint64_t walk;
    size_t bytes, budget; // that its nodes would take, and the most that they may
    size_t freed;         // in the orphans that they read
    size_t count;
    storage **nodes; // or NULL, to count them only
} frontier;

static void count_orphans(frontier *f, const storage *node) {
    for (const operand *o = node->operands; o < node->operands + node->count; o++) {
        storage *s = o->storage;
        if (!s || s->holders || s->visit == f->walk) continue;
        s->visit = f->walk;
        if (s->buffer) f->freed += s->buffer->size;
        count_orphans(f, s);
    }
}

// Returns false once the frontier is over its budget.
static bool extend(frontier *f, storage *s) {
    if (s->reached == f->walk) return true;
    s->reached = f->walk;
    if (!s->holders) {
        for (const operand *o = s->readers; o; o = o->next)
            if (!extend(f, o->reader)) return false;
        return true;
    }
    if (cost_of(s) > f->budget - f->bytes) return false;
    f->bytes += cost_of(s);
    if (f->nodes) f->nodes[f->count] = s;
    f->count++;
    count_orphans(f, s);
    return true;
}

static bool find_frontier(frontier *f, storage *s, size_t budget, storage **nodes) {
    *f = (frontier){.walk = ++graph_of(s->device)->clock, .budget = budget, .nodes = nodes};
    return extend(f, s);
}

static int by_age(const void *a, const void *b) {
    uint64_t first = (*(storage *const *)a)->born, second = (*(storage *const *)b)->born;
    return (first > second) - (first < second);
}

// Oldest first, so that the steps of a loop are computed in their order and freed as it goes.
static tp_status run_frontier(storage *s, size_t count) {
    storage **nodes = allocate(sizeof(storage *) * count);
    if (!nodes) return failure();
    frontier f;
    find_frontier(&f, s, SIZE_MAX, nodes);
    qsort(nodes, count, sizeof(storage *), by_age);
    tp_status status = TP_OK;
    for (size_t i = 0; i < count && !status; i++) status = evaluate_apart(nodes[i]);
    free(nodes);
    return status;
}

// ---- Writes ----

static operand *other_reader(const storage *s, const storage *spared) {
    operand *o = s->readers;
    while (o && o->reader == spared) o = o->next;
    return o;
}

// Whether to run some reader would take far more memory than to copy what it reads.
static bool has_large_reader(const storage *s, const storage *spared) {
    size_t budget = 2 * cost_of(s);
    frontier f;
    for (const operand *o = s->readers; o; o = o->next) {
        storage *reader = o->reader;
        if (reader != spared && cost_of(reader) > budget &&
            !find_frontier(&f, reader, budget, NULL))
            return true;
    }
    return false;
}

// The readers stay pending, and read the copy.
static tp_status copy_for_readers(storage *s, const storage *spared) {
    size_t size = s->buffer->size;
    storage *old = storage_over(tp_buffer_new(s->device, size, TP_MEMORY_DEVICE), s->dtype);
    if (!old) return failure();
    tp_status status = doubts_inherit(&old->doubts, &s->doubts);
    if (!status)
        status = submit_copy(s->device->queue, (use){old->buffer, 0, true},
                             (use){s->buffer, 0, false}, size);
    for (operand *o; !status && (o = other_reader(s, spared));) redirect(o, old);
    release_locked(old);
    graph_of(s->device)->has_grown = true;
    return status;
}

tp_status prepare_write(storage *s, const storage *spared) {
    TRY(evaluate(s));
    if (has_large_reader(s, spared)) {
        tp_status status = copy_for_readers(s, spared);
        if (status == TP_ERROR_MEMORY && reclaim_all(s->device)) return prepare_write(s, spared);
        return status;
    }
    for (operand *o; (o = other_reader(s, spared));) {
        storage *reader = o->reader;
        frontier f;
        bool skips = !reader->holders && find_frontier(&f, reader, cost_of(reader), NULL);
        TRY(skips ? run_frontier(reader, f.count) : evaluate(reader));
    }
    return TP_OK;
}

// ---- Orphans ----

// A failure here is left for whoever needs the value, and does not replace the user's last error.
static void run_quietly(storage *orphan, size_t count) {
    saved_error saved;
    error_save(&saved);
    if (run_frontier(orphan, count)) error_restore(&saved);
}

// Runs an orphan's frontier if that frees more than it takes, and `gain` times as much.
static void consider(storage *orphan, size_t gain) {
    graph *g = graph_of(orphan->device);
    frontier f;
    if (!find_frontier(&f, orphan, g->orphan_bytes / gain, NULL)) return;
    if (f.freed > f.bytes && f.freed / gain >= f.bytes) run_quietly(orphan, f.count);
}

// Those that stay go to the other end of the list, so each has its turn.
static void consider_oldest(graph *g, size_t count, size_t gain) {
    for (; count && g->orphans.oldest; count--) {
        storage *orphan = g->orphans.oldest;
        move_to_list(orphan, &g->orphans);
        consider(orphan, gain);
    }
}

void reclaim(tp_device *device, size_t wanted) {
    graph *g = graph_of(device);
    if (g->orphan_count && !g->is_reclaiming) {
        size_t limit = memory_limit_of(device);
        bool is_short = wanted > limit || memory_in_use(device) + wanted > limit / 4 * 3;
        size_t gain = is_short ? 1 : WORTHWHILE_GAIN;
        g->is_reclaiming = true;
        if (g->orphan_count > ORPHANS_AT_ONCE) consider(g->orphans.newest, gain);
        consider_oldest(g, g->orphan_count < ORPHANS_AT_ONCE ? g->orphan_count : ORPHANS_AT_ONCE,
                        gain);
        g->is_reclaiming = false;
    }
    g->has_grown = false;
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
