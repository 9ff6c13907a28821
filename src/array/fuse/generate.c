// Writes a plan in the tile language. Axis n has size `nn` and is at position `an`; step n is `vn`.
#include "array/fuse/plan.h"

typedef struct writer {
    text *out;
    const shape_class *c;
    const step *steps;
    bool varies[MAX_STEPS];       // along the reduced axes
    bool zero_outside[MAX_STEPS]; // those axes, so that a sum needs no mask
    int phase[MAX_STEPS];         // how many reductions, one after another, it waits for
    const char *tile;             // the sizes of a whole tile, each after a comma
} writer;

#define LINE(w, ...) text_line((w)->out, __VA_ARGS__)
#define TEXT(w, ...) format((w)->out->arena, __VA_ARGS__)

static const char *type_of(const writer *w, int v) { return tp_dtype_name(w->steps[v].dtype); }
static bool is_tiled(const writer *w, int axis) {
    return axis >= 0 && (axis == w->c->inner || axis == w->c->outer);
}

static int tile_size(const writer *w, int axis) {
    return 1 << (axis == w->c->inner   ? w->c->inner_bits
                 : axis == w->c->outer ? w->c->outer_bits
                                       : 0);
}

// A tensor's sizes, or its subscripts.
static const char *bracket(const writer *w, uint64_t axes, bool output, bool subscripts) {
    int order[MAX_AXES + 2], count = tensor_axes(w->c, axes, output, order);
    text t = {.arena = w->out->arena};
    for (int i = 0; i < count; i++) {
        if (i) text_add(&t, ", ");
        if (order[i] < 0)
            text_add(&t, "%s",
                     order[i] == UNIT_AXIS ? (subscripts ? "0 +: 1" : "1")
                                           : (subscripts ? "split" : "splits"));
        else if (subscripts && is_tiled(w, order[i]))
            text_add(&t, "a%d +: %d", order[i], tile_size(w, order[i]));
        else
            text_add(&t, "%c%d", subscripts ? 'a' : 'n', order[i]);
    }
    return TEXT(w, "[%s]", text_chars(&t));
}

static const char *tile_count(const writer *w, int first, int last) {
    text t = {.arena = w->out->arena};
    for (int axis = first; axis < last; axis++)
        text_add(&t, "%sceil_div(n%d, %d)", axis > first ? " * " : "", axis, tile_size(w, axis));
    return t.length ? t.chars : "1";
}

// Spreads a counter over some axes, with the last one fastest.
static void write_positions(const writer *w, const char *counter, int first, int last) {
    LINE(w, "let rest = %s;", counter);
    for (int axis = last - 1; axis > first; axis--) {
        LINE(w, "let a%d = rest %% %s * %d;", axis, tile_count(w, axis, axis + 1),
             tile_size(w, axis));
        LINE(w, "let rest = rest / %s;", tile_count(w, axis, axis + 1));
    }
    if (first < last) LINE(w, "let a%d = rest * %d;", first, tile_size(w, first));
}

static const char *offsets_along(const writer *w, int axis) {
    int size = tile_size(w, axis);
    return axis == w->c->outer ? TEXT(w, "reshape(arange(%d), %d, 1)", size, size)
                               : TEXT(w, "arange(%d)", size);
}

// Which elements of the tile are within the reduced axes, and how far along those axes each is.
static void write_reduced_positions(const writer *w, const char *counter) {
    write_positions(w, counter, w->c->kept, w->c->rank);
    text valid = {.arena = w->out->arena};
    const char *position = "0";
    for (int axis = w->c->kept; axis < w->c->rank; axis++) {
        position = TEXT(w, "(%s) * n%d + a%d", position, axis, axis);
        if (!is_tiled(w, axis)) continue;
        position = TEXT(w, "%s + %s", position, offsets_along(w, axis));
        text_add(&valid, "%si32(%s) < i32(minimum(n%d - a%d, %d))", valid.length ? " && " : "",
                 offsets_along(w, axis), axis, axis, tile_size(w, axis));
    }
    LINE(w, "let valid = %s;", valid.length ? valid.chars : "true");
    LINE(w, "let position = %s;", position);
}

// ---- Steps ----

static void write_step(const writer *w, int v) {
    const step *s = &w->steps[v];
    text t = {.arena = w->out->arena};
    if (s->kind == STEP_LOAD)
        text_add(&t, "load(x%d%s)", s->args[0],
                 bracket(w, w->c->axes[1 + s->args[0]], false, true));
    else if (s->kind == STEP_LOAD_OUTPUT)
        text_add(&t, "load(y%s)", bracket(w, w->c->axes[0], true, true));
    else if (s->kind == STEP_SCALAR)
        text_add(&t, "s%d", s->args[0]);
    else
        text_add(&t, "%s(",
                 s->kind == STEP_CAST    ? type_of(w, v)
                 : s->kind == STEP_WHERE ? "where"
                                         : functions[s->fn].name);
    for (int i = 0; i < s->count; i++)
        text_add(&t, "v%d%s", s->args[i], i + 1 < s->count ? ", " : ")");
    LINE(w, "let v%d = %s;", v, text_chars(&t));
}

static const char *identity_of(const writer *w, const step *s) {
    bool lowest = s->fn == FN_maximum;
    if (w->steps[s->args[0]].dtype == TP_BOOL) return lowest ? "false" : "true";
    return TEXT(w, "%s(%s)", type_of(w, s->args[0]),
                s->fn == FN_add        ? "0"
                : s->fn == FN_multiply ? "1"
                : lowest               ? "-inf"
                                       : "inf");
}

static const char *masked_operand(const writer *w, const step *s) {
    if (s->fn == FN_add && w->zero_outside[s->args[0]]) return TEXT(w, "v%d", s->args[0]);
    return TEXT(w, "where(valid, v%d, %s)", s->args[0], identity_of(w, s));
}

static const char *position_of(const writer *w, const step *s) {
    return s->count == 2 ? TEXT(w, "v%d", s->args[1]) : "position";
}

static const char *across_tile(const writer *w, function fn, const char *value) {
    const char *name = fn == FN_add        ? "sum"
                       : fn == FN_multiply ? "prod"
                       : fn == FN_maximum  ? "max"
                                           : "min";
    bool outer = w->c->outer >= w->c->kept, inner = w->c->inner >= w->c->kept;
    if (!outer && !inner) return value;
    return TEXT(w, "%s(%s%s)", name, value,
                outer && inner ? ""
                : outer        ? ", axis=0, keepdims=true"
                               : ", axis=-1, keepdims=true");
}

// From `partN`, and for a search `atN`, which hold a result for each element of the tile.
static void finish_reduction(const writer *w, int v) {
    const step *s = &w->steps[v];
    bool searches = s->kind == STEP_ARG_REDUCE;
    LINE(w, "let %s%d = %s;", searches ? "best" : "v", v,
         across_tile(w, s->fn, TEXT(w, "part%d", v)));
    if (searches)
        LINE(w, "let v%d = %s;", v,
             across_tile(w, FN_minimum,
                         TEXT(w,
                              "where(part%d == best%d || isnan(part%d), at%d, 0x7fffffffffffffff)",
                              v, v, v, v)));
}

static void accumulate(const writer *w, int v) {
    const step *s = &w->steps[v];
    if (s->kind == STEP_REDUCE) {
        LINE(w, "part%d = %s(part%d, %s);", v, functions[s->fn].name, v, masked_operand(w, s));
        return;
    }
    LINE(w, "let next = %s;", masked_operand(w, s));
    LINE(w, "let better = !(next %s part%d || isnan(part%d));",
         s->fn == FN_maximum ? "<=" : ">=", v, v);
    LINE(w, "at%d = where(better, %s, at%d);", v, position_of(w, s), v);
    LINE(w, "part%d = where(better, next, part%d);", v, v);
}

static void write_store(const writer *w) {
    const char *place = bracket(w, w->c->axes[0], true, true);
    int v = w->c->result;
    while (w->c->splits && w->steps[v].kind < STEP_REDUCE) v = w->steps[v].args[0];
    bool pairs = w->c->splits && w->steps[v].kind == STEP_ARG_REDUCE;
    LINE(w, "store(y%s, %s%d);", place, pairs ? "best" : "v", v);
    if (pairs) LINE(w, "store(positions%s, v%d);", place, v);
}

// ---- Schedules ----

// One tile covers the reduced axes, so each value is computed once.
static void write_resident(const writer *w) {
    if (w->c->kept < w->c->rank) write_reduced_positions(w, "0");
    for (int v = 0; v < w->c->step_count; v++) {
        const step *s = &w->steps[v];
        if (s->kind < STEP_REDUCE) {
            write_step(w, v);
            continue;
        }
        LINE(w, "let part%d = %s;", v, masked_operand(w, s));
        LINE(w, "let at%d = %s;", v, position_of(w, s));
        finish_reduction(w, v);
    }
    write_store(w);
}

// Opens a pass along the reduced axes, with every step that it could need. The rest are dead code.
static void open_pass(const writer *w, int phase) {
    const char *all = tile_count(w, w->c->kept, w->c->rank);
    if (w->c->splits)
        LINE(w, "for trip in range(minimum(trips, %s - split * trips)) {", all);
    else
        LINE(w, "for trip in range(%s) {", all);
    write_reduced_positions(w, w->c->splits ? "split * trips + trip" : "trip");
    for (int v = 0; v < w->c->step_count; v++)
        if (w->varies[v] && w->phase[v] <= phase) write_step(w, v);
}

static bool ends_phase(const writer *w, int v, int phase) {
    return w->steps[v].kind >= STEP_REDUCE && w->phase[v] == phase + 1;
}

static void write_reductions(const writer *w, int phase) {
    for (int v = 0; v < w->c->step_count; v++) {
        if (!ends_phase(w, v, phase)) continue;
        const step *s = &w->steps[v];
        LINE(w, "var part%d = full(%s, %s%s);", v, type_of(w, s->args[0]), identity_of(w, s),
             w->tile);
        if (s->kind == STEP_ARG_REDUCE) LINE(w, "var at%d = zeros(i64%s);", v, w->tile);
    }
    open_pass(w, phase);
    for (int v = 0; v < w->c->step_count; v++)
        if (ends_phase(w, v, phase)) accumulate(w, v);
    LINE(w, "}");
    for (int v = 0; v < w->c->step_count; v++)
        if (ends_phase(w, v, phase)) finish_reduction(w, v);
}

// Each phase is a pass over memory, and computes again what it needs of the earlier ones.
static void write_looped(const writer *w) {
    const shape_class *c = w->c;
    int last = w->phase[c->result];
    for (int phase = 0; phase <= last; phase++) {
        for (int v = 0; v < c->step_count; v++)
            if (!w->varies[v] && w->phase[v] == phase && w->steps[v].kind < STEP_REDUCE)
                write_step(w, v);
        if (phase < last) write_reductions(w, phase);
    }
    bool spans_reduced = c->axes[0] >> c->kept;
    if (spans_reduced) open_pass(w, last);
    write_store(w);
    if (spans_reduced) LINE(w, "}");
}

static void write_signature(const writer *w) {
    const shape_class *c = w->c;
    const step *reduction = NULL;
    LINE(w, "kernel fused(");
    for (const step *s = w->steps; s < w->steps + c->step_count; s++)
        if (s->kind == STEP_LOAD)
            LINE(w, "    x%d: %s%s,", s->args[0], tp_dtype_name(s->dtype),
                 bracket(w, c->axes[1 + s->args[0]], false, false));
    if (unbound_axes(c)) LINE(w, "    unread: bool%s,", bracket(w, unbound_axes(c), false, false));
    for (const step *s = w->steps; s < w->steps + c->step_count; s++) {
        if (s->kind == STEP_SCALAR) LINE(w, "    s%d: %s,", s->args[0], tp_dtype_name(s->dtype));
        if (s->kind >= STEP_REDUCE && c->splits) reduction = s;
    }
    const char *sizes = bracket(w, c->axes[0], true, false);
    if (reduction) LINE(w, "    trips: i64,");
    LINE(w, "    inout y: %s%s,",
         reduction ? type_of(w, reduction->args[0]) : tp_dtype_name(c->output_dtype), sizes);
    if (reduction && reduction->kind == STEP_ARG_REDUCE)
        LINE(w, "    inout positions: i64%s,", sizes);
    LINE(w, ") grid(%s%s) {", tile_count(w, 0, c->kept), reduction ? ", splits" : "");
}

static bool keeps_zero(const step *s) {
    return s->kind == STEP_CAST ||
           (s->kind == STEP_MAP && (s->fn == FN_add || s->fn == FN_subtract ||
                                    s->fn == FN_multiply || s->fn == FN_square || s->fn == FN_abs));
}

static void study_steps(writer *w) {
    const shape_class *c = w->c;
    uint64_t reduced = ((uint64_t)1 << (c->rank - c->kept)) - 1;
    for (int v = 0; v < c->step_count; v++) {
        const step *s = &w->steps[v];
        uint64_t axes = s->kind <= STEP_LOAD_OUTPUT
                            ? c->axes[s->kind == STEP_LOAD ? 1 + s->args[0] : 0] >> c->kept
                            : 0;
        w->varies[v] = axes;
        w->zero_outside[v] = axes == reduced || keeps_zero(s);
        for (int i = 0; i < s->count; i++) {
            w->varies[v] |= s->kind < STEP_REDUCE && w->varies[s->args[i]];
            w->zero_outside[v] &= w->zero_outside[s->args[i]];
            w->phase[v] = (int)max64(w->phase[v], w->phase[s->args[i]] + (s->kind >= STEP_REDUCE));
        }
    }
}

void generate(text *out, const shape_class *c, const step *steps) {
    writer w = {.out = out, .c = c, .steps = steps};
    w.tile = c->outer >= 0 ? TEXT(&w, ", %d, %d", 1 << c->outer_bits, 1 << c->inner_bits)
                           : TEXT(&w, ", %d", 1 << c->inner_bits);
    study_steps(&w);
    write_signature(&w);
    if (c->splits) LINE(&w, "let split = program_id(1);");
    write_positions(&w, "program_id(0)", 0, c->kept);
    if (c->loops)
        write_looped(&w);
    else
        write_resident(&w);
    LINE(&w, "}");
}
