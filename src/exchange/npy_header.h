// The header of a .npy file: a Python dictionary of the type, the order and the shape.
#ifndef TP_EXCHANGE_NPY_HEADER_H
#define TP_EXCHANGE_NPY_HEADER_H

#include "ops/ops.h"

enum { NPY_WRITTEN_HEADER = 1024 };

typedef struct npy_header {
    tp_dtype dtype;
    bool big_endian, fortran_order;
    int rank;
    int64_t shape[TP_MAX_RANK];
} npy_header;

// The dictionary ends in a NUL. An error does not name the file.
tp_status parse_npy_header(const char *dictionary, npy_header *h);
// Writes the whole start of a file for x, and gives its length.
tp_status format_npy_header(const tp_array *x, char start[NPY_WRITTEN_HEADER], size_t *length);

#endif
