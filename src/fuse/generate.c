// Writes a plan in the tile language. Axis 2 has size `n2`, and the tile starts at `a2` on it. Step
// 5 is `v5`, scalar 1 is `s1`, and leaf 3 is `x3`. That leaf's range on axis 2 starts at `x3_2`,
// and has size `m3_2`.
#include "fuse/steps.h"

#include <string.h>

typedef struct writer {
    text *out;
    const shape_class *c;
    const step *steps;
    const char *tile; // the sizes of a whole tile, each after a comma
    uint64_t settled; // the axes on which the tile is known to be in the interior
    int pass;         // the phase whose trip is being written
    // For each step:
    uint64_t *axes;      // along which it varies
    bool *zero_outside;  // the reduced axes, so that a sum needs no mask
    int *phase;          // how many reductions, one after another, it waits for
    const step **filler; // a reduction that needs no mask, as it chooses this load's fill
} writer;

#define LINE(w, ...) text_line((w)->out, __VA_ARGS__)
#define TEXT(w, ...) format((w)->out->arena, __VA_ARGS__)

static const char *type_of(const writer *w, int v) { return tp_dtype_name(w->steps[v].dtype); }
static bool varies(const writer *w, int v) { return w->axes[v] >> w->c->kept; } // while reducing
static bool is_tiled(const writer *w, int axis) {
    return axis >= 0 && (axis == w->c->inner || axis == w->c->outer);
}

static const char *size_on(const writer *w, int leaf, int axis, bool is_ranged) {
    if (axis < 0) return axis == UNIT_AXIS ? "1" : "splits";
    return is_ranged ? TEXT(w, "m%d_%d", leaf, axis) : TEXT(w, "n%d", axis);
}

static const char *start_on(const writer *w, int leaf, int axis, bool is_ranged) {
    return is_ranged ? TEXT(w, "a%d - x%d_%d", axis, leaf, axis) : TEXT(w, "a%d", axis);
}

static const char *subscript_on(const writer *w, int leaf, int axis, bool is_ranged) {
    if (axis < 0) return axis == UNIT_AXIS ? "0 +: 1" : "split";
    const char *start = start_on(w, leaf, axis, is_ranged);
    return is_tiled(w, axis) ? TEXT(w, "%s +: %d", start, tile_size(w->c, axis)) : start;
}

// A leaf's sizes or its subscripts, in brackets. Leaf -1 is the tensor of the unbound axes.
static const char *bracket(const writer *w, int leaf,
                           const char *(*on_axis)(const writer *, int, int, bool)) {
    leaf_class own = leaf < 0 ? (leaf_class){.axes = unbound_axes(w->c)} : w->c->leaves[leaf];
    int order[MAX_AXES + 2], count = tensor_axes(w->c, own.axes, leaf == 0, order);
    text t = {.arena = w->out->arena};
    for (int i = 0; i < count; i++)
        text_add(&t, "%s%s", i ? ", " : "",
                 on_axis(w, leaf, order[i], order[i] >= 0 && own.ranged >> order[i] & 1));
    return TEXT(w, "[%s]", text_chars(&t));
}

static const char *place_in(const writer *w, int leaf) {
    return TEXT(w, "x%d%s", leaf, bracket(w, leaf, subscript_on));
}

static const char *tile_count(const writer *w, int first, int last) {
    text t = {.arena = w->out->arena};
    for (int axis = first; axis < last; axis++)
        text_add(&t, "%sceil_div(n%d, %d)", axis > first ? " * " : "", axis, tile_size(w->c, axis));
    return t.length ? t.chars : "1";
}

// Spreads a counter over some axes, with the last one fastest.
static void write_positions(const writer *w, const char *counter, int first, int last) {
    LINE(w, "let rest = %s;", counter);
    for (int axis = last - 1; axis > first; axis--) {
        LINE(w, "let a%d = rest %% %s * %d;", axis, tile_count(w, axis, axis + 1),
             tile_size(w->c, axis));
        LINE(w, "let rest = rest / %s;", tile_count(w, axis, axis + 1));
    }
    if (first < last) LINE(w, "let a%d = rest * %d;", first, tile_size(w->c, first));
}

static const char *offsets_along(const writer *w, int axis) {
    int size = tile_size(w->c, axis);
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
                     offsets_along(w, axis), axis, axis, tile_size(w->c, axis));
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

static const char *identity(const writer *w, const step *s) {
    return identity_of(w->out->arena, w->steps, s);
}

static const char *index_at(const writer *w, int number) {
    text t = {.arena = w->out->arena};
    text_add(&t, "x%d", number);
    for (int axis = 0; axis < w->c->rank; axis++)
        if (w->c->leaves[number].axes >> axis & 1)
            text_add(&t, " + x%d_%d * %s", number, axis, coordinate(w, axis));
    return t.chars;
}

// Which elements of the tile come before an edge.
static const char *before_edge(const writer *w, int number) {
    int axis = ceil_log2(w->c->leaves[number].axes);
    if (!is_tiled(w, axis)) return TEXT(w, "a%d < x%d", axis, number);
    return TEXT(w, "i32(%s) < i32(clip(x%d - a%d, 0, %d))", offsets_along(w, axis), number, axis,
                tile_size(w->c, axis));
}

// A draw is one element, or lies in order along the domain's only axis.
static const char *draw_at(const writer *w, const step *s) {
    bool moves = w->c->leaves[s->number].axes;
    int bits = dtype_precision(is_small_float(s->dtype) ? s->dtype : TP_F32);
    return TEXT(w, "%s(draw(%d, %d, %d, %d, %s, v%d, v%d, v%d, v%d))", tp_dtype_name(s->dtype),
                s->fn, values_in_block(s->fn, s->dtype), bits, moves ? tile_size(w->c, 0) : 1,
                moves ? "a0" : "0", s->args[0], s->args[1], s->args[2], s->args[3]);
}

// The argument that a window takes all over the interior, or -1.
static int interior_side(const writer *w, const step *s) {
    if (s->kind != NODE_WINDOW) return -1;
    const leaf_class *edge = &w->c->leaves[s->number];
    return edge->axes & w->settled ? s->args[!edge->is_late] : -1;
}

static const char *expression_of(const writer *w, int v) {
    const step *s = &w->steps[v];
    switch (s->kind) {
    case NODE_STORED:
        return TEXT(w, "load(%s%s)", place_in(w, s->number),
                    w->filler[v] ? TEXT(w, ", %s", identity(w, w->filler[v])) : "");
    case NODE_INDEX: return index_at(w, s->number);
    case NODE_CONSTANT: return TEXT(w, "s%d", s->number);
    case NODE_DRAW: return draw_at(w, s);
    case NODE_PRODUCT: return "product";
    case NODE_WINDOW:
        if (interior_side(w, s) >= 0) return TEXT(w, "v%d", interior_side(w, s));
        return TEXT(w, "where(%s, v%d, v%d)", before_edge(w, s->number), s->args[0], s->args[1]);
    case NODE_GATHER: return TEXT(w, "load(x%d[v%d])", s->number, s->args[0]);
    default: return arithmetic_of(w->out->arena, w->steps, v);
    }
}

static void write_step(const writer *w, int v) {
    const step *s = &w->steps[v];
    if (is_store(s))
        LINE(w, "store(%s, v%d);", place_in(w, s->number), s->args[0]);
    else
        LINE(w, "let v%d = %s;", v, expression_of(w, v));
    if (s->kind == NODE_CHECK)
        LINE(w, "store(faults[where(u64(v%d) >= u64(v%d) && %s, %d, -1)], v%d);", v, s->args[1],
             within(w, w->axes[v]), s->number, s->args[0]);
}

static const char *masked_operand(const writer *w, const step *s) {
    if (w->filler[s->args[0]] == s || (s->fn == FN_add && w->zero_outside[s->args[0]]))
        return TEXT(w, "v%d", s->args[0]);
    return TEXT(w, "where(valid, v%d, %s)", s->args[0], identity(w, s));
}

static const char *position_of(const writer *w, const step *s) {
    return s->count == 2 ? TEXT(w, "v%d", s->args[1]) : "position";
}

static const char *across_tile(const writer *w, function fn, const char *value) {
    bool outer = w->c->outer >= w->c->kept, inner = w->c->inner >= w->c->kept;
    if (!outer && !inner) return value;
    if (outer && inner) return TEXT(w, "%s(%s)", reduction_name(fn), value);
    return TEXT(w, "%s(%s, axis=%d, keepdims=true)", reduction_name(fn), value, outer ? 0 : -1);
}

// From `partN`, and for a search `atN`, which hold a result for each element of the tile.
static void finish_reduction(const writer *w, int v) {
    const step *s = &w->steps[v];
    bool searches = s->kind == NODE_ARG_REDUCE;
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
    return s->kind == NODE_ARG_REDUCE && s->count == 1 && w->c->rank - w->c->kept == 1;
}

static void accumulate(const writer *w, int v) {
    const step *s = &w->steps[v];
    if (s->kind == NODE_REDUCE) {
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
    const char *place = bracket(w, 0, subscript_on);
    int v = w->c->result;
    while (w->c->splits && !is_reduction(&w->steps[v])) v = w->steps[v].args[0];
    bool pairs = w->c->splits && w->steps[v].kind == NODE_ARG_REDUCE;
    LINE(w, "store(x0%s, %s%d);", place, pairs ? "best" : "v", v);
    if (pairs) LINE(w, "store(positions%s, v%d);", place, v);
}

// ---- Schedules ----

// One tile covers the reduced axes, so each value is computed once.
static void write_resident(const writer *w) {
    if (w->c->kept < w->c->rank) write_reduced_positions(w, "0");
    for (int v = 0; v < w->c->step_count; v++) {
        const step *s = &w->steps[v];
        if (!is_reduction(s)) {
            write_step(w, v);
            continue;
        }
        LINE(w, "let part%d = %s;", v, masked_operand(w, s));
        LINE(w, "let at%d = %s;", v, position_of(w, s));
        finish_reduction(w, v);
        if (starts_from_zero(s->fn, s->dtype)) LINE(w, "let v%d = v%d + 0;", v, v);
    }
    write_store(w);
}

// Which steps the interior needs.
static bool *find_needed(const writer *w) {
    bool *needed = ARENA_NEW(w->out->arena, bool, w->c->step_count);
    needed[w->c->result] = true;
    for (int v = w->c->step_count - 1; v >= 0; v--) {
        const step *s = &w->steps[v];
        int side = interior_side(w, s);
        if (!needed[v] && !is_store(s)) continue;
        for (int i = 0; i < s->count; i++) needed[s->args[i]] |= side < 0 || side == s->args[i];
    }
    return needed;
}

// It says of each load that its span is within its tensor, which lets the compiler drop the masks.
static const char *is_in_interior(const writer *w) {
    text t = {.arena = w->out->arena};
    const bool *needed = find_needed(w);
    uint64_t *said = ARENA_NEW(w->out->arena, uint64_t, w->c->leaf_count);
    for (int axis = 0; axis < w->c->rank; axis++) {
        uint64_t bit = (uint64_t)1 << axis;
        if (!(w->settled & bit)) continue;
        int size = tile_size(w->c, axis);
        text_add(&t, "%sa%d <= n%d - %d", t.length ? "\n    && " : "", axis, axis, size);
        for (int v = 0; v < w->c->step_count; v++) {
            const step *s = &w->steps[v];
            if (!needed[v] || !(is_load(s) || s->kind == NODE_WINDOW) || said[s->number] & bit)
                continue;
            said[s->number] |= bit;
            const leaf_class *l = &w->c->leaves[s->number];
            const char *start = start_on(w, s->number, axis, true);
            if (l->ranged & bit)
                text_add(&t, "\n    && %s >= 0 && %s <= m%d_%d - %d", start, start, s->number, axis,
                         size);
            else if (l->role == LEAF_EDGE && l->axes == bit && l->is_late)
                text_add(&t, " && a%d <= x%d - %d", axis, s->number, size);
            else if (l->role == LEAF_EDGE && l->axes == bit)
                text_add(&t, " && a%d >= x%d", axis, s->number);
        }
    }
    return t.chars;
}

// A mask that changes nothing shows the compiler that a position needs only 32 bits.
static void narrow_positions(const writer *w) {
    for (int i = 0; i < w->c->leaf_count; i++) {
        const leaf_class *l = &w->c->leaves[i];
        if (l->role == LEAF_EDGE && l->axes & w->c->interior)
            LINE(w, "let x%d = x%d & %d;", i, i, LONGEST_WITH_INTERIOR);
        for (int axis = 0; axis < w->c->rank; axis++)
            if ((l->ranged & w->c->interior) >> axis & 1)
                LINE(w, "let x%d_%d = x%d_%d & %d;", i, axis, i, axis, LONGEST_WITH_INTERIOR);
    }
}

// Most tiles of a stencil over windows meet no edge. They have a path with no choices.
static void write_with_interior(const writer *w, void (*write_tile)(const writer *)) {
    if (!w->c->interior) {
        write_tile(w);
        return;
    }
    writer inside = *w;
    inside.settled = w->c->interior;
    narrow_positions(w);
    LINE(w, "if %s {", is_in_interior(&inside));
    write_tile(&inside);
    LINE(w, "} else {");
    write_tile(w);
    LINE(w, "}");
}

static bool ends_phase(const writer *w, int v, int phase) {
    return is_reduction(&w->steps[v]) && w->phase[v] == phase + 1;
}

// It has every step that the pass could need. The rest are dead code.
static void write_trip(const writer *w) {
    for (int v = 0; v < w->c->step_count; v++) {
        bool is_due = is_store(&w->steps[v]) ? w->phase[v] == w->pass : w->phase[v] <= w->pass;
        if (varies(w, v) && is_due) write_step(w, v);
    }
    bool accumulates = false;
    for (int v = 0; v < w->c->step_count; v++) {
        if (!ends_phase(w, v, w->pass)) continue;
        accumulate(w, v);
        accumulates = true;
    }
    if (!accumulates) write_store(w);
}

// A pass along the reduced axes.
static void write_pass(const writer *w, int phase) {
    const char *all = tile_count(w, w->c->kept, w->c->rank);
    if (w->c->splits)
        LINE(w, "for trip in range(minimum(trips, %s - split * trips)) {", all);
    else
        LINE(w, "for trip in range(%s) {", all);
    write_reduced_positions(w, w->c->splits ? "split * trips + trip" : "trip");
    writer own = *w;
    own.pass = phase;
    write_with_interior(&own, write_trip);
    LINE(w, "}");
}

static void write_reductions(const writer *w, int phase) {
    for (int v = 0; v < w->c->step_count; v++) {
        if (!ends_phase(w, v, phase)) continue;
        const step *s = &w->steps[v];
        LINE(w, "var part%d = full(%s, %s%s);", v, type_of(w, s->args[0]), identity(w, s), w->tile);
        if (s->kind == NODE_ARG_REDUCE)
            LINE(w, "var at%d = zeros(%s%s);", v, counts_trips(w, s) ? "i32" : "i64", w->tile);
    }
    write_pass(w, phase);
    for (int v = 0, axis = w->c->kept; v < w->c->step_count; v++) {
        if (!ends_phase(w, v, phase)) continue;
        if (counts_trips(w, &w->steps[v]))
            LINE(w, "let at%d = (%si64(at%d)) * %d + %s;", v,
                 w->c->splits ? "split * trips + " : "", v, tile_size(w->c, axis),
                 is_tiled(w, axis) ? offsets_along(w, axis) : "0");
        finish_reduction(w, v);
    }
}

// Each phase is a pass over memory, and computes again what it needs of the earlier ones.
static void write_looped(const writer *w) {
    const shape_class *c = w->c;
    int last = 0;
    for (int v = 0; v < c->step_count; v++) last = (int)max64(last, w->phase[v]);
    for (int phase = 0; phase <= last; phase++) {
        for (int v = 0; v < c->step_count; v++)
            if (!varies(w, v) && w->phase[v] == phase && !is_reduction(&w->steps[v]))
                write_step(w, v);
        if (phase < last) write_reductions(w, phase);
    }
    bool spans_reduced = c->leaves[0].axes >> c->kept;
    if (spans_reduced)
        write_pass(w, last);
    else
        write_store(w);
}

// ---- The signature ----

static void declare_leaf(const writer *w, int number, tp_dtype dtype) {
    const leaf_class *l = &w->c->leaves[number];
    if (is_mapped_memory(l->role))
        LINE(w, "    %sx%d: %s%s,", l->role == LEAF_INPUT ? "" : "inout ", number,
             tp_dtype_name(dtype), bracket(w, number, size_on));
    else if (l->role == LEAF_TABLE)
        LINE(w, "    x%d: %s[m%d],", number, tp_dtype_name(dtype), number);
    else
        LINE(w, "    x%d: i64,", number);
    uint64_t with_words = l->role == LEAF_INDEX ? l->axes : l->ranged;
    for (int axis = 0; axis < w->c->rank; axis++)
        if (with_words >> axis & 1) LINE(w, "    x%d_%d: i64,", number, axis);
}

// The reduction whose partial results the kernel stores, or NULL.
static const step *split_reduction(const writer *w) {
    for (const step *s = w->steps; w->c->splits && s < w->steps + w->c->step_count; s++)
        if (is_reduction(s)) return s;
    return NULL;
}

static void write_parameters(const writer *w) {
    const shape_class *c = w->c;
    const step *split = split_reduction(w);
    declare_leaf(w, 0, split ? w->steps[split->args[0]].dtype : c->leaves[0].dtype);
    for (int i = 1; i < c->leaf_count; i++) declare_leaf(w, i, c->leaves[i].dtype);
    if (unbound_axes(c)) LINE(w, "    unread: bool%s,", bracket(w, -1, size_on));
    for (const step *s = w->steps; s < w->steps + c->step_count; s++)
        if (s->kind == NODE_CONSTANT) LINE(w, "    s%d: %s,", s->number, tp_dtype_name(s->dtype));
    if (split) LINE(w, "    trips: i64,");
    if (split && split->kind == NODE_ARG_REDUCE)
        LINE(w, "    inout positions: i64%s,", bracket(w, 0, size_on));
    if (c->check_count) LINE(w, "    inout faults: i64[%u],", c->check_count);
}

// ---- Facts about steps ----

static bool keeps_zero(const step *s) {
    return s->kind == NODE_MAP &&
           (s->fn == FN_positive || s->fn == FN_add || s->fn == FN_subtract ||
            s->fn == FN_multiply || s->fn == FN_multiply_no_nan || s->fn == FN_square ||
            s->fn == FN_abs);
}

// A sum needs no fill but the usual one.
static const step *find_filler(const writer *w, int load) {
    for (const step *s = w->steps + load; s < w->steps + w->c->step_count; s++)
        if (is_reduction(s) && s->args[0] == load && s->fn != FN_add) return s;
    return NULL;
}

static void study_steps(writer *w) {
    const shape_class *c = w->c;
    uint64_t reduced = ((uint64_t)1 << (c->rank - c->kept)) - 1;
    arena *a = w->out->arena;
    w->axes = ARENA_NEW(a, uint64_t, c->step_count);
    w->zero_outside = ARENA_NEW(a, bool, c->step_count);
    w->phase = ARENA_NEW(a, int, c->step_count);
    w->filler = ARENA_NEW(a, const step *, c->step_count);
    for (int v = 0; v < c->step_count; v++) {
        const step *s = &w->steps[v];
        if (s->kind == NODE_STORED || s->kind == NODE_INDEX || s->kind == NODE_WINDOW ||
            s->kind == NODE_DRAW)
            w->axes[v] = c->leaves[s->number].axes;
        bool is_filled = is_load(s) && w->axes[v] >> c->kept == reduced;
        if (is_filled && s->number) w->filler[v] = find_filler(w, v);
        w->zero_outside[v] = (is_filled && !w->filler[v]) || keeps_zero(s);
        for (int i = 0; i < s->count; i++) {
            w->axes[v] |= w->axes[s->args[i]] & ~(is_reduction(s) ? reduced << c->kept : 0);
            w->zero_outside[v] &= w->zero_outside[s->args[i]];
            w->phase[v] = (int)max64(w->phase[v], w->phase[s->args[i]] + is_reduction(s));
        }
    }
}

// ---- Kernels ----

static void write_kernel(const writer *w, const char *name) {
    const shape_class *c = w->c;
    LINE(w, "kernel %s(", name);
    write_parameters(w);
    LINE(w, ") grid(%s%s) {", tile_count(w, 0, c->kept), c->splits ? ", splits" : "");
    if (c->splits) LINE(w, "let split = program_id(1);");
    write_positions(w, "program_id(0)", 0, c->kept);
    if (c->steps_back)
        LINE(w, "let a%d = minimum(a%d, n%d - %d);", c->inner, c->inner, c->inner,
             tile_size(c, c->inner));
    if (c->loops)
        write_looped(w);
    else
        write_with_interior(w, write_resident);
    LINE(w, "}");
}

// Copies text up to a mark, and gives the rest from a second mark on.
static const char *copy_then_skip(const writer *w, const char *rest, const char *from,
                                  const char *to) {
    const char *end = strstr(rest, from);
    text_add(w->out, "%.*s", (int)(end - rest), rest);
    return strstr(end, to);
}

// products.h says what the product's kernel must look like.
static void write_as_epilogue(const writer *w, const char *name) {
    const routine *host = w->c->host->routine;
    const char *file = host->file->source.text;
    text_add(w->out, "%.*s%s", (int)(host->at - file), file, name);
    const char *rest = copy_then_skip(w, host->at + strlen(host->name), "    inout c:", ") grid");
    write_parameters(w);
    rest = copy_then_skip(w, rest, "    store(c[", "}");
    w->out->depth++;
    LINE(w, "let a0 = which;");
    LINE(w, "let a1 = row;");
    LINE(w, "let a2 = col;");
    write_resident(w);
    text_add(w->out, "%s", rest);
}

const char *generate(text *out, const shape_class *c, const step *steps) {
    writer w = {.out = out, .c = c, .steps = steps};
    w.tile = c->outer >= 0 ? TEXT(&w, ", %d, %d", 1 << c->outer_bits, 1 << c->inner_bits)
                           : TEXT(&w, ", %d", 1 << c->inner_bits);
    study_steps(&w);
    const char *prefix = c->host ? c->host->routine->name : "fused";
    const char *name = name_after_steps(out->arena, prefix, steps, c->step_count);
    if (c->host)
        write_as_epilogue(&w, name);
    else
        write_kernel(&w, name);
    add_libraries(out, steps, c->step_count);
    return name;
}
