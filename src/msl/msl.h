// Translating Metal's kernels into C++ for CUDA or the CPU: text in, text out.
//
// MSL is C++ with attributes and address spaces. So its tokens are rewritten, and compiled against
// our own standard library in stdlib/. Only what a kernel reaches is kept. A mistake ends the job.
#ifndef TP_MSL_MSL_H
#define TP_MSL_MSL_H

#include "base/text.h"
#include "msl/stdlib/metal_launch.h"

#include <tinplate/kernel.h>

enum { MSL_MAX_BUFFERS = 31, MSL_MAX_GROUP = 1024, MSL_UNIT = 16 };
// On the CPU. A stack's usual size is no power of two, so that stacks share no set of the cache.
enum { MSL_LOCAL_BYTES = 64 << 10, MSL_STACK_BYTES = (64 << 10) + 320 };

typedef enum msl_target { MSL_FOR_CUDA, MSL_FOR_CPU } msl_target;

typedef struct msl_source {
    const char *text, *file;
    const char *const *defines, *const *include_dirs; // each ends in NULL, or is NULL
} msl_source;

typedef struct msl_unit msl_unit;

// Preprocesses the source, and finds its declarations.
msl_unit *msl_read(arena *a, const msl_source *source);
// A unit to use up, which points into one that has only been read. Threads may copy one at once.
msl_unit *msl_copy(arena *a, const msl_unit *read);
// For Apple's compiler: the source as one text, with its defines and includes. The unit is good
// only for msl_explain_error.
const char *msl_join(arena *a, const msl_source *source, msl_unit **unit);
// The name by which the host asks for a kernel; NULL past the last one.
const char *msl_kernel_name(const msl_unit *u, int index);

// Likewise, for function constants.
const char *msl_constant_name(const msl_unit *u, int index);

// A buffer or threadgroup parameter.
typedef struct msl_slot {
    const char *name;
    enum { MSL_WRITTEN, MSL_READ, MSL_GROUP_MEMORY } kind;
    int index;
    size_t size;         // of what it refers to, if it is a reference
    size_t alignment;    // of that, or of what it points to; 0 if the back end checks it
    tp_dtype element;    // of the numbers or vectors there; none for any other type
    bool is_optional;    // it depends on a function constant
    bool may_be_pointer; // to several of that size: Metal does not tell the two apart
} msl_slot;

// The room that a slot has for inline bytes, after so many have been taken. See metal_launch.h.
static inline size_t msl_room_of(const msl_slot *s, size_t taken) {
    return s->kind == MSL_READ && taken + s->size <= MSL_MOST_INLINE ? round_up(s->size, MSL_UNIT)
                                                                     : 0;
}

static inline size_t msl_block_size(const msl_slot *slots, int count) {
    size_t taken = 0;
    for (int i = 0; i < count; i++) taken += msl_room_of(&slots[i], taken);
    return sizeof(msl_launch) + taken + MSL_UNIT;
}

// The entry takes a pointer for each slot, and then an msl_launch with room for inline bytes.
typedef struct msl_code {
    const char *text, *symbol;
    const char *sites; // of its asserts and messages, as tile/report.h has them; or NULL
    msl_slot *slots;
    int slot_count;
    size_t scratch;      // on the CPU, for each thread
    size_t frame;        // on the CPU, the bytes of stack that the kernel's variables take
    size_t most_threads; // in a group, if its source says; or 0
    bool waits;          // its threads wait for each other
} msl_code;

// The kernel's number, by its name; or with NULL, if it is the only one.
int msl_find_kernel(const msl_unit *u, const char *name);

// Each of these uses the unit up. A constant's name may be its index, in digits.
msl_code msl_translate(msl_unit *u, int kernel, const tp_arg *constants, int count,
                       msl_target target);
// Code that instantiates every kernel, with each function constant as 1, and has no entry.
const char *msl_translate_all(msl_unit *u, msl_target target);

// Fills in what only the C++ compiler can know of the slots, from what it has made.
void msl_read_signature(msl_unit *u, msl_code *code, const char *compiled, size_t size);
// As describe_record, for a site of the kind SITE_MESSAGE.
void msl_describe_message(text *out, const char *site, const uint32_t *record);
// Shortens a compiler's log in place, to what explains its errors.
void msl_shorten_log(char *log);
// Replaces the compiler's latest error with one in terms of the user's own files.
_Noreturn void msl_explain_error(msl_unit *u);

#endif
