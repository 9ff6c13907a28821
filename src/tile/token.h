// The tile language's tokens.
#ifndef TP_TILE_TOKEN_H
#define TP_TILE_TOKEN_H

#include "base/source.h"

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

#endif
