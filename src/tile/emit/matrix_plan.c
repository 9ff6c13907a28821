#include "tile/emit/matrix.h"

#include "tile/emit/layout.h"

enum {
    TEAM_BITS = 7,
    TEAM_ROW_BITS = 6,
    LEAST_SIDE_BITS = 4,
    MOST_REGISTER_BITS = 7,
    WIDEST_BITS = 8
};
// Slots are aligned for their swizzle, and leave some room for the work between threads.
enum { SLOT_ALIGNMENT = 1024, SPARE_BYTES = 16384 };
// The maps must fit beside a launch's other arguments, in 4 KB.
enum { TALLEST_BOX_BITS = 8, MOST_WORDS_BESIDE_MAPS = 256 };

typedef struct planner {
    const ir_kernel *k;
    matrix_plan plan;
    int *uses;
    tensor_cores cores;
    int64_t staged; // bytes, with one slot for each load
} planner;

static int half_source(const ir_kernel *k, int v) {
    const ir_instr *in = &k->code[v];
    return in->op == IR_CAST && in->dtype == TP_F32 && is_half(k->code[in->args[0]].dtype)
               ? in->args[0]
               : -1;
}

static bool suits_cores(const planner *p, const ir_instr *in, int thread_bits) {
    const ir_kernel *k = p->k;
    if (in->op != IR_DOT || in->shape.rank != 2) return false;
    int a = half_source(k, in->args[0]), b = half_source(k, in->args[1]),
        columns = in->shape.bits[1];
    return a >= 0 && b >= 0 && k->code[a].dtype == k->code[b].dtype &&
           (k->code[a].dtype == TP_F16 || p->cores != CORES_FOR_F16) &&
           in->shape.bits[0] >= TEAM_ROW_BITS + thread_bits - TEAM_BITS &&
           columns >= LEAST_SIDE_BITS && columns <= WIDEST_BITS &&
           k->code[a].shape.bits[1] >= LEAST_SIDE_BITS &&
           shape_bits(in->shape) - thread_bits <= MOST_REGISTER_BITS;
}

static bool copies_directly(const ir_kernel *k, int v) {
    const ir_instr *in = &k->code[v];
    int low;
    if (in->op != IR_LOAD || !in->spans) return false;
    const ir_tensor *tensor = &k->tensors[in->imm];
    const ir_instr *fill = &k->code[in->args[0]];
    return !tensor->written && tensor->traits.whole &&
           vector_bits(k, &cuda_dialect, in, &low) == 3 && fill->op == IR_CONST && !fill->imm;
}

// The load whose leading axes a reshape merges into rows, if its last axis runs along memory; or
// else v itself.
static int before_merging(const ir_kernel *k, int v) {
    const ir_instr *in = &k->code[v];
    if (in->op != IR_RESHAPE || !copies_directly(k, in->args[0])) return v;
    const ir_instr *load = &k->code[in->args[0]];
    int low;
    vector_bits(k, &cuda_dialect, load, &low);
    return !low && load->shape.bits[load->shape.rank - 1] == in->shape.bits[1] ? in->args[0] : v;
}

bool mark_subscripts(const ir_kernel *k, int load, int loop, bool *marks) {
    EACH_ARG (arg, &k->code[load]) marks[arg] = true;
    for (int v = load - 1; v > loop; v--) {
        const ir_instr *in = &k->code[v];
        if (!marks[v]) continue;
        bool reads_input = in->op == IR_LOAD && !k->tensors[in->imm].written;
        if (ir_bits(k, v) || (in->op > IR_RESHAPE && !reads_input)) return false;
        EACH_ARG (arg, in) marks[arg] = true;
    }
    return true;
}

static int slot_bytes(const ir_kernel *k, int v) {
    return (int)round_up((size_t)2 << ir_bits(k, v), SLOT_ALIGNMENT);
}

static void stage_load(planner *p, int v) {
    const ir_instr *in = &p->k->code[v];
    matrix_fact *fact = &p->plan.facts[v];
    if (fact->staging.bytes) return;
    int low, loop = in->block;
    vector_bits(p->k, &cuda_dialect, in, &low);
    fact->staging = (staging){.bytes = slot_bytes(p->k, v), .fast_axis = !low};
    p->staged += fact->staging.bytes;
    if (loop >= 0 && p->k->code[loop].op == IR_FOR && !p->k->code[loop].ends_early &&
        mark_subscripts(p->k, v, loop, ARENA_NEW(p->k->arena, bool, v)))
        fact->loop = loop;
}

static void plan_product(planner *p, int v) {
    const ir_kernel *k = p->k;
    const ir_instr *in = &k->code[v];
    matrix_fact *facts = p->plan.facts, *fact = &facts[v];
    fact->on_cores = true;
    for (int i = 0; i < 2; i++) {
        int source = fact->sources[i] = half_source(k, in->args[i]);
        bool turned = k->code[source].op == IR_TRANSPOSE;
        if (turned) source = k->code[source].args[0];
        source = before_merging(k, source);
        if (!copies_directly(k, source)) continue;
        fact->sources[i] = source;
        fact->turned[i] = turned;
        stage_load(p, source);
    }
    if (!facts[fact->sources[0]].staging.bytes) p->plan.deals_columns = false;
    if (!facts[fact->sources[1]].staging.bytes)
        fact->staging = (staging){.bytes = slot_bytes(k, fact->sources[1]), .fast_axis = 1};
    int addend = in->args[2];
    fact->continues =
        facts[addend].on_cores && p->uses[addend] == 1 && k->code[addend].block == in->block;
}

// The product of `total += dot(load, load)`, if the loop has no other product or use of `total`.
static int find_running(const planner *p, int loop) {
    const ir_kernel *k = p->k;
    const matrix_fact *facts = p->plan.facts;
    int found = -1, touches = 0;
    for (int v = loop; v < k->code[loop].partner; v++) {
        if (facts[v].on_cores && found >= 0) return -1;
        if (facts[v].on_cores) found = v;
    }
    if (found < 0) return -1;
    const ir_instr *in = &k->code[found], *addend = &k->code[in->args[2]], *next = in + 1;
    if (in->block != loop || facts[facts[found].sources[0]].loop != loop ||
        facts[facts[found].sources[1]].loop != loop || addend->op != IR_GET ||
        addend->block != loop || next->op != IR_SET || next->args[0] != addend->args[0] ||
        next->args[1] != found || p->uses[found] != 1 || p->uses[in->args[2]] != 1)
        return -1;
    for (int v = loop; v < k->code[loop].partner; v++)
        touches += k->code[v].count && k->code[v].args[0] == next->args[0];
    return touches == 2 ? found : -1;
}

static bool runs_once(const ir_kernel *k, int v) {
    int block = k->code[v].block;
    while (block >= 0 && !ir_is_loop(k->code[block].op)) block = k->code[block].block;
    return block < 0;
}

// Gives each ring up to `most` slots, and returns the bytes of all. A branch that follows a loop,
// as the last trip of a split one does, uses that loop's slots again. It starts with a barrier.
static int64_t place_slots(planner *p, int most) {
    const ir_instr *code = p->k->code;
    matrix_fact *facts = p->plan.facts;
    int64_t total = 0, spare = 0, spare_end = 0;
    for (int v = 0, loop_end = -1; v < p->k->count; v++) {
        if (code[v].op == IR_FOR && runs_once(p->k, v)) {
            loop_end = code[v].partner;
            spare = spare_end = total;
        }
        if (v == loop_end) spare_end = total;
        if (!facts[v].staging.bytes) continue;
        if (spare + facts[v].staging.bytes <= spare_end && code[v].block >= 0 &&
            runs_once(p->k, v)) {
            facts[v].staging.offset = (int)spare;
            spare += facts[v].staging.bytes;
            continue;
        }
        int slots = 1, loop = facts[v].loop;
        if (loop >= 0 && most == 1) facts[loop].slots = 0, facts[loop].running = facts[v].loop = -1;
        if (loop >= 0 && most > 1) {
            facts[loop].running = most > 2 ? find_running(p, loop) : -1;
            slots = facts[loop].slots =
                (int)min64(most, facts[loop].running >= 0 ? MOST_SLOTS : MOST_SLOTS - 1);
        }
        facts[v].staging.offset = (int)total;
        total += (int64_t)slots * facts[v].staging.bytes;
    }
    return total;
}

// The copy engine takes all of a ring's loads, or none. The threads' copies fetch a sector twice if
// it is split between two of them, unless they go through the L1 cache, which has room for one
// load.
static void choose_copies(planner *p, int loop) {
    const ir_kernel *k = p->k;
    matrix_fact *facts = p->plan.facts, *largest = NULL;
    int boxes = p->plan.box_count, bytes = 0;
    bool fits = k->word_count + k->tensor_count <= MOST_WORDS_BESIDE_MAPS;
    for (int v = loop; v < k->code[loop].partner; v++) {
        if (facts[v].loop != loop) continue;
        facts[v].box = boxes++;
        bytes += 2 << ir_bits(k, v);
        fits &= k->code[v].shape.rank == 2 &&
                k->code[v].shape.bits[!facts[v].staging.fast_axis] <= TALLEST_BOX_BITS;
        if (!k->tensors[k->code[v].imm].traits.boxable &&
            (!largest || facts[v].staging.bytes > largest->staging.bytes))
            largest = &facts[v];
    }
    if (largest) largest->through_l1 = true;
    if (largest || !fits || boxes > MOST_BOXES) return;
    p->plan.box_count = boxes;
    facts[loop].box_bytes = bytes;
    facts[loop].signals = p->plan.shared_bytes;
    p->plan.shared_bytes += 2 * MOST_SLOTS * SIGNAL_BYTES;
}

static matrix_plan nothing_on_cores(const ir_kernel *k) {
    matrix_plan plan = {.facts = ARENA_NEW(k->arena, matrix_fact, k->count)};
    for (int v = 0; v < k->count; v++) plan.facts[v].loop = plan.facts[v].running = -1;
    return plan;
}

matrix_plan plan_matrices(const ir_kernel *k, const tile_target *target) {
    planner p = {k, nothing_on_cores(k), ARENA_NEW(k->arena, int, k->count), target->cores, 0};
    for (const ir_instr *in = k->code; in < k->code + k->count && target->cores; in++) {
        EACH_ARG (arg, in) p.uses[arg]++;
        for (int bits = TEAM_BITS; bits <= TEAM_BITS + 1; bits++)
            if (suits_cores(&p, in, bits))
                p.plan.thread_bits = (int)max64(p.plan.thread_bits, bits);
    }
    if (!p.plan.thread_bits) return p.plan;
    p.plan.deals_columns = target->cores != CORES_FOR_TEAMS;
    for (int v = 0; v < k->count; v++) {
        if (suits_cores(&p, &k->code[v], p.plan.thread_bits)) plan_product(&p, v);
        if (p.staged > target->matrix_bytes) return nothing_on_cores(k);
    }
    for (int most = MOST_SLOTS; most; most--) {
        int64_t bytes = place_slots(&p, most);
        p.plan.shared_bytes = (int)bytes;
        if (bytes > target->matrix_bytes - SPARE_BYTES) continue;
        for (int v = 0; v < k->count && target->cores == CORES_FOR_TEAMS; v++)
            if (p.plan.facts[v].slots) choose_copies(&p, v);
        return p.plan;
    }
    return nothing_on_cores(k);
}
