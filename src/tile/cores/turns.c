// Makes two warpgroups take turns to start their MMAs, in a loop that also works on the results.
// One then has the tensor cores while the other has the arithmetic units.
#include "tile/cores/passes.h"

static bool suits_turns(const ir_kernel *k, const core_plan *plan, int loop) {
    if (loop < 0 || k->code[loop].op != IR_FOR || k->code[loop].imm == IR_RUNS_ON) return false;
    for (int v = loop; v < k->code[loop].partner; v++) {
        const ir_instr *in = &k->code[v];
        if (in->op != IR_MMA) continue;
        if (in->block != loop || !runs_in_background(plan, &plan->products[in->entry]))
            return false;
    }
    return true;
}

// The other warpgroup waits during a turn, so a turn must be short, and can have no barrier.
static bool fits_in_turn(const ir_kernel *k, int v) {
    const ir_instr *in = &k->code[v];
    if (ir_is_async(in->op)) return in->op != IR_BARRIER && in->op != IR_STAGE;
    if (in->op == IR_VAR) return true;
    return !ir_bits(k, v) && (in->op <= IR_RESHAPE || in->op == IR_GET || in->op == IR_SET);
}

// The last MMA that can be started in one turn with the first.
static int end_of_turn(const ir_kernel *k, int first) {
    int last = first;
    for (int v = first; fits_in_turn(k, v); v++)
        if (k->code[v].op == IR_MMA) last = v;
    return last;
}

// A warp stalls at an MMA until the cores take it. Operands are packed before the turn, since they
// would otherwise be packed while the cores stood idle.
static void copy_turn(rewriter *r, int first, int last) {
    const ir_instr *code = r->from->code;
    for (int v = first; v <= last; v++)
        if (code[v].op == IR_VAR || code[v].op == IR_PACK) copy_instruction(r, v);
    append_async(r, IR_TAKE_TURN, 0, 0, NULL);
    for (int v = first; v <= last; v++)
        if (code[v].op != IR_PACK) copy_instruction(r, v);
    append_async(r, IR_PASS_TURN, 0, 0, NULL);
}

ir_kernel *place_turns(const ir_kernel *k, const core_plan *plan) {
    rewriter r = start_rewriting(k);
    for (int v = 0; v < k->count; v++) {
        if (k->code[v].op == IR_MMA && suits_turns(k, plan, k->code[v].block)) {
            int last = end_of_turn(k, v);
            copy_turn(&r, v, last);
            v = last;
        } else {
            copy_instruction(&r, v);
        }
    }
    return finish_rewriting(&r);
}
