// What can be proved about integers: their range, which lets index arithmetic use 32 bits and
// drop checks, and their low zero bits, which prove that a span is aligned.
#include "tile/ir.h"

typedef struct range {
    int128 low, high;
} range;

static int128 lesser(int128 a, int128 b) { return a < b ? a : b; }
static int128 greater(int128 a, int128 b) { return a > b ? a : b; }
static range hull(range a, range b) {
    return (range){lesser(a.low, b.low), greater(a.high, b.high)};
}
static range range_of_type(tp_dtype t) { return (range){dtype_min(t), dtype_max(t)}; }
static bool within(range a, range b) { return a.low >= b.low && a.high <= b.high; }

static range product(range a, range b) {
    int128 p = a.low * b.low, q = a.low * b.high, r = a.high * b.low, s = a.high * b.high;
    return hull((range){lesser(p, q), greater(p, q)}, (range){lesser(r, s), greater(r, s)});
}

static range range_of_map(function fn, range a, range b, range unknown) {
    bool plain_division = a.low >= 0 && b.low >= 0; // a divisor of 0 gives 0
    int128 least = greater(b.low, 1);
    switch (fn) {
    case FN_add: return (range){a.low + b.low, a.high + b.high};
    case FN_subtract: return (range){a.low - b.high, a.high - b.low};
    case FN_multiply: return product(a, b);
    case FN_negative: return (range){-a.high, -a.low};
    case FN_minimum: return (range){lesser(a.low, b.low), lesser(a.high, b.high)};
    case FN_maximum: return (range){greater(a.low, b.low), greater(a.high, b.high)};
    case FN_floor_divide:
    case FN_ceil_div:
        return b.low >= 0 ? (range){lesser(a.low, 0), greater(a.high, 0) / least + 1} : unknown;
    case FN_remainder: return b.low >= 0 ? (range){0, greater(b.high - 1, 0)} : unknown;
    case FN_bitwise_and: return b.low >= 0 ? (range){0, b.high} : unknown;
    case FN_bitwise_right_shift: return plain_division ? (range){0, a.high} : unknown;
    default: return unknown;
    }
}

static range range_of(const ir_kernel *k, const ir_instr *in, const range *known) {
    range unknown = range_of_type(in->dtype);
    range a = in->count ? known[in->args[0]] : unknown;
    range b = in->count > 1 ? known[in->args[1]] : unknown;
    int128 extent = lesser((int128)1 << k->extent_bits, INT64_MAX);
    switch (in->op) {
    case IR_CONST: a.low = a.high = (int64_t)cast_bits(TP_I64, in->dtype, in->imm); return a;
    case IR_PARAM: return in->nonnegative ? (range){0, extent} : unknown; // a dimension
    case IR_PROGRAM_ID: return (range){0, extent - 1};
    case IR_IOTA: return (range){0, (1 << in->shape.bits[0]) - 1};
    case IR_FOR: return (range){0, greater(a.high - 1, 0)};
    case IR_MAP: return range_of_map(in->fn, a, b, unknown);
    case IR_SELECT: return hull(b, known[in->args[2]]);
    case IR_CAST: return is_float(k->code[in->args[0]].dtype) ? unknown : a;
    default: return ir_is_view(in->op) ? a : unknown;
    }
}

static int zeros_of(const ir_kernel *k, const ir_instr *in) {
    int a = in->count ? k->code[in->args[0]].zeros : 0;
    int b = in->count > 1 ? k->code[in->args[1]].zeros : 0;
    if (in->op == IR_CONST) return in->imm ? __builtin_ctzll(in->imm) : 64;
    if (in->op == IR_VAR) return in->zeros;
    if (in->op == IR_SELECT) return (int)min64(b, k->code[in->args[2]].zeros);
    if (in->op == IR_CAST || in->op == IR_GET || ir_is_view(in->op)) return a;
    if (in->op != IR_MAP) return 0;
    if (in->fn == FN_multiply) return (int)min64(a + b, 64);
    if (in->fn == FN_negative) return a;
    if (in->fn == FN_bitwise_left_shift && k->code[in->args[1]].op == IR_CONST)
        return (int)min64(a + (int64_t)(k->code[in->args[1]].imm & 63), 64);
    bool keeps =
        in->fn == FN_add || in->fn == FN_subtract || in->fn == FN_minimum || in->fn == FN_maximum;
    return keeps ? (int)min64(a, b) : 0;
}

// Variables start with every bit zero, and lose bits until their assignments agree. If that takes
// too long, nothing is known of any of them.
static void find_zeros(ir_kernel *k) {
    enum { MOST_ROUNDS = 32 };
    for (int i = 0; i < k->count; i++) {
        k->code[i].zeros = k->code[i].op == IR_VAR ? 64 : 0;
        if (k->code[i].op == IR_MMA) k->code[k->code[i].args[0]].zeros = 0;
    }
    for (int round = 0, changed = true; changed; round++) {
        changed = false;
        for (int i = 0; round == MOST_ROUNDS && i < k->count; i++) k->code[i].zeros = 0;
        for (ir_instr *in = k->code; in < k->code + k->count; in++) {
            if (in->op == IR_SET && k->code[in->args[1]].zeros < k->code[in->args[0]].zeros) {
                k->code[in->args[0]].zeros = k->code[in->args[1]].zeros;
                changed = true;
            } else if (is_integer(in->dtype)) {
                in->zeros = (uint8_t)zeros_of(k, in);
            }
        }
    }
}

// A product reads its operands at their full width, and a view is held as its source is.
static void widen_products(ir_kernel *k) {
    for (const ir_instr *in = k->code; in < k->code + k->count; in++) {
        for (int i = 0; in->op == IR_DOT && i < 2; i++) {
            ir_instr *source = &k->code[in->args[i]];
            while (ir_is_view(source->op)) source = &k->code[source->args[0]];
            source->narrow = false;
        }
    }
    for (ir_instr *in = k->code; in < k->code + k->count; in++)
        if (ir_is_view(in->op)) in->narrow = k->code[in->args[0]].narrow;
}

void ir_find_ranges(ir_kernel *k) {
    range *known = ARENA_NEW(k->arena, range, k->count);
    for (int i = 0; i < k->count; i++) {
        ir_instr *in = &k->code[i];
        if (!is_dtype(in->dtype) || is_float(in->dtype)) continue;
        // Products of u64 ranges could overflow even 128 bits. A range past its type's has wrapped.
        range all = range_of_type(in->dtype);
        bool tracked = is_integer(in->dtype) && in->dtype != TP_U64;
        known[i] = tracked ? range_of(k, in, known) : all;
        if (!within(known[i], all)) known[i] = all;
        in->nonnegative = known[i].low >= 0;
        in->narrow = in->dtype == TP_I64 && within(known[i], range_of_type(TP_I32));
    }
    widen_products(k);
    find_zeros(k);
}
