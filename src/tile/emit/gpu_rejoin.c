// Branches and loops for PoCL, which runs a group's threads in turn from one barrier to the next.
//
// Where a block with a barrier ends in a branch, it sends every thread the first one's way. So such
// a block must end in a barrier.
//
// It copies the rest of the kernel for each barrier that can be bypassed, so its time to compile
// doubles with each. Hence a block with barriers is printed as a loop that is entered always, and
// left just after a barrier at its top. Each arm of an `if` is a loop of one trip or none.
//
// It also adds barriers of its own, to an innermost loop that all threads take alike. So the test
// of a loop with no barrier is made to look as if it varied between threads.
//
// What a block holds is known only at its end, which defines the macros that its start has used.
#include "tile/emit/gpu.h"

static void open_block(gpu *g, int v, const char *loop, const char *test) {
    g->barriers_before[v] = g->barriers;
    OUT(g, "#pragma unroll 1");
    OUT(g, "for (%s) {", loop);
    OUT(g, "SYNC%d;", v);
    if (test) OUT(g, "if ((%s) == ZERO%d) break;", test, v);
}

static void open_arm(gpu *g, int v, const char *condition) {
    open_block(g, v, STR(g, "int go%d = %s;; go%d = ZERO%d", v, condition, v, v),
               STR(g, "go%d", v));
}

static void close_block(gpu *g, int opener) {
    bool has_barrier = g->barriers > g->barriers_before[opener];
    // No grid is negative, but a compiler that knew as much would turn the loop back into an `if`.
    text_add(&g->printer.helpers, "#define SYNC%d %s\n#define ZERO%d %s\n", opener,
             has_barrier ? g->target->dialect->barrier : "", opener,
             has_barrier ? "(w0 < 0)" : VARYING_ZERO);
    if (has_barrier) barrier(g);
    OUT(g, "}");
}

bool emit_rejoining_control(gpu *g, int v) {
    const ir_instr *in = &g->k->code[v];
    switch (in->op) {
    case IR_FOR:
        open_block(g, v, STR(g, "%s v%d = 0;; v%d++", held_type(&g->printer, in->args[0]), v, v),
                   STR(g, "v%d < v%d", v, in->args[0]));
        break;
    case IR_LOOP: open_block(g, v, ";;", NULL); break;
    case IR_WHILE:
        if (g->barriers > g->barriers_before[in->partner]) barrier(g);
        OUT(g, "if (v%d == ZERO%d) break;", in->args[0], in->partner);
        break;
    case IR_IF: open_arm(g, v, STR(g, "v%d", in->args[0])); break;
    case IR_ELSE: {
        int first = ir_if_before(g->k, v);
        close_block(g, first);
        open_arm(g, v, STR(g, "!v%d", g->k->code[first].args[0]));
        break;
    }
    case IR_END: close_block(g, in->partner); break;
    default: return false;
    }
    return true;
}
