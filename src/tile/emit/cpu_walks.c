// Takes the checks out of a `while` loop that *walks* along a tensor: each trip adds 1 or -1 to a
// variable, and subscripts are that plus a constant.
//
// While the variable is within some bounds, all of those are inside. The loop starts with a plain
// copy of itself that runs until the variable leaves them, or has made a stretch of trips.
#include "tile/emit/cpu.h"
#include "tile/host.h"

enum { FARTHEST = 1 << 20 };

typedef struct walk {
    int loop, variable, set;
    int64_t step;
} walk;

// Whether a value is the variable as the trip found it, plus a constant.
static bool find_distance(const ir_kernel *k, const walk *w, int v, int64_t *distance) {
    const ir_instr *in = &k->code[v];
    *distance = 0;
    if (v <= w->loop || in->dtype != TP_I64) return false;
    if (in->op == IR_GET) return in->args[0] == w->variable && v < w->set;
    if (in->op != IR_MAP || (in->fn != FN_add && in->fn != FN_subtract)) return false;
    const ir_instr *term = &k->code[in->args[1]];
    if (term->op != IR_CONST || term->imm + FARTHEST > (uint64_t)2 * FARTHEST ||
        !find_distance(k, w, in->args[0], distance))
        return false;
    *distance += in->fn == FN_add ? (int64_t)term->imm : -(int64_t)term->imm;
    return true;
}

// The axes of an instruction that the walk keeps inside. It prints their bounds, given an emitter.
static uint32_t walked_axes(const ir_kernel *k, const walk *w, int v, emitter *e) {
    const ir_instr *in = &k->code[v];
    uint32_t axes = 0;
    for (int axis = 0; ir_is_access(in->op) && axis < k->tensors[in->imm].rank; axis++) {
        int64_t distance;
        if (!find_distance(k, w, unwrapped(k, in->args[1 + axis]), &distance)) continue;
        axes |= 1u << axis;
        if (!e) continue;
        const char *end =
            STR(e, "w%d - %lld", k->tensors[in->imm].extents[axis], (long long)distance);
        OUT(e, "if (low < %lld) low = %lld;", (long long)-distance, (long long)-distance);
        OUT(e, "if (high > %s) high = %s;", end, end);
    }
    return axes;
}

static bool is_only_set(const ir_kernel *k, const walk *w) {
    for (int v = w->loop; v < k->code[w->loop].partner; v++)
        if (k->code[v].op == IR_SET && k->code[v].args[0] == w->variable && v != w->set)
            return false;
    return true;
}

static bool find_walk(const ir_kernel *k, int loop, walk *w) {
    int end = k->code[loop].partner;
    if (k->code[loop].op != IR_LOOP || !is_innermost_over_scalars(k, loop)) return false;
    for (int set = loop + 1; set < end; set++) {
        const ir_instr *in = &k->code[set];
        if (in->op != IR_SET || in->block != loop) continue;
        *w = (walk){.loop = loop, .variable = in->args[0], .set = set};
        if (!find_distance(k, w, in->args[1], &w->step) || abs64(w->step) != 1 ||
            !is_only_set(k, w))
            continue;
        for (int v = loop + 1; v < end; v++)
            if (walked_axes(k, w, v, NULL)) return true;
    }
    return false;
}

bool emit_walk(emitter *e, int loop) {
    const ir_kernel *k = e->k;
    walk w;
    if (!find_walk(k, loop, &w)) return false;
    int end = k->code[loop].partner, at = w.variable;
    long long cost = counted_cost(k, loop), most = STRETCH / cost;
    OUT(e, "i64 low = -%d, high = 0x7fffffffffffffff;", FARTHEST);
    for (int v = loop + 1; v < end; v++) walked_axes(k, &w, v, e);
    OUT(e, "if (v%d >= low && v%d < high) {", at, at);
    OUT(e, "const i64 left = %s;",
        w.step > 0 ? STR(e, "high - v%d", at) : STR(e, "v%d - low + 1", at));
    OUT(e, "const i64 start = v%d, stop = start + %d * (left < %lld ? left : %lld);", at,
        (int)w.step, most, most);
    OUT(e, "while (v%d != stop) {", at);
    for (int v = loop + 1; v < end; v++) {
        const ir_instr *in = &k->code[v];
        e->printer.known_inside = walked_axes(k, &w, v, NULL);
        if (in->op != IR_WHILE || in->partner != loop) {
            emit_cpu_instruction(e, v);
            continue;
        }
        OUT(e, "if (!v%d) {", in->args[0]);
        OUT(e, "budget -= (v%d - start) * %lld;", at, w.step * cost);
        OUT(e, "goto after%d;", loop);
        OUT(e, "}");
    }
    e->printer.known_inside = 0;
    OUT(e, "}");
    OUT(e, "budget -= (stop - start) * %lld;", w.step * cost);
    OUT(e, "}");
    return true;
}
