// Single elements on the CPU. The host can reach them, and has the kernels' own arithmetic, so work
// on one element is done at once and gives a constant. A loop over elements then launches nothing.
#include "fuse/evaluate.h"

static char *address_of(const tp_array *x) {
    return (char *)x->storage->buffer->memory.host + x->offset * dtype_bytes(x->storage->dtype);
}

static uint64_t converted(tp_dtype to, tp_dtype from, uint64_t bits) {
    return to == from ? bits : cast_bits(to, from, bits);
}

// Exposed memory is left to kernels, which keep in order with the other work on it.
static bool is_within_reach(const storage *s) {
    return s->buffer && is_cpu(s->device) && !s->exposed && !s->doubts.count;
}

bool peek_element(const tp_array *x, uint64_t *bits) {
    const storage *s = x->storage;
    *bits = 0;
    if (s->kind == NODE_CONSTANT) {
        *bits = s->operands[0].bits;
        return true;
    }
    if (!is_within_reach(s)) return false;
    memcpy(bits, address_of(x), tp_dtype_size(s->dtype));
    if (s->dtype == TP_BOOL) *bits = *bits != 0;
    return true;
}

bool poke_element(const tp_array *to, const tp_array *from) {
    uint64_t bits;
    if (to->size != 1 || !is_within_reach(to->storage) || !peek_element(from, &bits)) return false;
    bits = converted(dtype_of(to), dtype_of(from), bits);
    memcpy(address_of(to), &bits, tp_dtype_size(dtype_of(to)));
    return true;
}

bool fold_elements(const tp_device *device, const node_recipe *r, uint64_t *bits) {
    bool is_copy = r->kind == NODE_MAP && r->fn == FN_positive;
    if (!is_cpu(device) || r->kind != NODE_MAP || product(r->rank, r->shape) != 1 ||
        (is_half(r->work) && !is_copy))
        return false;
    uint64_t values[MAX_OPERANDS] = {0}, result = 0;
    for (int i = 0; i < r->count; i++) {
        const tp_array *x = r->operands[i];
        if (x && !peek_element(x, &values[i])) return false;
        values[i] = x ? converted(r->work, x->storage->dtype, values[i]) : r->bits[i];
    }
    if (is_copy)
        result = values[0];
    else
        loop_for(r->fn, r->work)(1, &result, (const void *[]){values, values + 1, values + 2});
    *bits = converted(r->dtype, functions[r->fn].gives_bool ? TP_BOOL : r->work, result);
    return true;
}
