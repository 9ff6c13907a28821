// Fetching ahead for a loop that walks along several rows of a matrix at once, as a product with a
// vector does.
//
// The processor follows about one stream in a page, so it cannot foresee such a walk over short
// rows. But rows that lie end to end make one block of memory, and the next rows make the next. So
// each trip asks for as many bytes as it reads, in memory's own order, a block or more further on.
#include "tile/emit/cpu.h"

// A processor drops the requests that it has no room for, so a large span asks as it is read.
enum { LINE_BYTES = 64, MOST_BYTES_AT_ONCE = 512, SEARCHED_DEPTH = 4 };

// Whether a scalar may differ between the trips of a loop.
static bool varies_in(const ir_kernel *k, int loop, int v, int depth) {
    const ir_instr *in = &k->code[v];
    if (v <= loop) return v == loop;
    if (in->op == IR_CONST || in->op == IR_PARAM || in->op == IR_PROGRAM_ID) return false;
    if (!depth || !ir_is_elementwise(in->op)) return true;
    EACH_ARG (arg, in) {
        if (varies_in(k, loop, arg, depth - 1)) return true;
    }
    return false;
}

// Whether a span has only its tensor's last two axes, and its loop moves it along the rows.
static bool walks_along_rows(const ir_kernel *k, const ir_instr *in) {
    const ir_tensor *t = &k->tensors[in->imm];
    int loop = in->block, last = t->rank - 1;
    if (loop < 0 || k->code[loop].op != IR_FOR || last < 1 || t->traits.unit_axis != last)
        return false;
    return squeezed(in->shape).rank == 2 && ir_span_size(in, last - 1) > 1 &&
           ir_span_size(in, last) > 1 && !varies_in(k, loop, in->args[last], SEARCHED_DEPTH) &&
           varies_in(k, loop, in->args[last + 1], SEARCHED_DEPTH);
}

// A product of tiles reads its rows many times, from the cache. A loop that only adds up wide
// elements, in registers, keeps enough loads in flight by itself.
static bool gains_by_fetching(const emitter *e, const ir_instr *in) {
    for (int v = in->block; v < e->k->code[in->block].partner; v++)
        if (e->k->code[v].op == IR_DOT) return false;
    return !e->plan.values[in->block].holds_variables || dtype_bytes(in->dtype) < 4;
}

static int row_length_of(const ir_kernel *k, const ir_instr *span) {
    const ir_tensor *t = &k->tensors[span->imm];
    return t->extents[t->rank - 1];
}

static void fetch(emitter *e, int span, const char *offset, int bytes) {
    OUT(e, "if (v%d_step0 == w%d) fetch_ahead(&coming%d, %s, %d);", span,
        row_length_of(e->k, &e->k->code[span]), span, offset, bytes);
}

void fetch_coming_rows(emitter *e, int v, const char *column) {
    const ir_instr *in = &e->k->code[v];
    int bytes = dtype_bytes(in->dtype) << shape_bits(in->shape);
    if (!e->plan.values[v].direct || e->plan.values[v].fetched_by >= 0 || bytes < LINE_BYTES ||
        !walks_along_rows(e->k, in) || !gains_by_fetching(e, in))
        return;
    OUT(e, "const forecast coming%d = coming_rows(v%d, sizeof *v%d, %d, w%d, %s);", v, v, v,
        1 << squeezed(in->shape).bits[0], row_length_of(e->k, in), column);
    if (bytes > MOST_BYTES_AT_ONCE)
        e->unfetched = v;
    else
        fetch(e, v, "0", bytes);
}

void fetch_share_of_row(emitter *e, int v, ir_shape shape) {
    int span = e->unfetched;
    const ir_instr *in = &e->k->code[span];
    if (!span || v < span || e->k->code[v].block != in->block ||
        !shape_equal(shape, squeezed(in->shape)))
        return;
    int bytes = dtype_bytes(in->dtype) << shape.bits[1];
    fetch(e, span, STR(e, "i0 * %d", bytes), bytes);
    e->unfetched = 0;
}
