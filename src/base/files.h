// Whole-file input and output. These set errno and record no error: the caller knows what the
// file is for.
#ifndef TP_BASE_FILES_H
#define TP_BASE_FILES_H

#include "base/common.h"

#include <limits.h>

// Return false on an error. A file that ends too soon is one, with errno set to 0.
bool read_exactly(int file, void *bytes, size_t size);
bool write_exactly(int file, const void *bytes, size_t size);

// A regular file's bytes and a NUL, for the caller to free; or NULL.
char *read_file(const char *path, size_t *size);

// Where a chain of symbolic links ends. No file need be there.
bool follow_links(const char *path, char target[PATH_MAX]);

// A temporary file or folder is locked while it is in use, so one with no lock was left by a
// process that was killed. Marking fails if another process has just taken it for such a one.
bool mark_in_use(int file, const char *name);
bool is_abandoned(int file, const char *name);
// For their names: a network's file system may not share locks among hosts.
unsigned host_tag(void);

// A new file beside `path`, which takes its place only once it is whole.
typedef struct replacement {
    int file;
    char temporary[PATH_MAX]; // its name, or empty while it has none
} replacement;

bool replacement_begin(replacement *r, const char *path, int mode);
// Gives it the owner, permissions and attributes of an open file. It fails if it cannot stand in
// for that one, which is another user's, or is mounted there.
bool replacement_inherit(const replacement *r, int old);
// Publishes the file if `keep`, or else removes it. Says whether it was published.
bool replacement_end(replacement *r, const char *path, bool keep);

#endif
