// Shuffles that read a lane which has skipped their branch.
//
// On Apple's GPUs that lane's register still holds its variable, and published prefix sums count on
// it: `if (lane >= gap) sum += simd_shuffle_up(sum, gap);`. Here only active lanes can be read. So
// a shuffle moves to before the branch, wherever its arguments have the same values there. A loop
// that lanes leave at different times is such a branch on each trip: all of them stay in it, idle,
// until the last has finished.
#include "msl/unit.h"

enum { FURTHEST = 400 }; // in words, that one moves

// Whether a name that is declared here has one value in all lanes.
static bool is_uniform(const msl_unit *u, const declaration *f, int name) {
    if (is_attribute(u, name + 1) && strstr(text_at(u, name + 3), "_per_")) return true;
    if (is(u, name - 1, "&")) return is(u, name - 3, "constant");
    if (kind_at(u, name - 1) != CPP_NAME) return false;
    bool is_literal = kind_at(u, name + 2) == CPP_NUMBER && is(u, name + 3, ";");
    return name < f->name || is(u, name - 2, "constexpr") ||
           (is(u, name - 2, "const") && is_literal);
}

// Whether this makes a second way to change or to call something.
static bool is_aliased(const msl_unit *u, int name) {
    if (is(u, name - 1, "&")) return is_any(u, name - 2, " = ( , ") || is(u, name + 1, "=");
    return (is(u, name - 1, "=") && is(u, name - 3, "&")) ||
           (is(u, name + 1, "=") && is(u, name + 2, "["));
}

local_names survey_locals(msl_unit *u, const declaration *f) {
    local_names n = {0};
    int declaring = -1; // the block whose current statement is a declaration
    for (int i = f->first; i < f->last; i++) {
        if (is(u, i, ";")) declaring = -1;
        if (kind_at(u, i) != CPP_NAME) continue;
        const char *name = text_at(u, i);
        bool follows_type = kind_at(u, i - 1) == CPP_NAME && !is_any(u, i - 1, " else return ");
        if (follows_type) declaring = u->words[i].parent;
        bool is_declared = follows_type || (is(u, i - 1, ",") && u->words[i].parent == declaring);
        if (is_declared && i > f->body && is(u, i + 1, "["))
            table_set(u->arena, &n.arrays, name, u);
        if (is_uniform(u, f, i)) table_set(u->arena, &n.constants, name, u);
        if (is_aliased(u, i)) table_set(u->arena, &n.aliased, name, u);
    }
    return n;
}

bool may_part_lanes(const msl_unit *u, const local_names *names, int first, int end, int counter) {
    for (int i = first; i < end; i++) {
        const char *name = text_at(u, i);
        if (kind_at(u, i) != CPP_NAME || is(u, i - 1, ".") || is(u, counter, name)) continue;
        if (!table_get(&names->constants, name) && !table_get(&u->program_constants, name))
            return true;
    }
    return false;
}

static bool is_shuffle(const msl_unit *u, int i) {
    const char *name = text_at(u, i);
    if (!is(u, i + 1, "(") || is_any(u, i - 1, " . -> ")) return false;
    if (table_get(&u->shufflers, name)) return true;
    if (strncmp(name, "simd_", 5) != 0 && strncmp(name, "quad_", 5) != 0) return false;
    return !strncmp(name + 5, "shuffle", 7) || !strcmp(name + 5, "broadcast");
}

// Arguments may be computed by any lane if they touch no memory but variables, and change nothing.
static bool are_harmless(const msl_unit *u, const local_names *names, int first, int end) {
    for (int i = first; i < end; i++) {
        bool follows_value = kind_at(u, i - 1) != CPP_MARK || is_any(u, i - 1, " ) ] ");
        if (kind_at(u, i) == CPP_NAME) {
            if (is(u, i + 1, "(") && !is_any(u, i, " short ushort int uint float half "))
                return false;
        } else if (is(u, i, "[")) {
            if (!table_get(&names->arrays, text_at(u, i - 1))) return false;
        } else if (is_any(u, i, " / % ")) {
            if (kind_at(u, i + 1) != CPP_NUMBER || *text_at(u, i + 1) == '0') return false;
        } else if (is_any(u, i, " * & ")) {
            if (!follows_value) return false;
        } else if (kind_at(u, i) != CPP_NUMBER && !is_any(u, i, " ( ) ] , . + - | ^ ~ << >> ")) {
            return false;
        }
    }
    return true;
}

// Whether all that a function does is to return a shuffle of its arguments.
static bool only_shuffles(const msl_unit *u, const declaration *f) {
    int call = f->body + 2 + 2 * is(u, f->body + 3, "::");
    return f->body >= 0 && is(u, f->body + 1, "return") && is_shuffle(u, call) &&
           skip(u, call + 1) == f->last - 1 &&
           are_harmless(u, &(local_names){0}, call + 2, f->last - 2);
}

static void note_function(msl_unit *u, const declaration *d) {
    EACH_DECLARATION (member, d->members) note_function(u, member);
    if (d->kind != DECLARES_FUNCTION) return;
    const char *name = text_at(u, d->name);
    bool has_other_kind = table_get(&u->functions, name) && !table_get(&u->shufflers, name);
    table_set(u->arena, &u->shufflers, name, !has_other_kind && only_shuffles(u, d) ? u : NULL);
    table_set(u->arena, &u->functions, name, u);
}

void survey_program(msl_unit *u) {
    EACH_DECLARATION (d, u->declarations) {
        if (!d->is_reached) continue;
        note_function(u, d);
        bool is_constant = d->kind == DECLARES_OTHER &&
                           find_word(u, d->first, d->last, " constant constexpr enum ") >= 0 &&
                           !built_in_role(u, d->first, d->last);
        for (int i = 0; is_constant && i < d->name_count; i++)
            table_set(u->arena, &u->program_constants, d->names[i], d);
    }
}

// Whether this mention declares its name, or changes it before the call.
static bool changes_before(const msl_unit *u, int mention, int call) {
    int next = mention + 1;
    while (is_any(u, next, " [ . ")) next = is(u, next, "[") ? skip(u, next) : next + 2;
    bool is_declared = (kind_at(u, mention - 1) == CPP_NAME && !is(u, mention - 1, "else")) ||
                       (is(u, mention - 1, ">") && u->words[mention - 1].match >= 0);
    if (is_declared || is_any(u, mention - 1, " ++ -- ") || is_any(u, next, " ++ -- ")) return true;
    return is_assignment(u, next) && find_word(u, next, call, " ; , ) ") >= 0;
}

// The one declaration, such as `uint from = lane - gap;`, that is repeated where a shuffle moves
// to.
typedef struct helper {
    int name, end;
} helper;

static bool has_same_values(const msl_unit *u, const local_names *names, int first, int end,
                            int call, int to, helper *h) {
    for (int used = first; used < end; used++) {
        const char *name = text_at(u, used);
        if (kind_at(u, used) != CPP_NAME || is(u, used - 1, ".") || is(u, used + 1, "(")) continue;
        if (table_get(&names->aliased, name) || u->words[used].shared.is_one) return false;
        bool is_index = is(u, u->words[used].parent, "[");
        int comma = find_word(u, first, end, " , ");
        bool is_lane = h && !is_index && comma >= 0 && used > comma;
        for (int i = to; i < call; i++) {
            if (!is(u, i, name) || is(u, i - 1, ".")) continue;
            bool is_defined = is_any(u, i - 1, " short ushort int uint auto ") &&
                              is(u, i + 1, "=") && is(u, u->words[i].parent, "{") &&
                              call < skip(u, u->words[i].parent);
            if (is_lane && is_defined && !h->name) {
                *h = (helper){i, find_word(u, i, call, " ; , ")};
                continue;
            }
            bool is_tested = !is(u, u->words[i].parent, "[");
            if (changes_before(u, i, call) || (is_index && is_tested)) return false;
        }
    }
    return true;
}

static bool may_change_variables(msl_unit *u, const local_names *names, int callee) {
    const char *name = text_at(u, callee);
    if (is_shuffle(u, callee)) return false;
    return !is_in_library(u, callee) || table_get(&u->functions, name) ||
           table_get(&names->aliased, name) || is_any(u, callee, " frexp modf sincos ");
}

static bool can_move(msl_unit *u, const local_names *names, int call, int to, helper *h) {
    *h = (helper){0};
    if (call - to > FURTHEST) return false;
    for (int open = to + 1; open < call; open++) {
        if (!is(u, open, "(") || u->words[open].match > call) continue;
        int angle = is(u, open - 1, ">") ? u->words[open - 1].match : -1;
        int callee = angle > 0 ? angle - 1 : open - 1;
        if (kind_at(u, callee) == CPP_NAME && may_change_variables(u, names, callee)) return false;
    }
    if (!has_same_values(u, names, call + 2, u->words[call + 1].match, call, to, h)) return false;
    return !h->name || (is(u, h->end, ";") && are_harmless(u, names, h->name + 2, h->end) &&
                        has_same_values(u, names, h->name + 2, h->end, call, to, NULL));
}

// Its variable has no initialiser, so that a `case` may jump over it.
static void move(msl_unit *u, int call, parting *to, helper h) {
    int first = call, last = u->words[call + 1].match;
    while (is(u, first - 1, "::") && kind_at(u, first - 2) == CPP_NAME) first -= 2;
    const char *name = SPELL(u, "tp_shuffled_%d", to->position + call - to->at);
    const char *text = render_bare(u, first, last), *type = text, *before = "";
    if (h.name) {
        type = render_bare(u, call + 2, find_word(u, call + 2, last, " , ") - 1);
        before = render_bare(u, h.name - 1, h.end);
    }
    erase(u, first, last);
    u->words[call].text = name;
    const char *code = SPELL(u, "TP_AT(%d) tp::remove_cvref_t<decltype(%s)> %s; { %s %s = %s; }",
                             to->position, type, name, before, name, text);
    if (to->is_loop)
        to->shuffles = SPELL(u, "%s %s", to->shuffles ? to->shuffles : "", code);
    else
        add_before(u, to->at, to->shuffles = code);
}

void move_shuffles(msl_unit *u, const local_names *names, int first, int last, parting *partings,
                   int count) {
    bool is_conditional = false;
    for (int i = first; i < last; i++) {
        if (is(u, i, "{")) i = u->words[i].match;
        is_conditional |= is_any(u, i, " ? && || ");
        if (!is_shuffle(u, i) || !are_harmless(u, names, i + 2, u->words[i + 1].match)) continue;
        int usable = is_conditional ? count : count - 1, to = 0;
        helper h;
        while (to < usable && !can_move(u, names, i, partings[to].at, &h)) to++;
        if (to < usable) move(u, i, &partings[to], h);
    }
}

// ---- Loops ----

typedef struct loop_header {
    int condition, condition_end, close;
    int counter; // the name that it declares, or -1
} loop_header;

static loop_header read_header(const msl_unit *u, int loop) {
    loop_header h = {loop + 2, u->words[loop + 1].match, u->words[loop + 1].match, -1};
    if (is(u, loop, "while")) return h;
    int first = find_word(u, loop + 2, h.close, " ; ");
    h.condition = first + 1;
    h.condition_end = first < 0 ? -1 : find_word(u, first + 1, h.close, " ; ");
    h.counter = find_word(u, loop + 2, first, " = ") - 1;
    return h;
}

bool may_part_in_loop(const msl_unit *u, const local_names *names, int loop) {
    if (is(u, loop, "do") || !is(u, loop + 1, "(")) return false;
    loop_header h = read_header(u, loop);
    int body = h.close + 1, end = is(u, body, "{") ? skip(u, body) : body;
    if (h.condition_end <= h.condition || find_word(u, h.condition, h.condition_end, " = ") >= 0)
        return false;
    bool breaks = false, is_nested = false;
    for (int i = body; i < end; i++) {
        is_nested |= is_any(u, i, " for while do switch ");
        if (is(u, i, "break") && is_nested) return false; // whose it is has not been worked out
        breaks |= is(u, i, "break");
    }
    if (!is(u, body, "{") && is_any(u, body, " if for while do switch ")) return false;
    return breaks || may_part_lanes(u, names, h.condition, h.condition_end, h.counter);
}

void keep_lanes_in_loop(msl_unit *u, int loop, int end, const char *shuffles) {
    loop_header h = read_header(u, loop);
    for (int i = h.close; i < end; i++)
        if (is(u, i, "break"))
            u->words[i].text = "if (tp_is_busy = false; true) continue; else (void)0";
    add_after(u, h.condition - 1, "tp::lanes_where(tp_is_busy = tp_is_busy && (");
    add_before(u, h.condition_end, "))");
    if (h.condition_end + 1 < h.close) {
        add_after(u, h.condition_end, "tp_is_busy && ((");
        add_before(u, h.close, "), true)");
    }
    add_before(u, h.close + 1, SPELL(u, "{ TP_REJOIN %s if (!tp_is_busy) continue;", shuffles));
    add_after(u, end - 1, "}");
}
