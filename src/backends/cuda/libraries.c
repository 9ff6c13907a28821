#include "backends/cuda/libraries.h"

#include "base/settings.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>

// Takes a version from `oldest` to `newest`, which are at most one apart.
static void *open_version(const cuda_library *l, int oldest, int newest) {
    char files[2][32], home[PATH_MAX];
    snprintf(files[0], sizeof files[0], "lib%s.so.%d", l->name, newest);
    snprintf(files[1], sizeof files[1], "lib%s.so.%d", l->name, oldest);
    const char *root = environment("CUDA_HOME");
    if (!root) root = environment("CUDA_PATH");
    snprintf(home, sizeof home, "%s/lib64", root ? root : "/opt/cuda");
    const char *names[] = {files[0], oldest < newest ? files[1] : NULL, NULL};
    return library_open(
        &(library_search){.names = names,
                          .packages = (const char *[]){"nvidia/*/lib", NULL},
                          .folders = (const char *[]){home, "/usr/local/cuda/lib64", NULL},
                          .companion = l->companion});
}

static void *open_release(const cuda_library *l, cuda_release release) {
    int of_12 = l->newest - 1;
    if (release == CUDA_12 || cuda_driver_major() == 12) return open_version(l, of_12, of_12);
    // A copy in the process is taken first, but not one that we loaded only for an old card.
    void *newest = l->is_bound[CUDA_12] ? open_version(l, l->newest, l->newest) : NULL;
    return newest ? newest : open_version(l, of_12, l->newest);
}

bool load_cuda_library(cuda_library *l, cuda_release release) {
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    if (l->is_sought[release]) return l->is_bound[release];
    pthread_mutex_lock(&loading);
    if (!l->is_sought[release]) {
        void *library = open_release(l, release);
        l->is_bound[release] = library && l->bind(library, release);
        l->is_sought[release] = true;
    }
    pthread_mutex_unlock(&loading);
    return l->is_bound[release];
}
