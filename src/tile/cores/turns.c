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

static bool ends_turn(const ir_kernel *k, int mma) {
    int next = mma + 1;
    while (k->code[next].op != IR_MMA && fits_in_turn(k, next)) next++;
    return k->code[next].op != IR_MMA;
}

ir_kernel *place_turns(const ir_kernel *k, const core_plan *plan) {
    rewriter r = start_rewriting(k);
    bool has_turn = false;
    for (int v = 0; v < k->count; v++) {
        bool is_mma = k->code[v].op == IR_MMA;
        if (is_mma && !has_turn && suits_turns(k, plan, k->code[v].block)) {
            append_async(&r, IR_TAKE_TURN, 0, 0, NULL);
            has_turn = true;
        }
        copy_instruction(&r, v);
        if (is_mma && has_turn && ends_turn(k, v)) {
            append_async(&r, IR_PASS_TURN, 0, 0, NULL);
            has_turn = false;
        }
    }
    return finish_rewriting(&r);
}
