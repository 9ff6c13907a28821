// An array's values on the host: one element as a C number, and all of them as text.
#include "ops/ops.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// An element's real and imaginary parts. Each is in the low bytes of its word.
typedef struct element {
    tp_dtype dtype; // of a part
    uint64_t real, imaginary;
} element;

static element element_at(const char *bytes, tp_dtype dtype) {
    element e = {.dtype = real_of_dtype(dtype)};
    size_t size = tp_dtype_size(e.dtype);
    memcpy(&e.real, bytes, size);
    if (is_complex(dtype)) memcpy(&e.imaginary, bytes + size, size);
    if (dtype == TP_BOOL) e.real = e.real != 0;
    return e;
}

static double as_double(tp_dtype dtype, uint64_t bits) {
    double value;
    bits = cast_bits(TP_F64, dtype, bits);
    memcpy(&value, &bits, sizeof value);
    return value;
}

// ---- One element ----

// Reads x for a place of some type. No cast that loses the fraction or the imaginary part is made.
static tp_status read_item(tp_array *x, tp_dtype wanted, const void *place, element *e) {
    if (!x) return failure();
    if (!place) return FAIL(TP_ERROR_VALUE, "the place for the value is NULL");
    if (x->size != 1)
        return FAIL(TP_ERROR_VALUE, "only an array of one element is a number, not one of shape %s",
                    shape_text_of(x).chars);
    tp_dtype own = dtype_of(x);
    if (wanted != TP_BOOL && !is_integer(own) && !same_kind_cast(own, wanted))
        return FAIL(TP_ERROR_TYPE, "a value of type %s cannot be read as %s; cast it first",
                    tp_dtype_name(own), tp_dtype_name(wanted));
    TRY(note_escape(x));
    *e = (element){.dtype = own};
    bool is_known = false;
    if (!x->paired) TRY(learn_element(x, &e->real, &is_known));
    if (is_known) return TP_OK;
    char bytes[2 * sizeof(double)];
    TRY(tp_to_host(x, bytes, tp_dtype_size(own)));
    *e = element_at(bytes, own);
    return TP_OK;
}

static tp_status read_integer(tp_array *x, tp_dtype wanted, void *value) {
    element e;
    TRY(read_item(x, wanted, value, &e));
    uint64_t bits = cast_bits(wanted, e.dtype, e.real);
    if ((int64_t)bits < 0 && is_signed(e.dtype) != is_signed(wanted))
        return FAIL(TP_ERROR_OVERFLOW, "this value of type %s is out of bounds for %s",
                    tp_dtype_name(e.dtype), tp_dtype_name(wanted));
    memcpy(value, &bits, sizeof bits);
    return TP_OK;
}

tp_status tp_item_int(tp_array *x, int64_t *value) { return read_integer(x, TP_I64, value); }
tp_status tp_item_uint(tp_array *x, uint64_t *value) { return read_integer(x, TP_U64, value); }

static tp_status read_truth(tp_array *x, bool *value) {
    element e;
    TRY(read_item(x, TP_BOOL, value, &e));
    *value = as_double(e.dtype, e.real) != 0 || as_double(e.dtype, e.imaginary) != 0;
    return TP_OK;
}

tp_status tp_item_bool(tp_array *x, bool *value) {
    if (!is_differentiated(x)) return read_truth(x, value);
    tp_scope scope = tp_scope_open();
    return scope_finish(scope, read_truth(copy_without_gradient(x), value));
}

tp_status read_flag(tp_array *x, bool *value) {
    expect_reads(true);
    tp_status status = tp_item_bool(x, value);
    expect_reads(false);
    return status;
}

tp_status tp_item_float(tp_array *x, double *value) {
    element e;
    TRY(read_item(x, TP_F64, value, &e));
    *value = as_double(e.dtype, e.real);
    return TP_OK;
}

tp_status tp_item_complex(tp_array *x, double *real, double *imaginary) {
    element e;
    TRY(read_item(x, TP_C128, real ? imaginary : NULL, &e));
    *real = as_double(e.dtype, e.real);
    *imaginary = as_double(e.dtype, e.imaginary);
    return TP_OK;
}

// ---- Text ----

enum { MOST_SHOWN_WHOLE = 1000, EDGE = 3, MOST_DIGITS = 17 };

typedef struct printing {
    const tp_array *whole, *shown; // the second lacks the middle of each long axis
    const char *next;              // among the shown elements
    text out;
} printing;

// With the fewest digits that give the number back, but with no exponent for 100 or 1500.
static void add_float(text *out, tp_dtype dtype, uint64_t bits) {
    double value = as_double(dtype, bits);
    if (isnan(value)) {
        text_add(out, "nan");
        return;
    }
    int digits = 1;
    for (size_t start = out->length;; digits++) {
        text_add_double(out, value, digits);
        const char *written = out->chars + start;
        bool is_exact = bits_of_double(dtype, parse_double(written, NULL)) == bits;
        bool is_plain = !strchr(written, '+') || fabs(value) >= 1e16;
        if ((is_exact && is_plain) || digits == MOST_DIGITS) return;
        out->length = start;
    }
}

static void add_element(printing *p) {
    tp_dtype dtype = dtype_of(p->shown);
    element e = element_at(p->next, dtype);
    p->next += tp_dtype_size(dtype);
    if (dtype == TP_BOOL)
        text_add(&p->out, "%s", e.real ? "true" : "false");
    else if (is_signed(dtype))
        text_add(&p->out, "%" PRId64, (int64_t)cast_bits(TP_I64, dtype, e.real));
    else if (is_unsigned(dtype))
        text_add(&p->out, "%" PRIu64, e.real);
    else
        add_float(&p->out, e.dtype, e.real);
    if (!is_complex(dtype)) return;
    double imaginary = as_double(e.dtype, e.imaginary);
    if (isnan(imaginary) || !signbit(imaginary)) text_add(&p->out, "+");
    add_float(&p->out, e.dtype, e.imaginary);
    text_add(&p->out, "i");
}

static void add_separator(printing *p, int axis) {
    text_add(&p->out, ",");
    for (int later = axis + 1; later < p->shown->rank; later++) text_add(&p->out, "\n");
    text_add(&p->out, "%*s", axis == p->shown->rank - 1 ? 1 : axis + 1, "");
}

static void add_axis(printing *p, int axis) {
    if (axis == p->shown->rank) {
        add_element(p);
        return;
    }
    text_add(&p->out, "[");
    for (int64_t i = 0; p->shown->size && i < p->shown->shape[axis]; i++) {
        if (i) add_separator(p, axis);
        if (i == EDGE && p->shown->shape[axis] < p->whole->shape[axis]) {
            text_add(&p->out, "...");
            add_separator(p, axis);
        }
        add_axis(p, axis + 1);
    }
    text_add(&p->out, "]");
}

static void print_job(arena *a, void *context) {
    printing *p = context;
    p->out.arena = a;
    add_axis(p, 0);
}

static tp_array *edges_of(tp_array *x) {
    bool is_long = x->size > MOST_SHOWN_WHOLE;
    for (int axis = 0; is_long && x && axis < x->rank; axis++) {
        if (x->shape[axis] <= 2 * EDGE) continue;
        tp_array *ends[] = {tp_slice(x, axis, 0, EDGE, 1), tp_slice(x, axis, -EDGE, INT64_MAX, 1)};
        x = tp_concat(2, ends, axis);
    }
    return x;
}

static tp_text *text_of(const tp_array *whole, tp_array *shown) {
    size_t size = bytes_in(dtype_of(shown), shown->rank, shown->shape);
    char *elements = allocate(size);
    printing p = {.whole = whole, .shown = shown, .next = elements};
    arena a = {0};
    tp_text *result = NULL;
    if (elements && !tp_to_host(shown, elements, size) && !arena_run(&a, print_job, &p))
        result = text_handle(p.out.chars, p.out.length);
    arena_free(&a);
    free(elements);
    return result;
}

tp_text *tp_array_text(tp_array *x) {
    if (!x) return failure_null();
    tp_scope scope = tp_scope_open();
    tp_array *shown = edges_of(x);
    if (is_differentiated(shown)) shown = copy_without_gradient(shown);
    tp_text *result = shown ? text_of(x, shown) : NULL;
    tp_scope_close(scope);
    return result;
}
