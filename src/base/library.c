#include "base/library.h"

#include "base/settings.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Calls `visit` on each match of `pattern` in `folder`, until one gives a library.
typedef void *visitor(const char *path, const library_search *search);

static void *each_match(const char *folder, size_t length, const char *pattern, visitor *visit,
                        const library_search *search) {
    char path[2 * PATH_MAX];
    if (length + strlen(pattern) >= PATH_MAX) return NULL;
    size_t at = 0;
    for (size_t i = 0; i < length; i++) {
        if (strchr("*?[\\", folder[i])) path[at++] = '\\';
        path[at++] = folder[i];
    }
    snprintf(path + at, sizeof path - at, "/%s", pattern);
    glob_t found = {0};
    void *library = NULL;
    if (glob(path, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !library; i++)
            library = visit(found.gl_pathv[i], search);
    globfree(&found);
    return library;
}

static size_t folder_length(const char *path) { return (size_t)(strrchr(path, '/') - path); }

static void *load_companion(const char *path, const library_search *search) {
    (void)search;
    dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return NULL;
}

static void *load_file(const char *path, const library_search *search) {
    if (search->companion)
        each_match(path, folder_length(path), search->companion, load_companion, search);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static void *search_folder(const char *folder, const library_search *search) {
    void *library = NULL;
    for (const char *const *name = search->names; *name && !library; name++)
        library = each_match(folder, strlen(folder), *name, load_file, search);
    return library;
}

static void *search_packages_in(const char *root, size_t length, const library_search *search) {
    void *library = NULL;
    for (const char *const *package = search->packages; *package && !library; package++)
        library = each_match(root, length, *package, search_folder, search);
    return library;
}

static void *search_site(const char *root, const library_search *search) {
    return search_packages_in(root, strlen(root), search);
}

static void *search_packages(const library_search *search) {
    void *library = NULL;
    for (const char *root = settings()->package_dirs; root && *root && !library;) {
        size_t length = strcspn(root, ":");
        if (root[0] == '/') library = search_packages_in(root, length, search);
        root += length + (root[length] == ':');
    }
    // The command that pip installs sits in an environment's bin folder, and has no Python to ask.
    Dl_info self;
    if (!library && dladdr(settings(), &self) && self.dli_fname) {
        char path[PATH_MAX];
        const char *file = strchr(self.dli_fname, '/') ? self.dli_fname : "/proc/self/exe";
        if (realpath(file, path))
            library = each_match(path, folder_length(path), "../lib/python3*/site-packages",
                                 search_site, search);
    }
    return library;
}

static void *search_system(const library_search *search, int flags) {
    void *library = NULL;
    for (const char *const *name = search->names; *name && !library; name++)
        if (!strchr(*name, '*')) library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL | flags);
    return library;
}

void *library_open(const library_search *search) {
    void *library = search_system(search, RTLD_NOLOAD);
    if (!library && search->packages) library = search_packages(search);
    if (!library) library = search_system(search, 0);
    for (const char *const *folder = search->folders; folder && *folder && !library; folder++)
        library = search_folder(*folder, search);
    return library;
}

bool library_bind(void *library, const char *name, void *slot) {
    void *address = dlsym(library, name);
    memcpy(slot, &address, sizeof address);
    return address != NULL;
}
