// Small work on the CPU is done as it is recorded, as NumPy would do it. To plan and launch a
// kernel would take longer than the passes over memory that fusing saves.
//
// Each operand is laid out row-major in a *room*, unless it already lies so, and the interpreter's
// own loops then give the result. So it has the bits that a kernel would give.
#include "base/strided.h"
#include "fuse/host.h"
#include "fuse/host_reduce.h"

enum { MOST_ELEMENTS = 4096, MOST_ROOMS = 3 };

typedef struct room {
    _Alignas(CACHE_LINE) char bytes[MOST_ELEMENTS * sizeof(uint64_t)];
} room;

// The CPU's graph lock guards them. The last two hold what is about to be cast.
static room rooms[MOST_ROOMS], spare, uncast;

// Exposed memory is left to kernels, which keep in order with the other work on it. So is all that
// a recorder has to see.
bool is_within_reach(const storage *s) {
    return s->buffer && is_cpu(s->device) && !s->exposed && !s->doubts.count &&
           !is_recording_on(s->device) && !predates_recording(s);
}

static bool is_readable(const storage *s) {
    bool is_free = s->kind == NODE_CONSTANT || s->kind == NODE_INDEX;
    return is_free ? !predates_recording(s) : is_within_reach(s);
}

static char *address_of(const tp_array *x) {
    return (char *)x->storage->buffer->memory.host + x->offset * dtype_bytes(x->storage->dtype);
}

// ---- Moving elements ----

// The axes of a copy between two layouts of one shape, merged where both allow.
static int list_axes(const tp_array *to, const tp_array *from, copy_axis *axes) {
    int count = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        copy_axis next = {to->shape[axis], to->strides[axis], from->strides[axis]};
        if (next.count == 1) continue;
        if (count && axes[count - 1].to_step == next.count * next.to_step &&
            axes[count - 1].from_step == next.count * next.from_step)
            next.count *= axes[--count].count;
        axes[count++] = next;
    }
    return count;
}

static void copy_elements(void *to, const tp_array *to_layout, const void *from,
                          const tp_array *from_layout, tp_dtype dtype) {
    copy_axis axes[TP_MAX_RANK];
    int count = list_axes(to_layout, from_layout, axes);
    strided_copy(to, from, dtype_bytes(dtype), count, axes);
}

static void pack(void *to, const tp_array *x) {
    tp_array packed;
    view_whole(&packed, NULL, x->rank, x->shape);
    copy_elements(to, &packed, address_of(x), x, x->storage->dtype);
}

static void unpack(const tp_array *x, const void *from) {
    tp_array packed;
    view_whole(&packed, NULL, x->rank, x->shape);
    copy_elements(address_of(x), x, from, &packed, x->storage->dtype);
}

// Each axis, from the last, repeats what the later ones have given.
static void list_offsets(int64_t *offsets, const tp_array *x) {
    offsets[0] = x->offset;
    for (int64_t axis = x->rank - 1, done = 1; axis >= 0; done *= x->shape[axis--])
        for (int64_t i = 1; i < x->shape[axis]; i++)
            for (int64_t j = 0; j < done; j++)
                offsets[i * done + j] = offsets[j] + i * x->strides[axis];
}

static const void *cast_into(room *r, tp_dtype to, tp_dtype from, const void *elements,
                             int64_t count) {
    if (to == from) return elements;
    cast_elements(count, to, r->bytes, from, elements);
    return r->bytes;
}

static const void *repeat_into(room *r, tp_dtype dtype, uint64_t bits, int64_t count) {
    fill_elements(r->bytes, dtype_bytes(dtype), count, bits);
    return r->bytes;
}

static const void *read_index(room *r, const tp_array *x, tp_dtype dtype) {
    tp_dtype own = x->storage->dtype;
    list_offsets((int64_t *)spare.bytes, x);
    cast_elements(x->size, own, dtype == own ? r->bytes : uncast.bytes, TP_I64, spare.bytes);
    if (dtype != own) cast_elements(x->size, dtype, r->bytes, own, uncast.bytes);
    return r->bytes;
}

// Any byte but 0 is true, while the loops take only 1.
static const void *read_bools(room *r, const tp_array *x) {
    pack(r->bytes, x);
    for (int64_t i = 0, count = x->size; i < count; i++) r->bytes[i] = (char)(r->bytes[i] != 0);
    return r->bytes;
}

// A view's elements as some type, row-major: in the room, or where they lie.
static const void *read_view(room *r, const tp_array *x, tp_dtype dtype) {
    const storage *s = x->storage;
    if (s->kind == NODE_CONSTANT)
        return repeat_into(r, dtype, cast_bits(dtype, s->dtype, s->operands[0].bits), x->size);
    if (s->kind == NODE_INDEX) return read_index(r, x, dtype);
    if (s->dtype == TP_BOOL && dtype == TP_BOOL) return read_bools(r, x);
    room *first = s->dtype == dtype ? r : &spare;
    const void *elements = first->bytes;
    if (s->dtype == TP_BOOL)
        read_bools(first, x);
    else if (is_row_major(x))
        elements = address_of(x);
    else
        pack(first->bytes, x);
    return cast_into(r, dtype, s->dtype, elements, x->size);
}

static const void *read_operand(const storage *node, int i, tp_dtype dtype) {
    const operand *o = &node->operands[i];
    if (!o->storage) return repeat_into(&rooms[i], dtype, o->bits, node_size(node));
    tp_array view;
    view_of_operand(o, &view);
    return read_view(&rooms[i], &view, dtype);
}

// ---- The kinds of node. Each fills the node's memory, or returns false to leave it pending. ----

static void deliver(const storage *node, void *result, tp_dtype dtype, const void *elements) {
    if (dtype != node->dtype)
        cast_elements(node_size(node), node->dtype, result, dtype, elements);
    else if (elements != result)
        memcpy(result, elements, node_bytes(node));
}

static bool compute_map(storage *node, void *result) {
    if (node->fn == FN_positive) {
        deliver(node, result, node->work, read_operand(node, 0, node->work));
        return true;
    }
    if (is_small_float(node->work)) return false;
    const void *operands[MOST_ROOMS] = {NULL};
    for (int i = 0; i < node->count; i++) operands[i] = read_operand(node, i, node->work);
    tp_dtype given = functions[node->fn].gives_bool ? TP_BOOL : node->work;
    void *place = given == node->dtype ? result : uncast.bytes;
    loop_for(node->fn, node->work)(node_size(node), place, operands);
    deliver(node, result, given, place);
    return true;
}

// It reads each factor once, as whole pairs.
static bool compute_pair_product(storage *node, void *result) {
    tp_array first;
    view_of_operand(node->operands, &first);
    first.strides[first.rank - 1] = 1;
    const void *left = read_view(&rooms[0], &first, node->work);
    const void *right = read_operand(node, 1, node->work);
#define MULTIPLY(T)                                                  \
    for (int64_t i = 0; i < first.size; i += 2) {                    \
        const T *x = (const T *)left + i, *y = (const T *)right + i; \
        ((T *)result)[i] = x[0] * y[0] - x[1] * y[1];                \
        ((T *)result)[i + 1] = x[0] * y[1] + x[1] * y[0];            \
    }
    if (node->work == TP_F32) MULTIPLY(float)
    if (node->work == TP_F64) MULTIPLY(double)
    return true;
}

static bool compute_where(storage *node, void *result) {
    if (node->work != node->dtype) return false;
    const void *conditions = read_operand(node, 0, TP_BOOL);
    select_elements(result, dtype_bytes(node->dtype), node_size(node), conditions,
                    read_operand(node, 1, node->work), read_operand(node, 2, node->work));
    return true;
}

static bool compute_window(storage *node, void *result) {
    tp_array whole, part;
    view_whole(&whole, NULL, node->rank, node->shape);
    for (const operand *o = node->operands; o < node->operands + node->count; o++) {
        view_of_operand(o, &part);
        if (!part.size) continue;
        const void *elements = read_view(&rooms[0], &part, node->dtype);
        int64_t length = whole.shape[node->axis] = part.shape[node->axis];
        int64_t start = ((int64_t)o->bits - length) * whole.strides[node->axis];
        view_whole(&part, NULL, whole.rank, whole.shape);
        copy_elements((char *)result + start * dtype_bytes(node->dtype), &whole, elements, &part,
                      node->dtype);
    }
    return true;
}

// A bad index is left for a kernel to report, as it would be in a larger array.
static bool compute_check(storage *node, void *result) {
    const int64_t *indices = read_operand(node, 0, TP_I64);
    int64_t size = (int64_t)node->operands[1].bits, *positions = result;
    for (int64_t i = 0, count = node_size(node); i < count; i++) {
        if (indices[i] < -size || indices[i] >= size) return false;
        positions[i] = indices[i] + (indices[i] < 0 ? size : 0);
    }
    return true;
}

static bool compute_gather(storage *node, void *result) {
    const tp_buffer *table = node->operands[1].storage->buffer;
    if (!table) return false;
    int bytes = dtype_bytes(node->dtype);
    gather_elements(result, bytes, node_size(node), read_operand(node, 0, TP_I64),
                    table->memory.host, (int64_t)table->size / bytes);
    return true;
}

// The operand is laid out with the reduced axes first.
static bool compute_reduction(storage *node, void *result) {
    const operand *o = node->operands;
    if (is_small_float(node->work)) return false;
    tp_array view;
    view_of_operand(o, &view);
    for (int axis = 0; axis < node->rank; axis++) {
        view.shape[axis] = node->shape[(axis + node->kept) % node->rank];
        view.strides[axis] = o->strides[(axis + node->kept) % node->rank];
    }
    int64_t rows = node_size(node);
    reduce_on_host(node->fn, node->work, rooms[0].bytes, read_view(&rooms[0], &view, node->work),
                   rows, view.size / rows);
    deliver(node, result, node->work, rooms[0].bytes);
    return true;
}

static bool (*const ways[NODE_KIND_COUNT])(storage *, void *) = {
    [NODE_PAIR_PRODUCT] = compute_pair_product,
    [NODE_MAP] = compute_map,
    [NODE_WHERE] = compute_where,
    [NODE_WINDOW] = compute_window,
    [NODE_CHECK] = compute_check,
    [NODE_GATHER] = compute_gather,
    [NODE_REDUCE] = compute_reduction,
};

// ---- Choosing the work ----

static bool is_small(const tp_device *device, int64_t elements) {
    return is_cpu(device) && elements && elements <= MOST_ELEMENTS && treats_small_work_apart() &&
           !is_recording_on(device);
}

tp_status compute_eagerly(storage *node) {
    if (!ways[node->kind] || !is_small(node->device, product(node->rank, node->shape)))
        return TP_OK;
    for (const operand *o = node->operands; o < node->operands + node->count; o++)
        if (o->storage && !is_readable(o->storage)) return TP_OK;
    uint64_t bits = 0;
    if (node_size(node) == 1) {
        if (ways[node->kind](node, &bits))
            become_constant(node, cast_bits(node->dtype, node->dtype, bits)); // a bool is 0 or 1
        return TP_OK;
    }
    tp_buffer *buffer = tp_buffer_new(node->device, node_bytes(node), TP_MEMORY_DEVICE);
    if (!buffer) return evaluate(node); // which first tries to free memory
    if (ways[node->kind](node, buffer->memory.host))
        mark_stored(node, buffer);
    else
        tp_release(buffer);
    return TP_OK;
}

bool copy_eagerly(const tp_array *to, const tp_array *from) {
    const storage *target = to->storage, *source = from->storage;
    if (!is_small(target->device, to->size) || !is_within_reach(target) || !is_readable(source))
        return false;
    if (source->buffer && source->dtype == target->dtype)
        copy_elements(address_of(to), to, address_of(from), from, target->dtype);
    else
        unpack(to, read_view(&rooms[0], from, target->dtype));
    return true;
}
