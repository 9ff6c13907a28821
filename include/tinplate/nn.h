// The functions that neural networks are made of. Each has a gradient, and runs on every device.
//
// Floats keep their type, and 16-bit floats are computed and added up in f32. Integers give the
// device's default float. special.h has tp_softmax and tp_log_softmax.
#ifndef TINPLATE_NN_H
#define TINPLATE_NN_H

#include <tinplate/compute.h>

TP_BEGIN_C

// ---- Images ----
// An image is [n, *space, c], with one to three axes of space. An option has an entry for each.

#define TP_MAX_SPACE_AXES 3

typedef struct tp_conv_options {
    int64_t stride[TP_MAX_SPACE_AXES];   // default: 1
    int64_t padding[TP_MAX_SPACE_AXES];  // zeros, at both ends
    int64_t dilation[TP_MAX_SPACE_AXES]; // the step between taps; default: 1
    int64_t groups;                      // of channels, which do not mix; default: 1
    uint64_t reserved[4];
} tp_conv_options;

// Slides `taps`, of shape [*size, c / groups, out], over an image. They are not flipped.
TP_API tp_array *tp_conv(tp_array *x, tp_array *taps, const tp_conv_options *options);

typedef struct tp_pool_options {
    int64_t stride[TP_MAX_SPACE_AXES];  // default: the window's size
    int64_t padding[TP_MAX_SPACE_AXES]; // at both ends, and less than the size
    uint64_t reserved[4];
} tp_pool_options;

// The greatest, and the mean, of each window. Padding never wins, and counts as zeros in a mean.
// `size` has an entry for each axis of space.
TP_API tp_array *tp_max_pool(tp_array *x, const int64_t *size, const tp_pool_options *options);
TP_API tp_array *tp_avg_pool(tp_array *x, const int64_t *size, const tp_pool_options *options);

// ---- Sequences ----

typedef struct tp_attention_options {
    bool causal;      // the last query sees the last key in use, and each earlier one a key less
    tp_array *mask;   // tp_given(array) that broadcasts to the scores, [..., heads, queries, keys].
                      // Bools say which are seen, and floats are added
    tp_array *length; // tp_given(integers) that broadcast to [...]: how many keys are in use
    double scale;     // of the scores; default: 1 / sqrt(d)
    uint64_t reserved[4];
} tp_attention_options;

// softmax(scale * q k') v, for arrays of shape [..., heads, tokens, d]. If k and v have fewer
// heads, each serves a run of q's. A query that sees no key gives zeros. The scores are never
// stored.
TP_API tp_array *tp_attention(tp_array *q, tp_array *k, tp_array *v,
                              const tp_attention_options *options);

typedef struct tp_rope_options {
    tp_array *positions; // tp_given(array): the first token's, at rank 0, or else each token's
    double base;         // default: 10,000
    bool interleaved;    // a pair is two neighbours, rather than elements i and i + d / 2
    uint64_t reserved[4];
} tp_rope_options;

// Rotary positions, for x of shape [..., tokens, d]. Pair i turns by position / base^(2 i / d).
TP_API tp_array *tp_rope(tp_array *x, const tp_rope_options *options);

// The k greatest along an axis, in descending order, and their positions. Of equals the first comes
// first. Each pointer receives a new reference.
TP_API tp_status tp_top_k(tp_array *x, int64_t k, int axis, tp_array **values, tp_array **indices);

// ---- Along the last axis ----

typedef struct tp_norm_options {
    tp_array *weight, *bias; // tp_given(array) that broadcasts to x, to multiply by and to add
    uint64_t reserved[4];
} tp_norm_options;

// (x - mean(x)) / sqrt(var(x) + epsilon), and x / sqrt(mean(x^2) + epsilon). The result has x's
// type.
TP_API tp_array *tp_layer_norm(tp_array *x, double epsilon, const tp_norm_options *options);
TP_API tp_array *tp_rms_norm(tp_array *x, double epsilon, const tp_norm_options *options);

typedef enum tp_loss_reduction {
    TP_LOSS_MEAN, // of the rows that are not left out
    TP_LOSS_SUM,
    TP_LOSS_EACH,
} tp_loss_reduction;

// -log(softmax(logits)) at each row's label, as at least f32. Labels are integers, of which a
// negative one leaves its row out; or they are each class's chance, in the shape of the logits.
// It waits for the device, to check integer labels.
TP_API tp_array *tp_cross_entropy(tp_array *logits, tp_array *labels, tp_loss_reduction reduction);

// ---- Quantised weights ----

// Weights of shape [..., columns], each of which is `offset + code * scale`. Each group of
// neighbours in a row has its own scale and offset. A row is padded to whole groups.
typedef struct tp_quantized {
    tp_array *codes;            // u8, [..., groups * group * bits / 8]. The first of a byte's two
                                // codes is in its low bits
    tp_array *scales, *offsets; // [..., groups], both of the weights' type
    int64_t columns, group;
    int bits; // of a code: 4 or 8
    uint64_t reserved[4];
} tp_quantized;

// Rounds each weight to the nearest of 2^bits values, evenly spaced from the least in its group to
// the greatest. A group that has an infinity or a NaN gives NaNs. The defaults are 4 bits and
// groups of 64. Each of q's three arrays receives a new reference.
TP_API tp_status tp_quantize(tp_array *w, int bits, int64_t group, tp_quantized *q);
// The weights as floats; by default, of their own type.
TP_API tp_array *tp_dequantize(const tp_quantized *q, tp_dtype dtype);
// x times the weights' transpose: [..., k] and [n, k] give [..., n]. Further axes of the weights
// are a batch, as in tp_matmul. For a few rows of x, the weights are never stored as floats.
TP_API tp_array *tp_quantized_matmul(tp_array *x, const tp_quantized *q);

// ---- Activations ----

TP_API tp_array *tp_relu(tp_array *x);
TP_API tp_array *tp_sigmoid(tp_array *x);
TP_API tp_array *tp_silu(tp_array *x);
// x times the chance that a standard normal value is below it; and that chance's usual fit by tanh.
TP_API tp_array *tp_gelu(tp_array *x);
TP_API tp_array *tp_gelu_tanh(tp_array *x);

TP_END_C

#endif
