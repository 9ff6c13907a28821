// Asserts and os_log's messages, as sites of tile/report.h. Their strings stay on the host.
//
// A message's description is a format of C's, in which each conversion is of one number, and is
// followed by that number's SITE_VALUE. So "%.1v2hlf" becomes two conversions with a comma between.
#include "msl/unit.h"
#include "tile/report.h"

#include <stdlib.h>

enum { FLOAT_PLACE, WORD_PLACE, LONG_PLACE, PLACE_KINDS }; // as in metal_logging.hpp
enum { MOST_DIGITS = 3, MOST_FLAGS = 5 };

static const char DIGITS[] = "0123456789";

static void add_value(text *site, tp_dtype dtype) {
    text_add(site, "%c%c%c", SITE_VALUE, SITE_ZERO + dtype, SITE_ZERO);
}

static void add_char(text *site, char c) {
    if (c != SITE_VALUE && c != SITE_END) text_append(site, &c, 1);
}

// Erases the string literals that start at a word, and gives their characters. The rarer escapes
// stay as they are written.
static const char *take_strings(msl_unit *u, int *at) {
    text chars = {.arena = u->arena};
    for (; kind_at(u, *at) == CPP_STRING; ++*at) {
        for (const char *c = strchr(text_at(u, *at), '"') + 1; c[0] && c[1]; c++) {
            const char *escape = *c == '\\' ? strchr("n\nt\t\\\\\"\"''", c[1]) : NULL;
            c += escape != NULL;
            add_char(&chars, *(escape ? escape + 1 : c));
        }
        erase(u, *at, *at);
    }
    return text_chars(&chars);
}

// ---- Formats ----

typedef struct conversion {
    const char *spelling; // as C's printf takes it
    int kind, lanes;
} conversion;

// Reads what follows a %, which is OpenCL's grammar with os_log's annotations. It gives false for
// anything else.
static bool read_conversion(msl_unit *u, const char **next, conversion *result) {
    const char *at = *next;
    if (*at == '{' && strchr(at, '}')) at = strchr(at, '}') + 1;
    const char *start = at;
    at += min64((int64_t)strspn(at, "-+ #0"), MOST_FLAGS);
    at += min64((int64_t)strspn(at, DIGITS), MOST_DIGITS);
    if (*at == '.') at += 1 + min64((int64_t)strspn(at + 1, DIGITS), MOST_DIGITS);
    const char *style = SPELL(u, "%%%.*s", (int)(at - start), start);
    result->lanes = at[0] == 'v' && at[1] >= '2' && at[1] <= '4' ? at[1] - '0' : 0;
    if (result->lanes) at += 2;
    const char *size = SPELL(u, "%.*s", (int)min64((int64_t)strspn(at, "hlz"), 2), at);
    at += strlen(size);
    *next = at + 1;
    if (!*at || !strchr("fFeEgGaAdiouxXcp", *at)) return false;
    bool is_short = !strcmp(size, "h") || !strcmp(size, "hh");
    bool is_long = *size && *size != 'h' && *at != 'c';
    if (strchr("fFeEgGaA", *at)) {
        result->kind = FLOAT_PLACE;
        result->spelling = SPELL(u, "%s%c", style, *at);
    } else if (is_long || *at == 'p') {
        result->kind = LONG_PLACE;
        result->spelling = *at == 'p' ? "%#llx" : SPELL(u, "%sll%c", style, *at);
    } else {
        result->kind = WORD_PLACE;
        result->spelling = SPELL(u, "%s%s%c", style, is_short && *at != 'c' ? size : "", *at);
    }
    return true;
}

static void add_message(msl_unit *u, int first) {
    static const tp_dtype dtypes[] = {TP_F32, TP_U32, TP_U64};
    int end = first;
    text places = {.arena = u->arena};
    add_char(&u->sites, SITE_MESSAGE);
    for (const char *at = take_strings(u, &end); *at;) {
        if (*at != '%' || at[1] == '%') {
            int length = 1 + (*at == '%');
            text_append(&u->sites, at, (size_t)length);
            at += length;
            continue;
        }
        const char *start = at++;
        conversion c;
        if (!read_conversion(u, &at, &c))
            WORD_ERROR(u, first, "os_log takes numbers and vectors, and has no format `%.*s`",
                       (int)(at - start), start);
        for (int lane = 0; lane < max64(c.lanes, 1); lane++) {
            text_add(&u->sites, "%s%s", lane ? "," : "", c.spelling);
            add_value(&u->sites, dtypes[c.kind]);
        }
        text_add(&places, ", %d", c.kind + PLACE_KINDS * c.lanes);
    }
    text_add(&u->sites, "\n%c", SITE_END);
    u->words[first].text = SPELL(u, "tp::format<%d%s>()", u->site_count++, text_chars(&places));
}

void msl_describe_message(text *out, const char *site, const uint32_t *record) {
    const uint32_t *word = record + 1;
    for (const char *at = site + 1; *at != SITE_END;) {
        if (*at != '%' || at[1] == '%') {
            text_append(out, at, 1);
            at += 1 + (*at == '%');
            continue;
        }
        const char *value = strchr(at, SITE_VALUE);
        const char *spelling = arena_string(out->arena, at, (size_t)(value - at));
        tp_dtype dtype = (tp_dtype)(value[1] - SITE_ZERO);
        float real;
        memcpy(&real, word, sizeof real);
        if (dtype == TP_F32)
            text_add(out, spelling, (double)real);
        else if (dtype == TP_U32)
            text_add(out, spelling, *word);
        else
            text_add(out, spelling, word[0] | (unsigned long long)word[1] << 32);
        word += 1 + (dtype == TP_U64);
        at = value + 3;
    }
}

// ---- Sites ----

// The macro has become `tp_require("condition", bool(condition))`.
static void add_assert(msl_unit *u, int name) {
    const cpp_token *where = u->words[name].token;
    int comma = name + 2;
    add_char(&u->sites, SITE_ASSERT);
    for (const char *c = where->source->file; *c; c++) add_char(&u->sites, *c);
    text_add(&u->sites, ":%d: assert(%s) failed in thread", where->line, take_strings(u, &comma));
    for (int axis = 0; axis < 3; axis++) {
        text_add(&u->sites, "%s", axis ? ", " : " (");
        add_value(&u->sites, TP_U32);
    }
    text_add(&u->sites, ")%c", SITE_END);
    erase(u, comma, comma);
    u->words[name].text = SPELL(u, "tp::require<%d>", u->site_count++);
}

static bool mentions_log(const msl_unit *u) {
    for (int i = 0; i < u->count; i++)
        if (is(u, i, "os_log") || is(u, i, "os_log_default")) return true;
    return false;
}

void number_sites(msl_unit *u) {
    bool has_log = mentions_log(u);
    u->sites = (text){.arena = u->arena};
    EACH_DECLARATION (d, u->declarations) {
        for (int i = d->first; d->is_reached && i <= d->last; i++) {
            if (kind_at(u, i + 2) != CPP_STRING || !is(u, i + 1, "(") || !*u->words[i].text)
                continue;
            if (is(u, i, "tp_require")) add_assert(u, i);
            if (has_log && is_any(u, i - 1, " . -> ") &&
                is_any(u, i, " log log_debug log_info log_error log_fault "))
                add_message(u, i + 2);
        }
    }
    u->has_globals |= u->site_count > 0;
}
