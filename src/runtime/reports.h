// What kernels print, and their asserts that fail. tile/report.h has the form of the log.
//
// A device has one log, which is made for the first kernel that reports. A launch only adds to it,
// so it binds the log as a buffer that it *reads*: launches then need no order among themselves,
// and nothing is cleared or waited for at a call. The host empties the log as its writer, when the
// user reads from the device or waits for it, if any launch has bound it since. So a failure is the
// device's and is given once, where one of graph/doubt.h stays with the array that it spoils.
#ifndef TP_RUNTIME_REPORTS_H
#define TP_RUNTIME_REPORTS_H

#include "runtime/runtime.h"

// Makes the log if need be, and gives the number of the first of a kernel's sites.
tp_status open_reports(tp_device *device, const char *sites, uint32_t *first_site);

// A launch that reports has the log as its last use.
static inline bool uses_log(const tp_device *device, const work *w) {
    const tp_buffer *last = w->use_count ? w->uses[w->use_count - 1].buffer : NULL;
    return last && last == device->reports.log;
}

// Waits for the launches that may have reported, shows their prints, and fails if an assert has.
tp_status read_reports(tp_device *device);
tp_status read_all_reports(void); // of every device

// Takes the text in place of stdout, if it is set. It may be called with the library's locks held.
extern void (*_Atomic print_handler)(const char *chars, size_t length);

#endif
