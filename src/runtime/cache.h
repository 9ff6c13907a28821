// Compiling, with a cache on disk.
#ifndef TP_RUNTIME_CACHE_H
#define TP_RUNTIME_CACHE_H

#include "runtime/runtime.h"

// The caller frees the result's bytes. Any trouble with the cache is a miss.
tp_status compile_cached(tp_device *device, const kernel_source *source, compiled *result);
// A number that was measured on a device, kept in the same cache. It is -1 if there is none.
int64_t recall_number(const tp_device *device, const void *key, size_t size);
void remember_number(const tp_device *device, const void *key, size_t size, int64_t number);
// Loads the code in what a compiler gave.
tp_status load_compiled(tp_device *device, compiled code, loadable kernel, void **function);

#endif
