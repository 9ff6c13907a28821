#include "base/slow.h"

#include <stddef.h>

static _Thread_local slow_hook *current;

void set_slow_hook(slow_hook *hook) { current = hook; }

void note_slow_work(void) {
    slow_hook *hook = current;
    current = NULL;
    if (hook) hook->call(hook);
}
