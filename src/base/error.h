// The calling thread's error. Whoever finds a fault describes it; callers pass the status up.
#ifndef TP_BASE_ERROR_H
#define TP_BASE_ERROR_H

#include "base/common.h"

enum { ERROR_SIZE = 4096 };

// Records an error. The arguments may include tp_last_error().
void set_error(tp_status status, const char *format, ...) PRINTF_LIKE(2, 3);

// The same, as an expression that is the status, or NULL.
#define FAIL(status, ...) (set_error(status, __VA_ARGS__), (status))
#define FAIL_NULL(status, ...) (set_error(status, __VA_ARGS__), NULL)

// Marks the TP_ERROR_INDEX that has just been recorded as an axis's, and returns that status.
tp_status blame_axis(void);

// The status of a failure that has been recorded. If none has, a user passed NULL for a handle.
tp_status recorded_error(void);
static inline tp_status failure(void) {
    tp_status status = recorded_error();
    return status ? status : TP_ERROR_VALUE;
}
static inline void *failure_null(void) {
    recorded_error();
    return NULL;
}

#define TRY(call)                  \
    do {                           \
        tp_status tried_ = (call); \
        if (tried_) return tried_; \
    } while (0)

// Lets work whose failure is harmless run without replacing the error that a user will read.
typedef struct saved_error {
    tp_status status;
    bool is_axis;
    char message[ERROR_SIZE];
} saved_error;
void error_save(saved_error *saved);
void error_restore(const saved_error *saved);

// malloc, calloc, realloc and strdup, which record an error when they return NULL.
void *allocate(size_t size);
void *allocate_zeroed(size_t size);
void *reallocate(void *old, size_t size);
char *duplicate(const char *string);

#endif
