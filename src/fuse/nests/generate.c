// Writes a nest in C, with the CPU emitter's own expressions. Word 4 is `w4`, step 5 is `v5`, and
// leaf 3 is `x3`. The position on kept axis 1 is `a1`, and along all the reduced ones `r`.
//
// Wherever values are needed it writes every step that could be, and the compiler drops the rest.
#include "fuse/host_reduce.h"
#include "fuse/nests/nest.h"
#include "tile/emit/printer.h"

typedef struct writer {
    printer printer;
    const nest_shape *shape;
    const body_class *c;
    const entry_layout *layout;
    uint8_t phases[BODY_STEPS];
    bool varies[BODY_STEPS]; // or may do so, along the reduced axes
    int phase, last_phase;   // the first is that of the reductions that are being written
} writer;

#define OUT(w, ...) LINE(&(w)->printer, __VA_ARGS__)
#define STR(w, ...) TEXT(&(w)->printer, __VA_ARGS__)

#define FOR_REDUCTIONS(v, w)                     \
    for (int v = 0; v < (w)->c->step_count; v++) \
        if (is_reduction(&(w)->c->steps[v]) && (w)->phases[v] == (w)->phase)

static const char *type_of(const writer *w, int v) { return c_type(w->c->steps[v].dtype); }
static bool has_offset_tables(const writer *w) { return w->c->rank - w->c->kept > 1; }

// ---- Steps ----

// Each step as an instruction, for the printer. Those that it does not print have only a type.
static ir_instr instruction_for(arena *a, const body *b, const step *s) {
    ir_instr in = {.op = IR_MAP, .dtype = s->dtype, .fn = s->fn, .count = s->count};
    in.args = ARENA_NEW(a, int, MAX_OPERANDS);
    for (int i = 0; i < s->count; i++) in.args[i] = s->args[i];
    if (s->kind == NODE_MAP && s->fn == FN_positive) in.op = IR_CAST;
    if (s->kind == NODE_WHERE) in.op = IR_SELECT;
    if (s->kind == NODE_BITCAST) in.op = IR_BITCAST;
    if (s->kind == NODE_CONSTANT) {
        in.op = IR_PARAM;
        in.imm = (uint64_t)b->layout.scalars + (uint64_t)s->number;
    }
    return in;
}

static int vector_axis(const writer *w) {
    return w->shape->form == ALONG_REDUCED ? w->c->kept : w->c->kept - 1;
}

static const char *stride_on_axis(writer *w, int leaf, int axis) {
    if (axis == vector_axis(w) && w->shape->strides[leaf] != ANY_STRIDE)
        return STR(w, "%d", w->shape->strides[leaf]);
    return STR(w, "w%d", w->layout->leaves[leaf] + 1 + axis);
}

static const char *offset_in(writer *w, int leaf) {
    text t = {.arena = w->printer.arena};
    for (int axis = 0; axis < w->c->kept; axis++)
        text_add(&t, "%sa%d * %s", axis ? " + " : "", axis, stride_on_axis(w, leaf, axis));
    if (has_offset_tables(w))
        text_add(&t, " + offsets%d[r]", leaf);
    else if (w->c->rank > w->c->kept)
        text_add(&t, " + r * %s", stride_on_axis(w, leaf, w->c->kept));
    return t.chars;
}

static const char *expression_of(writer *w, int v) {
    const step *s = &w->c->steps[v];
    if (is_load(s)) return STR(w, "x%d[%s]", s->number, offset_in(w, s->number));
    if (s->kind == NODE_INDEX)
        return STR(w, "w%d + %s", w->layout->leaves[s->number], offset_in(w, s->number));
    if (is_reduction(s))
        return STR(w, "result%d[%s]", v, w->shape->width > 1 ? "next - start" : "0");
    const char *operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < s->count; i++) operands[i] = STR(w, "v%d", s->args[i]);
    return print_operation(&w->printer, v, operands);
}

// Any byte but 0 is true.
static void write_value(writer *w, int v) {
    const step *s = &w->c->steps[v];
    bool is_byte = s->dtype == TP_BOOL && (is_load(s) || s->kind == NODE_BITCAST);
    OUT(w, "const %s v%d = %s%s;", type_of(w, v), v, expression_of(w, v), is_byte ? " != 0" : "");
}

static void write_store(writer *w, int leaf, int v) {
    OUT(w, "x%d[%s] = v%d;", leaf, offset_in(w, leaf), v);
}

static void write_steps(writer *w) {
    for (int v = 0; v < w->c->step_count; v++) {
        const step *s = &w->c->steps[v];
        if (is_store(s))
            write_store(w, s->number, s->args[0]);
        else
            write_value(w, v);
    }
    write_store(w, 0, w->c->result);
}

// Those that are ready before the reductions in hand, and that vary along those or do not.
static void write_values(writer *w, bool varying) {
    for (int v = 0; v < w->c->step_count; v++) {
        bool is_due = varying ? w->phases[v] < w->phase : w->phases[v] == w->phase - 1;
        if (is_due && w->varies[v] == varying && !is_store(&w->c->steps[v])) write_value(w, v);
    }
}

// The outputs that span the reduced axes, or those that do not.
static void write_stores(writer *w, bool spanning) {
    for (const step *s = w->c->steps; s < w->c->steps + w->c->step_count; s++)
        if (is_store(s) && w->c->leaves[s->number].axes == spanning)
            write_store(w, s->number, s->args[0]);
    if (w->c->leaves[0].axes == spanning) write_store(w, 0, w->c->result);
}

// ---- Reductions. Each has arrays that are named after it, such as `part5`. ----

static const char *identity(writer *w, int v) {
    const step *s = &w->c->steps[v];
    if (s->fn == FN_multiply) return "1";
    if (s->fn == FN_bitwise_and) return s->dtype == TP_BOOL ? "1" : "-1";
    if (s->fn != FN_maximum && s->fn != FN_minimum) return "0";
    bool is_least = s->fn == FN_maximum;
    if (is_float(s->dtype)) return is_least ? "-__builtin_inff()" : "__builtin_inff()";
    if (s->dtype == TP_BOOL) return is_least ? "0" : "1";
    return STR(w, "%lluul",
               (unsigned long long)(is_least ? dtype_min(s->dtype) : dtype_max(s->dtype)));
}

static void combine(writer *w, int v, const char *total, const char *term) {
    const step *s = &w->c->steps[v];
    OUT(w, "%s = %s(%s, %s);", total, function_name(&w->printer, s->fn, s->dtype), total, term);
}

static void open_vector_loop(writer *w, int count) {
    OUT(w, "ROLLED INDEPENDENT");
    OUT(w, "for (int i = 0; i < %d; i++) {", count);
}

static void declare_arrays(writer *w, const char *name, int count) {
    FOR_REDUCTIONS(v, w) OUT(w, "_Alignas(64) %s %s%d[%d];", type_of(w, v), name, v, count);
    open_vector_loop(w, count);
    FOR_REDUCTIONS(v, w) OUT(w, "%s%d[i] = %s;", name, v, identity(w, v));
    OUT(w, "}");
}

// Combines `count` elements of each reduction's array `from` into its array `to`.
static void combine_arrays(writer *w, const char *to, const char *to_start, const char *from,
                           int from_start, int count) {
    open_vector_loop(w, count);
    FOR_REDUCTIONS(v, w)
    combine(w, v, STR(w, "%s%d[%s + i]", to, v, to_start),
            STR(w, "%s%d[%d + i]", from, v, from_start));
    OUT(w, "}");
}

// Takes `count` terms into each reduction's array. `place` says where term i is.
static void take_terms(writer *w, const char *name, int count, const char *place) {
    open_vector_loop(w, count);
    OUT(w, "const i64 %s;", place);
    write_values(w, true);
    FOR_REDUCTIONS(v, w)
    combine(w, v, STR(w, "%s%d[i]", name, v), STR(w, "v%d", w->c->steps[v].args[0]));
    OUT(w, "}");
}

// Leaves the results of `width` positions, from `start` on the last kept axis, in `result`.
static void write_reductions(writer *w) {
    enum { LANES = REDUCTION_LANES };
    int width = w->shape->width;
    const char *position = STR(w, "a%d = start", w->c->kept - 1);
    const char *across = STR(w, "%s + i, r = term", position);
    declare_arrays(w, "result", LANES * width);
    OUT(w, "for (i64 block = 0; block < full; block += %d) {", REDUCTION_BLOCK);
    OUT(w, "const i64 end = block + %d < full ? block + %d : full;", REDUCTION_BLOCK,
        REDUCTION_BLOCK);
    bool is_along = w->shape->form == ALONG_REDUCED;
    int count = is_along ? LANES : width;
    OUT(w, "ROLLED for (int lane = 0; lane < %d; lane++) {", is_along ? 1 : LANES);
    declare_arrays(w, "part", count);
    OUT(w, "ROLLED for (i64 term = block + lane; term < end; term += %d) {", LANES);
    OUT(w, "NO_VECTORS;");
    take_terms(w, "part", count, is_along ? STR(w, "%s, r = term + i", position) : across);
    OUT(w, "}");
    combine_arrays(w, "result", STR(w, "lane * %d", width), "part", 0, count);
    OUT(w, "}");
    OUT(w, "}");
    declare_arrays(w, "rest", width);
    OUT(w, "ROLLED for (i64 term = full; term < length; term++) {");
    OUT(w, "NO_VECTORS;");
    take_terms(w, "rest", width, across);
    OUT(w, "}");
    for (int half = LANES / 2; half; half /= 2)
        combine_arrays(w, "result", "0", "result", half * width, half * width);
    combine_arrays(w, "result", "0", "rest", 0, width);
}

// Each phase is a pass along a row. So is the storing of outputs that span it.
static void write_passes(writer *w, const char *first, const char *last) {
    OUT(w, "for (i64 start = %s; start < %s; start++) {", first, last);
    OUT(w, "const i64 a%d = start, r = 0;", w->c->kept - 1);
    for (w->phase = 1; w->phase <= w->last_phase; w->phase++) {
        write_values(w, false);
        write_reductions(w);
    }
    write_values(w, false);
    OUT(w, "INDEPENDENT");
    OUT(w, "for (i64 r = 0; r < length; r++) {");
    write_values(w, true);
    write_stores(w, true);
    OUT(w, "}");
    write_stores(w, false);
    OUT(w, "}");
}

// The last results step back, so as not to pass the axis's end. Only the new ones are stored.
static void write_rows_together(writer *w, const char *first, const char *last) {
    int axis = w->c->kept - 1, width = w->shape->width;
    OUT(w, "for (i64 next = %s; next < %s;) {", first, last);
    OUT(w, "const i64 start = next < w%d - %d ? next : w%d - %d;", axis, width, axis, width);
    OUT(w, "const i64 stop = start + %d < %s ? start + %d : %s;", width, last, width, last);
    w->phase = 1;
    write_reductions(w);
    OUT(w, "ROLLED for (; next < stop; next++) {");
    OUT(w, "NO_VECTORS;");
    OUT(w, "const i64 a%d = next, r = 0;", axis);
    write_steps(w);
    OUT(w, "}");
    OUT(w, "}");
}

static void write_offset_tables(writer *w) {
    const body_class *c = w->c;
    for (int leaf = 0; leaf < c->leaf_count; leaf++) OUT(w, "i64 offsets%d[length];", leaf);
    OUT(w, "i64 listed = 0;");
    for (int axis = c->kept; axis < c->rank; axis++)
        OUT(w, "ROLLED for (i64 a%d = 0; a%d < w%d; a%d++) {", axis, axis, axis, axis);
    OUT(w, "NO_VECTORS;");
    for (int leaf = 0; leaf < c->leaf_count; leaf++) {
        text sum = {.arena = w->printer.arena};
        for (int axis = c->kept; axis < c->rank; axis++)
            text_add(&sum, " + a%d * %s", axis, stride_on_axis(w, leaf, axis));
        OUT(w, "offsets%d[listed] = 0%s;", leaf, sum.chars);
    }
    OUT(w, "listed++;");
    for (int axis = c->kept; axis < c->rank; axis++) OUT(w, "}");
}

static void prepare_reductions(writer *w) {
    text length = {.arena = w->printer.arena};
    for (int axis = w->c->kept; axis < w->c->rank; axis++) text_add(&length, " * w%d", axis);
    OUT(w, "const i64 length = 1%s, full = length & -%d;", length.chars, REDUCTION_LANES);
    if (has_offset_tables(w)) write_offset_tables(w);
}

// ---- The function ----

static void write_points(writer *w, const char *first, const char *last) {
    bool has_vectors = w->shape->form != SCALARS;
    int axis = w->c->kept - 1;
    OUT(w, has_vectors ? "INDEPENDENT" : "ROLLED");
    OUT(w, "for (i64 a%d = %s; a%d < %s; a%d++) {", axis, first, axis, last, axis);
    if (!has_vectors) OUT(w, "NO_VECTORS;");
    write_steps(w);
    OUT(w, "}");
}

static void write_loops(writer *w, int axis) {
    const char *first = axis ? "0" : "first", *last = axis ? STR(w, "w%d", axis) : "last";
    if (axis < w->c->kept - 1) {
        OUT(w, "for (i64 a%d = %s; a%d < %s; a%d++) {", axis, first, axis, last, axis);
        OUT(w, "NO_VECTORS;");
        write_loops(w, axis + 1);
        OUT(w, "}");
    } else if (w->shape->form == ALONG_REDUCED) {
        write_passes(w, first, last);
    } else if (w->c->rank > w->c->kept) {
        write_rows_together(w, first, last);
    } else {
        write_points(w, first, last);
    }
}

// Only strides along the vectors are known, so otherwise every step may vary.
static void find_varying(writer *w) {
    for (int v = 0; v < w->c->step_count; v++) {
        const step *s = &w->c->steps[v];
        w->varies[v] = w->shape->form != ALONG_REDUCED;
        if (is_load(s) || s->kind == NODE_INDEX) w->varies[v] |= w->shape->strides[s->number] != 0;
        for (int i = 0; i < s->count && !is_reduction(s); i++)
            w->varies[v] |= w->varies[s->args[i]];
    }
}

const char *generate_nest(arena *a, const char *symbol, const nest_shape *shape, const body *b) {
    const body_class *c = &b->key;
    writer w = {.shape = shape, .c = c, .layout = &b->layout};
    ir_kernel k = {.arena = a, .count = c->step_count, .word_count = b->layout.size};
    k.code = ARENA_NEW(a, ir_instr, c->step_count);
    for (int v = 0; v < c->step_count; v++) k.code[v] = instruction_for(a, b, &c->steps[v]);
    w.last_phase = find_phases(c->steps, c->step_count, w.phases);
    find_varying(&w);
    printer_init(&w.printer, &k);
    OUT(&w,
        "void %s(const i64 *words, const u8 *bindings, void *const *addresses, "
        "i64 first, i64 last) {",
        symbol);
    print_words(&w.printer, "words");
    for (int leaf = 0; leaf < c->leaf_count; leaf++) {
        const char *type = c_type(c->leaves[leaf].dtype);
        if (is_mapped_memory(c->leaves[leaf].role))
            OUT(&w, "%s *const x%d = (%s *)addresses[bindings[%d]] + w%d;", type, leaf, type,
                b->layout.leaf_buffers[leaf], b->layout.leaves[leaf]);
        // GCC would otherwise write each loop again, for that case.
        if (shape->form != SCALARS && shape->strides[leaf] == ANY_STRIDE)
            OUT(&w, "if (%s == 1) __builtin_unreachable();",
                stride_on_axis(&w, leaf, vector_axis(&w)));
    }
    if (c->rank > c->kept) prepare_reductions(&w);
    write_loops(&w, 0);
    OUT(&w, "}");
    return finish_cpu_code(&w.printer, "");
}
