#include "tile/emit/gpu.h"

#include <inttypes.h>

// A matrix is kept as panels whose rows have up to 128 bytes. Within each, the number of a 16-byte
// chunk is XORed with the bits above it, which spreads a column over the banks.
enum { PANEL_BITS = 7, CHUNK_BITS = 4, STEP_DEPTH = 16, TEAM_ROWS = 64 };

typedef struct matrix {
    int holder; // the instruction whose staging it is
    ir_shape shape;
    int fast_axis;
} matrix;

static const matrix_fact *fact_of(const gpu *g, int v) { return &g->plan.matrices.facts[v]; }
static int row_bits(matrix m) { return (int)min64(m.shape.bits[m.fast_axis] + 1, PANEL_BITS); }

static matrix matrix_in(const gpu *g, int holder, int v) {
    return (matrix){holder, g->k->code[v].shape, fact_of(g, holder)->staging.fast_axis};
}

// The offset of the element at `at` on one axis, before the swizzle.
static int offset_of(matrix m, int axis, int at) {
    int row = row_bits(m), byte = 2 * at;
    if (axis != m.fast_axis) return at << row;
    return (byte >> row << (row + m.shape.bits[!axis])) + (byte & ((1 << row) - 1));
}

static bit_map byte_offsets(matrix m) {
    bit_map map = {{0}};
    uint32_t chunks = (1u << (row_bits(m) - CHUNK_BITS)) - 1;
    for (int axis = 0; axis < 2; axis++) {
        for (int bit = 0; bit < m.shape.bits[axis]; bit++) {
            uint32_t offset = (uint32_t)offset_of(m, axis, 1 << bit);
            map.masks[shape_low(m.shape, axis) + bit] = offset ^ (offset >> PANEL_BITS & chunks)
                                                                     << CHUNK_BITS;
        }
    }
    return map;
}

// Where the matrix starts, for this trip of its loop or for the one that `trip` names.
static const char *start_of(gpu *g, int holder, const char *trip) {
    const matrix_fact *fact = fact_of(g, holder);
    if (fact->loop < 0) return STR(g, "slots + %d", fact->staging.offset);
    return STR(g, "slots + %d + (u32)%s %% %d * %d", fact->staging.offset,
               trip ? trip : STR(g, "v%d", fact->loop), fact_of(g, fact->loop)->slots,
               fact->staging.bytes);
}

static void publish(gpu *g) {
    OUT(g, "PUBLISH();");
    barrier(g);
}

// ---- Loads ----

static void start_copy(gpu *g, int load) {
    matrix m = matrix_in(g, load, load);
    layout at = layout_for_copy(&g->plan, m.shape, m.fast_axis);
    OUT(g, "{");
    emit_copy(g, load, at,
              STR(g, "%s + %s", start_of(g, load, NULL),
                  index_through(g, at, shape_bits(m.shape), byte_offsets(m), "^")));
    OUT(g, "}");
}

// Starts the loads of a later trip. Its counter, and all that follows from it, hide this trip's.
static void fill_slots(gpu *g, int loop, const char *trip) {
    const ir_kernel *k = g->k;
    int end = k->code[loop].partner;
    const char *type = held_type(&g->printer, k->code[loop].args[0]);
    bool *needed = ARENA_NEW(k->arena, bool, end);
    for (int v = loop; v < end; v++)
        if (fact_of(g, v)->loop == loop) mark_subscripts(k, v, loop, needed);
    OUT(g, "if (%s < v%d) {", trip, k->code[loop].args[0]);
    OUT(g, "const %s later = %s;", type, trip);
    OUT(g, "const %s v%d = later;", type, loop);
    for (int v = loop + 1; v < end; v++) {
        if (needed[v]) emit_instances(g, v);
        if (fact_of(g, v)->loop == loop) start_copy(g, v);
    }
    OUT(g, "}");
    OUT(g, "END_COPIES();");
}

// A running product still reads the last trip's slot.
static int trips_ahead(const matrix_fact *loop) { return loop->slots - 1 - (loop->running >= 0); }

static void refill(gpu *g, int loop) {
    if (loop < 0 || g->unfilled != loop + 1) return;
    g->unfilled = 0;
    fill_slots(g, loop, STR(g, "(i64)v%d + %d", loop, trips_ahead(fact_of(g, loop))));
}

// ---- Products ----

static int accumulator_of(const gpu *g, int v) {
    int loop = g->k->code[v].block;
    return loop >= 0 && fact_of(g, loop)->running == v ? g->k->code[v + 1].args[0] : v;
}

static void pin(gpu *g, int v) {
    layout at = g->plan.preferred[v];
    open_registers(g, register_count(g, v, at), 0);
    OUT(g, "PIN(%s);", register_of(g, accumulator_of(g, v), at, "r"));
    OUT(g, "}");
}

// The coming loads are started while the cores work, and only then are the results awaited.
static void finish_products(gpu *g, int at) {
    if (!g->first_busy) return;
    OUT(g, "END_PRODUCTS();");
    refill(g, g->k->code[g->first_busy].block);
    OUT(g, "AWAIT_PRODUCTS(0);");
    for (int v = g->first_busy; v < at; v++)
        if (fact_of(g, v)->on_cores && g->plan.instances[v]) pin(g, v);
    g->first_busy = 0;
}

static const char *descriptor(gpu *g, matrix m, const char *start, int depth_axis, int depth,
                              int row) {
    int width = row_bits(m);
    uint64_t form = (uint64_t)(PANEL_BITS + 1 - width) << 62 | (uint64_t)(8 << width >> 4) << 32 |
                    (uint64_t)(1 << (width + m.shape.bits[!m.fast_axis]) >> 4) << 16;
    return STR(g, "\"l\"(describe(%s, 0x%" PRIx64 "ull) + %d)", start, form,
               (offset_of(m, depth_axis, depth) + offset_of(m, !depth_axis, row)) >> 4);
}

// The register of a tile, in a product's layout, that holds this thread's element near a position.
static int register_at(layout at, ir_shape shape, int row, int column) {
    int index = row << shape.bits[1] | column, r = 0;
    for (int bit = 0; bit < shape_bits(shape); bit++)
        if (index >> bit & 1) r |= (int)register_mask(at, bit);
    return r;
}

typedef struct product {
    int v;
    layout at;
    matrix a, b; // a's holder is -1 if it is in registers
    int a_depth_axis, b_depth_axis;
    bool from_zero;
} product;

// One instruction: 64 rows for each team, all the columns, and 16 steps of k.
static void multiply(gpu *g, const product *p, int row, int depth) {
    ir_shape shape = g->k->code[p->v].shape;
    int count = 0;
    text results = {.arena = g->k->arena}, places = results;
    for (int column = 0; column < 1 << shape.bits[1]; column += 8) {
        for (int i = 0; i < 4; i++, count++) {
            const char *r =
                STR(g, "%d", register_at(p->at, shape, row + i / 2 * 8, column + i % 2));
            text_add(&places, "%s%%%d", count ? "," : "", count);
            text_add(&results, "%s\"+f\"(%s)", count ? "," : "",
                     register_of(g, accumulator_of(g, p->v), p->at, r));
        }
    }
    const char *type = c_type(g->k->code[fact_of(g, p->v)->sources[0]].dtype), *operands, *a,
               *a_turns = "";
    if (p->a.holder < 0) {
        operands = STR(g, "{%%%d,%%%d,%%%d,%%%d}, %%%d", count, count + 1, count + 2, count + 3,
                       count + 4);
        text words = {.arena = g->k->arena};
        layout held = operand_layout(&g->plan, p->v, p->at, 0);
        for (int i = 0; i < 4; i++)
            text_add(&words, "%s\"r\"(pairs%d[%d])", i ? ", " : "", p->v,
                     register_at(held, p->a.shape, row + i % 2 * 8, depth + i / 2 * 8) / 2);
        a = words.chars;
    } else {
        operands = STR(g, "%%%d, %%%d", count, count + 1);
        a = descriptor(g, p->a, STR(g, "a%d", p->v), p->a_depth_axis, depth, row);
        a_turns = p->a.fast_axis == p->a_depth_axis ? "0, " : "1, ";
    }
    OUT(g,
        "asm volatile(\"wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%s {%s}, %s, %d, 1, 1, "
        "%s%d;\" : %s : %s, %s);",
        1 << shape.bits[1], type, type, text_chars(&places), operands, depth || !p->from_zero,
        a_turns, p->b.fast_axis != p->b_depth_axis, text_chars(&results), a,
        descriptor(g, p->b, STR(g, "b%d", p->v), p->b_depth_axis, depth, 0));
}

static void prepare_a(gpu *g, product *p) {
    const matrix_fact *fact = fact_of(g, p->v);
    int source = fact->sources[0];
    p->a = matrix_in(g, source, source);
    p->a_depth_axis = !fact->turned[0];
    if (reads_slot(&g->plan, p->v, 0)) {
        OUT(g, "const u32 a%d = %s + (tid >> 7) * %d;", p->v, start_of(g, source, NULL),
            offset_of(p->a, !p->a_depth_axis, TEAM_ROWS));
        return;
    }
    p->a.holder = -1;
    int count = register_count(g, source, operand_layout(&g->plan, p->v, p->at, 0)) / 2;
    OUT(g, "u32 pairs%d[%d];", p->v, count);
    open_registers(g, count, 0);
    OUT(g, "pairs%d[r] = pair(%s, %s);", p->v, operand_of(g, p->v, p->at, 0, "2 * r"),
        operand_of(g, p->v, p->at, 0, "2 * r + 1"));
    OUT(g, "PIN_WORD(pairs%d[r]);", p->v);
    OUT(g, "}");
}

static void prepare_b(gpu *g, product *p) {
    const matrix_fact *fact = fact_of(g, p->v);
    int source = fact->sources[1];
    p->b = matrix_in(g, reads_slot(&g->plan, p->v, 1) ? source : p->v, source);
    p->b_depth_axis = fact->turned[1];
    OUT(g, "const u32 b%d = %s;", p->v, start_of(g, p->b.holder, NULL));
    if (p->b.holder != p->v) return;
    layout from = operand_layout(&g->plan, p->v, p->at, 1);
    barrier(g);
    open_registers(g, register_count(g, source, from), 0);
    OUT(g, "if (!(tid & %u)) *(u16 *)(slot_bytes + %d + %s) = %s;", copy_bits(&g->plan, from),
        fact->staging.offset,
        index_through(g, from, shape_bits(p->b.shape), byte_offsets(p->b), "^"),
        operand_of(g, p->v, p->at, 1, "r"));
    OUT(g, "}");
    publish(g);
}

// Sets up the registers that it adds up in, and says whether they may be taken as zeros.
static bool prepare_sum(gpu *g, int v, layout at) {
    const ir_instr *addend = &g->k->code[g->k->code[v].args[2]];
    int count = register_count(g, v, at);
    if (accumulator_of(g, v) != v) return false;
    if (fact_of(g, v)->continues) {
        OUT(g, "f32 (&v%d_%d)[%d] = *(f32(*)[%d])&%s;", v, find_instance(&g->plan, v, at)->number,
            count, count, operand_of(g, v, at, 2, "0"));
        return false;
    }
    declare_registers(g, v, at);
    if (addend->op == IR_CONST && !addend->imm) return true;
    open_registers(g, count, 0);
    OUT(g, "%s = %s;", register_of(g, v, at, "r"), operand_of(g, v, at, 2, "r"));
    OUT(g, "}");
    pin(g, v);
    return false;
}

static void emit_product(gpu *g, int v) {
    const ir_instr *in = &g->k->code[v];
    product p = {.v = v, .at = g->plan.preferred[v]};
    if (fact_of(g, in->args[2])->on_cores && !fact_of(g, v)->continues) finish_products(g, v);
    prepare_a(g, &p);
    prepare_b(g, &p);
    p.from_zero = prepare_sum(g, v, p.at);
    OUT(g, "BEGIN_PRODUCTS();");
    for (int depth = 0; depth < 1 << p.b.shape.bits[p.b_depth_axis]; depth += STEP_DEPTH)
        for (int row = 0; row < 1 << in->shape.bits[0];
             row += TEAM_ROWS << (g->plan.thread_bits - 7))
            multiply(g, &p, row, depth);
    if (accumulator_of(g, v) != v) {
        OUT(g, "END_PRODUCTS();");
        refill(g, in->block);
        OUT(g, "AWAIT_PRODUCTS(1);");
        return;
    }
    if (!g->first_busy) g->first_busy = v;
    if (g->plan.instances[v]->next) finish_products(g, v + 1); // it is about to be converted
}

// ---- What gpu.c calls ----

static void open_loop(gpu *g, int loop) {
    const matrix_fact *fact = fact_of(g, loop);
    if (g->k->code[loop].block >= 0) barrier(g);
    for (int trip = 0; trip < trips_ahead(fact); trip++) fill_slots(g, loop, STR(g, "%d", trip));
    if (fact->running >= 0) {
        // Paths must not join while a product runs, or the assembler makes each one wait.
        OUT(g, "if (v%d > 0) {", g->k->code[loop].args[0]);
        pin(g, fact->running);
    }
    OUT(g, "#pragma unroll 1");
    print_control(&g->printer, loop);
    OUT(g, "AWAIT_COPIES(%d);", trips_ahead(fact) - 1);
    publish(g);
    g->unfilled = loop + 1;
}

static bool is_running_sum(const gpu *g, int v) {
    int loop = g->k->code[v].block, running = loop < 0 ? -1 : fact_of(g, loop)->running;
    return running >= 0 && (v == running + 1 || v == g->k->code[running].args[2]);
}

bool emit_for_matrices(gpu *g, int v) {
    const ir_instr *in = &g->k->code[v];
    const matrix_fact *fact = fact_of(g, v);
    bool used = g->plan.instances[v];
    if (is_running_sum(g, v)) return true;
    if (fact->on_cores) {
        if (used) emit_product(g, v);
        return false;
    }
    if (in->op >= IR_FOR || (used && (ir_bits(g->k, v) || in->op == IR_REDUCE)))
        finish_products(g, v);
    if (in->op >= IR_FOR) refill(g, g->unfilled - 1);
    if (in->op == IR_LOAD && fact->staging.bytes && fact->loop < 0) {
        finish_products(g, v);
        if (in->block >= 0) barrier(g);
        start_copy(g, v);
        OUT(g, "END_COPIES();");
        OUT(g, "AWAIT_COPIES(0);");
        publish(g);
    }
    if (fact->slots) open_loop(g, v);
    if (in->op != IR_END || fact_of(g, in->partner)->running < 0) return fact->slots;
    OUT(g, "}");
    OUT(g, "AWAIT_PRODUCTS(0);");
    pin(g, fact_of(g, in->partner)->running);
    OUT(g, "}");
    return true;
}
