// Reductions of arrays.
#include "array/graph.h"

#include <string.h>

typedef struct reduction {
    const char *name;
    node_kind kind;
    function fn;
    tp_dtype work, dtype;
} reduction;

static tp_status find_axes(const char *name, const tp_array *x, const tp_reduce_options *o,
                           uint32_t *mask) {
    *mask = o && o->axes ? 0 : UINT32_MAX;
    for (int i = 0; o && o->axes && i < o->count; i++) {
        int axis = o->axes[i];
        TRY(normalise_axis(name, &axis, x->rank));
        if (*mask >> axis & 1) return FAIL(TP_ERROR_VALUE, "%s: axis %d is repeated", name, axis);
        *mask |= 1u << axis;
    }
    return TP_OK;
}

static tp_array *over_nothing(reduction r, tp_array *x, int kept, const int64_t *shape) {
    bool logical = !strcmp(r.name, "any") || !strcmp(r.name, "all");
    if (!logical && r.fn != FN_add && r.fn != FN_multiply)
        return FAIL_NULL(TP_ERROR_VALUE,
                         "%s: there is nothing to choose from along an empty axis of the shape %s",
                         r.name, shape_text_of(x).chars);
    bool one = r.fn == FN_multiply || r.fn == FN_minimum;
    return constant_array(device_of(x), r.dtype, kept, shape, cast_bits(r.dtype, TP_BOOL, one));
}

static tp_array *record(reduction r, tp_array *x, uint32_t mask) {
    tp_array moved = {.storage = x->storage, .offset = x->offset};
    int kept = 0;
    for (uint32_t reduced = 0; reduced < 2; reduced++) {
        kept = moved.rank;
        for (int axis = 0; axis < x->rank; axis++) {
            if ((mask >> axis & 1) != reduced) continue;
            moved.shape[moved.rank] = x->shape[axis];
            moved.strides[moved.rank++] = x->strides[axis];
        }
    }
    int64_t length = product(moved.rank - kept, moved.shape + kept);
    if (length == 0) return over_nothing(r, x, kept, moved.shape);
    if (length == 1 && r.kind == NODE_ARG_REDUCE)
        return tp_zeros(device_of(x), TP_I64, kept, moved.shape);
    if (length == 1) {
        moved.rank = kept;
        r.kind = NODE_MAP;
        r.fn = FN_positive;
    }
    return record_node(device_of(x), &(node_recipe){.kind = r.kind,
                                                    .fn = r.fn,
                                                    .work = r.work,
                                                    .dtype = r.dtype,
                                                    .count = 1,
                                                    .operands = {&moved},
                                                    .rank = moved.rank,
                                                    .kept = kept,
                                                    .shape = moved.shape});
}

static tp_array *reduce(reduction r, tp_array *x, const tp_reduce_options *options) {
    uint32_t mask;
    if (!x || find_axes(r.name, x, options, &mask)) return failure_null();
    if (!options || !options->keepdims) return record(r, x, mask);
    int64_t shape[TP_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) shape[axis] = mask >> axis & 1 ? 1 : x->shape[axis];
    tp_scope scope = tp_scope_open();
    return scope_return(scope, tp_reshape(record(r, x, mask), x->rank, shape));
}

static tp_array *accumulate(const char *name, function fn, tp_array *x,
                            const tp_reduce_options *options) {
    if (!x) return failure_null();
    tp_dtype own = dtype_of(x), dtype = is_float(own) ? own : is_unsigned(own) ? TP_U64 : TP_I64;
    if (options && options->dtype) dtype = options->dtype;
    if (check_shape(dtype, 0, NULL)) return NULL;
    reduction r = {name, NODE_REDUCE, fn, dtype_wide(dtype), dtype};
    if (dtype == TP_BOOL)
        r = (reduction){fn == FN_add ? "any" : "all", NODE_REDUCE,
                        fn == FN_add ? FN_maximum : FN_minimum, dtype, dtype};
    if (r.work == dtype || own == dtype) return reduce(r, x, options);
    tp_scope scope = tp_scope_open();
    return scope_return(scope, reduce(r, tp_astype(x, dtype), options));
}

tp_array *tp_sum(tp_array *x, const tp_reduce_options *options) {
    return accumulate("sum", FN_add, x, options);
}
tp_array *tp_prod(tp_array *x, const tp_reduce_options *options) {
    return accumulate("prod", FN_multiply, x, options);
}

tp_array *tp_mean(tp_array *x, const tp_reduce_options *options) {
    if (!x) return failure_null();
    tp_reduce_options wide = options ? *options : (tp_reduce_options){0};
    tp_dtype dtype = wide.dtype              ? wide.dtype
                     : is_float(dtype_of(x)) ? dtype_of(x)
                                             : default_on(device_of(x), TP_F64);
    wide.dtype = is_half(dtype) ? TP_F32 : dtype;
    tp_scope scope = tp_scope_open();
    tp_array *sum = accumulate("mean", FN_add, x, &wide);
    tp_array *mean = sum ? tp_divide(sum, tp_int(x->size / max64(sum->size, 1))) : NULL;
    return scope_return(scope, mean && dtype_of(mean) != dtype ? tp_astype(mean, dtype) : mean);
}

static tp_array *extreme(const char *name, node_kind kind, function fn, tp_array *x,
                         const tp_reduce_options *options) {
    tp_dtype own = tp_array_dtype(x);
    return reduce((reduction){name, kind, fn, is_half(own) ? TP_F32 : own,
                              kind == NODE_REDUCE ? own : TP_I64},
                  x, options);
}

tp_array *tp_max(tp_array *x, const tp_reduce_options *options) {
    return extreme("max", NODE_REDUCE, FN_maximum, x, options);
}
tp_array *tp_min(tp_array *x, const tp_reduce_options *options) {
    return extreme("min", NODE_REDUCE, FN_minimum, x, options);
}
tp_array *tp_argmax(tp_array *x, const tp_reduce_options *options) {
    return extreme("argmax", NODE_ARG_REDUCE, FN_maximum, x, options);
}
tp_array *tp_argmin(tp_array *x, const tp_reduce_options *options) {
    return extreme("argmin", NODE_ARG_REDUCE, FN_minimum, x, options);
}

tp_array *tp_any(tp_array *x, const tp_reduce_options *options) {
    return reduce((reduction){"any", NODE_REDUCE, FN_maximum, TP_BOOL, TP_BOOL}, x, options);
}

tp_array *tp_all(tp_array *x, const tp_reduce_options *options) {
    return reduce((reduction){"all", NODE_REDUCE, FN_minimum, TP_BOOL, TP_BOOL}, x, options);
}
