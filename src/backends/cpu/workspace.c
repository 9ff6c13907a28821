#include "backends/cpu/workspace.h"

#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_SIZE = 40, RANDOM_LETTERS = 6, MOST_TRIES = 8 };

static void write_template(char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "tinplate-compile-%08x-XXXXXX", host_tag());
}

// A relative path starts with a dot, so that the compiler cannot take it for an option.
static bool name_folder(workspace *w, const char *parent, const char *name) {
    const char *start = parent[0] == '/' ? "" : "./";
    return snprintf(w->folder, sizeof w->folder, "%s%s/%s", start, parent, name) <
           (int)sizeof w->folder;
}

static bool open_folder(workspace *w) {
    snprintf(w->source, PATH_MAX, "%s/kernel.c", w->folder);
    snprintf(w->object, PATH_MAX, "%s/kernel.so", w->folder);
    snprintf(w->log, PATH_MAX, "%s/log", w->folder);
    w->lock = open(w->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return w->lock >= 0;
}

// It tries again if another process removes the new folder before it has its lock.
bool open_workspace(workspace *w, const char *parent) {
    char name[NAME_SIZE];
    write_template(name);
    for (int i = 0; parent && i < MOST_TRIES; i++) {
        if (!name_folder(w, parent, name) || !mkdtemp(w->folder)) return false;
        if (open_folder(w)) {
            if (mark_in_use(w->lock, w->folder)) return true;
            close(w->lock);
        }
        rmdir(w->folder);
    }
    return false;
}

void close_workspace(const workspace *w) {
    unlink(w->source);
    unlink(w->object);
    unlink(w->log);
    rmdir(w->folder);
    close(w->lock);
}

static void remove_if_abandoned(const char *parent, const char *name) {
    workspace w;
    struct stat facts;
    if (!name_folder(&w, parent, name) || !open_folder(&w)) return;
    if (!fstat(w.lock, &facts) && facts.st_uid == geteuid() && is_abandoned(w.lock, w.folder))
        close_workspace(&w);
    else
        close(w.lock);
}

void remove_abandoned_workspaces(const char *parent) {
    DIR *entries = parent ? opendir(parent) : NULL;
    if (!entries) return;
    char name[NAME_SIZE];
    write_template(name);
    size_t fixed_letters = strlen(name) - RANDOM_LETTERS;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (!strncmp(entry->d_name, name, fixed_letters))
            remove_if_abandoned(parent, entry->d_name);
    closedir(entries);
}
