// The host application's settings, with the environment and the defaults filled in.
#ifndef TP_BASE_SETTINGS_H
#define TP_BASE_SETTINGS_H

#include "base/common.h"

// The first call fixes them. `threads` is at least 1; `cache_dir` is NULL if there is no cache.
const tp_config *settings(void);

// An environment variable, or NULL if it is unset or empty.
const char *environment(const char *name);

#endif
