// Sorts small statements into *waves*, in which none touches an element that another writes. On a
// GPU a wave is one launch, so the loops of an elimination take as many as its longest chain has
// links. The CPU merges a wave's statements.
//
// Each element of a slot has two *marks*: the latest waves to write it and to read it. A statement
// goes in the wave after all the marks that it conflicts with. Commands part the script into runs
// that are sorted apart, so each first goes ahead of the statements that it has no need of.
#include "transform/jit/recording.h"

#include <stdlib.h>

// A larger slot has one mark for several elements.
enum { MOST_MARK_BITS = 22 };
// Statements that run early keep their temporaries for longer. None passes so many bytes of those.
enum { MOST_HOISTED_BYTES = 16 << 20 };

bool find_footprint(const body *b, const int64_t *words, int buffer, footprint *f) {
    const body_class *c = &b->key;
    int number = 0, word = b->layout.buffers[buffer].word;
    while (number < c->leaf_count && b->layout.leaves[number] != word) number++;
    if (number == c->leaf_count || c->leaves[number].role == LEAF_TABLE) return false;
    unsigned ranged = c->leaves[number].role == LEAF_INPUT ? c->leaves[number].axes : 0;
    const int64_t *strides = words + word + 1, *range = strides + c->rank;
    f->offset = words[word];
    f->rank = 0;
    for (int axis = 0; axis < c->rank; axis++) {
        f->counts[f->rank] = words[axis];
        if (ranged >> axis & 1) {
            f->counts[f->rank] = range[1];
            range += 2;
        }
        f->strides[f->rank] = strides[axis];
        f->rank += strides[axis] != 0;
    }
    return true;
}

// ---- Marks ----

typedef struct wave_mark {
    int written, read;
} wave_mark;

typedef struct ledger {
    int writers;   // among the statements
    bool is_whole; // some statement may reach any element
    bool is_seen;
    int shift;
    wave_mark *marks; // or NULL, and then `only` stands for all
    wave_mark only;
} ledger;

typedef struct marking {
    ledger *ledger;
    const footprint *footprint;
    bool writes;
    bool sets; // the marks to `wave`; otherwise it raises `wave` to theirs
    int wave;
} marking;

static inline void meet(marking *m, wave_mark *own) {
    if (m->sets && m->writes)
        own->written = m->wave;
    else if (m->sets)
        own->read = (int)max64(own->read, m->wave);
    else
        m->wave = (int)max64(m->wave, max64(own->written, m->writes ? own->read : 0));
}

static void meet_all(marking *m, int axis, int64_t offset) {
    const footprint *f = m->footprint;
    if (axis == f->rank) {
        meet(m, &m->ledger->marks[offset >> m->ledger->shift]);
    } else if (axis == f->rank - 1) {
        marking own = *m;
        for (int64_t i = 0; i < f->counts[axis]; i++)
            meet(&own, &m->ledger->marks[(offset + i * f->strides[axis]) >> m->ledger->shift]);
        m->wave = own.wave;
    } else {
        for (int64_t i = 0; i < f->counts[axis]; i++)
            meet_all(m, axis + 1, offset + i * f->strides[axis]);
    }
}

static int meet_statement(const script *s, const task *a, ledger *ledgers, bool sets, int wave) {
    for (int i = 0; i < a->reference_count; i++) {
        const reference *to = references_of(s, a) + i;
        footprint f;
        marking m = {&ledgers[to->slot], &f, to->writes, sets, wave};
        if (m.ledger->marks && find_footprint(a->owner, s->words.at + a->words, i, &f))
            meet_all(&m, 0, f.offset);
        else
            meet(&m, &m.ledger->only);
        wave = m.wave;
    }
    return wave;
}

// With no memory for its marks, a slot has one.
static void open_ledgers(const script *s, ledger *ledgers) {
    const task *end = s->tasks.at + s->tasks.count;
    for (const task *a = s->tasks.at; a < end; a++) {
        for (int i = 0; a->command == IS_STATEMENT && i < a->reference_count; i++) {
            const reference *to = references_of(s, a) + i;
            ledger *l = &ledgers[to->slot];
            footprint f;
            int bits =
                ceil_log2((uint64_t)dtype_bytes(((body *)a->owner)->layout.buffers[i].dtype));
            l->writers += to->writes;
            l->is_whole |= !find_footprint(a->owner, s->words.at + a->words, i, &f);
            l->shift = bits;
        }
    }
    for (size_t i = 0; i < s->slots.count; i++) {
        ledger *l = &ledgers[i];
        size_t elements = s->slots.at[i].size >> l->shift;
        l->shift = (int)max64(ceil_log2(elements) - MOST_MARK_BITS, 0);
        if (l->writers > 1 && !l->is_whole)
            l->marks = calloc((elements >> l->shift) + 1, sizeof *l->marks);
    }
}

// ---- Longer runs ----

static bool must_follow(const script *s, const task *a, const wave_mark *marks, int run) {
    FOR_REFERENCES(to, s, a)
    if (marks[to->slot].written == run || (to->writes && marks[to->slot].read == run)) return true;
    return false;
}

// It returns the bytes of the temporaries that the run now keeps alive too.
static size_t hold_back(const script *s, const task *a, wave_mark *marks, int run) {
    size_t bytes = 0;
    FOR_REFERENCES(to, s, a) {
        wave_mark *own = &marks[to->slot];
        if (s->slots.at[to->slot].role == SLOT_TEMPORARY && own->read != run)
            bytes += s->slots.at[to->slot].size;
        own->read = run;
        if (to->writes) own->written = run;
    }
    return bytes;
}

// Statements are held back until a command needs one. Here a slot's marks are numbers of runs.
static tp_status gather_statements(script *s) {
    wave_mark *marks = allocate_zeroed(sizeof *marks * (s->slots.count + 1));
    task *held = marks ? allocate(sizeof *held * s->tasks.count) : NULL, *next = s->tasks.at;
    size_t count = 0, bytes = 0;
    int run = 1;
    for (size_t i = 0; held && i < s->tasks.count; i++) {
        task a = s->tasks.at[i];
        if (a.command == IS_STATEMENT) {
            bytes += hold_back(s, &a, marks, run);
            held[count++] = a;
            continue;
        }
        if (bytes > MOST_HOISTED_BYTES || must_follow(s, &a, marks, run)) {
            next = (task *)memcpy(next, held, sizeof *held * count) + count;
            count = bytes = 0;
            run++;
        }
        *next++ = a;
    }
    if (held) memcpy(next, held, sizeof *held * count);
    tp_status status = held ? TP_OK : failure();
    free(marks);
    free(held);
    return status;
}

// ---- Sorting ----

static size_t count_new_bytes(const script *s, const task *a, ledger *ledgers) {
    size_t bytes = 0;
    FOR_REFERENCES(to, s, a) {
        const slot *own = &s->slots.at[to->slot];
        if (own->role == SLOT_TEMPORARY && !ledgers[to->slot].is_seen) bytes += own->size;
        ledgers[to->slot].is_seen = true;
    }
    return bytes;
}

// The CPU gains nothing by putting a long row beside others, and its marks would take long to set.
static bool has_own_wave(const script *s, const task *a) {
    enum { MOST_MARKED_ROWS = 512 };
    if (a->command != IS_STATEMENT) return true;
    if (!is_cpu(s->device)) return false;
    const body_class *c = &((const body *)a->owner)->key;
    int64_t rows = product(c->kept, s->words.at + a->words);
    int64_t length = product(c->rank - c->kept, s->words.at + a->words + c->kept);
    return rows > MOST_MARKED_ROWS || length > MOST_INTERPRETED_POINTS;
}

static void number_waves(script *s, ledger *ledgers) {
    int floor = 0, latest = 0;
    size_t hoisted = 0;
    for (task *a = s->tasks.at; a < s->tasks.at + s->tasks.count; a++) {
        hoisted += count_new_bytes(s, a, ledgers);
        if (has_own_wave(s, a) || hoisted > MOST_HOISTED_BYTES) {
            floor = latest;
            hoisted = 0;
        }
        if (has_own_wave(s, a)) {
            a->wave = floor = ++latest;
            continue;
        }
        a->wave = 1 + meet_statement(s, a, ledgers, false, floor);
        meet_statement(s, a, ledgers, true, a->wave);
        latest = (int)max64(latest, a->wave);
    }
}

static int compare_tasks(const void *first, const void *second) {
    const task *a = first, *b = second;
    if (a->wave != b->wave) return a->wave - b->wave;
    return (a->references > b->references) - (a->references < b->references);
}

tp_status sort_into_waves(script *s) {
    for (size_t i = 0; i < s->tasks.count; i++) s->tasks.at[i].wave = (int)i;
    if (!s->tasks.count) return TP_OK;
    TRY(gather_statements(s));
    ledger *ledgers = allocate_zeroed(sizeof *ledgers * (s->slots.count + 1));
    if (!ledgers) return failure();
    open_ledgers(s, ledgers);
    number_waves(s, ledgers);
    for (size_t i = 0; i < s->slots.count; i++) free(ledgers[i].marks);
    free(ledgers);
    qsort(s->tasks.at, s->tasks.count, sizeof *s->tasks.at, compare_tasks);
    return TP_OK;
}
