// Attention's rules, and the launches that run them.
//
// Their arrays have the tokens before the heads, which is how a network's products make and take
// them: q is [..., queries, heads, d], and k is [..., keys, shared heads, d]. The leading axes have
// been broadcast.
#ifndef TP_OPS_NN_ATTENTION_H
#define TP_OPS_NN_ATTENTION_H

#include "ops/nn/nn.h"

typedef struct attending {
    double scale;
    int64_t causal;
} attending;

// The forward rule's inputs are the first five. The mask is [..., heads, queries, keys] and the
// length [...], and either may be NULL. The backward rule has the rest too.
enum {
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    LENGTH,
    SLOPES,     // the result's cotangent
    LOG_TOTALS, // each query's log-sum-exp, [..., heads, queries]
    OFFSETS,    // in that shape, the sum of the result times its cotangent
    BACKWARD_INPUTS,
    FORWARD_INPUTS = SLOPES
};

// The outputs are the result and the log-sum-exps.
tp_status launch_attention(const operation *op);
// The outputs are the gradients of the first three inputs.
tp_status launch_attention_backward(const operation *op);

tp_status pull_back_attention(const operation *op, tp_array *const *cotangents, uint32_t wanted,
                              tp_array **results);

#endif
