// What the files on quantised weights share.
#ifndef TP_OPS_NN_QUANTIZED_H
#define TP_OPS_NN_QUANTIZED_H

#include "ops/nn/nn.h"

enum { WORD_BITS = 32 };

// Fails, naming the operation, unless the parts are there and agree with each other.
tp_status check_quantized(const char *name, const tp_quantized *q);
// As tp_dequantize, for one that has been checked. The rows keep their padding, to whole groups.
tp_array *padded_weights(const tp_quantized *q, tp_dtype dtype);
// Whether kernels can take its codes as words, of which a power of two make a group.
bool suits_kernels(const tp_quantized *q);
// x, or else a copy, that is row-major and starts on a multiple of 16 bytes.
tp_array *in_aligned_rows(tp_array *x);
// x, with its last axis padded to whole groups.
tp_array *in_whole_groups(tp_array *x, int64_t group, tp_pad_mode mode);

#endif
