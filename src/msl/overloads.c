// Refusing overloads that only an address space tells apart. Spaces are erased, so C++ would see
// one function twice, or choose between the two by `const` alone.
#include "msl/unit.h"

static const char spaces[] = " device thread threadgroup constant ";

typedef struct overload {
    const declaration *function;
    struct overload *earlier;
} overload;

// A parameter, or what follows them all.
typedef struct part {
    int first, end;
} part;

static part part_at(const msl_unit *u, const declaration *f, int first) {
    int close = u->words[f->parameters].match;
    if (first > close) return (part){close + 1, close + 1};
    int comma = find_word(u, first, close, " , ");
    return (part){first, comma < 0 ? close : comma};
}

static const char *space_in(const msl_unit *u, part p) {
    int space = find_word(u, p.first, p.end, spaces);
    return space < 0 ? "thread" : text_at(u, space);
}

// With no space, qualifier or name.
static const char *type_in(const msl_unit *u, part p) {
    text type = {.arena = u->arena};
    for (int i = p.first; i < p.end && !is(u, i, "="); i++) {
        bool is_name = type.length && kind_at(u, i) == CPP_NAME && is_any(u, i + 1, " , ) = [ ");
        if (!is_name && !is_any(u, i, spaces) && !is_any(u, i, " const volatile "))
            text_add(&type, "%s ", text_at(u, i));
    }
    return text_chars(&type);
}

// Whether it is `T *` or `T &`, for one of the function's own template parameters.
static bool takes_any_type(const msl_unit *u, const declaration *f, const char *type) {
    for (int i = f->first; i < f->name; i++) {
        if (!is_any(u, i, " typename class ")) continue;
        const char *own = text_at(u, i + 1);
        if (!strcmp(type, SPELL(u, "%s * ", own)) || !strcmp(type, SPELL(u, "%s & ", own)))
            return true;
    }
    return false;
}

static bool may_be_same(const msl_unit *u, const declaration *f, part p, const declaration *g,
                        part q) {
    const char *a = type_in(u, p), *b = type_in(u, q);
    if (!strcmp(a, b)) return true;
    bool end_alike = strlen(a) > 1 && strlen(b) > 1 && a[strlen(a) - 2] == b[strlen(b) - 2];
    return end_alike && (takes_any_type(u, f, a) || takes_any_type(u, g, b));
}

static bool differ_by_space(const msl_unit *u, const declaration *f, const declaration *g) {
    int f_close = u->words[f->parameters].match, g_close = u->words[g->parameters].match;
    bool differ = strcmp(space_in(u, (part){f_close + 1, f->body}),
                         space_in(u, (part){g_close + 1, g->body})) != 0;
    for (part p = {.end = f->parameters}, q = {.end = g->parameters};;) {
        p = part_at(u, f, p.end + 1);
        q = part_at(u, g, q.end + 1);
        if (!may_be_same(u, f, p, g, q)) return false;
        differ |= strcmp(space_in(u, p), space_in(u, q)) != 0;
        if (p.end == f_close || q.end == g_close)
            return differ && p.end == f_close && q.end == g_close;
    }
}

// With nothing that the spaces themselves would change.
static const char *body_of(const msl_unit *u, const declaration *f) {
    text body = {.arena = u->arena};
    for (int i = f->body; i <= f->last; i++)
        if (!is_any(u, i, spaces) && !is(u, i, "const")) text_add(&body, "%s ", text_at(u, i));
    return body.chars;
}

// Its name, with a template's header if its arguments could tell it from another.
static const char *key_of(const msl_unit *u, const declaration *f) {
    int parameters = 0;
    for (int i = f->first + 2; is(u, f->first, "template") && i < u->words[f->first + 1].match;
         i = skip(u, i))
        parameters += is(u, i, ",");
    return SPELL(u, "%s%s %d", f->scope,
                 render_written(u, f->name - 2 * is(u, f->name - 1, "::"), f->parameters),
                 parameters);
}

void check_overloads(msl_unit *u, const declaration *list, bool are_members) {
    table by_name = {0};
    for (const declaration *f = list; f; f = f->next) {
        if (!are_members && !f->is_reached) continue;
        check_overloads(u, f->members, true);
        if (f->kind != DECLARES_FUNCTION || f->body < 0 || is_kernel(u, f) || !has_space(u, f))
            continue;
        const char *key = key_of(u, f);
        overload *added = ARENA_NEW(u->arena, overload, 1);
        *added = (overload){f, table_get(&by_name, key)};
        for (const overload *o = added->earlier; o; o = o->earlier)
            if (differ_by_space(u, f, o->function) &&
                strcmp(body_of(u, f), body_of(u, o->function)) != 0)
                WORD_ERROR(u, f->name,
                           "`%s` cannot be translated: overloads that differ only in an address "
                           "space need the same body; give them different names",
                           text_at(u, f->name));
        table_set(u->arena, &by_name, key, added);
    }
}
