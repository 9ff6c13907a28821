#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local saved_error last;

const char *tp_last_error(void) { return last.message; }
tp_status tp_last_status(void) { return last.status; }
bool tp_last_error_is_axis(void) { return last.is_axis; }

void set_error(tp_status status, const char *format, ...) {
    int reason = errno;
    char message[ERROR_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    memcpy(last.message, message, strlen(message) + 1);
    last.status = status;
    last.is_axis = false;
    errno = reason;
}

tp_status blame_axis(void) {
    last.is_axis = true;
    return TP_ERROR_INDEX;
}

tp_status recorded_error(void) {
    if (last.status == TP_OK) set_error(TP_ERROR_VALUE, "a required argument is NULL");
    return last.status;
}

void error_save(saved_error *saved) { *saved = last; }
void error_restore(const saved_error *saved) { last = *saved; }

static void *checked(void *memory, size_t size) {
    return memory
               ? memory
               : FAIL_NULL(TP_ERROR_MEMORY, "out of host memory: cannot allocate %zu bytes", size);
}

void *allocate(size_t size) { return checked(malloc(size ? size : 1), size); }
void *allocate_zeroed(size_t size) { return checked(calloc(1, size ? size : 1), size); }
void *reallocate(void *old, size_t size) { return checked(realloc(old, size ? size : 1), size); }
char *duplicate(const char *string) { return checked(strdup(string), strlen(string) + 1); }
