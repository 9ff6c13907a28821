// Loading drivers and vendors' libraries at run time. They are never unloaded.
#ifndef TP_BASE_LIBRARY_H
#define TP_BASE_LIBRARY_H

#include "base/common.h"

// Where a library may be. Each list ends in NULL, and may itself be NULL.
typedef struct library_search {
    const char *const *names;    // file names, best first; patterns only match inside folders
    const char *const *packages; // patterns for folders inside Python's packages: "nvidia/*/lib"
    const char *const *folders;  // other folders to try, after the system's own search
    const char *companion;       // a pattern for files beside it that must be loaded first
} library_search;

// The first match that loads, or NULL. It records no error. A copy that the process has already
// loaded comes first, then Python's packages, the system's search, and the other folders.
void *library_open(const library_search *search);

// Stores a function's address in the pointer at `slot`, and says whether it was found.
bool library_bind(void *library, const char *name, void *slot);

// For a struct of a table's functions, each of which returns a status; and for filling one called
// `api` from `library`.
#define API_MEMBER(symbol, parameters) int(*symbol) parameters;
#define API_BIND(symbol, ...) \
    if (!library_bind(library, #symbol, &api.symbol)) missing = #symbol;

#endif
