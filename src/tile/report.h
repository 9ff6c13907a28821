// How a kernel's prints and asserts reach the host.
//
// Each is a *site*. A kernel that has any takes one more tensor, the *log*, which is an array of
// u32:
//
//     LOG_LENGTH    how many words prints have claimed, which may be more than there are
//     LOG_FAILURE   the record of the first assert to fail, or 0
//     LOG_PRINTS    the records of prints, end to end
//
// A record is its site's number, and then its values in row-major order. A value of 64 bits takes
// two words, the low one first. A launch gives the log's size, its stride, and the number of the
// kernel's first site, which is never 0. With a size of 0, the kernel reports nothing.
//
// A site is described by a string: its kind, then its text, in which SITE_VALUE stands for a value.
// That is followed by a letter each for the type, the rank, and the bits of each size, counted from
// SITE_ZERO. SITE_END closes the string.
#ifndef TP_TILE_REPORT_H
#define TP_TILE_REPORT_H

#include "base/text.h"

enum { MOST_ASSERTED_VALUES = 16 };
enum { LOG_LENGTH, LOG_FAILURE, LOG_PRINTS = 64, LOG_WORDS = 1 << 18 };
enum { LOG_LAUNCH_WORDS = 3 };

typedef enum site_kind {
    SITE_PRINT = 'p',
    SITE_ASSERT = 'a',
    SITE_INDEX = 'i',
    SITE_BAD_VALUE = 'v'
} site_kind;
enum { SITE_VALUE = 1, SITE_END = 2, SITE_ZERO = 'A' };
// A print of MSL's, whose text is a format. msl/sites.c describes those.
enum { SITE_MESSAGE = 'm' };

// The words of a site's record, with its number.
size_t record_length(const char *site);
// Adds a site's text, with the values of a record written as Python would.
void describe_record(text *out, const char *site, const uint32_t *record);

#endif
