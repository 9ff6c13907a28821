// Reading and writing NumPy's .npy files, a piece at a time.
#include "array/npy_header.h"
#include "base/files.h"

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

static tp_status write_array(int file, const tp_array *x) {
    char start[NPY_WRITTEN_HEADER];
    size_t length, element = tp_dtype_size(dtype_of(x)), size = (size_t)x->size * element;
    TRY(format_npy_header(x, start, &length));
    if (!write_exactly(file, start, length)) return system_error();
    char *piece = allocate(piece_at(0, size));
    tp_status status = piece ? TP_OK : failure();
    for (size_t done = 0; done < size && !status; done += PIECE) {
        status = tp_buffer_read(x->storage->buffer, (size_t)x->offset * element + done, piece,
                                piece_at(done, size));
        if (!status && !write_exactly(file, piece, piece_at(done, size))) status = system_error();
    }
    free(piece);
    return status;
}

// A pipe or a terminal cannot be replaced.
static tp_status write_in_place(const char *path, const tp_array *x) {
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0) return system_error();
    tp_status status = write_array(file, x);
    close(file);
    return status;
}

// The new file takes the old one's permissions, and a link is followed, not replaced.
static tp_status replace(const char *path, const tp_array *x) {
    struct stat old;
    char target[PATH_MAX];
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) return write_in_place(path, x);
    if (exists && (access(path, W_OK) || !realpath(path, target))) return system_error();
    if (exists) path = target;
    replacement r;
    if (!replacement_begin(&r, path, exists ? 0600 : 0666)) return system_error();
    tp_status status = write_array(r.file, x);
    if (!status && exists) fchmod(r.file, old.st_mode & 0777);
    if (!status && fsync(r.file) && errno != EINVAL) status = system_error();
    return replacement_end(&r, path, !status) ? TP_OK : status ? status : system_error();
}

tp_status tp_save(const char *path, tp_array *x) {
    if (!path || !x) return failure();
    tp_scope scope = tp_scope_open();
    x = tp_ascontiguousarray(x);
    tp_status status = make_sure(x);
    if (!status) status = in_file(replace(path, x), "save", path);
    int reason = errno;
    tp_scope_close(scope);
    errno = reason;
    return status;
}
