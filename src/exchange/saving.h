// Saving a file of any format, so that a failure leaves the old one whole.
#ifndef TP_EXCHANGE_SAVING_H
#define TP_EXCHANGE_SAVING_H

#include "base/error.h"

#define UNKNOWN_SIZE SIZE_MAX

// A file is a header, without which it does not load, and the data that follows it. If the data's
// size is unknown there is no header, and `write_data` writes the whole file.
typedef struct contents {
    const char *header;
    size_t header_size, data_size;
    tp_status (*write_data)(int file, void *context);
    void *context;
} contents;

// Replaces the file in one step. One with several hard links, or that only its owner may replace,
// is written in place instead, once it has the room. An error does not name the file.
tp_status save_file(const char *path, const contents *c);

// Records what errno says.
tp_status system_error(void);
// Adds the file's name to the error, if there is one, and keeps errno for the caller.
tp_status in_file(tp_status status, const char *action, const char *path);

#endif
