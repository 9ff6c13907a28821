// Calls into other libraries that take long and cannot be stopped, such as a driver's compiler.
#ifndef TP_BASE_BACKGROUND_H
#define TP_BASE_BACKGROUND_H

#include "base/common.h"

// Runs a job and waits for it. If the caller can be interrupted, the job has a thread of its own,
// and after an interruption is left to finish there; the process then waits for it at exit. So the
// context is a counted handle, which must own all that the job reads and makes.
tp_status run_in_background(tp_status (*job)(void *context), void *context);

// Starts such a job, whose status nobody gets, and does not wait. It returns false if there is no
// core to spare.
bool leave_to_background(tp_status (*job)(void *context), void *context);

#endif
