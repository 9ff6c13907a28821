// Which nodes a kernel stores in passing, beside its result.
//
// To compute a node once is cheaper than to store it, even if an array views it: most named values
// are never looked at. But a loop whose state is computed afresh for each look at it would redo all
// of its past. So a node is stored when it is computed a second time, or when a reader that is
// still pending would have to load much more to compute it than to read it.
#include "fuse/outline.h"

// To store a node and load it again moves as much as two loads.
enum { LOADS_WORTH_STORING = 3 };
// Each output is a new buffer, so a kernel has only this many that nobody has asked for yet.
enum { MOST_UNASKED = 3 };

// As a table of all pairs is.
static bool is_far_larger_than_inputs(const storage *node) {
    return node_bytes(node) / MANY_REPEATS > node->largest_input;
}

// A stored array's cast to a wider type is quicker to compute again than to load.
static bool only_widens(const storage *node) {
    const storage *source = node->operands[0].storage;
    return node->kind == NODE_MAP && node->fn == FN_positive && source && source->buffer &&
           dtype_bytes(source->dtype) < dtype_bytes(node->dtype);
}

// So is the sum or the difference of a stored array's neighbouring elements.
static bool joins_neighbours(const storage *node) {
    const storage *source = node->operands[0].storage;
    return node->kind == NODE_MAP && (node->fn == FN_add || node->fn == FN_subtract) && source &&
           source->buffer && source == node->operands[1].storage;
}

static bool is_cheaper_unstored(const storage *node) {
    return is_far_larger_than_inputs(node) || only_widens(node) || joins_neighbours(node);
}

// As a sum is.
static bool is_far_smaller_than_inputs(const storage *node) {
    return node_bytes(node) < node->largest_input / MANY_REPEATS;
}

static bool has_new_reader(const storage *node) {
    for (const operand *o = node->readers; o; o = o->next)
        if (!o->reader->fused) return true;
    return false;
}

bool has_reader_outside(const plan *p, const storage *node) {
    for (const operand *o = node->readers; o; o = o->next)
        if (o->reader->visit != p->walk) return true;
    return false;
}

static bool is_result(const plan *p, const storage *node) {
    return p->root_is_new && node == p->root;
}

// Of earlier work that no array views, only what new work reads is stored. The rest fuses into it.
bool must_be_stored(const plan *p, const storage *node) {
    if (!node->fused || node->fused == p->evaluation || is_result(p, node)) return false;
    return node->holders || (has_new_reader(node) && !is_cheaper_unstored(node));
}

bool can_store_in_passing(const plan *p, const storage *node, const affine *at) {
    return covers_once(p->extents, at, node_size(node)) && !is_much_repeated(p, node, at);
}

static bool is_read_by_stencil(const storage *node) {
    for (const operand *o = node->readers; o; o = o->next)
        if (o->offset != node->readers->offset && o->reader->rank == node->kept &&
            node_size(o->reader) > node_size(node) / 2)
            return true;
    return false;
}

// The end of a chain of elementwise nodes, each of which only the next reads.
static storage *end_of_chain(storage *node) {
    while (!node->holders && node->readers && !node->readers->next &&
           kind_of_node(node->readers->reader)->is_elementwise)
        node = node->readers->reader;
    return node;
}

storage *find_sibling(const plan *p) {
    for (const visit *v = p->visits; v < p->visits + p->visit_count; v++) {
        const storage *shared = v->storage;
        if (shared->buffer || shared == p->root || v->at != p->maps) continue;
        for (const operand *o = shared->readers; o; o = o->next) {
            if (o->reader->visit == p->walk || !kind_of_node(o->reader)->is_elementwise) continue;
            storage *end = end_of_chain(o->reader);
            if (is_read_by_stencil(end)) return end;
        }
    }
    return NULL;
}

static bool is_asked_for(const plan *p, const storage *node) {
    if (node == p->sibling) return true;
    return node->is_wanted || (node->holders && graph_of(node->device)->wants_all);
}

static bool is_worth_storing(const plan *p, const visit *v) {
    const storage *node = v->storage;
    if (node->kind == NODE_DRAW) return node->holders || has_reader_outside(p, node);
    bool loads_much =
        v->full_loads >= LOADS_WORTH_STORING || (p->reduced && is_far_smaller_than_inputs(node));
    if (!node->fused && !loads_much) return false;
    return has_reader_outside(p, node) && !is_cheaper_unstored(node);
}

// A script drops a store that nothing reads, so a recorded call can afford to guess.
static bool is_worth_a_guess(const plan *p, const visit *v) {
    enum { LEAST_GUESSED = 1 << 16 };
    const storage *node = v->storage;
    return v->full_loads > 1 && node_size(node) >= LEAST_GUESSED &&
           (node->holders || has_reader_outside(p, node)) && node != p->root && gets_outline(p);
}

static bool is_stored_already(const plan *p, const storage *node) {
    for (const leaf *l = p->leaves + 1; l < p->leaves + p->leaf_count; l++)
        if (l->role == LEAF_OUTPUT && l->storage == node) return true;
    return false;
}

// Such a loop is short of registers, so a large stencil that is stored anyway is quicker alone.
static bool reduces_a_window(const plan *p) {
    enum { LEAST_WORTH_A_LAUNCH = 1 << 20 };
    if (!p->may_split || product(p->rank, p->extents) < LEAST_WORTH_A_LAUNCH) return false;
    for (const leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++)
        if (l->role == LEAF_EDGE) return true;
    return false;
}

// A bad index would put every output in doubt, so a plan that may meet one has only its result.
void add_outputs(plan *p) {
    int unasked = 0;
    for (const visit *v = p->visits + p->visit_count; v-- > p->visits;) {
        storage *node = v->storage;
        if (node->buffer || kind_of_node(node)->is_free || is_result(p, node)) continue;
        bool must = must_be_stored(p, node), is_asked = is_asked_for(p, node);
        bool is_worthwhile = must || is_asked || is_worth_storing(p, v) || is_worth_a_guess(p, v);
        if (!is_worthwhile || is_stored_already(p, node)) continue;
        bool fits = (is_asked || unasked < MOST_UNASKED) && has_room(p, 1);
        bool goes_first = v->full_loads && reduces_a_window(p);
        if (fits && !goes_first && can_store_in_passing(p, node, v->at) && !is_in_doubt(p)) {
            unasked += !is_asked;
            add_store(p, add_leaf(p, LEAF_OUTPUT, node, v->at), v->step);
        } else if (must || goes_first) {
            block_on(p, node);
            return;
        }
    }
}
