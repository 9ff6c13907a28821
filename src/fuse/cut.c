// Where to cut pending work that is too deep to leave, or too long for one kernel.
//
// The nodes behind a result are listed in an order in which they could run. A cut after any of them
// must store the *live* ones: those before it that a node after it reads. The best cut stores the
// fewest bytes. In a loop that is between two steps, so each piece is whole steps, and their
// kernels are the same.
#include "fuse/evaluate.h"

#include <stdlib.h>

// A reader's cost, so that of two cuts through small values the narrower wins.
enum { NODE_COST = 512 };

typedef struct entry {
    storage *node;
    int last_reader; // its place in the list
    int64_t freed;   // the cost of the nodes whose last reader it is
} entry;

typedef struct cone {
    storage *root;
    arena *arena;
    uint64_t walk;
    entry *entries; // each node's `note` is its place here
    int count;
    int fitting; // the nodes that fit a kernel, or 0 if the cut is for depth
    storage **live;
    int live_count;
} cone;

static bool is_listed(const storage *s) { return s && !s->buffer && !kind_of_node(s)->is_free; }

static storage *deepest_unvisited(const cone *c, const storage *node) {
    storage *deepest = NULL;
    for (const operand *o = node->operands; o < node->operands + node->count; o++) {
        storage *s = o->storage;
        if (is_listed(s) && s->visit != c->walk && (!deepest || s->depth > deepest->depth))
            deepest = s;
    }
    return deepest;
}

// The deepest operand goes first, so that the shallow ones are not live all through it.
static void list_nodes(cone *c, storage *node) {
    node->visit = c->walk;
    for (storage *s; (s = deepest_unvisited(c, node));) list_nodes(c, s);
    measure_node(node);
    node->note = c->count;
    *ARENA_PUSH(c->arena, entry, c->entries, c->count) = (entry){.node = node};
    for (const operand *o = node->operands; o < node->operands + node->count; o++)
        if (is_listed(o->storage)) c->entries[o->storage->note].last_reader = node->note;
}

// It is bounded so that sums of costs cannot overflow.
static int64_t cost_of(const storage *node) {
    return min64((int64_t)node_bytes(node), (int64_t)1 << 40) + NODE_COST;
}

// Breaks ties by what a node does and not by where it is, so that a loop is cut at one place.
static unsigned signature_of(const storage *node) {
    unsigned signature = node->kind * FUNCTION_COUNT + node->fn;
    for (const operand *o = node->operands; o < node->operands + node->count; o++)
        signature = 31 * signature + (is_listed(o->storage) ? o->storage->fn + 2 : !o->storage);
    return signature;
}

// Such a node stays live past the result, so a cut before it is better than one after it.
static bool is_needed_elsewhere(const cone *c, const storage *node) {
    for (const operand *o = node->readers; o; o = o->next)
        if (o->reader->visit != c->walk) return true;
    return node->holders;
}

// The place of the last node before the best cut, from `first` to `last`.
static int find_cut(const cone *c, int first, int last) {
    int best = first;
    int64_t least = INT64_MAX, cost = 0;
    for (int i = 0; i <= last; i++) {
        const entry *e = &c->entries[i];
        cost += cost_of(e->node) - e->freed;
        if (!is_needed_elsewhere(c, e->node)) c->entries[e->last_reader].freed += cost_of(e->node);
        if (i < first || cost > least) continue;
        if (cost == least && signature_of(e->node) > signature_of(c->entries[best].node)) continue;
        best = i;
        least = cost;
    }
    return best;
}

static void find_live_nodes(arena *a, void *context) {
    cone *c = context;
    c->arena = a;
    list_nodes(c, c->root);
    // Its depth may have counted work that has run since.
    if (c->count < 2 || (!c->fitting && c->root->depth <= MAX_DEPTH / 4 * 3)) return;
    // Work that fills many kernels is cut into pieces of one length, which can share their code.
    int last = c->count - 2, span = (int)min64(last, c->fitting * 4 / 3);
    int cut = c->fitting ? find_cut(c, span / 3, span * 2 / 3) : find_cut(c, last / 2, last);
    for (int i = 0; i <= cut; i++)
        if (c->entries[i].last_reader > cut)
            *ARENA_PUSH(a, storage *, c->live, c->live_count) = c->entries[i].node;
}

// The last goes first, since its kernel is likely to compute the others in passing.
static tp_status store_all(storage *const *nodes, int count) {
    for (int i = 0; i < count; i++) {
        nodes[i]->holders++;
        nodes[i]->is_wanted = true;
    }
    tp_status status = TP_OK;
    for (int left = count; left && !status; left--) status = evaluate_with(nodes, left);
    for (int i = 0; i < count; i++) {
        nodes[i]->is_wanted = false;
        release_locked(nodes[i]);
    }
    return status;
}

static tp_status cut_once(storage *node, int fitting, bool *has_cut) {
    cone c = {.root = node, .walk = ++graph_of(node->device)->clock, .fitting = fitting};
    arena a = {0};
    tp_status status = arena_run(&a, find_live_nodes, &c);
    if (!status) status = store_all(c.live, c.live_count);
    arena_free(&a);
    *has_cut = c.live_count;
    return status;
}

tp_status cut_behind(storage *node, int fitting) {
    bool has_cut;
    node->holders++;
    tp_status status = cut_once(node, fitting, &has_cut);
    if (!status && fitting && !has_cut)
        status =
            FAIL(TP_ERROR_VALUE, "an operation on %d axes needs too many parameters", node->rank);
    // Listing the rest again measures its depth.
    while (!status && !fitting && has_cut && !node->buffer) status = cut_once(node, 0, &has_cut);
    release_locked(node);
    return status;
}
