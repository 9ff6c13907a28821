// A huge result can take over the buffer of an operand that dies with its kernel. The gradient of
// a language model's logits then needs no memory of its own.
#include "fuse/plan.h"

// To work in place is another kernel to compile, so the result must be this share of all memory.
enum { LEAST_MEMORY_SHARE = 512 };

// Whether nothing will be left pending that could read an operand as large as the result.
static bool finishes_large_work(const plan *p) {
    for (const visit *v = p->visits; v < p->visits + p->visit_count; v++) {
        const storage *node = v->storage;
        if (node == p->root || node->buffer || kind_of_node(node)->is_free) continue;
        bool is_needed = node->holders || has_reader_outside(p, node);
        if (is_needed && node_size(node) >= node_size(p->root)) return false;
    }
    return true;
}

// A script cannot leave a new array in what was an input's memory.
static bool is_recorded_input(const tp_buffer *buffer) {
    const recorder *r = active_recorder();
    return r && buffer->recorder == r->number && buffer->slot != NO_SLOT &&
           r->script.slots.at[buffer->slot].role == SLOT_INPUT;
}

// Each element must be read only by the point that writes it.
static bool can_be_overwritten(const plan *p, const leaf *l) {
    const storage *s = l->storage;
    if (l->role != LEAF_INPUT || l->dtype != p->root->dtype ||
        l->buffer->size != node_bytes(p->root) || !same_affine(&l->at, &p->leaves[0].at))
        return false;
    for (const leaf *other = p->leaves + 1; other < p->leaves + p->leaf_count; other++)
        if (other != l && other->buffer == l->buffer) return false;
    return !s->holders && !s->exposed && !has_reader_outside(p, s) && l->buffer->capacity &&
           has_one_reference(&l->buffer->object) && !is_recorded_input(l->buffer);
}

// The CPU's kernels can be interrupted half way, which would spoil the operand.
tp_buffer *inherit_buffer(plan *p) {
    if (is_cpu(p->device) || p->reduced || p->sliced_axis >= 0 ||
        node_bytes(p->root) < memory_limit_of(p->device) / LEAST_MEMORY_SHARE ||
        !finishes_large_work(p))
        return NULL;
    for (int i = 1; i < p->leaf_count; i++) {
        if (!can_be_overwritten(p, &p->leaves[i])) continue;
        for (step *s = p->steps; s < p->steps + p->step_count; s++)
            if (is_load(s) && s->number == i) s->number = 0;
        return retain(p->leaves[i].buffer);
    }
    return NULL;
}
