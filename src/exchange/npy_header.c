#include "exchange/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *const codes[DTYPE_COUNT] = {
    [TP_BOOL] = "b1", [TP_I8] = "i1",  [TP_I16] = "i2", [TP_I32] = "i4",  [TP_I64] = "i8",
    [TP_U8] = "u1",   [TP_U16] = "u2", [TP_U32] = "u4", [TP_U64] = "u8",  [TP_F16] = "f2",
    [TP_F32] = "f4",  [TP_F64] = "f8", [TP_C64] = "c8", [TP_C128] = "c16"};

static tp_status damaged(void) { return FAIL(TP_ERROR_VALUE, "its header is damaged"); }

static void skip_spaces(const char **at) { *at += strspn(*at, " \t\r\n"); }

static bool accept(const char **at, const char *word) {
    skip_spaces(at);
    if (strncmp(*at, word, strlen(word)) != 0) return false;
    *at += strlen(word);
    return true;
}

static bool read_string(const char **at, char *string, size_t size) {
    const char *end = accept(at, "'") || accept(at, "\"") ? strchr(*at, (*at)[-1]) : NULL;
    if (!end) return false;
    snprintf(string, size, "%.*s", (int)min64(end - *at, (int64_t)size), *at);
    *at = end + 1;
    return true;
}

static tp_status read_type(const char **at, npy_header *h) {
    static const char *const kinds[] = {"ccomplex numbers", "OPython objects", "Utext",
                                        "Sbyte strings",    "Mdates",          "mtime spans",
                                        "Vraw bytes"};
    char type[32];
    if (accept(at, "["))
        return FAIL(TP_ERROR_TYPE, "it holds structured records, which tinplate has no type for");
    if (!read_string(at, type, sizeof type) || !type[0]) return damaged();
    const char *code = type + (strchr("<>|=", type[0]) != NULL), *kind = "numbers";
    h->big_endian = type[0] == '>';
    for (h->dtype = TP_BOOL; is_array_dtype(h->dtype); h->dtype++)
        if (codes[h->dtype] && !strcmp(code, codes[h->dtype])) return TP_OK;
    for (int i = 0; i < COUNT(kinds); i++)
        if (kinds[i][0] == code[0]) kind = kinds[i] + 1;
    return FAIL(TP_ERROR_TYPE, "it holds %s ('%s'), which tinplate has no type for", kind, type);
}

static tp_status read_shape(const char **at, npy_header *h) {
    if (!accept(at, "(")) return damaged();
    for (h->rank = 0; !accept(at, ")"); h->rank++) {
        if (h->rank == TP_MAX_RANK)
            return FAIL(TP_ERROR_VALUE, "it has more than %d axes", TP_MAX_RANK);
        size_t digits = strspn(*at, "0123456789");
        if (!digits || digits > 18) return damaged();
        for (h->shape[h->rank] = 0; digits--; ++*at)
            h->shape[h->rank] = 10 * h->shape[h->rank] + (**at - '0');
        accept(at, "L"); // as Python 2 wrote them
        if (!accept(at, ",") && **at != ')') return damaged();
    }
    return TP_OK;
}

static tp_status read_order(const char **at, npy_header *h) {
    h->fortran_order = accept(at, "True");
    return h->fortran_order || accept(at, "False") ? TP_OK : damaged();
}

tp_status parse_npy_header(const char *at, npy_header *h) {
    static const struct {
        const char *key;
        tp_status (*read)(const char **, npy_header *);
    } fields[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
    if (!accept(&at, "{")) return damaged();
    unsigned seen = 0;
    while (!accept(&at, "}")) {
        char key[32];
        if (!read_string(&at, key, sizeof key) || !accept(&at, ":")) return damaged();
        int i = 0;
        while (i < COUNT(fields) && strcmp(key, fields[i].key) != 0) i++;
        if (i == COUNT(fields)) return damaged();
        TRY(fields[i].read(&at, h));
        seen |= 1u << i;
        if (!accept(&at, ",") && *at != '}') return damaged();
    }
    return seen == 7 ? check_shape(h->dtype, h->rank, h->shape) : damaged();
}

tp_status format_npy_header(const tp_array *x, char start[NPY_WRITTEN_HEADER], size_t *length) {
    enum { PREFIX = 10 };
    tp_dtype dtype = dtype_of(x);
    if (!codes[dtype])
        return FAIL(TP_ERROR_TYPE, "a .npy file cannot hold %s; cast the array to f32 first",
                    tp_dtype_name(dtype));
    char *at = start + PREFIX;
    at += snprintf(at, 64, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   dtype_bytes(dtype) == 1 ? '|' : '<', codes[dtype]);
    for (int axis = 0; axis < x->rank; axis++)
        at += snprintf(at, 24, "%s%" PRId64, axis ? ", " : "", x->shape[axis]);
    at += snprintf(at, 8, "%s), }", x->rank == 1 ? "," : "");
    *length = round_up((size_t)(at - start) + 1, 64);
    memset(at, ' ', *length - (size_t)(at - start));
    start[*length - 1] = '\n';
    const unsigned char prefix[PREFIX] = {0x93,
                                          'N',
                                          'U',
                                          'M',
                                          'P',
                                          'Y',
                                          1,
                                          0,
                                          (*length - PREFIX) & 255,
                                          (*length - PREFIX) >> 8 & 255};
    memcpy(start, prefix, PREFIX);
    return TP_OK;
}
