// Work across a tile that is built from its halves: subscripts, concat, sort, and reductions and
// scans by a user's fn.
#include "tile/check.h"

#include <inttypes.h>

// ---- Subscripts ----

static int span_bits(const selection *s, int axis) {
    return s->axes[axis] < 0 ? 0 : s->shape.bits[s->axes[axis]];
}

// Cuts an axis down to what a constant subscript picks, if that is one of its equal parts.
static bool cut_axis(checker *c, const expr *e, selection *s, int axis, int *tile) {
    const ir_instr *known = &c->ir->code[s->starts[axis]];
    if (known->op != IR_CONST) return false;
    int bits = span_bits(s, axis);
    int64_t start = (int64_t)known->imm, size = (int64_t)1 << bits;
    int64_t extent = (int64_t)1 << shape_of(c, *tile).bits[axis];
    if (start < 0 || start > extent - size)
        REJECT(c, e->args[axis]->at, "this is outside the tile's axis, whose size is %" PRId64,
               extent);
    if (start % size) return false;
    *tile = ir_part(c->ir, *tile, axis, bits, start / size);
    s->starts[axis] = ir_const(c->ir, TP_I64, 0);
    return true;
}

value check_tile_subscripts(checker *c, const expr *e, int tile) {
    ir_kernel *k = c->ir;
    ir_shape whole = shape_of(c, tile);
    if (e->count > whole.rank)
        REJECT(c, e->at, "this value has %d axes, but %d subscripts", whole.rank, e->count);
    selection s;
    check_selection(c, e, &whole, &s);
    bool is_cut[IR_MAX_RANK], all_are_cut = true;
    for (int axis = 0; axis < whole.rank; axis++) {
        is_cut[axis] = axis >= e->count || cut_axis(c, e, &s, axis, &tile);
        all_are_cut &= is_cut[axis];
    }
    if (all_are_cut) return ir_value(ir_reshape(k, tile, s.shape), e->at);
    ir_shape left = shape_of(c, tile);
    int index = ir_const(k, TP_I64, 0), inside = ir_const(k, TP_BOOL, true);
    for (int axis = 0; axis < whole.rank; axis++) {
        int position = position_on(c, &s, axis);
        int step = ir_integer(k, TP_I64, 1 << shape_low(left, axis));
        index = IR_APPLY(k, add, index, IR_APPLY(k, multiply, position, step));
        if (is_cut[axis] || ir_is_below(k, position, 1 << left.bits[axis])) continue;
        int extent = ir_integer(k, TP_U64, 1 << left.bits[axis]);
        int fits = IR_APPLY(k, less, ir_cast(k, TP_U64, position), extent);
        inside = IR_APPLY(k, logical_and, inside, fits);
    }
    int taken = ir_take(k, tile, ir_broadcast(k, index, s.shape));
    if (k->code[inside].op != IR_CONST || !k->code[inside].imm)
        taken = ir_select(k, inside, taken, ir_const(k, type_of(c, tile), 0));
    return ir_value(ir_reshape(k, taken, s.shape), e->at);
}

// ---- Joining ----

// Neighbours of one length are joined as they come, as the digits of a binary count carry.
value check_concat(checker *c, const expr *call, UNUSED const builtin *self) {
    int count = count_plain(call), *waiting = ARENA_NEW(c->arena, int, count), height = 0;
    int first = check_argument(c, call, 0);
    ir_shape shape = shape_of(c, first);
    if (!shape.rank)
        REJECT(c, call->at, "`concat` takes tiles; give a scalar an axis by `reshape`");
    int axis = (int)max64(check_axis_option(c, call, shape.rank), 0);
    for (int i = 0; i < count; i++) {
        const expr *e = call->args[i];
        int v = i ? as_type(c, check_expr(c, e), type_of(c, first)) : first;
        shape.bits[axis] = shape_of(c, v).bits[axis];
        if (!shape_equal(shape, shape_of(c, v)))
            REJECT(c, e->at, "tiles of shapes %s and %s cannot be joined along axis %d",
                   shape_name(c->arena, shape_of(c, first)), shape_name(c->arena, shape_of(c, v)),
                   axis);
        while (height && ir_bits(c->ir, waiting[height - 1]) == ir_bits(c->ir, v)) {
            check_tile_size(c, e->at, ir_bits(c->ir, v) + 1);
            v = ir_join(c->ir, waiting[--height], v, axis);
        }
        waiting[height++] = v;
    }
    if (height > 1)
        REJECT(c, call->at,
               "the sizes must add up to a power of two, and each tile must start at a multiple of "
               "its own size");
    return ir_value(waiting[0], call->at);
}

// ---- Several tiles at once ----

// They all have one shape.
typedef struct tiles {
    int count, at[MOST_TILES];
} tiles;

static tiles check_tiles(checker *c, const expr *call, int first) {
    tiles t = {count_plain(call) - first, {0}};
    ir_shape shape = {0};
    for (int i = 0; i < t.count; i++) {
        t.at[i] = check_argument(c, call, first + i);
        shape = broadcast_shapes(c, call->args[first + i]->at, shape, shape_of(c, t.at[i]));
    }
    for (int i = 0; i < t.count; i++) t.at[i] = ir_broadcast(c->ir, t.at[i], shape);
    return t;
}

static tiles reshaped(checker *c, tiles t, ir_shape shape) {
    for (int i = 0; i < t.count; i++) t.at[i] = ir_reshape(c->ir, t.at[i], shape);
    return t;
}

static value as_results(checker *c, tiles t, const char *at) {
    value *items = ARENA_NEW(c->arena, value, t.count);
    for (int i = 0; i < t.count; i++) items[i] = ir_value(t.at[i], at);
    return list_value(items, t.count, at);
}

value check_sort(checker *c, const expr *call, UNUSED const builtin *self) {
    tiles t = check_tiles(c, call, 0);
    int rank = shape_of(c, t.at[0]).rank, axis = check_axis_option(c, call, rank);
    bool descending = check_flag(c, call, "descending");
    if (rank) ir_sort(c->ir, t.at, t.count, axis < 0 ? rank - 1 : axis, descending);
    return as_results(c, t, call->at);
}

// ---- Reductions and scans ----
//
// The tiles are seen as [outer, length, inner], and the fn is inlined on whole tiles, once for each
// bit of the length. Neighbours are combined first, so it need not commute.

typedef struct combiner {
    checker *c;
    const routine *fn;
    const char *at;
} combiner;

static combiner check_combiner(checker *c, const expr *call) {
    const expr *name = call->args[0];
    const routine *fn = name->kind == EXPR_NAME ? find_fn(c, name->name) : NULL;
    if (!fn) REJECT(c, name->at, "expected the name of a fn that combines two values");
    return (combiner){c, fn, call->at};
}

static tiles combine(const combiner *by, tiles left, tiles right) {
    checker *c = by->c;
    value args[2 * MOST_TILES];
    for (int i = 0; i < left.count; i++) {
        args[i] = ir_value(left.at[i], by->at);
        args[left.count + i] = ir_value(right.at[i], by->at);
    }
    value all = inline_fn(c, by->fn, args, 2 * left.count, by->at);
    if (all.kind == VALUE_NONE || count_of(all) != left.count)
        REJECT(c, by->at, "`%s` must return a value for each of the %d tiles", by->fn->name,
               left.count);
    for (int i = 0; i < left.count; i++) {
        value v = item_of(all, i);
        v.at = by->at;
        ir_shape shape = shape_of(c, left.at[i]);
        int id = fit_shape(c, as_type(c, v, type_of(c, left.at[i])), shape, by->at);
        left.at[i] = ir_broadcast(c->ir, id, shape);
    }
    return left;
}

static tiles along_axis(checker *c, tiles t, int axis) {
    ir_shape shape = shape_of(c, t.at[0]);
    int width = axis < 0 ? shape_bits(shape) : shape.bits[axis];
    int low = axis < 0 ? 0 : shape_low(shape, axis), high = shape_bits(shape) - width - low;
    return reshaped(c, t, (ir_shape){3, {(uint8_t)high, (uint8_t)width, (uint8_t)low}});
}

static int length_bits(const checker *c, tiles t) { return shape_of(c, t.at[0]).bits[1]; }

// The elements at even places, and those at odd ones.
static void split(checker *c, tiles t, tiles *evens, tiles *odds) {
    ir_shape half = shape_of(c, t.at[0]);
    half.bits[1]--;
    *evens = *odds = t =
        reshaped(c, t, (ir_shape){4, {half.bits[0], half.bits[1], 1, half.bits[2]}});
    for (int i = 0; i < t.count; i++) {
        evens->at[i] = ir_reshape(c->ir, ir_half(c->ir, t.at[i], 2, 0), half);
        odds->at[i] = ir_reshape(c->ir, ir_half(c->ir, t.at[i], 2, 1), half);
    }
}

static tiles interleave(checker *c, tiles evens, tiles odds) {
    ir_shape whole = shape_of(c, evens.at[0]);
    ir_shape apart = {4, {whole.bits[0], whole.bits[1], 0, whole.bits[2]}};
    whole.bits[1]++;
    evens = reshaped(c, evens, apart);
    odds = reshaped(c, odds, apart);
    for (int i = 0; i < evens.count; i++) evens.at[i] = ir_join(c->ir, evens.at[i], odds.at[i], 2);
    return reshaped(c, evens, whole);
}

value check_reduce(checker *c, const expr *call, UNUSED const builtin *self) {
    combiner by = check_combiner(c, call);
    tiles t = check_tiles(c, call, 1), evens, odds;
    ir_shape shape = shape_of(c, t.at[0]);
    int axis = check_axis_option(c, call, shape.rank);
    for (t = along_axis(c, t, axis); length_bits(c, t); t = combine(&by, evens, odds))
        split(c, t, &evens, &odds);
    return as_results(c, reshaped(c, t, reduced_shape(c, call, shape, axis)), call->at);
}

static tiles totals_before(const combiner *by, tiles t);

// For each pair of neighbours: the total of all before it, and that with its first element too.
// The fn has no identity, so nothing stands for what is before the first pair.
static void scan_pairs(const combiner *by, tiles evens, tiles odds, tiles *before, tiles *through) {
    checker *c = by->c;
    ir_kernel *k = c->ir;
    *before = *through = evens;
    if (!length_bits(c, evens)) return;
    *before = totals_before(by, combine(by, evens, odds));
    *through = combine(by, *before, evens);
    int place = ir_iota(k, shape_of(c, evens.at[0]), 1);
    int is_first = IR_APPLY(k, equal, place, ir_const(k, TP_I64, 0));
    for (int i = 0; i < evens.count; i++)
        through->at[i] = ir_select(k, is_first, evens.at[i], through->at[i]);
}

// An exclusive scan, whose first element means nothing. It goes down and up a tree, as Blelloch's.
static tiles totals_before(const combiner *by, tiles t) {
    tiles evens, odds, before, through;
    split(by->c, t, &evens, &odds);
    scan_pairs(by, evens, odds, &before, &through);
    return interleave(by->c, before, through);
}

value check_scan(checker *c, const expr *call, UNUSED const builtin *self) {
    combiner by = check_combiner(c, call);
    tiles t = check_tiles(c, call, 1);
    ir_shape shape = shape_of(c, t.at[0]);
    int axis = check_axis_option(c, call, shape.rank);
    if (axis < 0) shape = (ir_shape){1, {(uint8_t)shape_bits(shape)}};
    t = along_axis(c, t, axis);
    if (length_bits(c, t)) {
        tiles evens, odds, before, through;
        split(c, t, &evens, &odds);
        scan_pairs(&by, evens, odds, &before, &through);
        t = interleave(c, through, combine(&by, through, odds));
    }
    return as_results(c, reshaped(c, t, shape), call->at);
}
