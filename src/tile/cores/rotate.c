// Rotates a loop that multiplies, works on the result, and multiplies again, as attention does.
//
//     for each trip: head, body, tail    becomes    head, body
//                                                   for each later trip: head, tail, body
//                                                   tail
//
// The *head* runs to the end of the first MMAs, and the *tail* is the last ones. The cores then
// work on one trip's tail while the threads work on the next trip's body.
#include "tile/cores/passes.h"

// The sums and the operands of all the MMAs are live at once, and the body needs some room too.
enum { MOST_REGISTERS = 176 };

typedef struct rotation {
    rewriter *r;
    const core_plan *plan;
    int loop, head_end, end;
    bool *in_tail;
    int *carried; // for a slot that the tail reads, the variable that brings it there; or 0
} rotation;

static int registers_of(const rotation *t, int variable) {
    const ir_instr *in = &t->r->from->code[variable];
    if (in->op != IR_VAR) return 0;
    return (dtype_bytes(in->dtype) << shape_bits(in->shape) >> t->plan->thread_bits) / 4;
}

// The tail keeps its slots while the next trip takes others.
static bool may_rotate(const rotation *t) {
    const ir_kernel *k = t->r->from;
    bool *is_counted = ARENA_NEW(k->arena, bool, t->end);
    int registers = 0;
    for (int v = t->loop + 1; v < t->end; v++) {
        const ir_instr *in = &k->code[v];
        if (ir_is_async(in->op) && (in->block != t->loop || in->op == IR_BARRIER)) return false;
        if (in->op == IR_COPY && t->plan->rings[t->plan->matrices[in->entry].ring].slots < 2)
            return false;
        if (in->op != IR_MMA) continue;
        if (!runs_in_background(t->plan, &t->plan->products[in->entry])) return false;
        EACH_ARG (arg, in) {
            if (!is_counted[arg]) registers += registers_of(t, arg);
            is_counted[arg] = true;
        }
    }
    return registers <= MOST_REGISTERS;
}

// The last MMA before any result is read; or 0 if none is.
static int find_head_end(const rotation *t) {
    const ir_kernel *k = t->r->from;
    bool *is_sum = ARENA_NEW(k->arena, bool, t->end);
    for (int v = t->loop + 1, latest = 0; v < t->end; v++) {
        const ir_instr *in = &k->code[v];
        if (in->op == IR_GET && is_sum[in->args[0]]) return latest;
        if (in->op != IR_MMA) continue;
        is_sum[in->args[0]] = true;
        latest = v;
    }
    return 0;
}

// It would pass what follows it in the body, and the next head.
static bool can_move(const rotation *t, int mma) {
    for (int v = t->loop + 1; v < t->end; v++)
        if ((v <= t->head_end || v > mma) && !t->in_tail[v] && meets_mma(t->r->from, v, mma))
            return false;
    return true;
}

static bool find_tail(rotation *t) {
    const ir_kernel *k = t->r->from;
    bool *is_read = ARENA_NEW(k->arena, bool, t->end), has_tail = false;
    for (int v = t->end - 1; v > t->head_end; v--) {
        if (k->code[v].op != IR_MMA || !can_move(t, v)) continue;
        has_tail = t->in_tail[v] = true;
        EACH_ARG (arg, &k->code[v]) is_read[arg] = true;
    }
    for (int v = t->loop + 1; v < t->end; v++)
        if (k->code[v].op == IR_FREE_SLOT) t->in_tail[v] = is_read[k->code[v].args[0]];
    for (int v = t->loop + 1; v < t->end; v++)
        if (k->code[v].op == IR_TAKE_SLOT && is_read[v])
            t->carried[v] = ir_variable(t->r->to, TP_I32, (ir_shape){0});
    return has_tail;
}

static void copy_tail(rotation *t) {
    const ir_kernel *k = t->r->from;
    int *this_trip = ARENA_NEW(k->arena, int, t->end);
    for (int v = t->loop + 1; v < t->end; v++) {
        if (!t->carried[v]) continue;
        this_trip[v] = t->r->moved[v];
        t->r->moved[v] = ir_get(t->r->to, t->carried[v]);
    }
    for (int v = t->loop + 1; v < t->end; v++)
        if (t->in_tail[v]) copy_instruction(t->r, v);
    for (int v = t->loop + 1; v < t->end; v++)
        if (t->carried[v]) t->r->moved[v] = this_trip[v];
}

static void copy_trip(rotation *t, int counter, bool has_tail) {
    t->r->moved[t->loop] = counter;
    for (int v = t->loop + 1; v < t->end; v++) {
        if (!t->in_tail[v]) copy_instruction(t->r, v);
        if (v == t->head_end && has_tail) copy_tail(t);
    }
    for (int v = t->loop + 1; v < t->end; v++)
        if (t->carried[v]) ir_set(t->r->to, t->carried[v], t->r->moved[v]);
}

static bool rotate(rewriter *r, const core_plan *plan, int loop) {
    const ir_instr *in = &r->from->code[loop];
    if (in->op != IR_FOR || in->ends_early) return false;
    rotation t = {.r = r, .plan = plan, .loop = loop, .end = in->partner};
    t.head_end = find_head_end(&t);
    if (!t.head_end || !may_rotate(&t)) return false;
    t.in_tail = ARENA_NEW(r->from->arena, bool, t.end);
    t.carried = ARENA_NEW(r->from->arena, int, t.end);
    if (!find_tail(&t)) return false;

    ir_kernel *to = r->to;
    int count = r->moved[in->args[0]];
    int zero = ir_integer(to, TP_I64, 0), one = ir_integer(to, TP_I64, 1);
    ir_marker(to, IR_IF, IR_APPLY(to, greater, count, zero));
    copy_trip(&t, zero, false);
    int counter = ir_marker(to, IR_FOR, IR_APPLY(to, subtract, count, one));
    copy_trip(&t, IR_APPLY(to, add, counter, one), true);
    ir_marker(to, IR_END, -1);
    copy_tail(&t);
    ir_marker(to, IR_END, -1);
    return true;
}

ir_kernel *rotate_loops(const ir_kernel *k, const core_plan *plan) {
    rewriter r = start_rewriting(k);
    for (int v = 0; v < k->count; v++) {
        if (rotate(&r, plan, v))
            v = k->code[v].partner;
        else
            copy_instruction(&r, v);
    }
    return finish_rewriting(&r);
}
