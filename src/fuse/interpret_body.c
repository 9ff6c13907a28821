// Runs a small statement on the CPU, for a script. To launch a kernel would take longer.
//
// Each step goes over all of its points with the interpreter's own loops, as eager.c does, so the
// bits are the same. Points are in order with the reduced axes first. A step that does not move
// along those has a value only for each *row*, and one that does not move at all has one value.
#include "base/strided.h"
#include "fuse/body.h"
#include "fuse/host_reduce.h"

// The CPU's graph lock guards it. Each step has a room, and so do operands that must be repeated.
static _Alignas(CACHE_LINE) char rooms[(BODY_STEPS + MAX_OPERANDS) * MOST_INTERPRETED_POINTS * 8];

typedef struct values {
    const char *at;
    int64_t count;
} values;

typedef struct run {
    const body_class *c;
    const entry_layout *layout;
    const int64_t *words;
    char *const *memory;
    int64_t rows, points, room_size;
    values steps[BODY_STEPS];
} run;

static bool can_interpret(const plan *p, const step *s) {
    tp_dtype operand = s->count ? p->steps[s->args[0]].dtype : TP_NO_DTYPE;
    switch (s->kind) {
    case NODE_MAP: return s->fn == FN_positive || !is_small_float(operand);
    case NODE_REDUCE: return !is_small_float(operand) && operand == s->dtype;
    case NODE_CHECK:
    case NODE_GATHER: return operand == TP_I64;
    case NODE_INDEX: return s->dtype == TP_I64;
    case NODE_STORED:
    case NODE_CONSTANT:
    case NODE_WHERE:
    case NODE_BITCAST:
    case NODE_WINDOW: return true;
    default: return false;
    }
}

static size_t room_for(int64_t points) { return round_up((size_t)points * 8, CACHE_LINE); }

bool can_interpret_rows(const plan *p, int64_t length) {
    for (const step *s = p->steps; s < p->steps + p->step_count; s++)
        if (!can_interpret(p, s)) return false;
    return (size_t)(p->step_count + MAX_OPERANDS) * room_for(length) <= sizeof rooms;
}

bool suits_interpreter(const plan *p) {
    int64_t points = product(p->rank, p->extents);
    return points && points <= most_interpreted_points(p->reduced) && can_interpret_rows(p, points);
}

static char *room_of(const run *r, int number) { return rooms + number * r->room_size; }
static char *room_of_step(const run *r, int v) { return room_of(r, MAX_OPERANDS + v); }

// A step's values, repeated to so many, as an operand.
static const void *spread(const run *r, int v, int64_t count, int operand) {
    values own = r->steps[v];
    if (own.count == count) return own.at;
    int bytes = dtype_bytes(r->c->steps[v].dtype);
    char *room = room_of(r, operand);
    if (own.count == 1)
        fill_elements(room, bytes, count, read_element(own.at, bytes, 0));
    else
        for (int64_t i = 0; i < count; i += own.count)
            memcpy(room + i * bytes, own.at, (size_t)(own.count * bytes));
    return room;
}

// ---- Memory ----

static int64_t count_moving(const run *r, const int64_t *strides) {
    int last = r->c->rank - 1;
    while (last >= 0 && !strides[last]) last--;
    if (last < 0) return 1;
    return last < r->c->kept ? r->rows : r->points;
}

// The axes of a copy from a leaf to `count` values. It returns the first that is in use.
static copy_axis *list_axes(const run *r, const int64_t *strides, int64_t count, copy_axis *axes) {
    int rank = r->c->rank, axis = r->c->kept;
    copy_axis *first = axes + rank;
    for (int64_t step = 1; step < count; step *= first->count) {
        axis = axis ? axis - 1 : rank - 1;
        *--first = (copy_axis){r->words[axis], step, strides[axis]};
    }
    return first;
}

static char *start_of(const run *r, int number) {
    int64_t offset = r->words[r->layout->leaves[number]];
    return r->memory[r->layout->leaf_buffers[number]] +
           offset * dtype_bytes(r->c->leaves[number].dtype);
}

// Outside its ranges, a leaf gives zeros.
static values load_ranges(const run *r, int v, int number) {
    const body_class *c = r->c;
    const int64_t *strides = r->words + r->layout->leaves[number] + 1, *range = strides + c->rank;
    int bytes = dtype_bytes(c->leaves[number].dtype);
    char *room = memset(room_of_step(r, v), 0, (size_t)(r->points * bytes)), *to = room;
    copy_axis axes[BODY_RANK];
    for (int axis = 0; axis < c->rank; axis++) {
        int64_t step = axis < c->kept ? product(c->kept - axis - 1, r->words + axis + 1)
                                      : r->rows * product(c->rank - axis - 1, r->words + axis + 1);
        axes[axis] = (copy_axis){r->words[axis], step, strides[axis]};
        if (!(c->leaves[number].axes >> axis & 1)) continue;
        to += range[0] * step * bytes;
        axes[axis].count = range[1];
        range += 2;
    }
    strided_copy(to, start_of(r, number), bytes, c->rank, axes);
    return (values){room, r->points};
}

static values load(const run *r, int v, int number) {
    body_leaf l = r->c->leaves[number];
    if (l.role == LEAF_INPUT && l.axes) return load_ranges(r, v, number);
    const int64_t *strides = r->words + r->layout->leaves[number] + 1;
    values found = {start_of(r, number), count_moving(r, strides)};
    if (found.count == 1 || (r->c->rank == 1 && *strides == 1)) return found;
    copy_axis axes[BODY_RANK], *first = list_axes(r, strides, found.count, axes);
    char *room = room_of_step(r, v);
    strided_copy(room, found.at, dtype_bytes(l.dtype), (int)(axes + r->c->rank - first), first);
    return (values){room, found.count};
}

// Any byte but 0 is true, while the loops take only 1.
static values as_bools(const run *r, int v, values bytes) {
    char *room = room_of_step(r, v);
    for (int64_t i = 0; i < bytes.count; i++) room[i] = (char)(bytes.at[i] != 0);
    return (values){room, bytes.count};
}

static void store(const run *r, int v, int number) {
    body_leaf l = r->c->leaves[number];
    int64_t count = l.axes ? r->points : r->rows;
    char *to = start_of(r, number);
    const char *from = spread(r, v, count, 0);
    if (from == to) return;
    if (count == 1 && dtype_bytes(l.dtype) == 8) {
        memcpy(to, from, 8);
        return;
    }
    copy_axis axes[BODY_RANK], *end = axes + r->c->rank;
    copy_axis *first = list_axes(r, r->words + r->layout->leaves[number] + 1, count, axes);
    for (copy_axis *a = first; a < end; a++) *a = (copy_axis){a->count, a->from_step, a->to_step};
    strided_copy(to, from, dtype_bytes(l.dtype), (int)(end - first), first);
}

// ---- Steps ----

static values list_positions(const run *r, int64_t *to, int64_t start, const int64_t *strides) {
    int64_t count = count_moving(r, strides);
    copy_axis axes[BODY_RANK], *first = list_axes(r, strides, count, axes);
    to[0] = start;
    for (const copy_axis *a = axes + r->c->rank; a-- > first;)
        for (int64_t i = 1; i < a->count; i++)
            for (int64_t j = 0; j < a->to_step; j++)
                to[i * a->to_step + j] = to[j] + i * a->from_step;
    return (values){(char *)to, count};
}

static values choose_part(const run *r, int v) {
    const step *s = &r->c->steps[v];
    int64_t strides[BODY_RANK] = {0}, *positions = (int64_t *)room_of(r, 0);
    strides[ceil_log2(r->c->leaves[s->number].axes)] = 1;
    int64_t moving = list_positions(r, positions, 0, strides).count;
    int64_t count = max64(moving, max64(r->steps[s->args[0]].count, r->steps[s->args[1]].count));
    uint8_t *are_before = (uint8_t *)room_of(r, 3);
    for (int64_t i = 0; i < count; i++)
        are_before[i] = i < moving ? positions[i] < r->words[r->layout->leaves[s->number]]
                                   : are_before[i - moving];
    select_elements(room_of_step(r, v), dtype_bytes(s->dtype), count, are_before,
                    spread(r, s->args[0], count, 1), spread(r, s->args[1], count, 2));
    return (values){room_of_step(r, v), count};
}

static values reduce(const run *r, int v) {
    const step *s = &r->c->steps[v];
    char *to = room_of_step(r, v);
    reduce_on_host(s->fn, s->dtype, to, spread(r, s->args[0], r->points, 0), r->rows,
                   r->points / r->rows);
    return (values){to, r->rows};
}

static void check_indices(const run *r, const step *s, int64_t count, int64_t *positions,
                          const void *const *operands) {
    const int64_t *indices = operands[0], *sizes = operands[1];
    int64_t *faults = (int64_t *)r->memory[r->layout->buffer_count - 1];
    for (int64_t i = 0; i < count; i++) {
        positions[i] = indices[i] + (indices[i] < 0 ? sizes[i] : 0);
        if ((uint64_t)positions[i] >= (uint64_t)sizes[i])
            faults[r->words[r->layout->faults] + s->number] = indices[i];
    }
}

static values apply(const run *r, int v) {
    const step *s = &r->c->steps[v];
    const void *operands[MAX_OPERANDS] = {rooms, rooms, rooms, rooms};
    int64_t count = 1;
    for (int i = 0; i < s->count; i++) count = max64(count, r->steps[s->args[i]].count);
    for (int i = 0; i < s->count; i++) operands[i] = spread(r, s->args[i], count, i);
    char *to = room_of_step(r, v);
    tp_dtype work = r->c->steps[s->args[0]].dtype;
    if (s->kind == NODE_MAP && s->fn != FN_positive)
        loop_for(s->fn, work)(count, to, operands);
    else if (s->kind == NODE_MAP)
        cast_elements(count, s->dtype, to, work, operands[0]);
    else if (s->kind == NODE_WHERE)
        select_elements(to, dtype_bytes(s->dtype), count, operands[0], operands[1], operands[2]);
    else if (s->kind == NODE_CHECK)
        check_indices(r, s, count, (int64_t *)to, operands);
    else
        gather_elements(to, dtype_bytes(s->dtype), count, operands[0], start_of(r, s->number),
                        r->words[r->layout->leaves[s->number] + 1]);
    return (values){to, count};
}

static values compute(const run *r, int v) {
    const step *s = &r->c->steps[v];
    switch (s->kind) {
    case NODE_CONSTANT:
        return (values){(const char *)(r->words + r->layout->scalars + s->number), 1};
    case NODE_STORED:
        if (!s->count) return load(r, v, s->number);
        store(r, s->args[0], s->number);
        return (values){0};
    case NODE_INDEX: {
        const int64_t *map = r->words + r->layout->leaves[s->number];
        return list_positions(r, (int64_t *)room_of_step(r, v), map[0], map + 1);
    }
    case NODE_BITCAST: return r->steps[s->args[0]];
    case NODE_WINDOW: return choose_part(r, v);
    case NODE_REDUCE: return reduce(r, v);
    default: return apply(r, v);
    }
}

void interpret_body(const body *b, const int64_t *words, char *const *memory) {
    run r;
    r.c = &b->key;
    r.layout = &b->layout;
    r.words = words;
    r.memory = memory;
    r.rows = product(r.c->kept, words);
    r.points = product(r.c->rank, words);
    r.room_size = (int64_t)room_for(r.points);
    for (int v = 0; v < r.c->step_count; v++) {
        const step *s = &r.c->steps[v];
        r.steps[v] = compute(&r, v);
        if (s->dtype == TP_BOOL &&
            (is_load(s) || s->kind == NODE_GATHER || s->kind == NODE_BITCAST))
            r.steps[v] = as_bools(&r, v, r.steps[v]);
    }
    store(&r, r.c->result, 0);
}
