// Rewriting a function's statements: threadgroup variables, and the marks by which lanes on the CPU
// know where they are (see metal_cpu.hpp).
#include "msl/unit.h"

// A variable, and not a pointer to one, becomes a reference to memory that the group shares.
static void rewrite_shared(msl_unit *u, int first, int last) {
    int space = first;
    while (is_any(u, space, " const volatile static ")) space++;
    while (is_any(u, space, " alignas __attribute__ ")) space = skip(u, space + 1);
    int end = find_word(u, space, last + 1, " * & ( [ = , ; ");
    while (is(u, end, "(") && is_any(u, end - 1, " decltype alignas __attribute__ "))
        end = find_word(u, skip(u, end), last + 1, " * & ( [ = , ; ");
    if (!is(u, space, "threadgroup") || !is_any(u, end, " [ = , ; ")) return;
    for (int i = first; i < space; i++)
        if (is(u, i, "static")) erase(u, i, i);
    add_before(u, first, "typedef");
    text rooms = {.arena = u->arena};
    int value = -1;
    const char *name = "";
    for (; end >= 0; end = find_word(u, end + 1, last + 1, " [ = , ; ")) {
        name = text_at(u, end - 1);
        u->words[end - 1].text = SPELL(u, "tp_type_%s", name);
        text_add(
            &rooms,
            "%sTP_SHARED tp::storage<tp_type_%s> tp_room_%s; tp_type_%s &%s = tp_room_%s.get();",
            rooms.length ? " " : "", name, name, name, name, name);
        int next = find_word(u, end, last + 1, " , ; ");
        value = find_word(u, end, next, " = ");
        if (value >= 0 && next != last)
            WORD_ERROR(u, value, "a threadgroup variable with a value must end its statement");
        end = next;
    }
    add_after(u, last, rooms.chars);
    if (value < 0) return;
    // What followed the statement now goes before its value.
    u->words[value].text = SPELL(u, "; %s tp::assign(%s,", u->words[last].after->chars, name);
    u->words[last] = (word){.token = u->words[last].token,
                            .before = ")",
                            .text = ";",
                            .match = -1,
                            .parent = u->words[last].parent};
}

// `T x[N] = {[a ... b] = v};` is an extension of Clang's.
static void rewrite_range(msl_unit *u, int first, int last) {
    int sign = find_word(u, first, last, " = ");
    if (sign < 0 || !is(u, sign + 1, "{") || !is(u, sign + 2, "[") || skip(u, sign + 1) != last)
        return;
    int dots = find_word(u, sign + 3, u->words[sign + 2].match, " ... "),
        bracket = find_word(u, first, sign, " [ ");
    if (dots < 0 || bracket < 0) return;
    u->words[sign + 1].text = "{};";
    u->words[sign + 2].text = "TP_UNROLL for (int tp_i =";
    u->words[dots].text = "; tp_i <=";
    u->words[u->words[sign + 2].match].text =
        SPELL(u, "; tp_i++) %s[tp_i]", text_at(u, bracket - 1));
    erase(u, last - 1, last - 1);
}

enum { MOST_PARTINGS = 16 };

typedef struct walker {
    msl_unit *u;
    int end;    // of the function
    bool marks; // lanes meet in it
    int depth;
    local_names names;
    // Those that are still in force, from the first inside the innermost loop.
    parting partings[MOST_PARTINGS + 1];
    int first_parting, parting_count;
} walker;

static int statement(walker *w, int i, bool in_block);

static int position_of(const walker *w, int i) { return i - w->end + (1 << 24); }

static bool needs_mark(const walker *w, int first, int last) {
    return w->marks && (w->u->marks_everything || is_collective(w->u, first, last));
}

static bool has_steps(const walker *w, int first, int last) {
    return w->marks && has_any(w->u, &w->u->steps, first, last);
}

static bool is_barrier(const msl_unit *u, int i) {
    return is(u, i + 2 * is(u, i + 1, "::"), "threadgroup_barrier");
}

static bool ends_in_barrier(const msl_unit *u, int last) {
    if (!is(u, last, "}") || !is(u, last - 2, ")")) return false;
    int name = u->words[last - 2].match - 1;
    return is(u, name, "threadgroup_barrier") && is_any(u, name - 1, " ; } :: ");
}

// Puts a statement in a block that starts with these words.
static void enclose(msl_unit *u, int first, int end, const char *start) {
    add_before(u, first, SPELL(u, "{ %s", start));
    add_after(u, end - 1, "}");
}

static void keep_in_step(const walker *w, int first, int end) {
    enclose(w->u, first, end, SPELL(w->u, "TP_IN_STEP(%d)", position_of(w, end - 1)));
}

static int lone_statement(walker *w, int body) { return statement(w, body, false); }

// Shuffles do not move out of a loop, a `switch`, a lambda or an `if constexpr`.
static int inner_statement(walker *w, int body) {
    int outer = w->first_parting;
    w->first_parting = w->parting_count;
    int end = statement(w, body, false);
    w->parting_count = w->first_parting;
    w->first_parting = outer;
    return end;
}

static int loop_body(walker *w, int loop, int body) {
    msl_unit *u = w->u;
    int outer = w->first_parting, own = w->first_parting = w->parting_count;
    bool parts =
        needs_mark(w, body, w->end) && own < MOST_PARTINGS && may_part_in_loop(u, &w->names, loop);
    w->partings[own] = (parting){body, position_of(w, body), true, NULL};
    w->parting_count += parts;
    int end = statement(w, body, false), last = is(u, loop, "do") ? skip(u, end + 1) : end - 1;
    w->parting_count = own;
    w->first_parting = outer;
    const char *shuffles = parts ? w->partings[own].shuffles : NULL;
    if (shuffles) keep_lanes_in_loop(u, loop, end, shuffles);
    if (has_steps(w, loop, last) && !ends_in_barrier(u, end - 1)) keep_in_step(w, body, end);
    if (w->marks && u->words[loop].may_wait) enclose(u, body, end, "TP_POLL");
    if (needs_mark(w, loop, last)) add_before(u, body, "TP_TRIP");
    if (shuffles) {
        while (kind_at(u, loop - 1) == CPP_PRAGMA) loop--;
        enclose(u, loop, end, "bool tp_is_busy = true;");
    }
    return end;
}

static void function_body(walker *w, int body) {
    msl_unit *u = w->u;
    int last = u->words[body].match;
    if (needs_mark(w, body, last)) add_after(u, body, "TP_NEST");
    if (has_steps(w, body, last))
        add_after(u, body, SPELL(u, "TP_IN_STEP(%d)", position_of(w, last)));
    inner_statement(w, body);
}

static void simple_statement(walker *w, int first, int last) {
    msl_unit *u = w->u;
    rewrite_shared(u, first, last);
    rewrite_range(u, first, last);
    const parting own = w->partings[w->parting_count]; // a lambda's statements take its place
    for (int i = first; i < last; i++) {
        if (!is_lambda_body(u, i)) continue;
        function_body(w, i);
        i = u->words[i].match;
    }
    if (!w->marks) return;
    w->partings[w->parting_count] = own;
    move_shuffles(u, &w->names, first, last, w->partings + w->first_parting,
                  w->parting_count + 1 - w->first_parting);
}

// Each of these returns the word after the statement.
static int bare_statement(walker *w, int i) {
    msl_unit *u = w->u;
    if (is(u, i, "{")) {
        int outer = w->parting_count;
        for (int at = i + 1; at < u->words[i].match;) at = statement(w, at, true);
        w->parting_count = outer;
        return skip(u, i);
    }
    if (is(u, i, "if")) {
        bool is_constant = is(u, i + 1, "constexpr");
        int (*branch)(walker *, int) = is_constant ? inner_statement : lone_statement;
        i = branch(w, skip(u, i + 1 + is_constant));
        return is(u, i, "else") ? branch(w, i + 1) : i;
    }
    if (is(u, i, "switch")) return inner_statement(w, skip(u, i + 1));
    if (is_any(u, i, " for while ")) return loop_body(w, i, skip(u, i + 1));
    if (is(u, i, "do")) i = loop_body(w, i, i + 1);
    int last = find_word(u, i, w->end, " ; } ");
    if (last < 0) return w->end;
    if (!is(u, last, ";")) return last + (last == i);
    if (!is(u, i, "while")) simple_statement(w, i, last);
    return last + 1;
}

// If so, it cannot be put in a block of its own.
static bool may_declare(const msl_unit *u, int first) {
    int i = first;
    while (kind_at(u, i) == CPP_NAME && is_any(u, i + 1, " :: < ")) {
        i = skip(u, i + 1);
        if (is(u, i, "::")) i++;
        if (!is(u, i - 1, "::")) return !is(u, i, "(");
    }
    return kind_at(u, i) == CPP_NAME &&
           (kind_at(u, i + 1) == CPP_NAME || is_any(u, i + 1, " * & ") || is(u, i, "decltype"));
}

// Lanes that skip a write wait for it at the end of each statement that holds it. At the end of a
// block or of a branch, the statement outside sees to that.
static void close_statement(const walker *w, int first, int keyword, int end) {
    msl_unit *u = w->u;
    bool is_control = is_any(u, keyword, " if for while do switch { ");
    if (has_steps(w, first, end - 1) && (is_control || !may_declare(u, keyword)) &&
        !is(u, end, "}") && !is_barrier(u, end))
        keep_in_step(w, first, end);
}

// The lanes that enter such an `if` skip the rest of the block that it is in.
static bool ends_in_jump(const msl_unit *u, int end) {
    return is_any(u, end - 2 - is(u, end - 1, "}"), " continue return ");
}

static int statement(walker *w, int first, bool in_block) {
    enum { DEEPEST = 1000 };
    msl_unit *u = w->u;
    while (is_any(u, first, " case default ") && find_word(u, first, w->end, " : ") >= 0)
        first = find_word(u, first, w->end, " : ") + 1;
    int i = first;
    while (i < w->end && (is_attribute(u, i) || kind_at(u, i) == CPP_PRAGMA)) i = skip(u, i);
    if (i >= w->end - 1) return w->end;
    if (++w->depth > DEEPEST) WORD_ERROR(u, i, "statements nest more than %d deep", DEEPEST);
    int outer = w->parting_count;
    w->partings[outer] = (parting){i, position_of(w, i), false, NULL};
    bool parts = w->marks && is(u, i, "if") && is(u, i + 1, "(") && outer < MOST_PARTINGS &&
                 may_part_lanes(u, &w->names, i + 2, u->words[i + 1].match, -1);
    w->parting_count += parts;
    int end = bare_statement(w, i);
    w->depth--;
    bool has_shuffles = w->partings[outer].at == i && w->partings[outer].shuffles;
    bool stays = parts && in_block && ends_in_jump(u, end);
    w->parting_count = outer + stays;
    if (w->marks && (u->words[i].rejoins || (has_shuffles && parts)))
        enclose(u, first, end, "TP_REJOIN");
    else if (has_shuffles && !in_block)
        enclose(u, first, end, "");
    if (in_block) close_statement(w, first, i, end);
    if (!is(u, i, "{") && needs_mark(w, i, end - 1))
        add_before(u, first, SPELL(u, "%s(%d)", in_block ? "TP_AT" : "TP_THEN", position_of(w, i)));
    return end;
}

void rewrite_body(msl_unit *u, const declaration *f) {
    walker w = {.u = u, .end = f->last + 1, .marks = u->waits && can_have_marks(u, f)};
    if (is_collective(u, f->body, f->last)) w.names = survey_locals(u, f);
    function_body(&w, f->body);
}
