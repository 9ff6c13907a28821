// The passes in order, and the tools with which each builds its kernel.
#include "tile/cores/passes.h"

const ir_kernel *pipeline_products(const ir_kernel *k, const tile_target *target, core_plan *plan) {
    planner p = {.k = k, .target = target, .plan = plan};
    *plan = (core_plan){0};
    if (!target->cores || !plan_products(&p)) {
        *plan = (core_plan){0};
        return k;
    }
    k = lower_products(&p);
    if (plan->has_producer) k = rotate_loops(k, plan);
    if (plan->has_producer && plan->thread_bits > WARPGROUP_BITS) k = place_turns(k, plan);
    k = place_waits(k, plan);
    if (plan->has_producer) divide_roles(k, plan);
    return k;
}

rewriter start_rewriting(const ir_kernel *k) {
    rewriter r = {k, ARENA_NEW(k->arena, ir_kernel, 1), ARENA_NEW(k->arena, int, k->count)};
    *r.to = *k;
    r.to->code = NULL;
    r.to->count = 0;
    for (int v = 0; v < k->count; v++) r.moved[v] = -1;
    return r;
}

int copy_instruction(rewriter *r, int v) {
    if (r->from->code[v].op == IR_VAR && r->moved[v] >= 0) return r->moved[v];
    int made = ir_append(r->to, r->from->code[v]);
    ir_instr *in = &r->to->code[made];
    for (int i = 0; i < in->count; i++) in->args[i] = r->moved[in->args[i]];
    r->moved[v] = made;
    return made;
}

int append_async(rewriter *r, ir_op op, int entry, int count, const int *args) {
    tp_dtype dtype = op == IR_TAKE_SLOT ? TP_I32 : TP_NO_DTYPE;
    return ir_append(
        r->to,
        (ir_instr){.op = op, .dtype = dtype, .entry = entry, .count = count, .args = (int *)args});
}

ir_kernel *finish_rewriting(rewriter *r) {
    ir_finish(r->to);
    return r->to;
}

int opener_in(const ir_kernel *k, int block, int v) {
    while (k->code[v].block != block) v = k->code[v].block;
    return k->code[v].op == IR_ELSE ? ir_if_before(k, v) : v;
}

int end_of(const ir_kernel *k, int v) {
    while (ir_opens_block(k->code[v].op)) v = k->code[v].partner;
    return v;
}

bool meets_mma(const ir_kernel *k, int v, int mma) {
    const int *used = k->code[mma].args;
    EACH_ARG (arg, &k->code[v]) {
        if (k->code[arg].op == IR_VAR && (arg == used[0] || arg == used[1])) return true;
    }
    return false;
}
