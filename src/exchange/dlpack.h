// For fronts: an array over a tensor that is only described, with no allocation of DLPack's.
#ifndef TP_EXCHANGE_DLPACK_H
#define TP_EXCHANGE_DLPACK_H

#include "exchange/dlpack_api.h"

#include <tinplate/array.h>

typedef struct loan_terms {
    bool is_read_only;
    bool has_stream; // as for tp_from_dlpack_on_stream
    void *stream;
    void (*finished)(void *context); // is called once the memory is let go, unless this fails
    void *context;
} loan_terms;

tp_array *borrow_tensor(const dl_tensor *t, const loan_terms *terms);

#endif
