// Giving each of a kernel's parameters its role (see metal_entry.hpp), and learning the result.
#include "msl/unit.h"

#include <stdlib.h>

static const char *index_in(msl_unit *u, int attribute) {
    if (attribute < 0) return "-1";
    return render_written(u, attribute + 1, skip(u, attribute + 1) - 1);
}

static bool takes_address(msl_unit *u, declaration *f, const char *name) {
    if (!f->addressed) {
        f->addressed = ARENA_NEW(u->arena, table, 1);
        for (int i = f->body; i < f->last; i++)
            if (is(u, i, "&"))
                table_set(u->arena, f->addressed, text_at(u, i + 1 + is(u, i + 1, "(")), u);
    }
    return table_get(f->addressed, name);
}

static const char *role_of(msl_unit *u, declaration *f, int first, int end, msl_code *code) {
    const char *built_in = built_in_role(u, first, end);
    if (built_in) return built_in;
    int space = find_word(u, first, end, " device constant threadgroup "), name = end - 1;
    int buffer = find_attribute(u, first, end, "buffer"),
        local = find_attribute(u, first, end, "threadgroup");
    if (space < 0 && buffer < 0 && local < 0)
        WORD_ERROR(u, first,
                   "a kernel's parameter must be in device, constant or threadgroup memory, or "
                   "have an attribute such as [[thread_position_in_grid]]");
    while (is(u, name, "]")) name = u->words[name].match - 1;
    name -= is(u, name, ")"); // of a reference to an array
    msl_slot *slot = ARENA_PUSH(u->arena, msl_slot, code->slots, code->slot_count);
    slot->name = kind_at(u, name) == CPP_NAME ? text_at(u, name) : "";
    slot->is_optional = find_attribute(u, first, end, "function_constant") >= 0;
    if (local >= 0 || is(u, space, "threadgroup"))
        return SPELL(u, "threadgroup<%s>", index_in(u, local));
    bool is_constant = is(u, space, "constant");
    return SPELL(u, "buffer<%s, %s>", index_in(u, buffer),
                 is_constant && !takes_address(u, f, slot->name) ? "true" : "false");
}

// With parameters, it may name one of several overloads, or leave template arguments to be deduced.
static const char *address_of(msl_unit *u, const declaration *d) {
    int first = d->name, last = is(u, first + 1, "<") ? u->words[first + 1].match : first;
    while (is(u, first - 1, "::")) first -= 2;
    const char *name = render(u, first, last);
    if (d->parameters < 0) return SPELL(u, "&%s", name);
    return SPELL(u, "static_cast<void (*)%s>(&%s)",
                 render(u, d->parameters, u->words[d->parameters].match), name);
}

const char *print_call(msl_unit *u, int number, msl_code *code) {
    const msl_kernel *k = &u->kernels[number];
    text roles = {.arena = u->arena}, places = roles;
    int close = u->words[k->definition->parameters].match, count = 0;
    for (int first = k->definition->parameters + 1, end; first < close; first = end + 1) {
        end = find_word(u, first, close, " , ");
        if (end < 0) end = close;
        if (is(u, first, "void") && end == first + 1) break;
        text_add(&roles, ", tp::role::%s", role_of(u, k->definition, first, end, code));
        text_add(&places, "%s%d", count ? ", " : "", count);
        count++;
    }
    if (code->slot_count > 2 * MSL_MAX_BUFFERS)
        WORD_ERROR(u, k->definition->name, "this kernel has too many buffers");
    int scope = (int)strlen(k->entry->scope) - 2;
    return SPELL(u,
                 "%s%s typedef tp::kernel<%s, %s%s> tp_kernel_%d;"
                 " TP_INLINE void tp_call_%d(const tp::context &c) { tp_kernel_%d::call(c, "
                 "tp::letters<%s>()); }%s\n",
                 line_marker(u, k->entry->name),
                 scope > 0 ? SPELL(u, "namespace %.*s {", scope, k->entry->scope) : "",
                 address_of(u, k->entry), group_limit_of(u, k), text_chars(&roles), number, number,
                 number, text_chars(&places), scope > 0 ? "}" : "");
}

// ---- The signature ----

// A parameter with no index takes the first that is free among its kind.
static void settle_indices(msl_unit *u, msl_code *code) {
    uint64_t taken[2] = {0};
    for (int given = 1; given >= 0; given--) {
        for (msl_slot *s = code->slots; s < code->slots + code->slot_count; s++) {
            uint64_t *mask = &taken[s->kind == MSL_GROUP_MEMORY];
            if (given && s->index < 0) continue;
            if (s->index < 0) s->index = __builtin_ctzll(~*mask);
            if (s->index >= MSL_MAX_BUFFERS) {
                set_error(TP_ERROR_COMPILE, "%s: `%s` has the index %d, but the last is %d",
                          u->source->file, s->name, s->index, MSL_MAX_BUFFERS - 1);
                arena_escape(u->arena);
            }
            *mask |= (uint64_t)1 << s->index;
        }
    }
}

void msl_read_signature(msl_unit *u, msl_code *code, const char *compiled, size_t size) {
    static const char start[] = "18tinplate_signatureIN6tp_msl2tp9signatureIJ";
    const char *found = memmem(compiled, size, start, strlen(start));
    size_t length = found ? strnlen(found, size - (size_t)(found - compiled)) : 0;
    char *at = arena_string(u->arena, found ? found : "", length); // so that it ends in a NUL
    int count = found ? 0 : -1;
    for (at += found ? strlen(start) : 0; !strncmp(at, "Lm", 2); at += *at == 'E') {
        bool is_first = at[-1] == 'J';
        uint64_t number = strtoull(at + 2, &at, 10);
        if (is_first) code->most_threads = number >> 2;
        if (number % 4 <= MSL_GROUP_MEMORY && count < code->slot_count) {
            msl_slot *s = &code->slots[count++];
            s->kind = number % 4;
            s->element = (tp_dtype)min64((int)(number >> 2 & 15), TP_F64);
            s->alignment = (size_t)1 << (number >> 6 & 15);
            s->index = (int)(number >> 10 & 0x3fff) - 1;
            s->size = number >> 24;
        }
    }
    if (count != code->slot_count) {
        set_error(TP_ERROR_DEVICE, "the compiled kernel does not describe its parameters");
        arena_escape(u->arena);
    }
    settle_indices(u, code);
}
