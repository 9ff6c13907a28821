// Writes a plan in the tile language. Axis n has size `nn` and is at position `an`; step n is `vn`.
#include "embedded.h"
#include "fuse/plan.h"

typedef struct writer {
    text *out;
    const shape_class *c;
    const step *steps;
    uint64_t axes[MAX_STEPS];      // along which it varies
    bool zero_outside[MAX_STEPS];  // the reduced axes, so that a sum needs no mask
    int phase[MAX_STEPS];          // how many reductions, one after another, it waits for
    const char *tile;              // the sizes of a whole tile, each after a comma
    const step *filler[MAX_STEPS]; // a reduction that needs no mask, as it chooses this load's fill
    bool is_complex;
} writer;

#define LINE(w, ...) text_line((w)->out, __VA_ARGS__)
#define TEXT(w, ...) format((w)->out->arena, __VA_ARGS__)

static const char *type_of(const writer *w, int v) { return tp_dtype_name(w->steps[v].dtype); }
static bool varies(const writer *w, int v) { return w->axes[v] >> w->c->kept; } // while reducing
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

static const char *coordinate(const writer *w, int axis) {
    return is_tiled(w, axis) ? TEXT(w, "(a%d + %s)", axis, offsets_along(w, axis))
                             : TEXT(w, "a%d", axis);
}

// Which elements of the tile are within some axes.
static const char *within(const writer *w, uint64_t axes) {
    text t = {.arena = w->out->arena};
    for (int axis = 0; axis < w->c->rank; axis++)
        if (axes >> axis & 1 && is_tiled(w, axis))
            text_add(&t, "%si32(%s) < i32(minimum(n%d - a%d, %d))", t.length ? " && " : "",
                     offsets_along(w, axis), axis, axis, tile_size(w, axis));
    return t.length ? t.chars : "true";
}

// Which elements of the tile are within the reduced axes, and how far along those axes each is.
static void write_reduced_positions(const writer *w, const char *counter) {
    write_positions(w, counter, w->c->kept, w->c->rank);
    const char *position = "0";
    for (int axis = w->c->kept; axis < w->c->rank; axis++) {
        position = TEXT(w, "(%s) * n%d + a%d", position, axis, axis);
        if (is_tiled(w, axis)) position = TEXT(w, "%s + %s", position, offsets_along(w, axis));
    }
    LINE(w, "let valid = %s;", within(w, UINT64_MAX << w->c->kept));
    LINE(w, "let position = %s;", position);
}

// ---- Steps ----

static const char *identity_of(const writer *w, const step *s) {
    bool lowest = s->fn == FN_maximum;
    if (w->steps[s->args[0]].dtype == TP_BOOL) return lowest ? "false" : "true";
    return TEXT(w, "%s(%s)", type_of(w, s->args[0]),
                s->fn == FN_add        ? "0"
                : s->fn == FN_multiply ? "1"
                : lowest               ? "-inf"
                                       : "inf");
}

static const char *index_at(const writer *w, int number) {
    text t = {.arena = w->out->arena};
    text_add(&t, "x%d", number);
    for (int axis = 0; axis < w->c->rank; axis++)
        if (w->c->axes[1 + number] >> axis & 1)
            text_add(&t, " + x%d_%d * %s", number, axis, coordinate(w, axis));
    return t.chars;
}

static const char *expression_of(const writer *w, int v) {
    const step *s = &w->steps[v];
    text args = {.arena = w->out->arena};
    for (int i = 0; i < s->count; i++) text_add(&args, "%sv%d", i ? ", " : "", s->args[i]);
    int first = s->args[0];
    switch (s->kind) {
    case STEP_LOAD:
        return TEXT(w, "load(x%d%s%s)", first, bracket(w, w->axes[v], false, true),
                    w->filler[v] ? TEXT(w, ", %s", identity_of(w, w->filler[v])) : "");
    case STEP_LOAD_OUTPUT: return TEXT(w, "load(y%s)", bracket(w, w->axes[v], true, true));
    case STEP_INDEX: return index_at(w, first);
    case STEP_SCALAR: return TEXT(w, "s%d", first);
    case STEP_CAST: return TEXT(w, "%s(v%d)", type_of(w, v), first);
    case STEP_WHERE: return TEXT(w, "where(%s)", args.chars);
    case STEP_BITCAST: return TEXT(w, "bitcast(%s, v%d)", type_of(w, v), first);
    case STEP_REAL_OF: return TEXT(w, "%s_re(%s)", functions[s->fn].name, args.chars);
    case STEP_IMAG_OF: return TEXT(w, "%s_im(%s)", functions[s->fn].name, args.chars);
    case STEP_CHECK: return TEXT(w, "v%d + where(v%d < 0, v%d, 0)", first, first, s->args[1]);
    case STEP_GATHER: return TEXT(w, "load(x%d[v%d])", s->args[1], first);
    default: return TEXT(w, "%s(%s)", functions[s->fn].name, args.chars);
    }
}

static void write_step(const writer *w, int v) {
    const step *s = &w->steps[v];
    LINE(w, "let v%d = %s;", v, expression_of(w, v));
    if (s->kind == STEP_CHECK)
        LINE(w, "store(faults[where(u64(v%d) >= u64(v%d) && %s, %d, -1)], v%d);", v, s->args[1],
             within(w, w->axes[v]), s->fn, s->args[0]);
}

static const char *masked_operand(const writer *w, const step *s) {
    if (w->filler[s->args[0]] == s || (s->fn == FN_add && w->zero_outside[s->args[0]]))
        return TEXT(w, "v%d", s->args[0]);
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

// Along one axis, a search need only note the trip of each element's best, which is narrower.
static bool counts_trips(const writer *w, const step *s) {
    return s->kind == STEP_ARG_REDUCE && s->count == 1 && w->c->rank - w->c->kept == 1;
}

static void accumulate(const writer *w, int v) {
    const step *s = &w->steps[v];
    if (s->kind == STEP_REDUCE) {
        LINE(w, "part%d = %s(part%d, %s);", v, functions[s->fn].name, v, masked_operand(w, s));
        return;
    }
    // The operand is written twice, so that on a CPU each line is one loop.
    const char *next = masked_operand(w, s);
    LINE(w, "at%d = where(%s %s part%d || isnan(part%d), at%d, %s);", v, next,
         s->fn == FN_maximum ? "<=" : ">=", v, v, v,
         counts_trips(w, s) ? "i32(trip)" : position_of(w, s));
    LINE(w, "part%d = %s(part%d, %s);", v, functions[s->fn].name, v, next);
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
        if (varies(w, v) && w->phase[v] <= phase) write_step(w, v);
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
        if (s->kind == STEP_ARG_REDUCE)
            LINE(w, "var at%d = zeros(%s%s);", v, counts_trips(w, s) ? "i32" : "i64", w->tile);
    }
    open_pass(w, phase);
    for (int v = 0; v < w->c->step_count; v++)
        if (ends_phase(w, v, phase)) accumulate(w, v);
    LINE(w, "}");
    for (int v = 0, axis = w->c->kept; v < w->c->step_count; v++) {
        if (!ends_phase(w, v, phase)) continue;
        if (counts_trips(w, &w->steps[v]))
            LINE(w, "let at%d = (%si64(at%d)) * %d + %s;", v,
                 w->c->splits ? "split * trips + " : "", v, tile_size(w, axis),
                 is_tiled(w, axis) ? offsets_along(w, axis) : "0");
        finish_reduction(w, v);
    }
}

// Each phase is a pass over memory, and computes again what it needs of the earlier ones.
static void write_looped(const writer *w) {
    const shape_class *c = w->c;
    int last = w->phase[c->result];
    for (int phase = 0; phase <= last; phase++) {
        for (int v = 0; v < c->step_count; v++)
            if (!varies(w, v) && w->phase[v] == phase && w->steps[v].kind < STEP_REDUCE)
                write_step(w, v);
        if (phase < last) write_reductions(w, phase);
    }
    bool spans_reduced = c->axes[0] >> c->kept;
    if (spans_reduced) open_pass(w, last);
    write_store(w);
    if (spans_reduced) LINE(w, "}");
}

static void declare_leaf(const writer *w, int v) {
    const step *s = &w->steps[v];
    int first = s->args[0];
    if (s->kind == STEP_LOAD)
        LINE(w, "    x%d: %s%s,", first, type_of(w, v), bracket(w, w->axes[v], false, false));
    if (s->kind == STEP_GATHER) LINE(w, "    x%d: %s[m%d],", s->args[1], type_of(w, v), s->args[1]);
    if (s->kind != STEP_INDEX) return;
    LINE(w, "    x%d: i64,", first);
    for (int axis = 0; axis < w->c->rank; axis++)
        if (w->axes[v] >> axis & 1) LINE(w, "    x%d_%d: i64,", first, axis);
}

static void write_signature(const writer *w) {
    const shape_class *c = w->c;
    const step *reduction = NULL;
    LINE(w, "kernel fused(");
    for (int v = 0; v < c->step_count; v++) declare_leaf(w, v);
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
    if (c->check_count) LINE(w, "    inout faults: i64[%u],", c->check_count);
    LINE(w, ") grid(%s%s) {", tile_count(w, 0, c->kept), reduction ? ", splits" : "");
}

static bool keeps_zero(const step *s) {
    return s->kind == STEP_CAST ||
           (s->kind == STEP_MAP && (s->fn == FN_add || s->fn == FN_subtract ||
                                    s->fn == FN_multiply || s->fn == FN_square || s->fn == FN_abs));
}

// A sum needs no fill but the usual one.
static const step *find_filler(const writer *w, int load) {
    for (const step *s = w->steps + load; s < w->steps + w->c->step_count; s++)
        if (s->kind >= STEP_REDUCE && s->args[0] == load && s->fn != FN_add) return s;
    return NULL;
}

static void study_steps(writer *w) {
    const shape_class *c = w->c;
    uint64_t reduced = ((uint64_t)1 << (c->rank - c->kept)) - 1;
    for (int v = 0; v < c->step_count; v++) {
        const step *s = &w->steps[v];
        if (s->kind <= STEP_INDEX)
            w->axes[v] = c->axes[s->kind == STEP_LOAD_OUTPUT ? 0 : 1 + s->args[0]];
        bool is_filled = s->kind <= STEP_LOAD_OUTPUT && w->axes[v] >> c->kept == reduced;
        if (is_filled && s->kind == STEP_LOAD) w->filler[v] = find_filler(w, v);
        w->zero_outside[v] = (is_filled && !w->filler[v]) || keeps_zero(s);
        w->is_complex |= s->kind == STEP_REAL_OF || s->kind == STEP_IMAG_OF;
        for (int i = 0; i < s->count; i++) {
            w->axes[v] |= w->axes[s->args[i]] & ~(s->kind < STEP_REDUCE ? 0 : reduced << c->kept);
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
    if (w.is_complex) text_add(out, "%s", embedded_complex_tile);
}
