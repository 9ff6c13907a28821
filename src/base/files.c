#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Some systems refuse a single transfer of 2 GiB or more.
static size_t piece(size_t size) { return size < (1u << 30) ? size : (1u << 30); }

static bool transfer(int file, char *bytes, size_t size, bool writing) {
    while (size) {
        ssize_t done = writing ? write(file, bytes, piece(size)) : read(file, bytes, piece(size));
        if (done < 0 && errno == EINTR) continue;
        if (done == 0) errno = 0;
        if (done <= 0) return false;
        bytes += done;
        size -= (size_t)done;
    }
    return true;
}

bool read_exactly(int file, void *bytes, size_t size) { return transfer(file, bytes, size, false); }

bool write_exactly(int file, const void *bytes, size_t size) {
    return transfer(file, (char *)bytes, size, true);
}

char *read_file(const char *path, size_t *size) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return NULL;
    struct stat facts;
    char *bytes = NULL;
    if (fstat(file, &facts) == 0 && S_ISREG(facts.st_mode)) {
        *size = (size_t)facts.st_size;
        bytes = malloc(*size + 1);
    }
    if (bytes && read_exactly(file, bytes, *size)) {
        bytes[*size] = 0;
    } else {
        free(bytes);
        bytes = NULL;
    }
    close(file);
    return bytes;
}

bool replacement_begin(replacement *r, const char *path, int mode) {
    static atomic_uint serial;
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash - path + 1) : 0;
    do {
        if (snprintf(r->temporary, PATH_MAX, "%.*s.tinplate-%ld-%u.tmp", folder, path,
                     (long)getpid(), serial++) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return false;
        }
        r->file = open(r->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (r->file < 0 && errno == EEXIST);
    return r->file >= 0;
}

bool replacement_end(replacement *r, const char *path, bool keep) {
    int reason = errno;
    bool closed = close(r->file) == 0;
    if (keep && closed && rename(r->temporary, path) == 0) return true;
    if (keep) reason = errno;
    unlink(r->temporary);
    errno = reason;
    return false;
}
