#include "tile/interpret.h"

#include "base/strided.h"
#include "tile/report.h"

#include <string.h>

enum { PIECE = 256, INSTRUCTION_COST = 32 };

typedef struct machine {
    const interpreter *self;
    const ir_instr *code;
    const cpu_call *call;
    char *scratch;
    i64 program[IR_GRID_WORDS];
} machine;

static void *place(const machine *m, int v) { return m->scratch + m->self->rooms[v].offset; }
static int64_t size_of(const ir_instr *in) { return (int64_t)1 << shape_bits(in->shape); }

static u64 element(const machine *m, int v, int64_t i) {
    u64 bits = 0;
    const ir_instr *in = &m->code[v];
    if (!shape_bits(in->shape)) i = 0;
    if (dtype_bytes(in->dtype) == 8) return ((const u64 *)place(m, v))[i];
    memcpy(&bits, (char *)place(m, v) + i * dtype_bytes(in->dtype), (size_t)dtype_bytes(in->dtype));
    return bits;
}

// Copies an elementwise operand into `count` elements.
static void spread(const machine *m, void *to, int v, int64_t count) {
    int bytes = dtype_bytes(m->code[v].dtype);
    if (shape_bits(m->code[v].shape))
        memcpy(to, place(m, v), (size_t)(count * bytes));
    else
        fill_elements(to, bytes, count, element(m, v, 0));
}

static void run_map(const machine *m, const ir_instr *in, char *out) {
    tp_dtype dtype = m->code[in->args[0]].dtype;
    int64_t count = size_of(in), piece = count, steps[3] = {0};
    u64 repeated[3][PIECE];
    const void *operands[3];
    for (int i = 0; i < in->count; i++) {
        operands[i] = place(m, in->args[i]);
        if (count == 1 || shape_bits(m->code[in->args[i]].shape)) {
            steps[i] = dtype_bytes(dtype);
        } else {
            piece = min64(count, PIECE);
            spread(m, repeated[i], in->args[i], piece);
            operands[i] = repeated[i];
        }
    }
    for (int64_t done = 0; done < count; done += piece) {
        loop_for(in->fn, dtype)(piece, out + done * dtype_bytes(in->dtype), operands);
        for (int i = 0; i < in->count; i++)
            operands[i] = (const char *)operands[i] + piece * steps[i];
    }
}

static void run_select(const machine *m, const ir_instr *in, void *out) {
    int64_t count = size_of(in);
    bool each = shape_bits(m->code[in->args[0]].shape),
         many = shape_bits(m->code[in->args[1]].shape);
    const b8 *condition = place(m, in->args[0]);
    const void *yes = place(m, in->args[1]);
    spread(m, out, in->args[!each && *condition ? 1 : 2], count);
#define CHOOSE(T)                                                             \
    if (each && dtype_bytes(in->dtype) == sizeof(T))                          \
        for (int64_t i = 0; i < count; i++) {                                 \
            T chosen = ((const T *)yes)[many ? i : 0], other = ((T *)out)[i]; \
            ((T *)out)[i] = condition[i] ? chosen : other;                    \
        }
    CHOOSE(u8) CHOOSE(u16) CHOOSE(u32) CHOOSE(u64)
}

static void run_view(const machine *m, int v, void *out) {
    const ir_instr *in = &m->code[v];
    int axes[IR_MAX_RANK], rank = 0;
    i64 sizes[IR_MAX_RANK], steps[IR_MAX_RANK];
    ir_view_axes(m->self->kernel, v, axes);
    for (int axis = 0; axis < in->shape.rank; axis++) {
        if (!in->shape.bits[axis]) continue;
        sizes[rank] = 1 << in->shape.bits[axis];
        steps[rank++] = axes[axis] < 0 ? 0 : 1 << shape_low(m->code[in->args[0]].shape, axes[axis]);
    }
    const char *from = place(m, in->args[0]);
    if (in->op == IR_HALF) from += (in->imm << in->low) * (size_t)dtype_bytes(in->dtype);
    m->call->gather(out, from, dtype_bytes(in->dtype), rank, sizes, steps);
}

static void run_take(const machine *m, const ir_instr *in, char *out) {
    size_t bytes = (size_t)dtype_bytes(in->dtype);
    const char *from = place(m, in->args[0]);
    for (int64_t i = 0; i < size_of(in); i++, out += bytes)
        memcpy(out, from + element(m, in->args[1], i) * bytes, bytes);
}

// Each step folds the upper half of the axis onto the lower. The room is as large as the operand,
// and a row's partial results lie beyond the finished rows.
static void run_reduce(const machine *m, const ir_instr *in, char *out) {
    elementwise_loop *combine = loop_for(in->fn, in->dtype);
    int64_t bytes = dtype_bytes(in->dtype), inner = 1 << in->low, row = inner << in->width;
    for (int64_t outer = 0; outer < size_of(in) / inner; outer++) {
        const char *from = (const char *)place(m, in->args[0]) + outer * row * bytes;
        char *to = out + outer * inner * bytes;
        for (int64_t half = row / 2; half >= inner; half /= 2, from = to)
            combine(half, to, (const void *[]){from, from + half * bytes});
    }
}

static void run_scan(const machine *m, const ir_instr *in, char *out) {
    elementwise_loop *combine = loop_for(in->fn, in->dtype);
    int64_t bytes = dtype_bytes(in->dtype), inner = 1 << in->low, row = inner << in->width;
    spread(m, out, in->args[0], size_of(in));
    for (int64_t at = 0; at < size_of(in); at += inner)
        if (at % row)
            combine(inner, out + at * bytes,
                    (const void *[]){out + (at - inner) * bytes, out + at * bytes});
}

static void run_dot(const machine *m, const ir_instr *in, void *out) {
    ir_product bits = ir_product_bits(m->self->kernel, in);
    int64_t rows = 1 << (bits.batch + bits.rows), cols = 1 << bits.columns, inner = 1 << bits.inner;
    const void *a = place(m, in->args[0]), *b = place(m, in->args[1]);
    spread(m, out, in->args[2], rows * cols);
#define MULTIPLY(T, floating)                                                                   \
    if (dtype_bytes(in->dtype) == sizeof(T) && is_float(in->dtype) == (floating))               \
        for (int64_t i = 0; i < rows; i++)                                                      \
            for (int64_t p = 0; p < inner; p++) {                                               \
                T factor = ((const T *)a)[i * inner + p];                                       \
                const T *row = (const T *)b + ((i >> bits.rows) * inner + p) * cols;            \
                for (int64_t j = 0; j < cols; j++) ((T *)out)[i * cols + j] += factor * row[j]; \
            }
    MULTIPLY(f32, true) MULTIPLY(f64, true) MULTIPLY(u32, false) MULTIPLY(u64, false)
}

static u64 updated(const ir_instr *in, u64 old, u64 value, u64 expected) {
    if (in->atomic == ATOMIC_EXCHANGE) return value;
    if (in->atomic == ATOMIC_COMPARE_EXCHANGE) return old == expected ? value : old;
    tp_dtype work = dtype_wide(in->dtype);
    u64 next = 0;
    if (is_small_float(in->dtype)) {
        old = cast_bits(work, in->dtype, old);
        value = cast_bits(work, in->dtype, value);
    }
    loop_for(in->fn, work)(1, &next, (const void *[]){&old, &value});
    return is_small_float(in->dtype) ? cast_bits(in->dtype, work, next) : next;
}

// It returns the old value.
static u64 run_atomic(const ir_instr *in, void *target, u64 value, u64 expected) {
#define UPDATE(T) ATOMIC_UPDATE(T, target, (T)updated(in, old, value, expected))
    if (dtype_bytes(in->dtype) == 2) return UPDATE(u16);
    if (dtype_bytes(in->dtype) == 4) return UPDATE(u32);
    return UPDATE(u64);
}

static void run_assert(const machine *m, const ir_instr *in) {
    int64_t i = 0;
    while (i < size_of(in) && element(m, in->args[0], i)) i++;
    if (i == size_of(in)) return;
    u32 words[1 + 2 * MOST_ASSERTED_VALUES] = {0};
    for (int word = 0; word + 1 < in->count; word++)
        words[word] = (u32)element(m, in->args[word + 1], i);
    i64 log_size = m->call->words[m->self->kernel->tensors[in->imm].slot];
    note_failure((u32 *)m->call->tensors[in->imm] + LOG_FAILURE, log_size, in->count - 1, words);
}

static void run_gather_or_scatter(const machine *m, const ir_instr *in, char *out) {
    const ir_tensor *tensor = &m->self->kernel->tensors[in->imm];
    const i64 *extents = m->call->words + tensor->slot, *strides = extents + tensor->rank;
    int64_t bytes = dtype_bytes(in->dtype), count = size_of(in);
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = 0;
        bool inside = !in->is_masked || element(m, in->args[in->count - 1], i);
        for (int axis = 0; axis < tensor->rank && inside; axis++) {
            u64 at = element(m, in->args[axis + 1], i);
            inside = at < (u64)extents[axis];
            if (inside) offset += (i64)at * strides[axis];
        }
        u64 value = element(m, in->args[0], i);
        char *target = inside ? m->call->tensors[in->imm] + offset * bytes : (char *)&value;
        if (in->op == IR_LOAD) {
            memcpy(out + i * bytes, target, (size_t)bytes);
        } else if (in->op == IR_STORE) {
            memcpy(target, &value, (size_t)bytes);
        } else if (!ir_is_prefetch(in)) {
            bool compares = in->atomic == ATOMIC_COMPARE_EXCHANGE;
            u64 expected = compares ? element(m, in->args[tensor->rank + 1], i) : 0;
            u64 old = inside ? run_atomic(in, target, value, expected) : 0;
            if (in->is_used) memcpy(out + i * bytes, &old, (size_t)bytes);
        }
    }
}

static void run_span(const machine *m, int v, void *room) {
    const ir_instr *in = &m->code[v];
    i64 starts[IR_MAX_TENSOR_RANK];
    for (int i = 1; i < in->count; i++) starts[i - 1] = *(const i64 *)place(m, in->args[i]);
    char *tensor = m->call->tensors[in->imm];
    if (in->op == IR_LOAD) {
        m->call->load(m->self->spans[v], m->call->words, tensor, starts, room,
                      element(m, in->args[0], 0));
        return;
    }
    if (m->self->rooms[v].size)
        spread(m, room, in->args[0], size_of(in));
    else
        room = place(m, in->args[0]);
    m->call->store(m->self->spans[v], m->call->words, tensor, starts, room);
}

// Runs one instruction, and returns the index of the next.
static int step(const machine *m, int v) {
    const ir_instr *in = &m->code[v];
    void *out = place(m, v);
    switch (in->op) {
    case IR_CONST: memcpy(out, &in->imm, 8); break;
    case IR_PARAM: memcpy(out, &m->call->words[in->imm], 8); break;
    case IR_PROGRAM_ID: *(i64 *)out = m->program[in->imm]; break;
    case IR_IOTA:
        for (i64 i = 0, count = size_of(in); i < count; i++) ((i64 *)out)[i] = i;
        break;
    case IR_MAP: run_map(m, in, out); break;
    case IR_CAST:
        cast_elements(size_of(in), in->dtype, out, m->code[in->args[0]].dtype,
                      place(m, in->args[0]));
        break;
    case IR_SELECT: run_select(m, in, out); break;
    case IR_BITCAST:
    case IR_RESHAPE:
    case IR_GET: spread(m, out, in->args[0], size_of(in)); break;
    case IR_BROADCAST:
    case IR_HALF:
    case IR_TRANSPOSE: run_view(m, v, out); break;
    case IR_TAKE: run_take(m, in, out); break;
    case IR_ASSERT: run_assert(m, in); break;
    case IR_REDUCE: run_reduce(m, in, out); break;
    case IR_SCAN: run_scan(m, in, out); break;
    case IR_DOT: run_dot(m, in, out); break;
    case IR_LOAD:
    case IR_STORE:
    case IR_ATOMIC:
        if (in->spans)
            run_span(m, v, out);
        else
            run_gather_or_scatter(m, in, out);
        break;
    case IR_SET: spread(m, place(m, in->args[0]), in->args[1], size_of(in)); break;
    case IR_VAR:
    case IR_LOOP: break;
    case IR_FOR:
        *(i64 *)out = 0;
        return (i64)element(m, in->args[0], 0) > 0 ? v + 1 : in->partner + 1;
    case IR_WHILE: return element(m, in->args[0], 0) ? v + 1 : m->code[in->partner].partner + 1;
    case IR_IF: return element(m, in->args[0], 0) ? v + 1 : in->partner + 1;
    case IR_ELSE: return in->partner + 1;
    case IR_END: {
        const ir_instr *opener = &m->code[in->partner];
        bool again = opener->op == IR_FOR
                         ? ++*(i64 *)place(m, in->partner) < (i64)element(m, opener->args[0], 0)
                         : opener->op == IR_LOOP;
        return again ? in->partner + 1 : v + 1;
    default: break; // only a GPU's passes make the asynchronous instructions
    }
    }
    return v + 1;
}

void interpret(const interpreter *self, const cpu_call *call, i64 first, i64 last, char *scratch) {
    machine m = {self, self->kernel->code, call, NULL, {0}};
    m.scratch = scratch;
    const i64 *grid = call->words;
    i64 budget = STRETCH;
    for (i64 program = first; program < last; program++) {
        m.program[0] = program % grid[0];
        m.program[1] = program / grid[0] % grid[1];
        m.program[2] = program / grid[0] / grid[1];
        for (int v = 0, next; v < self->kernel->count; v = next) {
            next = step(&m, v);
            if (next <= v) COUNT_WORK(self->trip_costs[next - 1])
        }
    }
}

static size_t room_for(const ir_kernel *k, const ir_instr *in) {
    bool repeats_scalar = in->op == IR_STORE && in->spans && !ir_bits(k, in->args[0]);
    if (!ir_has_result(in) && in->op != IR_VAR && !repeats_scalar) return 0;
    int bits = shape_bits(in->shape) + (in->op == IR_REDUCE ? in->width : 0);
    return (size_t)dtype_bytes(in->dtype) << bits;
}

static int64_t trips_of(const ir_kernel *k, int loop) {
    const ir_instr *count = k->code[loop].op == IR_FOR ? &k->code[k->code[loop].args[0]] : NULL;
    if (!count || count->op != IR_CONST) return GUESSED_TRIPS;
    return max64(1, min64((int64_t)count->imm, INT32_MAX));
}

// Of all the times that an instruction runs in one pass through a block around it; -1 is the
// kernel.
static int64_t cost_of(const ir_kernel *k, const ir_instr *in, int within) {
    int64_t cost = size_of(in);
    if (in->op == IR_DOT) cost <<= ir_product_bits(k, in).inner;
    if (in->op == IR_REDUCE) cost = (cost << in->width) + cost * in->width * INSTRUCTION_COST / 4;
    if (in->op == IR_SCAN || in->op == IR_TAKE || (ir_is_access(in->op) && !in->spans))
        cost *= INSTRUCTION_COST;
    cost += INSTRUCTION_COST;
    for (int block = in->block; block > within; block = k->code[block].block)
        if (ir_is_loop(k->code[block].op)) cost = min64(cost * trips_of(k, block), INT32_MAX);
    return cost;
}

int64_t trip_cost(const ir_kernel *k, int loop) {
    int64_t cost = 0;
    for (int v = loop + 1; v <= k->code[loop].partner; v++) cost += cost_of(k, &k->code[v], loop);
    return cost;
}

static const span *describe_span(const ir_kernel *k, const ir_instr *in) {
    span *s = ARENA_NEW(k->arena, span, 1);
    *s = (span){dtype_bytes(in->dtype), in->count - 1, k->tensors[in->imm].slot, {0}};
    for (int axis = 0; axis < s->rank; axis++) s->sizes[axis] = ir_span_size(in, axis);
    return s;
}

const interpreter *interpreter_new(const ir_kernel *k) {
    interpreter *self = ARENA_NEW(k->arena, interpreter, 1);
    ir_room *rooms = ARENA_NEW(k->arena, ir_room, k->count);
    int64_t *trip_costs = ARENA_NEW(k->arena, int64_t, k->count);
    *self = (interpreter){k, rooms, ARENA_NEW(k->arena, const span *, k->count), trip_costs, 0, 1};
    for (int v = 0; v < k->count; v++) {
        const ir_instr *in = &k->code[v];
        rooms[v] = (ir_room){.size = room_for(k, in), .until = in->op == IR_FOR ? in->partner : v};
        EACH_ARG (arg, in)
            rooms[arg].until = (int)max64(rooms[arg].until, ir_needed_until(k, arg, v));
        if (in->spans) self->spans[v] = describe_span(k, in);
        if (ir_is_loop(in->op)) trip_costs[v] = trip_cost(k, v);
        self->cost += cost_of(k, in, -1);
    }
    self->scratch = ir_place_rooms(k, rooms);
    return self;
}
