// Puts a wait before each instruction that needs a running MMA to have ended. MMAs end in order, so
// a wait only says how many of the latest may run on. A slot is freed once no MMA is reading it.
//
// MMAs run on past a branch or a loop that has nothing to do with them. They run from one trip into
// the next only in a loop that is marked IR_RUNS_ON.
#include "tile/cores/passes.h"

typedef struct waiter {
    rewriter r;
    const core_plan *plan;
    int *running, first, end; // MMAs, of which those from `first` have not been awaited
    int *unfreed, unfreed_count;
} waiter;

static bool is_being_read(const waiter *w, int slot) {
    for (int i = w->first; i < w->end; i++) {
        const int *args = w->r.from->code[w->running[i]].args;
        if (args[1] == slot || args[2] == slot) return true;
    }
    return false;
}

static void free_idle_slots(waiter *w) {
    int kept = 0;
    for (int i = 0; i < w->unfreed_count; i++) {
        int v = w->unfreed[i];
        if (is_being_read(w, w->r.from->code[v].args[0]))
            w->unfreed[kept++] = v;
        else
            copy_instruction(&w->r, v);
    }
    w->unfreed_count = kept;
}

// Awaits the MMAs before `end`. The wait names their sums, which change during it.
static void await_until(waiter *w, int end) {
    if (end <= w->first) return;
    int *sums = ARENA_NEW(w->r.from->arena, int, end - w->first), count = 0;
    for (; w->first < end; w->first++) {
        int sum = w->r.from->code[w->running[w->first]].args[0];
        bool goes_on = false;
        for (int i = w->first + 1; i < w->end; i++)
            goes_on |= w->r.from->code[w->running[i]].args[0] == sum;
        if (!goes_on) sums[count++] = w->r.moved[sum];
    }
    append_async(&w->r, IR_AWAIT_MMAS, w->end - end, count, sums);
    free_idle_slots(w);
}

// How far the MMAs must be awaited before an instruction.
static int needed_by(const waiter *w, int v) {
    const ir_instr *in = &w->r.from->code[v];
    if (in->op == IR_BARRIER || in->op == IR_WHILE) return w->end;
    if (in->op == IR_MMA)
        return runs_in_background(w->plan, &w->plan->products[in->entry]) ? 0 : w->end;
    int end = w->end;
    while (end > w->first && !meets_mma(w->r.from, v, w->running[end - 1])) end--;
    return end;
}

// Copies a whole block, if it has no asynchronous work of the consumers'.
static bool pass_over(waiter *w, int opener) {
    const ir_kernel *k = w->r.from;
    int end = end_of(k, opener), needed = 0;
    for (int v = opener; v <= end; v++) {
        if (ir_is_async(k->code[v].op) && k->code[v].op != IR_COPY) return false;
        if (k->code[v].op != IR_WHILE) needed = (int)max64(needed, needed_by(w, v));
    }
    await_until(w, needed);
    for (int v = opener; v <= end; v++) copy_instruction(&w->r, v);
    return true;
}

// Each trip awaits the MMAs of the one before, and frees their slots. No paths may join while an
// MMA runs, or the assembler makes each one wait: hence the `if` round the loop.
static void run_on(waiter *w, int loop) {
    const ir_kernel *k = w->r.from;
    ir_kernel *to = w->r.to;
    int end = k->code[loop].partner, *carried = ARENA_NEW(k->arena, int, end);
    int zero = ir_integer(to, TP_I64, 0);
    ir_marker(to, IR_IF, IR_APPLY(to, greater, w->r.moved[k->code[loop].args[0]], zero));
    for (int v = loop; v < end; v++) {
        if (k->code[v].op == IR_MMA) w->running[w->end++] = v;
        if (k->code[v].op == IR_FREE_SLOT)
            carried[v] = ir_variable(to, TP_I32, (ir_shape){0});
        else
            copy_instruction(&w->r, v);
    }
    append_async(&w->r, IR_AWAIT_MMAS, w->end - w->first, 0, NULL);
    int is_later = IR_APPLY(to, greater, w->r.moved[loop], zero);
    for (int v = loop; v < end; v++) {
        if (!carried[v]) continue;
        append_async(&w->r, IR_FREE_SLOT, k->code[v].entry, 2,
                     (int[]){ir_get(to, carried[v]), is_later});
        ir_set(to, carried[v], w->r.moved[k->code[v].args[0]]);
    }
    copy_instruction(&w->r, end);
    await_until(w, w->end);
    for (int v = loop; v < end; v++)
        if (carried[v])
            append_async(&w->r, IR_FREE_SLOT, k->code[v].entry, 1, (int[]){ir_get(to, carried[v])});
    ir_marker(to, IR_END, -1);
}

// Returns the last instruction that it has dealt with.
static int place_at(waiter *w, int v) {
    const ir_instr *in = &w->r.from->code[v];
    if (ir_opens_block(in->op) && in->op != IR_ELSE && pass_over(w, v)) return end_of(w->r.from, v);
    await_until(w, in->op >= IR_FOR ? w->end : needed_by(w, v));
    if (in->op == IR_FOR && in->imm == IR_RUNS_ON) {
        run_on(w, v);
        return in->partner;
    }
    if (in->op == IR_FREE_SLOT) {
        w->unfreed[w->unfreed_count++] = v;
        free_idle_slots(w);
        return v;
    }
    copy_instruction(&w->r, v);
    if (in->op == IR_MMA && runs_in_background(w->plan, &w->plan->products[in->entry]))
        w->running[w->end++] = v;
    return v;
}

ir_kernel *place_waits(const ir_kernel *k, const core_plan *plan) {
    waiter w = {.r = start_rewriting(k),
                .plan = plan,
                .running = ARENA_NEW(k->arena, int, k->count),
                .unfreed = ARENA_NEW(k->arena, int, k->count)};
    for (int v = 0; v < k->count; v++) v = place_at(&w, v);
    await_until(&w, w.end);
    return finish_rewriting(&w.r);
}
