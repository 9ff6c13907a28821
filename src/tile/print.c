// The IR as text, for people.
#include "tile/ir.h"

#include <inttypes.h>

static const char *const op_names[] = {
#define X(name) #name,
    IR_OPS(X)
#undef X
};

static void print_operands(const ir_kernel *k, const ir_instr *in, text *line) {
    if (ir_is_async(in->op)) text_add(line, " #%d", in->entry);
    if (!ir_is_access(in->op)) {
        for (int i = 0; i < in->count; i++) text_add(line, "%s %%%d", i ? "," : "", in->args[i]);
        return;
    }
    text_add(line, " t%d[", (int)in->imm);
    int rank = k->tensors[in->imm].rank;
    for (int axis = 0; axis < rank; axis++) {
        text_add(line, "%s%%%d", axis ? ", " : "", in->args[axis + 1]);
        if (ir_span_size(in, axis)) text_add(line, " +: %d", ir_span_size(in, axis));
    }
    text_add(line, "], %%%d", in->args[0]);
    if (in->atomic == ATOMIC_COMPARE_EXCHANGE) text_add(line, " for %%%d", in->args[rank + 1]);
    if (in->is_masked) text_add(line, " where %%%d", in->args[in->count - 1]);
}

static void print_instr(const ir_kernel *k, int i, text *out) {
    const ir_instr *in = &k->code[i];
    if (in->op == IR_END || in->op == IR_ELSE) {
        text_line(out, in->op == IR_END ? "}" : "} else {");
        return;
    }
    text line = {.arena = k->arena};
    if (ir_has_result(in) || in->op == IR_VAR)
        text_add(&line, "%%%d: %s%s = ", i, tp_dtype_name(in->dtype),
                 in->shape.rank ? shape_name(k->arena, in->shape) : "");
    for (const char *c = op_names[in->op]; in->op != IR_MAP && *c; c++)
        text_add(&line, "%c", *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    if (in->op == IR_MAP || in->op == IR_REDUCE)
        text_add(&line, "%s%s", in->op == IR_MAP ? "" : " ", functions[in->fn].name);
    if (in->op == IR_ATOMIC) text_add(&line, " %s", ir_atomic_name(in));
    print_operands(k, in, &line);
    if (in->op == IR_CONST && !is_float(in->dtype))
        text_add(&line, " %" PRId64, (int64_t)cast_bits(TP_I64, in->dtype, in->imm));
    else if (in->op == IR_CONST || in->op == IR_TRANSPOSE)
        text_add(&line, " 0x%" PRIx64, in->imm);
    else if (in->op == IR_PARAM || in->op == IR_PROGRAM_ID || in->op == IR_HALF)
        text_add(&line, " %d", (int)in->imm);
    if (in->width) text_add(&line, " over bits %d..%d", in->low, in->low + in->width - 1);
    text_line(out, "%s%s", text_chars(&line), ir_is_loop(in->op) || in->op == IR_IF ? " {" : "");
}

void ir_print(const ir_kernel *k, text *out) {
    for (int i = 0; i < k->tensor_count; i++) {
        const ir_tensor *t = &k->tensors[i];
        text_line(out, "tensor t%d: %s, rank %d%s", i, tp_dtype_name(t->dtype), t->rank,
                  t->written ? ", written" : "");
    }
    for (int i = 0; i < k->count; i++) print_instr(k, i, out);
}
