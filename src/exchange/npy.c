// Reading and writing NumPy's .npy files, a piece at a time.
#include "base/files.h"
#include "exchange/npy_header.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE = 16 << 20, LONGEST_HEADER = 1 << 20 };

static tp_status system_error(void) { return FAIL(TP_ERROR_FILE, "%s", strerror(errno)); }

static size_t piece_at(size_t done, size_t size) {
    return size - done < PIECE ? size - done : PIECE;
}

// Adds the file's name to the error, and keeps errno for the caller.
static tp_status in_file(tp_status status, const char *action, const char *path) {
    return status ? FAIL(status, "cannot %s %s: %s", action, path, tp_last_error()) : TP_OK;
}

// ---- Loading ----

static tp_status take(int file, void *bytes, size_t size) {
    if (read_exactly(file, bytes, size)) return TP_OK;
    return errno ? system_error() : FAIL(TP_ERROR_VALUE, "it is cut short, or is not a .npy file");
}

static tp_status read_header(int file, npy_header *h) {
    unsigned char start[8], length[4] = {0};
    TRY(take(file, start, sizeof start));
    if (!memcmp(start, "PK", 2))
        return FAIL(TP_ERROR_VALUE, "it is a zip archive, such as a .npz, and not a .npy file");
    if (memcmp(start, "\x93NUMPY", 6) != 0) return FAIL(TP_ERROR_VALUE, "it is not a .npy file");
    if (start[6] < 1 || start[6] > 3)
        return FAIL(TP_ERROR_VALUE, "it has version %d of the .npy format; 1 to 3 are known",
                    start[6]);
    TRY(take(file, length, start[6] == 1 ? 2 : 4));
    size_t size =
        length[0] | (size_t)length[1] << 8 | (size_t)length[2] << 16 | (size_t)length[3] << 24;
    if (size > LONGEST_HEADER)
        return FAIL(TP_ERROR_VALUE, "its header is damaged: it claims %zu bytes", size);
    char *dictionary = allocate_zeroed(size + 1);
    tp_status status = dictionary ? take(file, dictionary, size) : failure();
    if (!status) status = parse_npy_header(dictionary, h);
    free(dictionary);
    return status;
}

static tp_status check_length(int file, const npy_header *h) {
    struct stat facts;
    if (fstat(file, &facts) || !S_ISREG(facts.st_mode)) return TP_OK;
    size_t needed = bytes_in(h->dtype, h->rank, h->shape),
           left = (size_t)(facts.st_size - lseek(file, 0, SEEK_CUR));
    if (left >= needed) return TP_OK;
    return FAIL(TP_ERROR_VALUE,
                "it is cut short: the shape %s needs %zu bytes of data, but it has %zu",
                describe_shape(h->rank, h->shape).chars, needed, left);
}

static void make_native(const npy_header *h, unsigned char *bytes, size_t size) {
    size_t element = tp_dtype_size(real_of_dtype(h->dtype));
    for (size_t i = 0; h->dtype == TP_BOOL && i < size; i++) bytes[i] = bytes[i] != 0;
    for (size_t at = 0; h->big_endian && at < size; at += element) {
        for (size_t low = at, high = at + element - 1; low < high; low++, high--) {
            unsigned char first = bytes[low];
            bytes[low] = bytes[high];
            bytes[high] = first;
        }
    }
}

static tp_status read_data(int file, const npy_header *h, tp_buffer *buffer) {
    unsigned char *piece = allocate(piece_at(0, buffer->size));
    tp_status status = piece ? TP_OK : failure();
    for (size_t done = 0; done < buffer->size && !status; done += PIECE) {
        size_t size = piece_at(done, buffer->size);
        status = take(file, piece, size);
        if (status) break;
        make_native(h, piece, size);
        status = upload(buffer, done, piece, size);
    }
    free(piece);
    return status;
}

// A file in Fortran's order is the transpose of a row-major array, and is returned as that view.
static tp_array *read_array(tp_device *device, int file) {
    npy_header h = {0};
    if (read_header(file, &h) || check_length(file, &h)) return NULL;
    int64_t shape[TP_MAX_RANK];
    int axes[TP_MAX_RANK];
    for (int i = 0; i < h.rank; i++)
        shape[i] = h.shape[axes[i] = h.fortran_order ? h.rank - 1 - i : i];
    tp_array *x = tp_empty(device, h.dtype, h.rank, shape);
    return x && !read_data(file, &h, x->storage->buffer) ? tp_permute_dims(x, h.rank, axes) : NULL;
}

tp_array *tp_load(tp_device *device, const char *path) {
    if (!device || !path) return failure_null();
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) system_error();
    tp_scope scope = tp_scope_open();
    tp_array *x = file < 0 ? NULL : read_array(device, file);
    int reason = errno;
    if (file >= 0) close(file);
    x = scope_return(scope, x);
    if (!x) in_file(failure(), "load", path);
    errno = reason;
    return x;
}

// ---- Saving ----

// A file's header, and the array that follows it, which is row-major and has been computed.
typedef struct contents {
    char header[NPY_WRITTEN_HEADER];
    size_t header_size, data_size;
    const tp_array *x;
} contents;

static tp_status write_header(int file, const contents *c) {
    return write_exactly(file, c->header, c->header_size) ? TP_OK : system_error();
}

static tp_status write_data(int file, const contents *c) {
    size_t start = (size_t)c->x->offset * tp_dtype_size(dtype_of(c->x));
    char *piece = allocate(piece_at(0, c->data_size));
    tp_status status = piece ? TP_OK : failure();
    for (size_t done = 0; done < c->data_size && !status; done += PIECE) {
        size_t size = piece_at(done, c->data_size);
        status = tp_buffer_read(c->x->storage->buffer, start + done, piece, size);
        if (!status && !write_exactly(file, piece, size)) status = system_error();
    }
    free(piece);
    return status;
}

static tp_status write_contents(int file, const contents *c) {
    TRY(write_header(file, c));
    return write_data(file, c);
}

static tp_status flush(int file) { return fsync(file) && errno != EINVAL ? system_error() : TP_OK; }

// A file that cannot grow is left as it was.
static tp_status grow(int file, off_t old_size, off_t size) {
    static const char zeros[1 << 16];
    bool grown = lseek(file, old_size, SEEK_SET) >= 0;
    for (off_t at = old_size; at < size && grown; at += (off_t)sizeof zeros)
        grown = write_exactly(file, zeros, (size_t)min64(size - at, sizeof zeros));
    if (grown) return TP_OK;
    int reason = errno;
    if (!ftruncate(file, old_size)) errno = reason;
    return system_error();
}

// The header is blank until the end, so that a mixture of old and new data never loads.
static tp_status overwrite(int file, off_t old_size, const contents *c) {
    static const char blank[NPY_WRITTEN_HEADER];
    off_t size = (off_t)(c->header_size + c->data_size);
    TRY(grow(file, old_size, size));
    if (lseek(file, 0, SEEK_SET) || !write_exactly(file, blank, c->header_size))
        return system_error();
    TRY(write_data(file, c));
    if (ftruncate(file, size) || lseek(file, 0, SEEK_SET)) return system_error();
    TRY(write_header(file, c));
    return flush(file);
}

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
    if (facts.st_nlink != 1) return overwrite(old, facts.st_size, c);
    replacement r;
    if (replacement_begin(&r, path, 0600)) {
        if (replacement_inherit(&r, old)) return fill(&r, path, c);
        replacement_end(&r, path, false);
    } else if (errno != EACCES && errno != EPERM && errno != EROFS) {
        return system_error();
    }
    return overwrite(old, facts.st_size, c);
}

static tp_status save(const char *path, const tp_array *x) {
    contents c = {.x = x, .data_size = bytes_in(dtype_of(x), x->rank, x->shape)};
    TRY(format_npy_header(x, c.header, &c.header_size));
    char target[PATH_MAX];
    if (!follow_links(path, target)) return system_error();
    int old = open(path, O_WRONLY | O_CLOEXEC);
    if (old < 0) {
        replacement r;
        if (errno != ENOENT || !replacement_begin(&r, target, 0666)) return system_error();
        return fill(&r, target, &c);
    }
    tp_status status = save_over(old, target, &c);
    int reason = errno;
    close(old);
    errno = reason;
    return status;
}

tp_status tp_save(const char *path, tp_array *x) {
    if (!path || !x) return failure();
    tp_scope scope = tp_scope_open();
    x = tp_ascontiguousarray(x);
    tp_status status = make_sure(x);
    if (!status) status = in_file(save(path, x), "save", path);
    int reason = errno;
    tp_scope_close(scope);
    errno = reason;
    return status;
}
