#include "tile/emit/product.h"

static bool in_background(const gpu *g) { return g->target->cores == CORES_FOR_TEAMS; }

int offset_of(matrix m, int axis, int at) {
    int row = row_bits(m), byte = 2 * at;
    if (axis != m.fast_axis) return at << row;
    return (byte >> row << (row + m.shape.bits[!axis])) + (byte & ((1 << row) - 1));
}

bit_map byte_offsets(matrix m) {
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

// A load may have more axes than two, of which all but the last are the rows.
static ir_shape as_matrix(ir_shape shape) {
    int columns = shape.bits[shape.rank - 1];
    return (ir_shape){.rank = 2, .bits = {shape_bits(shape) - columns, columns}};
}

// Its start is that for this trip of its loop.
static matrix matrix_in(gpu *g, int holder, int v, int depth_axis) {
    const matrix_fact *fact = fact_of(g, holder);
    const char *start = STR(g, "slots + %d", fact->staging.offset);
    if (fact->loop >= 0)
        start = STR(g, "%s + %s * %d", start, slot_of_trip(g, fact->loop), fact->staging.bytes);
    ir_shape shape = as_matrix(g->k->code[v].shape);
    return (matrix){holder, shape, fact->staging.fast_axis, depth_axis, start};
}

static void publish(gpu *g) {
    OUT(g, "PUBLISH();");
    barrier(g);
}

// ---- Loads ----

static void start_copy(gpu *g, int load) {
    matrix m = matrix_in(g, load, load, 0);
    layout at = layout_for_copy(&g->plan, m.shape, m.fast_axis);
    OUT(g, "{");
    emit_copy(g, load, at,
              STR(g, "%s + %s", m.start,
                  index_through(g, at, shape_bits(m.shape), byte_offsets(m), "^")));
    OUT(g, "}");
}

// Starts the loads of a later trip. Its counter, and all that follows from it, hide this trip's.
static void fill_slots(gpu *g, int loop, const char *trip, bool were_used) {
    const ir_kernel *k = g->k;
    bool boxes = fact_of(g, loop)->box_bytes;
    int end = k->code[loop].partner;
    const char *type = held_type(&g->printer, k->code[loop].args[0]);
    bool *needed = ARENA_NEW(k->arena, bool, end);
    for (int v = loop; v < end; v++)
        if (fact_of(g, v)->loop == loop) mark_subscripts(k, v, loop, needed);
    OUT(g, "if (%s%s < v%d) {", boxes ? "tid == 0 && " : "", trip, k->code[loop].args[0]);
    if (boxes && were_used) await_warps(g, loop);
    OUT(g, "const %s later = %s;", type, trip);
    OUT(g, "const %s v%d = later;", type, loop);
    if (boxes) expect_boxes(g, loop);
    for (int v = loop + 1; v < end; v++) {
        if (needed[v]) emit_instances(g, v);
        if (fact_of(g, v)->loop != loop) continue;
        if (boxes)
            start_boxes(g, v, matrix_in(g, v, v, 0));
        else
            start_copy(g, v);
    }
    OUT(g, "}");
    if (!boxes) OUT(g, "END_COPIES();");
}

// A running product still reads the last trip's slot.
static int trips_ahead(const gpu *g, int loop) {
    return fact_of(g, loop)->slots - 1 - (in_background(g) && fact_of(g, loop)->running >= 0);
}

static void refill(gpu *g, int loop) {
    if (loop < 0 || g->unfilled != loop + 1) return;
    g->unfilled = 0;
    fill_slots(g, loop, STR(g, "(i64)v%d + %d", loop, trips_ahead(g, loop)), true);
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

// The register of a tile, in a product's layout, that holds this thread's element near a position.
static int register_at(layout at, ir_shape shape, int row, int column) {
    int index = row << shape.bits[1] | column, r = 0;
    for (int bit = 0; bit < shape_bits(shape); bit++)
        if (index >> bit & 1) r |= (int)register_mask(at, bit);
    return r;
}

const char *sum_register(gpu *g, const product *p, int row, int column, int i) {
    int r = register_at(p->at, g->k->code[p->v].shape, row + i / 2 * 8, column + i % 2);
    return register_of(g, p->sum, p->at, STR(g, "%d", r));
}

const char *pair_register(gpu *g, const product *p, int row, int depth, int i) {
    layout held = operand_layout(&g->plan, p->v, p->at, 0);
    return STR(g, "pairs%d[%d]", p->v,
               register_at(held, p->a.shape, row + i % 2 * 8, depth + i / 2 * 8) / 2);
}

static void prepare_a(gpu *g, product *p) {
    const matrix_fact *fact = fact_of(g, p->v);
    int source = fact->sources[0];
    p->a = matrix_in(g, source, source, !fact->turned[0]);
    p->type = c_type(g->k->code[source].dtype);
    if (reads_slot(&g->plan, p->v, 0)) return;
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
    p->b = matrix_in(g, reads_slot(&g->plan, p->v, 1) ? source : p->v, source, fact->turned[1]);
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
    if (in_background(g) && addend->op == IR_CONST && !addend->imm) return true;
    open_registers(g, count, 0);
    OUT(g, "%s = %s;", register_of(g, v, at, "r"), operand_of(g, v, at, 2, "r"));
    OUT(g, "}");
    pin(g, v);
    return false;
}

static void emit_product(gpu *g, int v) {
    const ir_instr *in = &g->k->code[v];
    product p = {.v = v, .sum = accumulator_of(g, v), .at = g->plan.preferred[v]};
    if (fact_of(g, in->args[2])->on_cores && !fact_of(g, v)->continues) finish_products(g, v);
    prepare_a(g, &p);
    prepare_b(g, &p);
    p.from_zero = prepare_sum(g, v, p.at);
    (in_background(g) ? multiply_in_teams : multiply_in_warps)(g, &p);
    if (p.sum != v) {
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
    for (int trip = 0; trip < trips_ahead(g, loop); trip++)
        fill_slots(g, loop, STR(g, "%d", trip), false);
    if (fact->running >= 0) {
        // Paths must not join while a product runs, or the assembler makes each one wait.
        OUT(g, "if (v%d > 0) {", g->k->code[loop].args[0]);
        pin(g, fact->running);
    }
    OUT(g, "#pragma unroll 1");
    print_control(&g->printer, loop);
    if (fact->box_bytes) {
        await_boxes(g, loop);
    } else {
        OUT(g, "AWAIT_COPIES(%d);", trips_ahead(g, loop) - 1);
        publish(g);
    }
    g->unfilled = loop + 1;
    if (!in_background(g)) refill(g, loop);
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
    if (in->op >= IR_FOR || (used && (ir_bits(g->k, v) || ir_may_give_one(in->op))))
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
