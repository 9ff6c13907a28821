// Partitions: putting a few elements where a sort would, with the lesser ones before each.
//
// They work on a sort's keys. A long row is first dealt into three classes, by two bounds that a
// sample puts on each side of the wanted key, so the middle class is small and nearly always holds
// it. Then only that class is left to do. A CPU selects within it, and a GPU sorts it.
#include "ops/call/library.h"
#include "ops/ops.h"

#include <inttypes.h>

enum { TILE_BITS = 11, SHORT_ROW = 64, LONG_ROW = 1 << 18, GPU_LONG_ROW = 1 << 21 };
// The margin is three deviations of the wanted key's rank among the samples.
enum { SAMPLES = 2048, MARGIN = 68 };

typedef struct dealt {
    tp_array *rows;
    tp_array *cuts; // [rows, 3]: where each class ends, counted through all the rows
} dealt;

static dealt deal(tp_array *keys, tp_array *low, tp_array *high, bool positions) {
    if (!keys) return (dealt){0};
    const tp_device *device = device_of(keys);
    int64_t tile = 1 << min64(tile_bits_on(device, TILE_BITS), ceil_log2((uint64_t)keys->shape[1]));
    int64_t tiles = ceil_div64(keys->shape[1], tile);
    tp_array *counts =
        RESULT_OF(count_classes, TENSOR(keys), TENSOR(low), TENSOR(high), NAMED(B, tile));
    tp_array *ends = tp_cumulative_sum(flattened(counts), 0, NULL);
    tp_array *items = result_of_library(
        is_cpu(device) ? KERNEL_deal_classes_in_turn : KERNEL_deal_classes,
        ARGUMENTS(TENSOR(flattened(keys)), TENSOR(low), TENSOR(high), TENSOR(ends),
                  NAMED(n, keys->shape[1]), tp_arg_dtype("U", positions ? TP_I64 : dtype_of(keys)),
                  NAMED(POSITIONS, positions), NAMED(B, tile)));
    tp_array *cuts = tp_select(tp_reshape(ends, 3, (int64_t[]){-1, 3, tiles}), 2, -1);
    return (dealt){tp_reshape(items, 2, keys->shape), cuts};
}

static dealt deal_about(tp_array *keys, int64_t k) {
    int64_t step = keys->shape[1] / SAMPLES | 1;
    tp_array *samples = tp_eval(keys) ? NULL : tp_slice(keys, 1, 0, INT64_MAX, step);
    if (!(samples = tp_sort(samples, 1, false))) return (dealt){0};
    tp_array *low = tp_select(samples, 1, max64(k / step - MARGIN, 0));
    tp_array *high = tp_select(samples, 1, min64(k / step + MARGIN, samples->shape[1] - 1));
    return deal(keys, low, high, false);
}

static tp_array *select_on_cpu(tp_array *keys, int count, const int64_t *ranks) {
    dealt d = keys->shape[1] >= LONG_ROW
                  ? deal_about(keys, ranks[0])
                  : (dealt){tp_copy(keys),
                            tp_empty(device_of(keys), TP_I64, 2, (int64_t[]){keys->shape[0], 0})};
    for (int i = 0; i < count; i++)
        if (LAUNCH(select, NULL, TENSOR(flattened(d.rows)), TENSOR(d.cuts),
                   NAMED(n, keys->shape[1]), NAMED(start, i ? ranks[i - 1] + 1 : 0),
                   NAMED(rank, ranks[i])))
            return NULL;
    return d.rows;
}

// For one row. It waits to learn the sizes of the classes.
static tp_array *select_on_gpu(tp_array *keys, int64_t k) {
    dealt d = deal_about(keys, k);
    int64_t ends[4] = {0}, own = 0;
    if (!d.rows || tp_to_host(d.cuts, ends + 1, 3 * sizeof *ends)) return NULL;
    while (own < 2 && ends[own + 1] <= k) own++;
    tp_array *part = tp_slice(d.rows, 1, ends[own], ends[own + 1], 1);
    return tp_assign(part, tp_sort(part, 1, false)) ? NULL : d.rows;
}

static bool selection_pays(const tp_array *rows, int count) {
    if (rows->paired || rows->shape[1] <= SHORT_ROW || !count || count > MOST_RANKS) return false;
    if (is_cpu(device_of(rows))) return true;
    return count == 1 && rows->shape[0] == 1 && rows->shape[1] >= GPU_LONG_ROW &&
           !active_recorder();
}

static tp_array *select_keys(tp_array *keys, int count, const int64_t *ranks) {
    if (!keys) return NULL;
    if (!selection_pays(keys, count)) return tp_sort(keys, 1, false);
    if (is_cpu(device_of(keys))) return select_on_cpu(keys, count, ranks);
    return select_on_gpu(keys, ranks[0]);
}

static tp_array *partition_rows(tp_array *rows, int count, const int64_t *ranks) {
    if (!selection_pays(rows, count)) return tp_sort(rows, 1, false);
    return values_of(select_keys(keys_of(rows, false, false), count, ranks), dtype_of(rows), false);
}

// Once the wanted key is known, it is both bounds.
static tp_array *positions_of_rows(tp_array *rows, int count, const int64_t *ranks) {
    if (rows->paired || rows->shape[1] <= SHORT_ROW || count != 1)
        return tp_argsort(rows, 1, false);
    tp_array *keys = keys_of(rows, false, true);
    tp_array *wanted = tp_eval(keys) ? NULL : tp_select(select_keys(keys, 1, ranks), 1, ranks[0]);
    return deal(keys, wanted, wanted, true).rows;
}

// Gives the different ranks in ascending order, counted from 0. If they are more than MOST_RANKS,
// it gives only one more than that.
static tp_status order_ranks(const char *name, int64_t size, int *count, const int64_t *given,
                             int64_t *ranks) {
    if (*count < 0 || (*count && !given)) return FAIL(TP_ERROR_VALUE, "%s: kth is NULL", name);
    int found = 0;
    for (int i = 0; i < *count; i++) {
        if (given[i] < -size || given[i] >= size)
            return FAIL(TP_ERROR_VALUE,
                        "%s: kth, %" PRId64 ", is out of bounds for an axis of size %" PRId64, name,
                        given[i], size);
        int64_t rank = given[i] < 0 ? given[i] + size : given[i];
        int at = 0;
        while (at < found && ranks[at] < rank) at++;
        if (found > MOST_RANKS || (at < found && ranks[at] == rank)) continue;
        memmove(ranks + at + 1, ranks + at, sizeof *ranks * (size_t)(found++ - at));
        ranks[at] = rank;
    }
    *count = found;
    return TP_OK;
}

static tp_array *partition(const char *name, tp_array *x, int count, const int64_t *kth, int axis,
                           bool positions) {
    if (!x || normalise_axis(name, &axis, x->rank)) return failure_null();
    if (!x->size) return positions ? tp_argsort(x, axis, false) : tp_copy(x);
    int64_t ranks[MOST_RANKS + 1];
    if (order_ranks(name, x->shape[axis], &count, kth, ranks)) return NULL;
    if (is_taped(x)) return (positions ? tp_argsort : tp_sort)(x, axis, false);
    tp_array *moved = move_axis(x, axis, -1);
    tp_array *rows = tp_reshape(moved, 2, (int64_t[]){-1, x->shape[axis]});
    if (!rows) return NULL;
    tp_array *result = (positions ? positions_of_rows : partition_rows)(rows, count, ranks);
    return tp_ascontiguousarray(move_axis(tp_reshape(result, moved->rank, moved->shape), -1, axis));
}

tp_array *tp_partition(tp_array *x, int count, const int64_t *kth, int axis) {
    RETURN_SCOPED(partition("partition", x, count, kth, axis, false));
}

tp_array *tp_argpartition(tp_array *x, int count, const int64_t *kth, int axis) {
    RETURN_SCOPED(partition("argpartition", x, count, kth, axis, true));
}
