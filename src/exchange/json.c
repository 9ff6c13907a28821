#include "exchange/json.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 128 };

static const char DIGITS[] = "0123456789";

static _Noreturn void expected(json *j, const char *what) {
    set_error(TP_ERROR_VALUE, "its header is damaged: byte %td of the JSON should start %s",
              j->at - j->start, what);
    arena_escape(j->arena);
}

static void skip_spaces(json *j) { j->at += strspn(j->at, " \t\r\n"); }

bool json_accept(json *j, const char *word) {
    skip_spaces(j);
    if (strncmp(j->at, word, strlen(word)) != 0) return false;
    j->at += strlen(word);
    return true;
}

bool json_has_item(json *j, const char *brackets, int count) {
    const char opening[] = {brackets[0], 0};
    if (!count && !json_accept(j, opening)) expected(j, *opening == '{' ? "an object" : "a list");
    if (json_accept(j, brackets + 1)) return false;
    if (count && !json_accept(j, ",")) expected(j, "a comma or a closing bracket");
    return true;
}

void json_end(json *j) {
    skip_spaces(j);
    if (j->at != j->end) expected(j, "nothing but spaces");
}

// ---- Strings ----

static bool is_surrogate(uint32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

// The bytes in the UTF-8 character that starts here, or 0 if none does.
static int character_length(const char *chars) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)chars;
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) return 0;
    int length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t code = bytes[0] & (0x7Fu >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3Fu);
    }
    return code < least[length] || code > 0x10FFFF || is_surrogate(code) ? 0 : length;
}

// Writes a character as UTF-8, and returns where it ends.
static char *encode(char *to, uint32_t code) {
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return to;
}

static uint32_t read_code_unit(json *j) {
    char digits[5] = {0};
    if (strncmp(j->at, "\\u", 2) != 0) expected(j, "an escape such as \\u00e9");
    for (int i = 0; i < 4 && j->at[2 + i]; i++) digits[i] = j->at[2 + i];
    if (strspn(digits, "0123456789abcdefABCDEF") != 4) expected(j, "an escape such as \\u00e9");
    j->at += 6;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t read_escape(json *j) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = j->at[1] ? strchr(letters, j->at[1]) : NULL;
    if (letter) {
        j->at += 2;
        return (uint32_t)meanings[letter - letters];
    }
    uint32_t high = read_code_unit(j);
    if (!high) {
        set_error(TP_ERROR_VALUE, "a string in its header holds a NUL, which tinplate cannot take");
        arena_escape(j->arena);
    }
    if (!is_surrogate(high)) return high;
    uint32_t low = read_code_unit(j);
    if (high >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) {
        j->at -= 12;
        expected(j, "a pair of surrogates");
    }
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

// No escape is shorter than what it stands for, so the writing never overtakes the reading.
const char *json_string(json *j) {
    if (!json_accept(j, "\"")) expected(j, "a string");
    char *string = j->at, *to = string;
    while (*j->at != '"') {
        if (*j->at == '\\') {
            to = encode(to, read_escape(j));
            continue;
        }
        int length = character_length(j->at);
        if (!length || (unsigned char)*j->at < ' ') expected(j, "a string's character, in UTF-8");
        while (length--) *to++ = *j->at++;
    }
    j->at++;
    *to = 0;
    return string;
}

const char *json_key(json *j) {
    const char *key = json_string(j);
    if (!json_accept(j, ":")) expected(j, "a colon");
    return key;
}

void json_add_string(text *t, const char *string) {
    text_append(t, "\"", 1);
    for (const char *at = string; *at;) {
        int length = character_length(at);
        if (!length) {
            set_error(TP_ERROR_VALUE, "the text '%s' is not UTF-8", string);
            arena_escape(t->arena);
        }
        if ((unsigned char)*at < ' ')
            text_add(t, "\\u%04x", *at);
        else if (*at == '"' || *at == '\\')
            text_add(t, "\\%c", *at);
        else
            text_append(t, at, (size_t)length);
        at += length;
    }
    text_append(t, "\"", 1);
}

// ---- Other values ----

int64_t json_size(json *j) {
    skip_spaces(j);
    size_t digits = strspn(j->at, DIGITS);
    if (!digits || digits > 18 || (digits > 1 && *j->at == '0'))
        expected(j, "a whole number from 0 to 10^18");
    int64_t size = 0;
    while (digits--) size = 10 * size + (*j->at++ - '0');
    return size;
}

// A number that nobody reads is not checked closely.
static void skip(json *j, int depth) {
    skip_spaces(j);
    if (depth > DEEPEST) expected(j, "a value that is less deeply nested");
    if (*j->at == '"') {
        json_string(j);
    } else if (*j->at == '[') {
        for (int i = 0; json_has_item(j, "[]", i); i++) skip(j, depth + 1);
    } else if (*j->at == '{') {
        for (int i = 0; json_has_item(j, "{}", i); i++) {
            json_key(j);
            skip(j, depth + 1);
        }
    } else if (!json_accept(j, "true") && !json_accept(j, "false") && !json_accept(j, "null")) {
        size_t length = strspn(j->at, "0123456789+-.eE");
        if (!length) expected(j, "a value");
        j->at += length;
    }
}

void json_skip_value(json *j) { skip(j, 0); }
