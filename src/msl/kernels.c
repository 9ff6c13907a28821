// What the host can name: kernels and function constants.
#include "msl/unit.h"

#include <inttypes.h>
#include <stdlib.h>

static int header_end(const declaration *d) { return d->body >= 0 ? d->body : d->last; }

bool is_kernel(const msl_unit *u, const declaration *d) {
    return find_word(u, d->first, header_end(d), " kernel ") >= 0 ||
           find_attribute(u, d->first, header_end(d), "kernel") >= 0;
}

static bool is_template(const msl_unit *u, const declaration *d) {
    int key = find_word(u, d->first, header_end(d), " template ");
    return key >= 0 && is(u, key + 1, "<") && !is(u, key + 2, ">");
}

static const char *host_name(msl_unit *u, const declaration *d) {
    int attribute = find_attribute(u, d->first, header_end(d), "host_name");
    text name = {.arena = u->arena};
    if (attribute < 0) {
        text_add(&name, "%s", d->scope);
        for (int i = d->name; i < (is(u, d->name + 1, "<") ? skip(u, d->name + 1) : d->name + 1);
             i++)
            text_add(&name, "%s%s", text_at(u, i), is(u, i, ",") ? " " : "");
        return name.chars;
    }
    for (int i = attribute + 2; i < u->words[attribute + 1].match; i++) {
        if (kind_at(u, i) == CPP_STRING)
            text_append(&name, text_at(u, i) + 1, strlen(text_at(u, i)) - 2);
        else if (!is_any(u, i, " ( ) "))
            WORD_ERROR(u, i, "host_name takes a string");
    }
    return text_chars(&name);
}

static int parameter_count(const msl_unit *u, const declaration *d) {
    int count = 1;
    for (int i = d->parameters + 1; i < u->words[d->parameters].match; i = skip(u, i))
        count += is(u, i, ",");
    return count;
}

typedef struct overload {
    declaration *declaration;
    struct overload *earlier;
} overload;

static declaration *template_of(const msl_unit *u, const table *templates, const declaration *d) {
    for (const overload *o = table_get(templates, text_at(u, d->name)); o; o = o->earlier)
        if (d->parameters < 0 || parameter_count(u, d) == parameter_count(u, o->declaration))
            return o->declaration;
    return NULL;
}

static void note_kernel(msl_unit *u, table *templates, declaration *d) {
    if (d->kind == DECLARES_FUNCTION && is_template(u, d)) {
        if (d->body < 0 || !is_kernel(u, d)) return;
        overload *o = ARENA_NEW(u->arena, overload, 1);
        *o = (overload){d, table_get(templates, text_at(u, d->name))};
        table_set(u->arena, templates, text_at(u, d->name), o);
        return;
    }
    declaration *definition = d->kind == DECLARES_INSTANCE ? template_of(u, templates, d)
                              : d->kind == DECLARES_FUNCTION && d->body >= 0 && is_kernel(u, d)
                                  ? d
                                  : NULL;
    if (definition)
        *ARENA_PUSH(u->arena, msl_kernel, u->kernels, u->kernel_count) =
            (msl_kernel){host_name(u, d), d, definition};
    else if (d->kind == DECLARES_INSTANCE && is_kernel(u, d))
        WORD_ERROR(u, d->first, "no kernel template of this name has been defined before this");
}

static void note_constant(msl_unit *u, declaration *d) {
    int attribute =
        d->kind == DECLARES_OTHER ? find_attribute(u, d->first, d->last, "function_constant") : -1;
    if (attribute < 0) return;
    int open = attribute + 1, name = d->last - 1;
    while (is(u, name, "]")) name = u->words[name].match - 1;
    bool is_plain = is(u, open, "(");
    for (int i = open; is_plain && i < u->words[open].match; i++)
        is_plain = kind_at(u, i) != CPP_NAME;
    int64_t index = is_plain ? constant_value(u->arena, u->words[open].token) : -1;
    *ARENA_PUSH(u->arena, function_constant, u->constants, u->constant_count) =
        (function_constant){d, name, index, NULL};
}

void find_kernels(msl_unit *u) {
    table templates = {0};
    u->constants = ARENA_NEW(u->arena, function_constant, 0);
    EACH_DECLARATION (d, u->declarations) {
        note_kernel(u, &templates, d);
        note_constant(u, d);
    }
}

const char *msl_kernel_name(const msl_unit *u, int index) {
    return index < u->kernel_count ? u->kernels[index].name : NULL;
}

const char *msl_constant_name(const msl_unit *u, int index) {
    return index < u->constant_count ? text_at(u, u->constants[index].name) : NULL;
}

int msl_find_kernel(const msl_unit *u, const char *name) {
    for (int i = 0; i < u->kernel_count; i++)
        if (name ? !strcmp(u->kernels[i].name, name) : u->kernel_count == 1) return i;
    EACH_DECLARATION (d, u->declarations) {
        if (name && d->kind == DECLARES_FUNCTION && is(u, d->name, name) &&
            (find_word(u, d->first, d->name, " vertex fragment ") >= 0 ||
             find_attribute(u, d->first, d->name, "vertex") >= 0 ||
             find_attribute(u, d->first, d->name, "fragment") >= 0))
            WORD_ERROR(u, d->name, "`%s` cannot be translated: graphics stages work only on Metal",
                       name);
    }
    if (name)
        set_error(TP_ERROR_VALUE, "%s has no kernel called `%.64s`", u->source->file, name);
    else
        set_error(TP_ERROR_VALUE, "%s has %d kernels, so name one", u->source->file,
                  u->kernel_count);
    arena_escape(u->arena);
}

// ---- The values of constants ----

static bool holds_fractions(const msl_unit *u, const function_constant *c) {
    for (int i = c->declaration->first; i < c->name; i++)
        if (strstr(text_at(u, i), "float") || strstr(text_at(u, i), "half")) return true;
    return false;
}

static const char *value_for(msl_unit *u, const function_constant *c, const tp_arg *given) {
    if (given->kind == TP_ARG_INT || given->kind == TP_ARG_UINT)
        return SPELL(u, "(%s)%" PRIu64 "ul", given->kind == TP_ARG_INT ? "long" : "ulong",
                     given->as.natural);
    if (given->kind != TP_ARG_FLOAT || !holds_fractions(u, c)) {
        set_error(TP_ERROR_TYPE, "the function constant `%s` takes %s", text_at(u, c->name),
                  holds_fractions(u, c) ? "a number" : "an integer or a bool");
        arena_escape(u->arena);
    }
    union {
        float real;
        uint32_t bits;
    } value = {(float)given->as.real};
    return SPELL(u, "tp::bit_cast<float>(%" PRIu32 "u)", value.bits);
}

void set_constants(msl_unit *u, const tp_arg *given, int count) {
    for (int i = 0; i < count; i++) {
        const tp_arg *arg = &given[i];
        const char *name = arg->name ? arg->name : "";
        bool found = false;
        for (function_constant *c = u->constants; c < u->constants + u->constant_count; c++) {
            if (is_digit(*name) ? c->index != strtoll(name, NULL, 10) : !is(u, c->name, name))
                continue;
            c->value = value_for(u, c, arg);
            found = true;
        }
        if (found) continue;
        set_error(TP_ERROR_VALUE, "%s has no function constant `%.64s`", u->source->file, name);
        arena_escape(u->arena);
    }
}
