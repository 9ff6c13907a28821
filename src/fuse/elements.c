// Single elements that the host knows. Work on them is done at once and gives a constant, so a loop
// over elements launches nothing and waits for nothing.
//
// On the CPU the host knows all that is stored. On a GPU it knows what it has a *host copy* of. It
// takes one of a small buffer whose elements are often read, and keeps it until the device writes
// there. Whether there is a copy depends on what ran before, so the host does only such arithmetic
// as must give the device's own bits.
#include "base/strided.h"
#include "fuse/body.h"
#include "fuse/host.h"

#include <stdlib.h>

// A copy costs about as much as this many reads that are left to the device, and one more for each
// so many bytes. So a small one takes little longer than a wait for one element.
enum { READS_FOR_A_WAIT = 64, BYTES_FOR_A_READ = 8 << 10 };
enum { CHEAP_COPY = 64 << 10, LARGEST_COPY = 4 << 20, MOST_WASTED = 24 };
// Uploaded integers are kept from the start, since they so often serve as indices.
enum { LARGEST_KEPT_UPLOAD = 1 << 20, MOST_CHECKED = 512 };
// The host takes over a pending formula of at most so many nodes, for at most so many waits.
enum { MOST_FOLDED = 32, MOST_FETCHED = 2 };

static char *host_memory_of(const storage *s) {
    return is_within_reach(s) ? s->buffer->memory.host : s->host_copy.bytes;
}

static void poke(char *memory, tp_dtype dtype, int64_t offset, uint64_t bits) {
    fill_elements(memory + offset * dtype_bytes(dtype), dtype_bytes(dtype), 1, bits);
}

bool peek_element(const storage *s, int64_t offset, uint64_t *bits) {
    if (predates_recording(s)) return false;
    if (s->kind == NODE_CONSTANT) {
        *bits = s->operands[0].bits;
        return true;
    }
    const char *memory = host_memory_of(s);
    if (!memory) return false;
    *bits = read_element(memory, dtype_bytes(s->dtype), offset);
    if (s->dtype == TP_BOOL) *bits = *bits != 0;
    return true;
}

// ---- Arithmetic ----

// IEEE 754 leaves these one right result, apart from the bits of a NaN.
static bool is_correctly_rounded(function fn) {
    if (fn >= FN_equal || (fn >= FN_floor && fn <= FN_sqrt)) return true;
    return fn <= FN_divide || fn == FN_negative || fn == FN_abs || fn == FN_square;
}

static bool is_nan(tp_dtype dtype, uint64_t bits) {
    uint64_t wide = cast_bits(TP_F64, dtype, bits);
    return is_float(dtype) && (wide & INT64_MAX) > (uint64_t)0x7ff << 52;
}

static bool fold_cast(const tp_device *device, tp_dtype to, tp_dtype from, uint64_t *bits) {
    if (to == from) return true;
    *bits = cast_bits(to, from, *bits);
    if (is_cpu(device) || (!is_float(to) && !is_float(from))) return true;
    return device->facts.is_exact && !is_nan(to, *bits);
}

bool fold_function(const tp_device *device, function fn, tp_dtype work, const uint64_t *operands,
                   uint64_t *bits) {
    *bits = operands[0];
    if (fn == FN_positive) return true;
    bool may_differ = is_float(work) && !is_cpu(device);
    if (is_small_float(work) ||
        (may_differ && !(device->facts.is_exact && is_correctly_rounded(fn))))
        return false;
    *bits = 0;
    loop_for(fn, work)(1, bits, (const void *[]){operands, operands + 1, operands + 2});
    return !may_differ || functions[fn].gives_bool || !is_nan(work, *bits);
}

static bool fold_map(const tp_device *device, function fn, tp_dtype work, tp_dtype dtype,
                     const uint64_t *operands, uint64_t *bits) {
    return fold_function(device, fn, work, operands, bits) &&
           fold_cast(device, dtype, functions[fn].gives_bool ? TP_BOOL : work, bits);
}

bool fold_elements(const tp_device *device, const node_recipe *r, uint64_t *bits) {
    if (r->kind != NODE_MAP || product(r->rank, r->shape) != 1) return false;
    uint64_t values[MAX_OPERANDS] = {0};
    for (int i = 0; i < r->count; i++) {
        const tp_array *x = r->operands[i];
        values[i] = r->bits[i];
        if (!x) continue;
        if (!peek_element(x->storage, x->offset, &values[i]) ||
            !fold_cast(device, r->work, x->storage->dtype, &values[i]))
            return false;
    }
    return fold_map(device, r->fn, r->work, r->dtype, values, bits);
}

// ---- Indices ----

static bool are_all_below(const tp_array *x, int axis, int64_t offset, uint64_t limit) {
    uint64_t bits;
    if (axis == x->rank)
        return peek_element(x->storage, offset, &bits) &&
               cast_bits(TP_I64, x->storage->dtype, bits) < limit;
    for (int64_t i = 0; i < x->shape[axis]; i++)
        if (!are_all_below(x, axis + 1, offset + i * x->strides[axis], limit)) return false;
    return true;
}

void drop_needless_check(storage *node) {
    tp_array indices;
    if (!node->operands->storage || node_size(node) > MOST_CHECKED) return;
    view_of_operand(node->operands, &indices);
    if (!are_all_below(&indices, 0, indices.offset, node->operands[1].bits)) return;
    node->kind = NODE_MAP;
    node->fn = FN_positive;
    node->count = 1;
}

// ---- Host copies ----

static int64_t price_of_copy(const storage *s) {
    return READS_FOR_A_WAIT + (int64_t)s->buffer->size / BYTES_FOR_A_READ;
}

static bool may_copy(const storage *s) {
    return s->buffer && s->buffer->size <= LARGEST_COPY && !s->exposed && !s->doubts.count &&
           !active_recorder();
}

// Each wasted copy doubles the reads that the next must wait for.
static bool is_copy_due(const storage *s) {
    return s->host_copy.reads >> s->host_copy.wasted >= price_of_copy(s);
}

void drop_host_copy(storage *s) {
    s->host_copy.writes++;
    if (!s->host_copy.bytes) return;
    free(s->host_copy.bytes);
    s->host_copy.bytes = NULL;
    bool has_paid = s->host_copy.reads >= price_of_copy(s);
    s->host_copy.wasted = has_paid ? 0 : (int)min64(s->host_copy.wasted + 1, MOST_WASTED);
    s->host_copy.reads = 0;
}

void update_host_copy(const tp_array *to, const tp_array *from) {
    storage *s = to->storage;
    uint64_t bits;
    if (s->host_copy.bytes && to->size == 1 && peek_element(from->storage, from->offset, &bits) &&
        fold_cast(s->device, s->dtype, from->storage->dtype, &bits))
        poke(s->host_copy.bytes, s->dtype, to->offset, bits);
    else
        drop_host_copy(s);
}

// Nothing else can reach the array yet, so it needs no lock. With no memory, there is no copy.
void keep_upload(tp_array *x, const void *data) {
    storage *s = x->storage;
    size_t size = s->buffer->size;
    if (is_cpu(s->device) || !is_integer(s->dtype) || !size || size > LARGEST_KEPT_UPLOAD) return;
    s->host_copy.bytes = malloc(size);
    if (s->host_copy.bytes) memcpy(s->host_copy.bytes, data, size);
}

// ---- Reading ----

// The buffers that the host would need copies of.
typedef struct wants {
    int count;
    storage *at[MOST_FETCHED];
} wants;

static bool want_copy(wants *w, storage *s) {
    for (int i = 0; i < w->count; i++)
        if (w->at[i] == s) return true;
    if (!may_copy(s) || w->count == MOST_FETCHED) return false;
    s->host_copy.reads += READS_FOR_A_WAIT;
    if (s->buffer->size > CHEAP_COPY && !is_copy_due(s)) return false;
    w->at[w->count++] = s;
    return true;
}

// Works out an element of pending work, whose nodes become constants. An element that is wanted
// counts as 0 meanwhile, and then no node changes.
static bool fold_pending(storage *s, int64_t offset, wants *w, uint64_t *bits) {
    *bits = 0;
    if (peek_element(s, offset, bits)) return true;
    if (s->buffer) return want_copy(w, s);
    if (predates_recording(s)) return false;
    if (s->kind != NODE_MAP || node_size(s) != 1 || s->weight > MOST_FOLDED) return false;
    uint64_t values[MAX_OPERANDS] = {0};
    for (int i = 0; i < s->count; i++) {
        const operand *o = &s->operands[i];
        values[i] = o->bits;
        if (!o->storage) continue;
        if (!fold_pending(o->storage, o->offset, w, &values[i]) ||
            !fold_cast(s->device, s->work, o->storage->dtype, &values[i]))
            return false;
    }
    if (!fold_map(s->device, s->fn, s->work, s->dtype, values, bits)) return false;
    if (!w->count) become_constant(s, *bits);
    return true;
}

// The wait is without the lock, so the copy is kept only if no write has come meanwhile.
static tp_status fetch_copy(guard *g, storage *s) {
    uint64_t writes = s->host_copy.writes;
    tp_buffer *buffer = retain(s->buffer);
    graph_leave(g, TP_OK);
    char *copy = allocate(buffer->size);
    tp_status status = copy ? tp_buffer_read(buffer, 0, copy, buffer->size) : failure();
    tp_release(buffer);
    graph_enter(g, s->device, 0, NULL);
    s->host_copy.reads = 0;
    if (!status && s->host_copy.writes == writes && !s->host_copy.bytes && !s->exposed)
        s->host_copy.bytes = copy;
    else
        free(copy);
    return status;
}

tp_status learn_element(tp_array *x, uint64_t *bits, bool *is_known) {
    guard g;
    TRY(graph_enter(&g, device_of(x), 0, NULL));
    wants first = {0}, left = {0};
    *is_known = fold_pending(x->storage, x->offset, &first, bits);
    if (!*is_known || !first.count) return graph_leave(&g, TP_OK);
    tp_status status = TP_OK;
    for (int i = 0; i < first.count; i++) first.at[i]->holders++;
    for (int i = 0; i < first.count && !status; i++) status = fetch_copy(&g, first.at[i]);
    *is_known = !status && fold_pending(x->storage, x->offset, &left, bits) && !left.count;
    for (int i = 0; i < first.count; i++) release_locked(first.at[i]);
    return graph_leave(&g, status);
}

bool read_known_element(const tp_array *x, uint64_t *bits) {
    graph *g = graph_of(device_of(x));
    lock_noting_wait(&g->lock);
    bool is_known = peek_element(x->storage, x->offset, bits);
    pthread_mutex_unlock(&g->lock);
    return is_known;
}

tp_status look_up_element(const tp_array *x, uint64_t *bits, bool *is_known) {
    storage *s = x->storage;
    graph *own = graph_of(s->device);
    lock_noting_wait(&own->lock);
    *is_known = peek_element(s, x->offset, bits);
    s->host_copy.reads++;
    bool fetches = !*is_known && may_copy(s) && is_copy_due(s);
    pthread_mutex_unlock(&own->lock);
    if (!fetches) return TP_OK;
    guard g;
    TRY(graph_enter(&g, s->device, 0, NULL));
    tp_status status = fetch_copy(&g, s);
    *is_known = !status && peek_element(s, x->offset, bits);
    return graph_leave(&g, status);
}

// ---- Writing ----

tp_status write_element(const tp_array *x, uint64_t bits, bool *is_done) {
    storage *s = x->storage;
    graph *g = graph_of(s->device);
    lock_noting_wait(&g->lock);
    s->version++;
    *is_done = s->buffer && !s->readers && !s->exposed && !s->doubts.count;
    bool is_statement = *is_done && !is_within_reach(s);
    tp_status status = is_statement ? defer_number(s, x->offset, bits) : TP_OK;
    if (*is_done && !status && host_memory_of(s))
        poke(host_memory_of(s), s->dtype, x->offset, bits);
    else
        s->host_copy.writes++;
    pthread_mutex_unlock(&g->lock);
    return status;
}
