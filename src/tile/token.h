// The tile language's tokens.
#ifndef TP_TILE_TOKEN_H
#define TP_TILE_TOKEN_H

#include "base/source.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_INT,
    TOKEN_FLOAT,
    TOKEN_STRING,
    TOKEN_MARK,
} token_kind;

typedef struct token {
    token_kind kind;
    const char *at;
    int length;
    uint64_t integer;
    double real;
} token;

// The first token at or after `from`.
token next_token(arena *a, const source *s, const char *from);
// What a string stands for.
const char *string_value(arena *a, token t);

// Where some text says that it came from. After `#line 7 "model.py"`, the next line is that one.
typedef struct origin {
    const char *at;
    const char *file; // which need not end in a NUL
    int file_length, line;
} origin;

origin first_origin(const source *s);
// Moves it on to a later place.
void advance_origin(origin *o, const char *to);
// "file:line", and the column too if that is the source's own.
const char *describe_place(arena *a, const source *s, const char *at);
// As source_error, but it follows `#line`. The notes come last.
_Noreturn void tile_error(arena *a, const source *s, const char *at, const char *message,
                          const char *notes);

#endif
