// Finding each mention of memory that lanes share: threadgroup memory, and volatile device memory.
// It goes by the names that each function declares.
#include "msl/unit.h"

typedef struct shared_name {
    int declared_at;
    bool is_indirect, is_volatile; // a pointer or an array is indirect
} shared_name;

static void add_shared(msl_unit *u, table *names, shared_name found) {
    if (kind_at(u, found.declared_at) != CPP_NAME) return;
    shared_name *kept = ARENA_NEW(u->arena, shared_name, 1);
    *kept = found;
    table_set(u->arena, names, text_at(u, found.declared_at), kept);
}

static void note_declarators(msl_unit *u, table *names, int space, int last) {
    int parent = u->words[space].parent, first = space;
    while (kind_at(u, first - 1) == CPP_NAME) first--;
    int end = find_word(u, space, last + 1, " [ = , ; ) { ");
    bool is_volatile = find_word(u, first, end, " volatile ") >= 0;
    if (is(u, parent, "<") || is(u, space + 1, "(") || (is(u, space, "device") && !is_volatile))
        return;
    for (int i = first; i < end; i++)
        if (!strncmp(text_at(u, i), "atomic", 6)) return;
    while (end > 0) {
        bool is_array = is(u, end, "[") && !is_attribute(u, end);
        add_shared(u, names,
                   (shared_name){end - 1 - is(u, end - 1, ")"),
                                 is_array || find_word(u, first, end, " * ") >= 0, is_volatile});
        first = is(u, end, "{") ? -1 : find_word(u, end, last + 1, " , ; ) ");
        if (!is(u, first, ",") || is(u, parent, "(")) return;
        end = find_word(u, first + 1, last + 1, " [ = , ; ");
    }
}

// Whether this mention gives the memory's place, and not its contents.
static bool is_address(const msl_unit *u, int i, const shared_name *s) {
    bool is_bound = is(u, i - 1, "=") && is(u, i - 3, "&");
    return is(u, i - 1, "&") || is_bound ||
           (s->is_indirect && !is_any(u, i + 1, " [ -> ") && !is(u, i - 1, "*"));
}

// `auto p = shared + 1` is such a name too, and so is one whose type is a typedef.
static void note_shared(msl_unit *u, table *names, const table *outer, int first, int last) {
    for (int i = first; i <= last; i++) {
        if (is_any(u, i, " threadgroup device ")) note_declarators(u, names, i, last);
        bool is_typedef = table_get(outer, text_at(u, i)) || table_get(names, text_at(u, i));
        bool may_be_pointer = is(u, i, "auto") || (is_typedef && kind_at(u, i + 1) == CPP_NAME);
        int sign = may_be_pointer ? find_word(u, i, last, " = ; ) ") : -1;
        int end = is(u, sign, "=") ? find_word(u, sign, last + 1, " ; ") : -1;
        for (int at = sign; at < end; at++) {
            if (is_any(u, at - 1, " . -> ")) continue;
            const shared_name *from = table_get(names, text_at(u, at));
            if (from && is_address(u, at, from))
                add_shared(u, names,
                           (shared_name){sign - 1, !is(u, sign - 2, "&"), from->is_volatile});
        }
    }
}

// The assignment or the step that writes memory through this mention, or -1.
static int write_through(const msl_unit *u, int name, bool is_indirect) {
    for (int first = name, next = name + 1;;) {
        for (; is_any(u, next, " [ . -> "); is_indirect = false)
            next = is(u, next, "[") ? skip(u, next) : next + 2;
        int start = first - 1;
        if (is(u, start, ")") && is(u, start - 1, "*")) start = u->words[start].match - 1; // a cast
        if (is(u, start, "*")) {
            is_indirect = false;
            next += is_any(u, next, " ++ -- ");
        }
        if (!is_indirect && (is_assignment(u, next) || is_any(u, next, " ++ -- "))) return next;
        if (!is_indirect && is_any(u, start, " ++ -- ")) return start;
        first = u->words[first].parent;
        if (!is_indirect || !is(u, first, "(")) return -1;
        next = skip(u, first);
    }
}

// A template's parameter, or a typedef, may hide its address space. So calls pass that on.
typedef struct passed {
    uint32_t shared, is_volatile; // a bit for each argument
} passed;

static void note_passing(msl_unit *u, table *calls, int mention, bool is_volatile) {
    int open = u->words[mention].parent, callee = open - 1, place = 0;
    if (!is(u, open, "(")) return;
    if (is(u, callee, ">") && u->words[callee].match > 0) callee = u->words[callee].match - 1;
    for (int i = open + 1; i < mention; i = skip(u, i)) place += is(u, i, ",");
    if (kind_at(u, callee) != CPP_NAME || place >= 32) return;
    passed *p = table_get(calls, text_at(u, callee));
    if (!p) table_set(u->arena, calls, text_at(u, callee), p = ARENA_NEW(u->arena, passed, 1));
    p->shared |= 1u << place;
    p->is_volatile |= (uint32_t)is_volatile << place;
}

static void note_passed(msl_unit *u, table *names, const declaration *f, const passed *p) {
    int first = f->parameters + 1, close = u->words[f->parameters].match;
    for (int place = 0, end; p && place < 32 && first < close; place++, first = end + 1) {
        end = find_word(u, first, close, " , ");
        if (end < 0) end = close;
        if (p->shared >> place & 1 && find_word(u, first, end, " device constant thread ") < 0)
            add_shared(u, names, (shared_name){end - 1, true, p->is_volatile >> place & 1});
    }
}

static void mark_mentions(msl_unit *u, const declaration *f, const table *outer, table *calls) {
    table own = {0};
    note_passed(u, &own, f, table_get(calls, text_at(u, f->name)));
    note_shared(u, &own, outer, f->parameters, f->last);
    for (int i = f->body; i < f->last; i++) {
        if (kind_at(u, i) != CPP_NAME) continue;
        const shared_name *s = table_get(&own, text_at(u, i));
        if (!s) s = table_get(outer, text_at(u, i));
        if (!s || s->declared_at == i) continue;
        u->words[i].shared =
            (shared_mention){true, s->is_volatile, write_through(u, i, s->is_indirect)};
        if (is_address(u, i, s)) note_passing(u, calls, i, s->is_volatile);
    }
}

typedef struct gathered {
    table outer; // shared names outside functions
    const declaration **functions;
    int count;
} gathered;

static void gather(msl_unit *u, const declaration *d, gathered *g) {
    if (d->kind == DECLARES_OTHER) note_shared(u, &g->outer, &g->outer, d->first, d->last);
    if (d->kind == DECLARES_FUNCTION && d->body >= 0)
        *ARENA_PUSH(u->arena, const declaration *, g->functions, g->count) = d;
    EACH_DECLARATION (member, d->members) gather(u, member, g);
}

// Callers come last, so they are taken first.
void mark_shared_memory(msl_unit *u) {
    gathered g = {0};
    table calls = {0};
    EACH_DECLARATION (d, u->declarations) {
        if (d->is_reached) gather(u, d, &g);
    }
    for (int i = g.count - 1; i >= 0; i--) mark_mentions(u, g.functions[i], &g.outer, &calls);
}
