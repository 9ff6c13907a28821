// The bytes that a launch of a tile kernel moves, with each element counted once for being read and
// once for being written. That is the least that must cross to memory if no cache holds any of it.
//
// Three bounds are known, and the least is taken: a tensor's own elements; those that the kernel's
// accesses can reach, which is less for a small gather; and the buffer, where views of it overlap.
#include "runtime/profile/profile.h"

#include <math.h>

static bool is_in_loop(const ir_kernel *k, const ir_instr *in) {
    for (int block = in->block; block >= 0; block = k->code[block].block)
        if (ir_is_loop(k->code[block].op)) return true;
    return false;
}

// The most elements of each tensor that one program can load, or else store.
static void count_accesses(const ir_kernel *k, ir_op op, double *elements) {
    for (const ir_instr *in = k->code; in < k->code + k->count; in++) {
        if (in->op != op && in->op != IR_ATOMIC) continue;
        elements[in->imm] += is_in_loop(k, in) ? INFINITY : ldexp(1, shape_bits(in->shape));
    }
}

static double count_elements(const ir_tensor *t, const int64_t *words) {
    const int64_t *shape = words + t->slot, *strides = shape + t->rank;
    double elements = 1;
    for (int axis = 0; axis < t->rank; axis++)
        if (strides[axis] || !shape[axis]) elements *= (double)shape[axis];
    return elements;
}

static double count_one_way(const ir_kernel *k, const work *w, ir_op op) {
    const int64_t *words = w->command.scalars;
    double programs = (double)(words[0] * words[1] * words[2]);
    double accesses[MAX_BINDINGS] = {0}, bytes[MAX_BINDINGS] = {0};
    count_accesses(k, op, accesses);
    // A buffer's bytes are gathered under the first tensor that lies in it.
    for (int i = 0; i < k->tensor_count; i++) {
        int first = 0;
        while (w->uses[first].buffer != w->uses[i].buffer) first++;
        double elements = fmin(count_elements(&k->tensors[i], words), programs * accesses[i]);
        bytes[first] += elements * dtype_bytes(k->tensors[i].dtype);
    }
    double sum = 0;
    for (int i = 0; i < k->tensor_count; i++)
        sum += fmin(bytes[i], (double)tp_buffer_size(w->uses[i].buffer));
    return sum;
}

uint64_t count_tile_bytes(const ir_kernel *k, const work *w) {
    return (uint64_t)(count_one_way(k, w, IR_LOAD) + count_one_way(k, w, IR_STORE));
}
