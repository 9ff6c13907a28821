// A private folder for one compile, or for one kernel that is being loaded. These record no error.
#ifndef TP_BACKENDS_CPU_WORKSPACE_H
#define TP_BACKENDS_CPU_WORKSPACE_H

#include "base/common.h"

#include <limits.h>

typedef struct workspace {
    char folder[PATH_MAX - 16], source[PATH_MAX], object[PATH_MAX], log[PATH_MAX];
    int lock; // the folder, which stays open to show that it is in use
} workspace;

// `parent` may be NULL, as for a missing cache.
bool open_workspace(workspace *w, const char *parent);
void close_workspace(const workspace *w);
// Removes those that this user's killed processes have left.
void remove_abandoned_workspaces(const char *parent);

#endif
