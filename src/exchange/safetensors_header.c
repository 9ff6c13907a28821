#include "exchange/safetensors_header.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char METADATA[] = "__metadata__";

static const char *const types[DTYPE_COUNT] = {
    [TP_BOOL] = "BOOL", [TP_I8] = "I8",   [TP_I16] = "I16",        [TP_I32] = "I32",
    [TP_I64] = "I64",   [TP_U8] = "U8",   [TP_U16] = "U16",        [TP_U32] = "U32",
    [TP_U64] = "U64",   [TP_F16] = "F16", [TP_BF16] = "BF16",      [TP_F32] = "F32",
    [TP_F64] = "F64",   [TP_C64] = "C64", [TP_F8E4M3] = "F8_E4M3", [TP_F8E5M2] = "F8_E5M2"};

#define REFUSE(a, status, ...) (set_error(status, __VA_ARGS__), arena_escape(a))

static tensor_entry *new_entry(arena *a, safetensors_header *h, const char *name) {
    if (table_get(&h->by_name, name))
        REFUSE(a, TP_ERROR_VALUE, "two tensors have the name '%s'", name);
    tensor_entry *t = ARENA_NEW(a, tensor_entry, 1);
    t->name = name;
    table_set(a, &h->by_name, name, t);
    *ARENA_PUSH(a, tensor_entry *, h->tensors, h->tensor_count) = t;
    return t;
}

void add_metadata(arena *a, safetensors_header *h, const char *key, const char *value) {
    if (table_get(&h->metadata, key))
        REFUSE(a, TP_ERROR_VALUE, "the metadata has the key '%s' twice", key);
    table_set(a, &h->metadata, key, (void *)value);
    *ARENA_PUSH(a, const char *, h->keys, h->key_count) = key;
}

// ---- Reading ----

static void read_metadata(json *j, safetensors_header *h) {
    if (json_accept(j, "null")) return;
    for (int i = 0; json_has_item(j, "{}", i); i++) {
        const char *key = json_key(j);
        add_metadata(j->arena, h, key, json_string(j));
    }
}

static int64_t *read_sizes(json *j, int *count) {
    int64_t *sizes = ARENA_NEW(j->arena, int64_t, 0);
    for (*count = 0; json_has_item(j, "[]", *count);)
        *ARENA_PUSH(j->arena, int64_t, sizes, *count) = json_size(j);
    return sizes;
}

// A tensor of a type that we lack is let by, so that the file's others can be loaded.
static void check_size(arena *a, tensor_entry *t) {
    for (tp_dtype dtype = TP_BOOL; is_array_dtype(dtype); dtype++)
        if (types[dtype] && !strcmp(t->type, types[dtype])) t->dtype = dtype;
    if (!t->dtype) return;
    if (check_shape(t->dtype, t->rank, t->shape))
        REFUSE(a, TP_ERROR_VALUE, "tensor '%s': %s", t->name, tp_last_error());
    int64_t needed = (int64_t)bytes_in(t->dtype, t->rank, t->shape);
    if (needed != t->end - t->begin)
        REFUSE(a, TP_ERROR_VALUE,
               "its header is damaged: tensor '%s', %s of shape %s, needs %" PRId64
               " bytes, but is given %" PRId64,
               t->name, t->type, describe_shape(t->rank, t->shape).chars, needed,
               t->end - t->begin);
}

static void read_tensor(json *j, tensor_entry *t) {
    const int64_t *offsets = NULL;
    int count = 0;
    for (int i = 0; json_has_item(j, "{}", i); i++) {
        const char *key = json_key(j);
        if (!strcmp(key, "dtype"))
            t->type = json_string(j);
        else if (!strcmp(key, "shape"))
            t->shape = read_sizes(j, &t->rank);
        else if (!strcmp(key, "data_offsets"))
            offsets = read_sizes(j, &count);
        else
            json_skip_value(j);
    }
    if (!t->type || !t->shape || !offsets || count != 2 || offsets[0] > offsets[1])
        REFUSE(j->arena, TP_ERROR_VALUE,
               "its header is damaged: tensor '%s' needs a dtype, a shape, and two data_offsets "
               "in order",
               t->name);
    t->begin = offsets[0];
    t->end = offsets[1];
    check_size(j->arena, t);
}

static int by_place(const void *first, const void *second) {
    const tensor_entry *a = first, *b = second;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static void check_places(arena *a, safetensors_header *h) {
    tensor_entry *sorted = ARENA_NEW(a, tensor_entry, h->tensor_count);
    for (int i = 0; i < h->tensor_count; i++) sorted[i] = *h->tensors[i];
    if (h->tensor_count) qsort(sorted, (size_t)h->tensor_count, sizeof *sorted, by_place);
    for (int i = 0; i < h->tensor_count; i++) {
        if (sorted[i].begin != h->data_size)
            REFUSE(a, TP_ERROR_VALUE, "its header is damaged: tensor '%s' %s", sorted[i].name,
                   sorted[i].begin < h->data_size ? "overlaps another" : "comes after a gap");
        h->data_size = sorted[i].end;
    }
}

void parse_safetensors_header(json *j, safetensors_header *h) {
    for (int i = 0; json_has_item(j, "{}", i); i++) {
        const char *name = json_key(j);
        if (!strcmp(name, METADATA))
            read_metadata(j, h);
        else
            read_tensor(j, new_entry(j->arena, h, name));
    }
    json_end(j);
    check_places(j->arena, h);
}

// ---- Writing ----

void add_tensor(arena *a, safetensors_header *h, const char *name, const tp_array *x) {
    tp_dtype dtype = dtype_of(x);
    if (!strcmp(name, METADATA))
        REFUSE(a, TP_ERROR_VALUE, "the format keeps the name '%s' for itself", name);
    if (!types[dtype])
        REFUSE(a, TP_ERROR_TYPE, "safetensors has no type for %s, which '%s' holds",
               tp_dtype_name(dtype), name);
    *new_entry(a, h, name) = (tensor_entry){name, types[dtype], dtype, x->rank, .shape = x->shape};
}

static void format_metadata(text *out, const safetensors_header *h) {
    text_add(out, "\"%s\":{", METADATA);
    for (int i = 0; i < h->key_count; i++) {
        if (i) text_add(out, ",");
        json_add_string(out, h->keys[i]);
        text_add(out, ":");
        json_add_string(out, table_get(&h->metadata, h->keys[i]));
    }
    text_add(out, "}");
}

static void format_tensor(text *out, const tensor_entry *t) {
    json_add_string(out, t->name);
    text_add(out, ":{\"dtype\":\"%s\",\"shape\":[", t->type);
    for (int axis = 0; axis < t->rank; axis++)
        text_add(out, "%s%" PRId64, axis ? "," : "", t->shape[axis]);
    text_add(out, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", t->begin, t->end);
}

text format_safetensors_header(arena *a, const safetensors_header *h) {
    text out = {.arena = a};
    text_add(&out, "%*s{", LENGTH_BYTES, "");
    if (h->key_count) format_metadata(&out, h);
    for (int i = 0; i < h->tensor_count; i++) {
        if (i || h->key_count) text_add(&out, ",");
        format_tensor(&out, h->tensors[i]);
    }
    text_add(&out, "}");
    while (out.length % 8) text_add(&out, " "); // so that the data is aligned
    size_t length = out.length - LENGTH_BYTES;
    if (length > LONGEST_SAFETENSORS_HEADER)
        REFUSE(a, TP_ERROR_VALUE, "its header would take %zu bytes, and the format allows %d",
               length, LONGEST_SAFETENSORS_HEADER);
    for (int i = 0; i < LENGTH_BYTES; i++) out.chars[i] = (char)(length >> 8 * i);
    return out;
}
