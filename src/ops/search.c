// Finding elements: by a mask, in a sorted vector, and as sets.
#include "ops/call/library.h"
#include "ops/ops.h"

#include <math.h>

enum { TILE_BITS = 11, SMALL_SET = 16 };

tp_array *compress(tp_array *mask, tp_array *vector) {
    if (!mask) return NULL;
    int64_t kept = 0, tile = 1 << tile_bits_on(device_of(mask), TILE_BITS);
    tp_array *ends =
        tp_cumulative_sum(RESULT_OF(count_true, TENSOR(mask), NAMED(B, tile)), 0, NULL);
    if (mask->size && tp_item_int(tp_select(ends, 0, -1), &kept)) return NULL;
    return RESULT_OF(compress, TENSOR(mask), TENSOR(vector ? vector : ends), TENSOR(ends),
                     NAMED(kept, kept), NAMED(POSITIONS, !vector), NAMED(B, tile));
}

static tp_array *nonzero(tp_array *x) {
    if (!x) return failure_null();
    if (!x->rank) return FAIL_NULL(TP_ERROR_VALUE, "nonzero: the array has no axes");
    tp_array *flat = compress(flattened(as_dtype(x, TP_BOOL)), NULL), *rows[TP_MAX_RANK];
    if (x->rank == 1) return tp_expand_dims(flat, 0);
    for (int axis = x->rank - 1; axis > 0; axis--) {
        rows[axis] = tp_remainder(flat, tp_int(x->shape[axis]));
        flat = tp_floor_divide(flat, tp_int(x->shape[axis]));
    }
    rows[0] = flat;
    return tp_stack(x->rank, rows, 0);
}

tp_array *tp_nonzero(tp_array *x) { RETURN_SCOPED(nonzero(x)); }

static double rounded_to(tp_dtype dtype, double number) {
    uint64_t bits = cast_bits(dtype, TP_F64, bits_of_double(TP_F64, number));
    bits = cast_bits(TP_F64, dtype, bits);
    memcpy(&number, &bits, sizeof number);
    return number;
}

// A value is taken to the vector's own type. If that moves it, the direction decides on which side
// of its new equals it belongs.
static tp_array *search_as_own_type(tp_array *sorted, tp_array *values, bool after) {
    tp_array *cast = tp_astype(values, dtype_of(sorted));
    tp_array *goes_after = after ? tp_logical_not(tp_greater(cast, values)) : tp_less(cast, values);
    tp_array *places = tp_where(goes_after, tp_searchsorted(sorted, cast, true),
                                tp_searchsorted(sorted, cast, false));
    if (is_float(dtype_of(sorted))) return places;
    return tp_where(tp_isnan(values), tp_int(sorted->size), places);
}

static tp_array *searchsorted(tp_array *sorted, tp_array *values, bool after) {
    if (!sorted || check_on("searchsorted", device_of(sorted), values)) return failure_null();
    if (sorted->rank != 1)
        return FAIL_NULL(TP_ERROR_VALUE, "searchsorted needs a vector, not the shape %s",
                         shape_text_of(sorted).chars);
    tp_device *device = device_of(sorted);
    tp_dtype dtype = common_dtype(2, (tp_array *[]){sorted, values});
    if (values->weak && !weak_fits(values, dtype)) dtype = promote(dtype, dtype_of(values));
    if (is_complex(dtype))
        return FAIL_NULL(TP_ERROR_TYPE, "searchsorted does not take complex numbers");
    if (values->weak && is_float(dtype_of(sorted))) { // as search_as_own_type, but on the host
        double number = weak_value(values), rounded = rounded_to(dtype, number);
        if (rounded < number || rounded > number) after = rounded < number;
    } else if (dtype == TP_F64 && lacks_f64(device) && values->weak) {
        double whole = after ? floor(weak_value(values)) : ceil(weak_value(values));
        if (fabs(whole) < 0x1p63) return searchsorted(sorted, tp_int((int64_t)whole), after);
    } else if (dtype == TP_F64 && lacks_f64(device) &&
               (is_float(dtype_of(sorted)) || is_float(dtype_of(values)))) {
        return search_as_own_type(sorted, values, after);
    }
    dtype = default_on(device, dtype);
    tp_array *places =
        RESULT_OF(search, TENSOR(as_dtype(sorted, dtype)),
                  TENSOR(flattened(as_dtype_on(device, values, dtype))), NAMED(after, after));
    return tp_reshape(places, values->rank, values->shape);
}

tp_array *tp_searchsorted(tp_array *sorted, tp_array *values, bool after) {
    RETURN_SCOPED(searchsorted(sorted, values, after));
}

static tp_array *isin(tp_array *x, tp_array *set) {
    if (!x || !set) return failure_null();
    if (set->weak) return tp_equal(x, set);
    set = flattened(set);
    if (x->weak) return tp_any(tp_equal(x, set), NULL);
    if (!set) return NULL;
    if (set->size <= SMALL_SET || x->paired || set->paired) {
        tp_array *pairs = tp_equal(tp_expand_dims(flattened(x), 1), set);
        return tp_reshape(tp_any(pairs, TP_AXIS(1)), x->rank, x->shape);
    }
    // An element that the cast changes is not in the set, and then fails the comparison.
    set = tp_sort(set, 0, false);
    if (!set) return NULL;
    tp_array *places = tp_searchsorted(set, flattened(as_dtype(x, dtype_of(set))), false);
    tp_array *nearest = take_within(set, tp_minimum(places, tp_int(set->size - 1)), 0);
    return tp_equal(tp_reshape(nearest, x->rank, x->shape), x);
}

tp_array *tp_isin(tp_array *x, tp_array *set) { RETURN_SCOPED(isin(x, set)); }

// ---- Unique values ----

enum { VALUES, INDICES, INVERSE, COUNTS, RESULTS };

// Whether each element of a sorted vector starts a run of equal ones.
static tp_array *run_starts(tp_array *sorted, bool equal_nan) {
    tp_array *later = tp_slice(sorted, 0, 1, INT64_MAX, 1),
             *earlier = tp_slice(sorted, 0, 0, -1, 1);
    tp_array *differs = tp_not_equal(later, earlier);
    if (equal_nan)
        differs =
            tp_where(tp_logical_and(tp_isnan(later), tp_isnan(earlier)), tp_bool(false), differs);
    return tp_pad(differs, (int64_t[]){tp_array_size(sorted) > 0}, (int64_t[]){0}, TP_PAD_CONSTANT,
                  tp_bool(true));
}

static tp_array *inverse_of(const tp_array *x, tp_array *order, tp_array *starts) {
    tp_array *inverse = tp_empty(device_of(x), TP_I64, 1, &x->size);
    tp_array *runs = tp_subtract(tp_cumulative_sum(starts, 0, NULL), tp_int(1));
    return scatter(inverse, order, runs, SET_DISTINCT) ? NULL
                                                       : tp_reshape(inverse, x->rank, x->shape);
}

static void find_unique(tp_array *x, const tp_unique_options *o, tp_array **results) {
    tp_array *flat = flattened(x);
    bool ordered = o->indices || o->inverse;
    tp_array *order = ordered ? tp_argsort(flat, 0, false) : NULL;
    tp_array *sorted = ordered ? take_within(flat, order, 0) : tp_sort(flat, 0, false);
    if (tp_eval(sorted)) return;
    tp_array *starts = run_starts(sorted, o->equal_nan), *firsts = compress(starts, NULL);
    results[VALUES] = take_within(sorted, firsts, 0);
    if (o->indices) results[INDICES] = take_within(order, firsts, 0);
    if (o->inverse) results[INVERSE] = inverse_of(x, order, starts);
    if (o->counts)
        results[COUNTS] = tp_diff(
            tp_pad(firsts, (int64_t[]){0}, (int64_t[]){1}, TP_PAD_CONSTANT, tp_int(x->size)), 0, 1);
}

tp_array *tp_unique(tp_array *x, const tp_unique_options *options) {
    const tp_unique_options o = options ? *options : (tp_unique_options){0};
    tp_array *values, *results[RESULTS] = {0},
                      **places[] = {&values, o.indices, o.inverse, o.counts};
    tp_scope scope = tp_scope_open();
    if (x) find_unique(x, &o, results);
    bool found = true;
    for (int i = 0; i < RESULTS; i++) found &= !places[i] || results[i];
    for (int i = 0; i < RESULTS; i++) results[i] = found ? tp_retain(results[i]) : NULL;
    tp_scope_close(scope);
    for (int i = 0; i < RESULTS; i++)
        if (places[i]) found &= (*places[i] = scope_adopt(results[i])) != NULL;
    return found ? values : failure_null();
}
