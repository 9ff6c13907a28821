#include "exchange/saving.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tp_status system_error(void) { return FAIL(TP_ERROR_FILE, "%s", strerror(errno)); }

tp_status in_file(tp_status status, const char *action, const char *path) {
    return status ? FAIL(status, "cannot %s %s: %s", action, path, tp_last_error()) : TP_OK;
}

static tp_status write_header(int file, const contents *c) {
    return write_exactly(file, c->header, c->header_size) ? TP_OK : system_error();
}

static tp_status write_contents(int file, const contents *c) {
    TRY(write_header(file, c));
    return c->write_data(file, c->context);
}

static tp_status flush(int file) { return fsync(file) && errno != EINVAL ? system_error() : TP_OK; }

// ---- In place ----

static bool write_zeros(int file, off_t from, off_t to) {
    static const char zeros[1 << 16];
    bool written = lseek(file, from, SEEK_SET) >= 0;
    for (off_t at = from; at < to && written; at += (off_t)sizeof zeros)
        written = write_exactly(file, zeros, (size_t)min64(to - at, sizeof zeros));
    return written;
}

// A file that cannot grow is left as it was.
static tp_status grow(int file, off_t old_size, off_t size) {
    if (write_zeros(file, old_size, size)) return TP_OK;
    int reason = errno;
    if (!ftruncate(file, old_size)) errno = reason;
    return system_error();
}

// The header is blank until the end, so that a mixture of old and new data never loads.
static tp_status overwrite(int file, off_t old_size, const contents *c) {
    off_t size = (off_t)(c->header_size + c->data_size);
    TRY(grow(file, old_size, size));
    if (!write_zeros(file, 0, (off_t)c->header_size)) return system_error();
    TRY(c->write_data(file, c->context));
    if (ftruncate(file, size) || lseek(file, 0, SEEK_SET)) return system_error();
    TRY(write_header(file, c));
    return flush(file);
}

static tp_status copy_rest(int file, void *draft) {
    char bytes[1 << 14];
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, draft));)
        if (!write_exactly(file, bytes, size)) return system_error();
    return ferror((FILE *)draft) ? system_error() : TP_OK;
}

// The draft's first bytes, which name its format, stand for a header.
static tp_status overwrite_from(FILE *draft, int file, off_t old_size) {
    char start[8];
    struct stat facts;
    if (fstat(fileno(draft), &facts) || fseek(draft, 0, SEEK_SET)) return system_error();
    size_t size = fread(start, 1, sizeof start, draft);
    return overwrite(file, old_size,
                     &(contents){start, size, (size_t)facts.st_size - size, copy_rest, draft});
}

// Contents of unknown size are drafted elsewhere first, to learn how much room they need.
static tp_status save_in_place(int file, off_t old_size, const contents *c) {
    if (c->data_size != UNKNOWN_SIZE) return overwrite(file, old_size, c);
    FILE *draft = tmpfile();
    if (!draft) return system_error();
    tp_status status = write_contents(fileno(draft), c);
    if (!status) status = overwrite_from(draft, file, old_size);
    int reason = errno;
    fclose(draft);
    errno = reason;
    return status;
}

// ---- By replacement ----

static tp_status fill(replacement *r, const char *path, const contents *c) {
    tp_status status = write_contents(r->file, c);
    if (!status) status = flush(r->file);
    if (!replacement_end(r, path, !status) && !status) return system_error();
    return status;
}

// A new file would not reach the old one's other names, and a closed folder allows none.
static tp_status save_over(int old, const char *path, const contents *c) {
    struct stat facts;
    if (fstat(old, &facts)) return system_error();
    if (!S_ISREG(facts.st_mode)) return write_contents(old, c);
    if (facts.st_nlink != 1) return save_in_place(old, facts.st_size, c);
    replacement r;
    if (replacement_begin(&r, path, 0600)) {
        if (replacement_inherit(&r, old)) return fill(&r, path, c);
        replacement_end(&r, path, false);
    } else if (errno != EACCES && errno != EPERM && errno != EROFS) {
        return system_error();
    }
    return save_in_place(old, facts.st_size, c);
}

tp_status save_file(const char *path, const contents *c) {
    char target[PATH_MAX];
    if (!follow_links(path, target)) return system_error();
    int old = open(path, O_WRONLY | O_CLOEXEC);
    if (old < 0) {
        replacement r;
        if (errno != ENOENT || !replacement_begin(&r, target, 0666)) return system_error();
        return fill(&r, target, c);
    }
    tp_status status = save_over(old, target, c);
    int reason = errno;
    close(old);
    errno = reason;
    return status;
}
