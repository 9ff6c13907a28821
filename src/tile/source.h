// A kernel file's text, its tokens, and errors that point into it.
#ifndef TP_TILE_SOURCE_H
#define TP_TILE_SOURCE_H

#include "base/text.h"

enum { MAX_SOURCE_BYTES = 4 << 20 };

typedef struct source {
    const char *file, *text;
} source;

// Records a compile error with the file, line, column, the line itself and a caret under `at`,
// and ends the arena's job.
_Noreturn void source_error(arena *a, const source *s, const char *at, const char *message);

typedef enum token_kind { TOKEN_END, TOKEN_NAME, TOKEN_INT, TOKEN_FLOAT, TOKEN_MARK } token_kind;

typedef struct token {
    token_kind kind;
    const char *at;
    int length;
    uint64_t integer;
    double real;
} token;

// The first token at or after `from`.
token next_token(arena *a, const source *s, const char *from);
// Where tokens start: after any byte-order mark.
const char *source_start(const source *s);

#endif
