#include "base/files.h"

#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <copyfile.h>
#else
#include <sys/xattr.h>
#endif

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

// ---- Replacing a file ----
// Where the file system allows it, the new file has no name until it is whole, so a process that is
// killed leaves nothing. Otherwise, and just before a rename, it has one of a folder's numbered
// hidden names. Its writer holds a lock on it, so the next writer removes any that has no lock.

enum { CLEARED_NAMES = 16 };

unsigned host_tag(void) {
    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    return (unsigned)hash_bytes(host, strlen(host), 0);
}

static bool hidden_name(char name[PATH_MAX], const char *path, int number) {
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash - path + 1) : 0;
    errno = ENAMETOOLONG;
    return snprintf(name, PATH_MAX, "%.*s.tinplate-%08x-%d.tmp", folder, path, host_tag(), number) <
           PATH_MAX;
}

static bool has_name(int file, const char *name) {
    struct stat opened, named;
    return !fstat(file, &opened) && !lstat(name, &named) && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

bool is_abandoned(int file, const char *name) {
    return !flock(file, LOCK_EX | LOCK_NB) && has_name(file, name);
}

static void remove_abandoned(const char *path) {
    char name[PATH_MAX];
    for (int number = 0; number < CLEARED_NAMES && hidden_name(name, path, number); number++) {
        int file = open(name, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
        if (file < 0) continue;
        if (is_abandoned(file, name)) unlink(name);
        close(file);
    }
}

// Where the file system has no locks, nobody can take the file for an abandoned one either.
static bool lock(int file) { return !flock(file, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK; }

bool mark_in_use(int file, const char *name) { return lock(file) && has_name(file, name); }

static bool open_hidden(replacement *r, const char *path, int mode) {
    remove_abandoned(path);
    for (int number = 0; hidden_name(r->temporary, path, number); number++) {
        r->file = open(r->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (r->file < 0 && errno != EEXIST) return false;
        if (r->file < 0) continue;
        if (mark_in_use(r->file, r->temporary)) return true;
        close(r->file); // another writer has removed it before it had its lock
    }
    return false;
}

typedef struct proc_name {
    char chars[32];
} proc_name;

static proc_name name_in_proc(int file) {
    proc_name name;
    snprintf(name.chars, sizeof name.chars, "/proc/self/fd/%d", file);
    return name;
}

static bool open_nameless(UNUSED replacement *r, UNUSED const char *path, UNUSED int mode) {
#ifdef O_TMPFILE
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s", path) >= (int)sizeof folder) return false;
    r->file = open(dirname(folder), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (r->file < 0) return false;
    if (!access(name_in_proc(r->file).chars, F_OK) && lock(r->file)) return true;
    close(r->file);
#endif
    return false;
}

bool replacement_begin(replacement *r, const char *path, int mode) {
    r->temporary[0] = 0;
    return open_nameless(r, path, mode) || open_hidden(r, path, mode);
}

static bool link_as(int file, const char *name) {
    return !linkat(AT_FDCWD, name_in_proc(file).chars, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

static bool link_hidden(replacement *r, const char *path) {
    remove_abandoned(path);
    for (int number = 0; hidden_name(r->temporary, path, number); number++) {
        if (link_as(r->file, r->temporary)) return true;
        if (errno != EEXIST) break;
    }
    r->temporary[0] = 0;
    return false;
}

static bool publish(replacement *r, const char *path) {
    // Closing reports a network's late errors. A duplicate is closed, so that the lock stays.
    if (close(dup(r->file))) return false;
    if (!r->temporary[0]) {
        if (link_as(r->file, path)) return true;
        if (errno != EEXIST || !link_hidden(r, path)) return false;
    }
    return !rename(r->temporary, path);
}

bool replacement_end(replacement *r, const char *path, bool keep) {
    bool published = keep && publish(r, path);
    int reason = errno;
    if (!published && r->temporary[0]) unlink(r->temporary);
    close(r->file);
    errno = reason;
    return published;
}

// ---- What a replacement keeps of the old file ----

bool follow_links(const char *path, char target[PATH_MAX]) {
    enum { MOST_LINKS = 40 };
    char link[PATH_MAX];
    size_t folder = 0;
    for (int count = 0; count <= MOST_LINKS; count++) {
        errno = ENAMETOOLONG;
        if (folder + strlen(path) >= PATH_MAX) return false;
        memcpy(target + folder, path, strlen(path) + 1);
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0) return true;
        link[length] = 0;
        const char *slash = strrchr(target, '/');
        folder = slash && link[0] != '/' ? (size_t)(slash - target + 1) : 0;
        path = link;
    }
    errno = ELOOP;
    return false;
}

// Access control lists are among them. Those that only the system may set are left to it.
static bool copy_attributes(int from, int to) {
#ifdef __APPLE__
    fcopyfile(from, to, NULL, COPYFILE_ACL | COPYFILE_XATTR);
#else
    if (flistxattr(from, NULL, 0) <= 0) return true;
    char *names = malloc((size_t)XATTR_LIST_MAX + XATTR_SIZE_MAX);
    if (!names) return false;
    ssize_t length = flistxattr(from, names, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        char *value = names + XATTR_LIST_MAX;
        ssize_t size = fgetxattr(from, names + at, value, XATTR_SIZE_MAX);
        if (size >= 0) fsetxattr(to, names + at, value, (size_t)size, 0);
    }
    free(names);
#endif
    return true;
}

bool replacement_inherit(const replacement *r, int old) {
    struct stat facts, own;
    if (fstat(old, &facts) || fstat(r->file, &own) || own.st_dev != facts.st_dev) return false;
    bool same_owner = own.st_uid == facts.st_uid && own.st_gid == facts.st_gid;
    if (!same_owner && fchown(r->file, facts.st_uid, facts.st_gid)) return false;
    if (!copy_attributes(old, r->file)) return false;
    fchmod(r->file, facts.st_mode & 0777);
    return true;
}
