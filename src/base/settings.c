#include "base/settings.h"

#include "base/error.h"
#include "base/threads.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static tp_config current;
static bool fixed;

const char *tp_version(void) { return TP_VERSION; }

const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static tp_status replace(const tp_config *config) {
    if (fixed)
        return FAIL(TP_ERROR_VALUE, "configure tinplate before any device is listed or opened");
    if (config->threads < 0)
        return FAIL(TP_ERROR_VALUE, "threads must not be negative, but is %d", config->threads);
    char *cache_dir = config->cache_dir ? duplicate(config->cache_dir) : NULL;
    char *package_dirs = config->package_dirs ? duplicate(config->package_dirs) : NULL;
    if ((config->cache_dir && !cache_dir) || (config->package_dirs && !package_dirs)) {
        free(cache_dir);
        free(package_dirs);
        return failure();
    }
    free((char *)current.cache_dir);
    free((char *)current.package_dirs);
    current = *config;
    current.cache_dir = cache_dir;
    current.package_dirs = package_dirs;
    return TP_OK;
}

tp_status tp_configure(const tp_config *config) {
    pthread_mutex_lock(&lock);
    tp_status status = replace(config ? config : &(tp_config){0});
    pthread_mutex_unlock(&lock);
    return status;
}

static const char *default_cache_dir(void) {
    static char path[PATH_MAX];
    const char *folder = environment("TINPLATE_CACHE_DIR"), *below = "";
    if (!folder && (folder = environment("XDG_CACHE_HOME"))) below = "/tinplate";
    if (!folder && (folder = environment("HOME"))) below = "/.cache/tinplate";
    return folder && snprintf(path, sizeof path, "%s%s", folder, below) < PATH_MAX ? path : NULL;
}

static void fill_defaults(void) {
    pthread_mutex_lock(&lock);
    fixed = true;
    const char *threads = environment("TINPLATE_THREADS");
    int64_t wanted = current.threads ? current.threads : threads ? strtol(threads, NULL, 10) : 0;
    current.threads = (int)min64(wanted > 0 ? wanted : usable_cores(), MAX_THREADS);
    if (current.no_disk_cache) {
        free((char *)current.cache_dir);
        current.cache_dir = NULL;
    } else if (!current.cache_dir) {
        current.cache_dir = default_cache_dir();
    }
    pthread_mutex_unlock(&lock);
}

const tp_config *settings(void) {
    pthread_once(&once, fill_defaults);
    return &current;
}
