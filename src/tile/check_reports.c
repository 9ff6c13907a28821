// Prints and asserts, which write to the log of report.h. A print is only atomics and stores.
#include "tile/check.h"
#include "tile/report.h"

enum { MOST_SITE_BYTES = 8 << 20 }; // of all of a kernel's descriptions

// The values of a site that is being described.
typedef struct site {
    int number; // a u32
    int *values, count;
} site;

static int launch_word(ir_kernel *k, tp_dtype dtype, int word) {
    return ir_append(k, (ir_instr){.op = IR_PARAM, .dtype = dtype, .imm = (uint64_t)word});
}

static void add_log(checker *c, const char *at) {
    ir_kernel *k = c->ir;
    if (k->tensor_count == MAX_TENSORS || k->word_count + LOG_LAUNCH_WORDS > MAX_WORDS)
        REJECT(c, at, "too many parameters: to report takes a tensor and %d scalars",
               LOG_LAUNCH_WORDS);
    int *extents = ARENA_NEW(c->arena, int, 1);
    *extents = k->word_count;
    k->tensors[k->tensor_count++] = (ir_tensor){
        TP_U32, 1, true, k->word_count, extents, {.unit_axis = 0, .pair_axis = -1}, NULL};
    k->word_count += LOG_LAUNCH_WORDS;
}

// The description of an assert starts with where it is.
static site open_site(checker *c, const expr *call, site_kind kind) {
    ir_kernel *k = c->ir;
    if (!c->site_count) add_log(c, call->at);
    text_add(&c->sites, "%c", kind);
    if (kind != SITE_PRINT) {
        const origin *from = call->from;
        for (int i = 0; i < from->file_length; i++)
            if (from->file[i] != SITE_VALUE && from->file[i] != SITE_END)
                text_append(&c->sites, &from->file[i], 1);
        text_add(&c->sites, ":%d: ", from->line);
    }
    int first = launch_word(k, TP_U32, k->word_count - 1);
    return (site){.number = IR_APPLY(k, add, first, ir_integer(k, TP_U32, c->site_count++))};
}

static void add_text(checker *c, const char *chars, const char *at) {
    text_add(&c->sites, "%s", chars);
    if (c->sites.length > MOST_SITE_BYTES)
        REJECT(c, at, "this kernel's prints and asserts have more than %d bytes", MOST_SITE_BYTES);
}

static void add_value(checker *c, site *s, int v, ir_shape shown) {
    text_add(&c->sites, "%c%c%c", SITE_VALUE, SITE_ZERO + type_of(c, v), SITE_ZERO + shown.rank);
    for (int axis = 0; axis < shown.rank; axis++)
        text_add(&c->sites, "%c", SITE_ZERO + shown.bits[axis]);
    *ARENA_PUSH(c->arena, int, s->values, s->count) = v;
}

static const char *check_text_option(checker *c, const expr *call, const char *keyword,
                                     const char *usual) {
    const expr *option = find_option(call, keyword);
    if (option && option->kind != EXPR_STRING) REJECT(c, option->at, "expected a string");
    return option ? option->name : usual;
}

// Opens a site for a call's arguments from `first` on. They are checked before it is opened, since
// they may call fns that have sites of their own.
static site describe_arguments(checker *c, const expr *call, int first, site_kind kind) {
    int count = count_plain(call), *ids = ARENA_NEW(c->arena, int, count);
    for (int i = first; i < count; i++)
        if (call->args[i]->kind != EXPR_STRING) ids[i] = check_argument(c, call, i);
    const char *separator = check_text_option(c, call, "sep", " ");
    site s = open_site(c, call, kind);
    for (int i = first; i < count; i++) {
        const expr *e = call->args[i];
        descend(c, e->at);
        c->depth--;
        if (i > first) add_text(c, separator, e->at);
        if (e->kind == EXPR_STRING)
            add_text(c, e->name, e->at);
        else
            add_value(c, &s, ids[i], kind == SITE_PRINT ? shape_of(c, ids[i]) : (ir_shape){0});
    }
    return s;
}

static void close_site(checker *c, const char *last_text, const char *at) {
    add_text(c, last_text, at);
    text_add(&c->sites, "%c", SITE_END);
}

// It returns how many words an element takes.
static int split_into_words(checker *c, int v, int words[2]) {
    static const tp_dtype unsigned_types[] = {[2] = TP_U16, [4] = TP_U32, [8] = TP_U64};
    ir_kernel *k = c->ir;
    int bytes = dtype_bytes(type_of(c, v));
    if (is_float(type_of(c, v))) v = ir_bitcast(k, unsigned_types[bytes], v);
    words[0] = ir_cast(k, TP_U32, v);
    if (bytes < 8) return 1;
    int high = IR_APPLY(k, bitwise_right_shift, v, ir_integer(k, type_of(c, v), 32));
    words[1] = ir_cast(k, TP_U32, high);
    return 2;
}

// ---- Prints ----

static int access_log(ir_kernel *k, ir_instr instr, int position, int word, int mask) {
    instr.dtype = TP_U32;
    instr.imm = (uint64_t)k->tensor_count - 1;
    instr.shape = k->code[position].shape;
    instr.is_masked = mask >= 0;
    instr.count = 2 + instr.is_masked;
    instr.args = (int[]){ir_operand(k, word, instr.shape), position, mask};
    return ir_append(k, instr);
}

static int offset_by(ir_kernel *k, int position, int64_t offset) {
    return IR_APPLY(k, add, position, ir_integer(k, TP_I64, offset));
}

// Gives where a record starts. The length is held just past the log's end, so that it never wraps.
static int claim_words(ir_kernel *k, int64_t count) {
    int length = ir_integer(k, TP_I64, LOG_LENGTH), full = ir_integer(k, TP_U32, LOG_WORDS);
    int before = access_log(k, (ir_instr){.op = IR_ATOMIC, .fn = FN_add}, length,
                            ir_integer(k, TP_U32, min64(count, LOG_WORDS)), -1);
    access_log(k, (ir_instr){.op = IR_ATOMIC, .fn = FN_minimum}, length, full,
               IR_APPLY(k, greater, before, full));
    return offset_by(k, ir_cast(k, TP_I64, before), LOG_PRINTS);
}

value check_print(checker *c, const expr *call, UNUSED const builtin *self) {
    ir_kernel *k = c->ir;
    site s = describe_arguments(c, call, 0, SITE_PRINT);
    close_site(c, check_text_option(c, call, "end", "\n"), call->at);
    int64_t length = 1;
    for (int i = 0; i < s.count; i++)
        length += (1 + (dtype_bytes(type_of(c, s.values[i])) == 8)) << ir_bits(k, s.values[i]);
    const ir_instr store = {.op = IR_STORE};
    int start = claim_words(k, length);
    access_log(k, store, start, s.number, -1);
    for (int i = 0, done = 1; i < s.count && done < LOG_WORDS; i++) {
        descend(c, call->at);
        ir_shape flat = {1, {(uint8_t)ir_bits(k, s.values[i])}};
        int words[2], each = split_into_words(c, ir_reshape(k, s.values[i], flat), words);
        int steps = IR_APPLY(k, multiply, ir_iota(k, flat, 0), ir_integer(k, TP_I64, each));
        for (int word = 0; word < each; word++)
            access_log(k, store, IR_APPLY(k, add, offset_by(k, start, done + word), steps),
                       words[word], -1);
        done += each << flat.bits[0];
        c->depth--;
    }
    return (value){.kind = VALUE_NONE};
}

// ---- Asserts ----

static void append_assert(checker *c, const site *s, int holds, const char *at) {
    ir_kernel *k = c->ir;
    if (s->count > MOST_ASSERTED_VALUES)
        REJECT(c, at, "an assert may show %d values", MOST_ASSERTED_VALUES);
    int args[2 + 2 * MOST_ASSERTED_VALUES] = {holds, s->number}, count = 2;
    ir_shape shape = shape_of(c, holds);
    for (int i = 0; i < s->count; i++) {
        shape = broadcast_shapes(c, at, shape, shape_of(c, s->values[i]));
        count += split_into_words(c, s->values[i], args + count);
    }
    for (int i = 0; i < count; i++) args[i] = ir_operand(k, args[i], shape);
    ir_append(k, (ir_instr){.op = IR_ASSERT,
                            .shape = shape,
                            .count = count,
                            .args = args,
                            .imm = (uint64_t)k->tensor_count - 1});
}

static bool always_holds(const checker *c, int holds) {
    return c->ir->code[holds].op == IR_CONST && c->ir->code[holds].imm;
}

value check_assert(checker *c, const expr *call, const builtin *self) {
    int holds = as_type(c, check_expr(c, call->args[0]), TP_BOOL);
    if (always_holds(c, holds)) return (value){.kind = VALUE_NONE};
    site s = describe_arguments(c, call, 1, (site_kind)self->variant);
    const char *usual = self->variant == SITE_INDEX ? "an index is out of bounds" : "assert failed";
    close_site(c, count_plain(call) > 1 ? "" : usual, call->at);
    append_assert(c, &s, holds, call->at);
    return (value){.kind = VALUE_NONE};
}

void assert_inside(checker *c, const expr *call, int holds, int position, int axis, int extent) {
    const expr *tensor = call->args[0]->base;
    site s = open_site(c, call, SITE_INDEX);
    text_add(&c->sites, "`%s` reaches index ", call->base->name);
    add_value(c, &s, position, (ir_shape){0});
    text_add(&c->sites, " on axis %d of `%s`, whose size is ", axis,
             tensor->kind == EXPR_NAME ? tensor->name : "its tensor");
    add_value(c, &s, extent, (ir_shape){0});
    close_site(c, "", call->at);
    append_assert(c, &s, holds, call->at);
}
