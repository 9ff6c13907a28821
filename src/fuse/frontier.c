#include "fuse/frontier.h"

#include <stdlib.h>

// The pool's least block.
enum { LEAST_COST = 512 };

size_t cost_of_storing(const storage *s) {
    size_t bytes = s->buffer ? s->buffer->size : node_bytes(s);
    return bytes > LEAST_COST ? bytes : LEAST_COST;
}

static void count_freed(frontier *f, const storage *node) {
    for (const operand *o = node->operands; o < node->operands + node->count; o++) {
        storage *s = o->storage;
        if (!s || s->holders || s->visit == f->walk) continue;
        s->visit = f->walk;
        if (s->buffer) f->freed += s->buffer->size;
        count_freed(f, s);
    }
}

static bool extend(frontier *f, storage *s) {
    if (s->reached == f->walk) return true;
    s->reached = f->walk;
    if (!s->holders) {
        for (const operand *o = s->readers; o; o = o->next)
            if (!extend(f, o->reader)) return false;
        return true;
    }
    if (cost_of_storing(s) > f->budget - f->bytes) return false;
    f->bytes += cost_of_storing(s);
    if (f->nodes) f->nodes[f->count] = s;
    f->count++;
    f->last = s;
    if (f->counts_freed) count_freed(f, s);
    return true;
}

bool find_frontier(frontier *f, storage *s) {
    f->walk = ++graph_of(s->device)->clock;
    return extend(f, s);
}

static int by_age(const void *a, const void *b) {
    uint64_t first = (*(storage *const *)a)->born, second = (*(storage *const *)b)->born;
    return (first > second) - (first < second);
}

// Oldest first, so that the steps of a loop are computed in their order and freed as it goes.
tp_status run_frontier(const frontier *f, storage *s) {
    frontier all = {.budget = SIZE_MAX, .nodes = allocate(sizeof(storage *) * f->count)};
    if (!all.nodes) return failure();
    find_frontier(&all, s);
    qsort(all.nodes, all.count, sizeof(storage *), by_age);
    tp_status status = TP_OK;
    for (size_t i = 0; i < all.count && !status; i++) status = evaluate_apart(all.nodes[i]);
    free(all.nodes);
    return status;
}
