// Reading and writing an array's storage at offsets that another array gives.
#include "base/interrupt.h"
#include "ops/call/library.h"
#include "ops/ops.h"

static tp_array *part_offsets(tp_array *offsets, int part) {
    return tp_add(tp_multiply(offsets, tp_int(2)), tp_int(part));
}

tp_array *gather(tp_array *x, tp_array *offsets) {
    if (!x || !offsets) return NULL;
    if (!offsets->size) return tp_zeros(device_of(x), dtype_of(x), offsets->rank, offsets->shape);
    if (x->paired)
        return tp_make_complex(gather(tp_real(x), part_offsets(offsets, 0)),
                               gather(tp_real(x), part_offsets(offsets, 1)));
    tp_array table = {.storage = x->storage};
    return record_node(device_of(x), &(node_recipe){.kind = NODE_GATHER,
                                                    .work = TP_I64,
                                                    .dtype = dtype_of(x),
                                                    .count = 2,
                                                    .operands = {offsets, &table},
                                                    .rank = offsets->rank,
                                                    .kept = offsets->rank,
                                                    .shape = offsets->shape});
}

static tp_array *whole_storage(tp_array *x) {
    if (make_sure(x)) return NULL;
    tp_array view;
    int64_t size = (int64_t)x->storage->buffer->size / dtype_bytes(x->storage->dtype);
    view_whole(&view, x->storage, 1, &size);
    return array_sharing(&view);
}

static tp_status launch(tp_array *table, tp_array *offsets, tp_array *values, bool adds) {
    return LAUNCH(scatter, NULL, TENSOR(offsets), TENSOR(values), TENSOR(table), NAMED(ADDS, adds));
}

// Threads that write to one place race. That is rare, so it is looked for afterwards, and mended by
// writing only the last of each place's values.
static tp_status let_the_last_stay(tp_array *table, tp_array *offsets, tp_array *values) {
    int64_t raced;
    tp_array *stored = gather(table, offsets);
    tp_array *differs =
        tp_where(tp_isnan(values), tp_equal(stored, stored), tp_not_equal(stored, values));
    TRY(tp_item_int(tp_any(differs, NULL), &raced));
    if (!raced) return TP_OK;
    tp_array *order = tp_argsort(offsets, 0, false), *sorted = take_within(offsets, order, 0);
    tp_array *next = tp_pad(tp_slice(sorted, 0, 1, INT64_MAX, 1), (int64_t[]){0}, (int64_t[]){1},
                            TP_PAD_CONSTANT, tp_int(-1));
    return launch(table, tp_where(tp_equal(sorted, next), tp_int(-1), sorted),
                  take_within(values, order, 0), false);
}

static tp_status scatter_vector(tp_array *table, tp_array *offsets, tp_array *values,
                                scattering how) {
    TRY(launch(table, offsets, values, how == ADD_ALL));
    return how == SET_LAST ? let_the_last_stay(table, offsets, values) : TP_OK;
}

static tp_status scatter_parts(tp_array *table, tp_array *offsets, tp_array *values,
                               scattering how) {
    if (!values->paired) return scatter_vector(table, offsets, values, how);
    TRY(scatter_vector(table, part_offsets(offsets, 0), tp_real(values), how));
    return scatter_vector(table, part_offsets(offsets, 1), tp_imag(values), how);
}

// The launch would run them too, but by then they could not be interrupted.
static tp_status run_readers(tp_array *table) {
    guard g;
    TRY(table ? graph_enter(&g, device_of(table), 1, &table) : failure());
    return graph_leave(&g, prepare_write(table->storage));
}

tp_status scatter(tp_array *x, tp_array *offsets, tp_array *value, scattering how) {
    if (!x || !offsets || !value) return failure();
    if (how == SET_LAST && value->size == 1) how = SET_DISTINCT;
    if (!value->weak &&
        (dtype_of(value) != dtype_of(x) || value->storage == x->storage || value->storage->exposed))
        value = tp_astype(value, dtype_of(x));
    tp_array *values = flattened(value_for(x, value, offsets->rank, offsets->shape));
    if (!values || !offsets->size) return values ? TP_OK : failure();
    offsets = flattened(offsets);
    TRY(make_sure(offsets));
    TRY(make_sure(values));
    tp_array *table = whole_storage(x);
    TRY(run_readers(table));
    keep_write_whole(true);
    tp_status status = scatter_parts(table, offsets, values, how);
    keep_write_whole(false);
    return status;
}
