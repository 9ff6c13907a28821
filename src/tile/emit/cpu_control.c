// Loops and branches on the CPU. A loop that may be long counts its work, so that it can be
// interrupted.
#include "tile/emit/cpu.h"
#include "tile/interpret.h"

// Costs are the interpreter's, and work on scalars gains far more from being compiled.
int64_t counted_cost(const ir_kernel *k, int loop) {
    enum { SCALARS_GAIN = 32 };
    bool has_tiles = false;
    for (int v = loop; v < k->code[loop].partner; v++) has_tiles |= ir_bits(k, v) > 0;
    return min64(ceil_div64(trip_cost(k, loop), has_tiles ? 1 : SCALARS_GAIN), STRETCH);
}

// A loop whose trips are few and fixed is counted as part of whatever holds it.
static bool counts_work(const emitter *e, int v) {
    const ir_kernel *k = e->k;
    if (has_plain_copy(e->trips, v)) return true;
    if (k->code[v].op != IR_FOR) return k->code[v].op == IR_LOOP;
    const ir_instr *trips = &k->code[k->code[v].args[0]];
    if (trips->op != IR_CONST) return true;
    return (int64_t)trips->imm > (STRETCH - 1) / counted_cost(k, v);
}

// Only an innermost `for` gains from stretches. Any other would only take longer to compile.
static bool runs_in_stretches(const emitter *e, int v) {
    const ir_kernel *k = e->k;
    if (k->code[v].op != IR_FOR || !counts_work(e, v)) return false;
    for (int inner = v + 1; inner < k->code[v].partner && !has_plain_copy(e->trips, v); inner++)
        if (ir_is_loop(k->code[inner].op) && counts_work(e, inner)) return false;
    return true;
}

static void declare_variables(emitter *e) {
    for (int v = 0; v < e->k->count; v++) {
        if (e->k->code[v].op != IR_VAR) continue;
        if (ir_bits(e->k, v))
            declare_tile(e, v);
        else
            OUT(e, "%s v%d = 0;", type_of(e, v), v);
    }
}

// Opens a loop from where `counter` is towards `end`, after any plain copy of it. Only one of the
// two runs, and may stop short, so they must lie within a loop that goes on from there.
static void open_trips(emitter *e, int loop, const char *counter, const char *end) {
    if (!has_plain_copy(e->trips, loop)) {
        OUT(e, "for (; %s < %s; %s++) {", counter, end, counter);
        return;
    }
    print_probe(&e->printer, e->trips, loop, counter, end);
    OUT(e, "if (%s == plain_from) for (; %s < plain_to; %s++) {", counter, counter, counter);
    if (!may_vectorise(e->trips, loop)) OUT(e, "NO_VECTORS;");
    if (loop == OVER_PROGRAMS) declare_variables(e);
    int last = loop == OVER_PROGRAMS ? e->k->count : e->k->code[loop].partner;
    for (int v = loop + 1; v < last; v++) {
        if (!print_plainly(&e->printer, e->trips, v)) emit_cpu_instruction(e, v);
        print_guard(&e->printer, e->trips, v);
    }
    e->printer.known_inside = 0;
    OUT(e, "}");
    OUT(e, "for (; RARELY(%s < plain_from); %s++) {", counter, counter);
    OUT(e, "NO_VECTORS;");
}

// A `for` runs in stretches and counts before each, so the inner loop can still be vectorised.
static void open_counted_loop(emitter *e, int v) {
    const ir_instr *in = &e->k->code[v];
    long long cost = counted_cost(e->k, v), most = STRETCH / cost;
    e->in_stretches[v] = runs_in_stretches(e, v);
    if (!e->in_stretches[v]) {
        print_control(&e->printer, v);
        OUT(e, "COUNT_WORK(%lld)", cost);
        e->walks[v] = emit_walk(e, v);
        return;
    }
    int trips = in->args[0];
    const char *type = has_plain_copy(e->trips, v) ? "i64" : type_of(e, trips);
    OUT(e, "for (%s v%d = 0; v%d < v%d;) {", type, v, v, trips);
    OUT(e, "const %s v%d_end = v%d - v%d > %lld ? v%d + %lld : v%d;", type, v, trips, v, most, v,
        most, trips);
    OUT(e, "COUNT_WORK((v%d_end - v%d) * %lld)", v, v, cost);
    open_trips(e, v, STR(e, "v%d", v), STR(e, "v%d_end", v));
}

// Copies the variables that a loop sets into arrays of its own, or back.
static void move_variables(emitter *e, int loop, bool back) {
    for (int v = loop; v < e->k->code[loop].partner; v++) {
        const ir_instr *in = &e->k->code[v];
        if (in->op != IR_SET || !ir_bits(e->k, v) || find_set(e->k, loop, in->args[0]) != v)
            continue;
        const char *held = STR(e, "held%d", in->args[0]), *room = room_of(e, v);
        if (!back) OUT(e, "_Alignas(64) %s %s[%d];", type_of(e, v), held, 1 << ir_bits(e->k, v));
        OUT(e, "COPY_VECTORS(%s, %s, sizeof %s)", back ? room : held, back ? held : room, held);
    }
}

// Takes the trips whose spans all fit their tensors, in a loop with no call in it. The compiler can
// then keep its variables in registers. The next trip, if there is one, goes the usual way.
static void emit_quick_trips(emitter *e, int loop, const char *end) {
    OUT(e, "{");
    move_variables(e, loop, false);
    OUT(e, "for (; v%d < %s; v%d++) {", loop, end, loop);
    e->holding = loop;
    for (int v = loop + 1; v < e->k->code[loop].partner; v++) emit_cpu_instruction(e, v);
    e->holding = -1;
    OUT(e, "}");
    move_variables(e, loop, true);
    OUT(e, "}");
    OUT(e, "if (v%d == %s) break;", loop, end);
}

bool emit_cpu_control(emitter *e, int v) {
    const ir_instr *in = &e->k->code[v];
    if (in->op == IR_FOR || in->op == IR_LOOP) {
        bool counts = counts_work(e, v);
        if (counts)
            open_counted_loop(e, v);
        else
            print_control(&e->printer, v);
        if (e->plan.values[v].holds_variables)
            emit_quick_trips(e, v, counts ? STR(e, "v%d_end", v) : STR(e, "v%d", in->args[0]));
        return true;
    }
    bool in_stretches = (in->op == IR_END || in->op == IR_WHILE) && e->in_stretches[in->partner];
    if (in_stretches && in->op == IR_WHILE) {
        OUT(e, "if (!v%d) goto after%d;", in->args[0], in->partner);
        return true;
    }
    if (in_stretches) {
        OUT(e, "}");
        OUT(e, "}");
        if (e->k->code[in->partner].ends_early) OUT(e, "after%d:;", in->partner);
        return true;
    }
    if (!print_control(&e->printer, v)) return false;
    if (in->op == IR_END && e->walks[in->partner]) OUT(e, "after%d:;", in->partner);
    return true;
}

static void emit_program(emitter *e) {
    declare_variables(e);
    for (int v = 0; v < e->k->count; v++) emit_cpu_instruction(e, v);
}

void emit_programs(emitter *e) {
    if (e->k->is_alone) {
        OUT(e, "const i64 p0 = 0;");
        emit_program(e);
        return;
    }
    OUT(e, "while (first < last) {");
    OUT(e, "const i64 begin = first %% w0, p1 = first / w0 %% w1, p2 = first / w0 / w1;");
    OUT(e, "const i64 end = last - first < w0 - begin ? begin + (last - first) : w0;");
    OUT(e, "i64 p0 = begin;");
    open_trips(e, OVER_PROGRAMS, "p0", "end");
    emit_program(e);
    OUT(e, "}");
    OUT(e, "first += p0 - begin;");
    OUT(e, "}");
}
