// The functions of special.h, a row each.
#include "rows.h"

#define OVER(n, keeps) \
    &(tp_reduce_options) { .axes = a.at[n].axes, .count = a.at[n].count, .keepdims = (keeps) }

// The sign is wanted if there is a place for it.
static tp_status tp_signed_logsumexp(tp_array *x, tp_array *weights, tp_array **result,
                                     tp_array **sign, const tp_reduce_options *options) {
    *result = tp_logsumexp(x, weights, sign, options);
    return *result ? TP_OK : failure();
}

// clang-format off
#define FUNCTIONS(ROW)                                                                             \
    ROW(signed_logsumexp, SEVERAL, "aoSpp", X(0), X(1), OUT(0), OUT_IF(4, 1), OVER(2, LONG(3)))    \
    ROW(softmax, MAPPED, "aS", X(0), OVER(1, true))                                                \
    ROW(log_softmax, MAPPED, "aS", X(0), OVER(1, true))
// clang-format on

#define DEFINE_UNARY(name) DEFINE(name, MAPPED, "o", X(0))
#define DEFINE_BINARY(name) DEFINE(name, MAPPED, "oo", X(0), X(1))
TP_UNARY_SPECIALS(DEFINE_UNARY)
TP_BINARY_SPECIALS(DEFINE_BINARY)
FUNCTIONS(DEFINE)

// clang-format off
PyMethodDef special_functions[] = {
    TP_UNARY_SPECIALS(PLAIN) TP_BINARY_SPECIALS(PLAIN) FUNCTIONS(LISTED) {NULL, NULL, 0, NULL}};
// clang-format on
