// Splitting namespaces and classes into declarations, and finding the names that each declares.
#include "msl/unit.h"

// Words that are followed by brackets which are not a function's parameters.
static const char takes_brackets[] =
    " decltype __attribute__ alignas sizeof static_assert noexcept __typeof__ ";

static void add_name(msl_unit *u, declaration *d, int i) {
    if (kind_at(u, i) == CPP_NAME)
        *ARENA_PUSH(u->arena, const char *, d->names, d->name_count) = text_at(u, i);
}

// The name that ends just before this word, with any template arguments.
static int name_before(const msl_unit *u, int i) {
    for (i--; is(u, i, "]") && is_attribute(u, u->words[i].match);) i = u->words[i].match - 1;
    return is_any(u, i, " > >> ") && u->words[i].match >= 0 ? u->words[i].match - 1 : i;
}

// Passes over template headers, attributes and pragmas.
static int past_header(const msl_unit *u, int i) {
    for (;;) {
        if (is(u, i, "template") && is(u, i + 1, "<"))
            i = skip(u, i + 1);
        else if (is_attribute(u, i) || kind_at(u, i) == CPP_PRAGMA)
            i = skip(u, i);
        else
            return i;
    }
}

// Finds its end, and its parameters and body if it has them.
static void measure(const msl_unit *u, declaration *d, int end) {
    bool assigns = false, initialises = false, is_alias = false;
    for (int i = past_header(u, d->first); i < end; i = skip(u, i)) {
        d->last = skip(u, i) - 1;
        if (is(u, i, ";")) return;
        is_alias |= is_any(u, i, " typedef using ");
        initialises |= is(u, i, ":") && d->parameters >= 0;
        assigns |= is(u, i, "=");
        if (is(u, i, "operator") && d->parameters < 0 && !is_alias) {
            d->name = i;
            d->parameters = find_word(u, skip(u, i + 1), end, " ( ");
            if (d->parameters >= 0) i = d->parameters;
        } else if (is(u, i, "(") && d->parameters < 0 && !assigns && !is_alias &&
                   !is_any(u, i - 1, takes_brackets)) {
            d->parameters = i;
            d->name = name_before(u, i);
        } else if (is(u, i, "{") && !assigns && d->body < 0 &&
                   !(initialises && !is_any(u, i - 1, " ) } ... "))) {
            d->body = i;
            if (d->parameters >= 0) return;
        }
    }
}

static void name_function(msl_unit *u, declaration *d) {
    if (is(u, d->name - 1, "::")) add_name(u, d, name_before(u, d->name - 1));
    if (!is(u, d->name, "operator")) add_name(u, d, d->name);
}

// Types, variables and enumerators. It finds too many names sooner than too few.
static void name_others(msl_unit *u, declaration *d, int start) {
    if (is(u, start, "static_assert") || is(u, start + 1, "namespace")) return;
    bool in_value = false;
    for (int i = start; i <= d->last; i = skip(u, i)) {
        if (!in_value && is_any(u, i, " = ; , [ { : ( ") && !is_any(u, i - 1, takes_brackets))
            add_name(u, d, name_before(u, i));
        if (!in_value && is(u, i, "(") && is(u, start, "typedef"))
            add_name(u, d, u->words[i].match - 1);
        in_value = is(u, i, "=") || (in_value && !is(u, i, ","));
    }
    if (d->body >= 0 && find_word(u, start, d->body, " enum ") >= 0)
        for (int i = d->body + 1; i < u->words[d->body].match; i = skip(u, i))
            if (is_any(u, i - 1, " { , ")) add_name(u, d, i);
}

static declaration *split(msl_unit *u, int first, int end, const char *scope);

static void classify(msl_unit *u, declaration *d) {
    int start = past_header(u, d->first);
    if (is(u, start, "template")) {
        d->kind = DECLARES_INSTANCE;
        if (d->name < 0) d->name = name_before(u, d->last);
    } else if (d->parameters >= 0) {
        d->kind = DECLARES_FUNCTION;
        name_function(u, d);
    } else {
        name_others(u, d, start);
        int key = d->body < 0 ? -1 : find_word(u, start, d->body, " enum struct class union ");
        if (key < 0 || is(u, key, "enum")) return;
        d->kind = DECLARES_CLASS;
        d->name = key + 1 < d->body ? key + 1 : -1;
        d->members = split(u, d->body + 1, u->words[d->body].match, d->scope);
    }
}

static declaration *new_declaration(msl_unit *u, declaration ***link, int first,
                                    const char *scope) {
    declaration *d = **link = ARENA_NEW(u->arena, declaration, 1);
    *d = (declaration){
        .first = first, .last = first, .name = -1, .parameters = -1, .body = -1, .scope = scope};
    *link = &d->next;
    return d;
}

static declaration *split(msl_unit *u, int first, int end, const char *scope) {
    declaration *list = NULL, **link = &list;
    for (int i = first; i < end;) {
        if (kind_at(u, i) == CPP_PRAGMA && !strncmp(text_at(u, i), "pack", 4)) {
            new_declaration(u, &link, i++, scope);
            continue;
        }
        if (is_any(u, i, " public private protected ; ") || kind_at(u, i) == CPP_PRAGMA) {
            i += 1 + (kind_at(u, i) == CPP_NAME);
            continue;
        }
        declaration *d = new_declaration(u, &link, i, scope);
        int key = i + is(u, i, "inline"),
            open = is(u, key, "namespace") ? find_word(u, key, end, " { ; ") : -1;
        if (is(u, open, "{")) {
            d->kind = DECLARES_SCOPE;
            d->last = open;
            text inner = {.arena = u->arena};
            for (int at = key + 1; at < open; at++)
                text_add(&inner, "%s%s", text_at(u, at), at + 1 < open ? "" : "::");
            *link = split(u, open + 1, u->words[open].match,
                          SPELL(u, "%s%s", scope, text_chars(&inner)));
            while (*link) link = &(*link)->next;
            d = new_declaration(u, &link, u->words[open].match, scope);
            d->kind = DECLARES_SCOPE;
        } else {
            measure(u, d, end);
            classify(u, d);
        }
        i = d->last + 1;
    }
    return list;
}

declaration *split_declarations(msl_unit *u) { return split(u, 0, u->count - 1, ""); }

bool has_field(const msl_unit *u, const declaration *holder, const char *name) {
    EACH_DECLARATION (member, holder ? holder->members : NULL) {
        if (member->kind != DECLARES_OTHER || is_any(u, member->first, " using typedef ")) continue;
        for (int i = 0; i < member->name_count; i++)
            if (!strcmp(member->names[i], name)) return true;
    }
    return false;
}
