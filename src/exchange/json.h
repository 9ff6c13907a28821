// As much of JSON (RFC 8259) as a file's header needs. It is read straight from its text, with no
// tree, by a job of an arena's. A mistake ends the job with an error.
#ifndef TP_EXCHANGE_JSON_H
#define TP_EXCHANGE_JSON_H

#include "base/text.h"

typedef struct json {
    arena *arena;
    char *start, *at, *end; // a NUL is at the end. Strings are decoded over their own text
} json;

// Takes these characters, if they come next after any white space.
bool json_accept(json *j, const char *word);
// Whether an object or an array has one more item after `count`. It takes the brackets, which are
// "{}" or "[]", and the commas: for (int i = 0; json_has_item(j, "[]", i); i++).
bool json_has_item(json *j, const char *brackets, int count);
// These last as long as the text. A key's colon is taken too.
const char *json_string(json *j);
const char *json_key(json *j);
// A whole number that is not negative.
int64_t json_size(json *j);
void json_skip_value(json *j);
void json_end(json *j);

// Adds a string in quotes. It must be UTF-8.
void json_add_string(text *t, const char *string);

#endif
