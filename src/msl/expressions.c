// Rewriting expressions: literals, swizzles and the conditional operator.
#include "msl/unit.h"

// A number with a point and no suffix is a float, since MSL has no double.
static void rewrite_number(msl_unit *u, int i) {
    const char *text = text_at(u, i);
    bool is_hex = text[0] == '0' && (text[1] | 32) == 'x',
         has_point = strpbrk(text, is_hex ? "pP" : ".eE");
    if (is_hex && !has_point) return;
    int length = (int)strlen(text);
    while (is_letter(text[length - 1])) length--;
    const char *suffix = text + length,
               *number = SPELL(u, "%.*s%sf", length, text, has_point ? "" : ".0");
    if ((*suffix | 32) == 'h' || (*suffix | 32) == 'b')
        u->words[i].text =
            SPELL(u, "::tp_msl::%s(%s)", (*suffix | 32) == 'h' ? "half" : "bfloat", number);
    else if (has_point)
        u->words[i].text = number;
}

// ---- Swizzles ----

static const char LETTERS[] = "xyzwrgba";

static bool is_swizzle(const char *name) {
    size_t length = strlen(name);
    return length >= 1 && length <= 4 &&
           (strspn(name, "xyzw") == length || strspn(name, "rgba") == length);
}

// A single letter is a member.
static bool is_long_swizzle(const char *name) { return is_swizzle(name) && strlen(name) > 1; }

static const char *letters_of(const msl_unit *u, const char *name) {
    text list = {.arena = u->arena};
    for (const char *c = name; *c; c++)
        text_add(&list, "%s%d", c == name ? "" : ", ", (int)(strchr(LETTERS, *c) - LETTERS));
    return SPELL(u, "tp::letters<%s>", list.chars);
}

static void adapt_field(msl_unit *u, const declaration *holder, int at, table *fields) {
    const char *name = text_at(u, at), *tag = letters_of(u, name);
    table_set(u->arena, fields, name, u);
    add_before(u, u->words[holder->body].match,
               SPELL(u,
                     "public: constexpr auto &swizzle(%s) { return %s; } constexpr auto "
                     "&swizzle(%s) const { return %s; }"
                     " constexpr auto &written(%s) { return %s; }",
                     tag, name, tag, name, tag, name));
}

static bool is_anonymous(const msl_unit *u, const declaration *d) {
    return d->kind == DECLARES_CLASS && d->body == d->first + 1 && d->last == skip(u, d->body);
}

static void adapt_members(msl_unit *u, const declaration *holder, declaration *list,
                          table *fields) {
    EACH_DECLARATION (d, list) {
        if (is_anonymous(u, d)) adapt_members(u, holder, d->members, fields);
        if (d->kind != DECLARES_OTHER || find_word(u, d->first, d->last, " using typedef ") >= 0)
            continue;
        int end = find_word(u, d->first, d->last, " = ");
        for (int i = d->first + 1; i < (end < 0 ? d->last : end); i = skip(u, i))
            if (is_long_swizzle(text_at(u, i)) && is_any(u, i + 1, " ; , [ = { "))
                adapt_field(u, holder, i, fields);
    }
}

void adapt_fields(msl_unit *u, const declaration *d, table *fields) {
    if (!is_anonymous(u, d)) adapt_members(u, d, d->members, fields);
}

// A swizzle of a swizzle becomes one, so that it can be written to.
static void rewrite_swizzle(msl_unit *u, int i, const table *fields) {
    char name[5];
    int last = i;
    memcpy(name, text_at(u, i), strlen(text_at(u, i)) + 1);
    while (!table_get(fields, text_at(u, last)) && is(u, last + 1, ".") &&
           is_swizzle(text_at(u, last + 2))) {
        char joined[5] = "";
        const char *outer = text_at(u, last += 2);
        for (size_t at = 0; outer[at]; at++) {
            size_t from = (size_t)(strchr(LETTERS, outer[at]) - LETTERS) % 4;
            if (from >= strlen(name))
                WORD_ERROR(u, last, "this swizzle names an element that the vector lacks");
            joined[at] = name[from];
        }
        memcpy(name, joined, sizeof name);
    }
    bool is_written = is_assignment(u, last + 1);
    erase(u, i, last);
    u->words[i].text =
        name[1] ? SPELL(u, "%s(%s())", is_written ? "written" : "swizzle", letters_of(u, name))
                : SPELL(u, "%s", name);
}

static bool is_member_access(const msl_unit *u, int i) {
    return is_any(u, i - 1, " . -> ") && !is_any(u, i - 2, " { , ") && !is_any(u, i + 1, " ( :: ");
}

// `(T){...}` is C's.
static bool starts_compound_literal(const msl_unit *u, int i) {
    return is(u, i, "(") && is(u, skip(u, i), "{") && !is(u, i - 2, "operator") &&
           (is(u, i - 1, "return") ||
            (kind_at(u, i - 1) == CPP_MARK && !is_any(u, i - 1, " ) ] > >> ")));
}

void rewrite_expressions(msl_unit *u, const declaration *d, const table *fields) {
    for (int i = d->first; i <= d->last; i++) {
        if (!*u->words[i].text) continue;
        if (kind_at(u, i) == CPP_NUMBER) rewrite_number(u, i);
        if (is_long_swizzle(text_at(u, i)) && is_member_access(u, i)) rewrite_swizzle(u, i, fields);
        if (!starts_compound_literal(u, i)) continue;
        u->words[i].text = "tp::same<";
        u->words[u->words[i].match].text = ">";
    }
}

// ---- c ? a : b. See `beside`, in metal_half.hpp. ----

// Choices are met from the last to the first, and each uses what was learnt from those after it.
typedef struct chooser {
    msl_unit *u;
    const declaration *d;
    int *ends; // for each word of the declaration, the word after the choice that it opens; or 0
    int statement; // where the latest choice's starts
    int sign;      // its `=`, if it declares a constant integer; or -1
} chooser;

// The first word after an operand.
static int end_of_side(const chooser *c, int i) {
    const msl_unit *u = c->u;
    for (int depth = 0; i <= c->d->last; i = skip(u, i)) {
        if (!depth && c->ends[i - c->d->first]) return c->ends[i - c->d->first];
        depth += is(u, i, "?") - is(u, i, ":");
        if (depth < 0 || is_any(u, i, " ; ) ] } ") || (!depth && is(u, i, ","))) break;
    }
    return i;
}

// Neither side can be a half there, and GCC 12 fails on some types that name template parameters.
static bool is_in_constant_integer(chooser *c, int question) {
    const msl_unit *u = c->u;
    if (question < c->statement) {
        int at = question;
        while (at > c->d->first && !is_any(u, at - 1, " ; { } ")) at--;
        int sign = find_word(u, at, question, " = ");
        bool is_constant =
            find_word(u, at, sign, " constexpr static ") >= 0 &&
            is_any(u, sign - 2, " bool short ushort int uint unsigned long ulong size_t ");
        c->statement = at;
        c->sign = is_constant ? sign : -1;
    }
    return c->sign >= 0 && c->sign < question;
}

// Each side is repeated, so a long chain of choices is left as it is.
static void rewrite_choice(chooser *c, int question, int colon, int end) {
    enum { LONGEST_SIDE = 4000 };
    msl_unit *u = c->u;
    if (colon == question + 1 || end - 1 - question > LONGEST_SIDE / 2 ||
        is_in_constant_integer(c, question))
        return;
    const int sides[2][2] = {{question + 1, colon - 1}, {colon + 1, end - 1}};
    const char *texts[2] = {render(u, sides[0][0], sides[0][1]),
                            render(u, sides[1][0], sides[1][1])};
    for (int s = 0; s < 2; s++)
        if (!*texts[s] || strlen(texts[s]) > LONGEST_SIDE || strchr(texts[s], ';')) return;
    for (int s = 0; s < 2; s++) {
        add_before(u, sides[s][0], SPELL(u, "(tp::beside<decltype((%s))>(),", texts[!s]));
        add_after(u, sides[s][1], ")");
    }
}

// Only some lanes reach what follows `&&`, `||` or a side of `?:`, so its simd functions are apart.
static void mark_part(const chooser *c, int first, int end) {
    if (!is_collective(c->u, first, end - 1)) return;
    add_before(c->u, first, SPELL(c->u, "TP_PART(%d,", first - c->d->first));
    add_after(c->u, end - 1, ")");
}

void rewrite_choices(msl_unit *u, const declaration *d) {
    chooser c = {u, d, ARENA_NEW(u->arena, int, d->last - d->first + 1), u->count, -1};
    for (int i = d->last; i > d->first; i--) {
        if (!*u->words[i].text || !is_any(u, i, " ? && || ") || is(u, u->words[i].parent, "<"))
            continue;
        if (!is(u, i, "?")) {
            mark_part(&c, i + 1, find_word(u, i + 1, d->last + 1, " && || ? = { ; ) ] } , : "));
            continue;
        }
        int colon = end_of_side(&c, i + 1);
        if (!is(u, colon, ":")) continue;
        int end = c.ends[i - d->first] = end_of_side(&c, colon + 1);
        mark_part(&c, i + 1, colon);
        mark_part(&c, colon + 1, end);
        rewrite_choice(&c, i, colon, end);
    }
}
