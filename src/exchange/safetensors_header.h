// A safetensors file is 8 bytes that give its header's length, the header, and the data. The header
// is JSON, which gives each tensor's type, shape and place in the data:
//
//     {"__metadata__": {"format": "pt"},
//      "w": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}}
//
// The tensors must cover the data exactly. All is little-endian and row-major.
#ifndef TP_EXCHANGE_SAFETENSORS_HEADER_H
#define TP_EXCHANGE_SAFETENSORS_HEADER_H

#include "base/table.h"
#include "exchange/json.h"
#include "ops/ops.h"

enum { LENGTH_BYTES = 8, LONGEST_SAFETENSORS_HEADER = 100000000 };

typedef struct tensor_entry {
    const char *name, *type;
    tp_dtype dtype; // TP_NO_DTYPE if tinplate lacks the type
    int rank;
    const int64_t *shape;
    int64_t begin, end;
} tensor_entry;

// A zeroed one is empty. Its lists are in the order of the JSON.
typedef struct safetensors_header {
    tensor_entry **tensors;
    const char **keys; // of the metadata
    int tensor_count, key_count;
    table by_name, metadata;
    int64_t data_size;
} safetensors_header;

// These are for a job of the arena's, which a mistake ends. An error does not name the file.
void parse_safetensors_header(json *j, safetensors_header *h);
// The strings and the shape are not copied. The caller then sets the tensor's place.
void add_tensor(arena *a, safetensors_header *h, const char *name, const tp_array *x);
void add_metadata(arena *a, safetensors_header *h, const char *key, const char *value);
// The whole start of a file.
text format_safetensors_header(arena *a, const safetensors_header *h);

#endif
