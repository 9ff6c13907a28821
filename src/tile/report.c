#include "tile/report.h"

#include "tile/ir.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct reported {
    tp_dtype dtype;
    ir_shape shape;
} reported;

// Reads what follows a SITE_VALUE, and moves past it.
static reported read_value(const char **at) {
    const char *letters = *at + 1;
    reported v = {(tp_dtype)(letters[0] - SITE_ZERO), {.rank = (uint8_t)(letters[1] - SITE_ZERO)}};
    for (int axis = 0; axis < v.shape.rank; axis++)
        v.shape.bits[axis] = (uint8_t)(letters[2 + axis] - SITE_ZERO);
    *at = letters + 2 + v.shape.rank;
    return v;
}

static const char *skip_text(const char *at) {
    return at + strcspn(at, (const char[]){SITE_VALUE, SITE_END, 0});
}

size_t record_length(const char *site) {
    size_t length = 1;
    for (const char *at = skip_text(site); *at == SITE_VALUE; at = skip_text(at)) {
        reported v = read_value(&at);
        length += (size_t)(1 + (dtype_bytes(v.dtype) == 8)) << shape_bits(v.shape);
    }
    return length;
}

// With the fewest digits that give the same bits again.
static void describe_float(text *out, tp_dtype dtype, uint64_t bits) {
    enum { MOST_DIGITS = 17 };
    uint64_t wide = cast_bits(TP_F64, dtype, bits);
    double real, rounded;
    memcpy(&real, &wide, sizeof real);
    if (!isfinite(real)) {
        text_add(out, "%s%s", real < 0 ? "-" : "", isnan(real) ? "nan" : "inf");
        return;
    }
    size_t start = out->length;
    int digits = 0;
    do {
        text_add_double(out, real, ++digits);
        rounded = parse_double(out->chars + start, NULL);
        out->length = start;
    } while (digits < MOST_DIGITS && bits_of_double(dtype, rounded) != bits);
    bool is_whole = rounded == floor(rounded) && fabs(rounded) < 1e16;
    text_add_double(out, rounded, is_whole ? MOST_DIGITS : digits);
    if (is_whole) text_add(out, ".0");
}

static void describe_element(text *out, tp_dtype dtype, const uint32_t **words) {
    uint64_t bits = *(*words)++;
    if (dtype_bytes(dtype) == 8) bits |= (uint64_t) * (*words)++ << 32;
    if (dtype == TP_BOOL)
        text_add(out, "%s", bits ? "True" : "False");
    else if (is_float(dtype))
        describe_float(out, dtype, bits);
    else if (is_signed(dtype))
        text_add(out, "%" PRId64, (int64_t)cast_bits(TP_I64, dtype, bits));
    else
        text_add(out, "%" PRIu64, bits);
}

static void describe_from(text *out, const reported *v, int axis, const uint32_t **words) {
    if (axis == v->shape.rank) {
        describe_element(out, v->dtype, words);
        return;
    }
    for (int i = 0; i < 1 << v->shape.bits[axis]; i++) {
        text_add(out, "%s", i ? ", " : "[");
        describe_from(out, v, axis + 1, words);
    }
    text_add(out, "]");
}

void describe_record(text *out, const char *site, const uint32_t *record) {
    const uint32_t *words = record + 1;
    for (const char *at = site + 1;;) {
        const char *end = skip_text(at);
        text_append(out, at, (size_t)(end - at));
        at = end;
        if (*at != SITE_VALUE) return;
        reported v = read_value(&at);
        describe_from(out, &v, 0, &words);
    }
}
