// Declarations of the spaces, and of the functions that read and write each.
//
// The buffers come last, after a comment with a letter for the words of each. That is all it takes
// to declare them again for a launch in which some are one and the same.
#include "tile/wgsl/print.h"

#include "embedded.h"
#include "tile/wgsl/wgsl.h"

#include <string.h>

static const char heading[] = "// Buffers: ";

// Memory declared with one of these can also serve those later in the alphabet.
enum { ATOMIC_WORDS = 'a', PLAIN_WORDS = 'p', WIDE_WORDS = 'w' };

// Adds a pattern with each # replaced by the name of a space, each ~ by the number of the space
// whose memory it uses, and each $ by the type of that memory's words.
static void add_for(text *out, const char *pattern, const char *name, int owner, const char *word) {
    for (size_t length; *pattern; pattern += length + (pattern[length] != 0)) {
        length = strcspn(pattern, "#~$");
        text_append(out, pattern, length);
        if (pattern[length] == '#') text_add(out, "%s", name);
        if (pattern[length] == '~') text_add(out, "%d", owner);
        if (pattern[length] == '$') text_add(out, "%s", word);
    }
}

static void declare_shared(text *out, const space *s) {
    int n = s->number;
    text_add(out, "var<workgroup> memory%d: array<u32, %d>;\n", n, (s->bytes + 3) / 4);
    add_for(out, embedded_memory_wgsl, format(out->arena, "%d", n), n, "u32");
    add_for(out, embedded_paired_memory_wgsl, format(out->arena, "_pair%d", n), n, "u32");
}

// `first` is NULL if all are distinct. Of those that are one, the most demanding owns the memory.
static void declare_buffers(text *out, const char *kinds, int count, const uint8_t *first) {
    text_add(out, "%s%.*s\n", heading, count, kinds);
    for (int i = 0; i < count; i++) {
        int binding = first ? first[i] : i, owner = binding;
        for (int other = binding; first && other < count; other++)
            if (first[other] == binding && kinds[other] < kinds[owner]) owner = other;
        const char *word = kinds[owner] == ATOMIC_WORDS ? "atomic<u32>"
                           : kinds[owner] == WIDE_WORDS ? "u64"
                                                        : "u32";
        if (i == owner)
            text_add(out, "@group(0) @binding(%d) var<storage, read_write> memory%d: array<%s>;\n",
                     binding, owner, word);
        const char *pattern = kinds[i] == WIDE_WORDS && kinds[owner] != WIDE_WORDS
                                  ? embedded_paired_memory_wgsl
                              : kinds[owner] == ATOMIC_WORDS ? embedded_atomic_memory_wgsl
                                                             : embedded_memory_wgsl;
        add_for(out, pattern, format(out->arena, "%d", i), owner, word);
    }
}

void declare_spaces(wgsl *w, text *out) {
    text kinds = {.arena = w->arena};
    for (int i = 0; i < w->space_count; i++) {
        const space *s = w->spaces[i];
        if (s->kind == IN_UNIFORM)
            text_add(out, "@group(0) @binding(%d) var<uniform> words: array<vec2<i64>, 256>;\n", i);
        else if (s->kind == IN_SHARED)
            declare_shared(out, s);
        else
            text_add(&kinds, "%c",
                     s->is_atomic ? ATOMIC_WORDS
                     : s->is_wide ? WIDE_WORDS
                                  : PLAIN_WORDS);
    }
    declare_buffers(out, text_chars(&kinds), (int)kinds.length, NULL);
}

const char *rebind_wgsl(arena *a, const char *code, const uint8_t *first) {
    const char *end = strstr(code, heading), *kinds = end + strlen(heading);
    text out = {.arena = a};
    text_append(&out, code, (size_t)(end - code));
    declare_buffers(&out, kinds, (int)strcspn(kinds, "\n"), first);
    return out.chars;
}
