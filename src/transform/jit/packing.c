// A loop over elements makes a temporary in each trip. Those that only statements use become
// *tenants* of one slot for each type, their *home*, so that a table needs few tensors. A tenant's
// place has a size that is a power of two, and goes to another after the tenant's last wave.
#include "transform/jit/recording.h"

#include <stdlib.h>

// A larger temporary has a buffer of its own.
enum { LARGEST_PACKED_BITS = 18 };

typedef struct tenant {
    bool has_buffer; // of its own
    bool is_placed, has_left;
    int last_wave;
    int next_free; // the slot that left a place of this size before this one did, or NO_SLOT
    size_t place;
} tenant;

typedef struct packing {
    script *script;
    tenant *tenants;
    int homes[DTYPE_COUNT];
    int free[DTYPE_COUNT][LARGEST_PACKED_BITS + 1]; // by the bits of a place's size
} packing;

static int bits_of_place(const packing *p, int number) {
    return (int)max64(ceil_log2(p->script->slots.at[number].size), 3);
}

static bool move_in(packing *p, int number, tp_dtype dtype) {
    int bits = bits_of_place(p, number), *free_place = &p->free[dtype][bits];
    tenant *t = &p->tenants[number];
    t->is_placed = true;
    if (*free_place != NO_SLOT) {
        t->place = p->tenants[*free_place].place;
        *free_place = p->tenants[*free_place].next_free;
        return true;
    }
    if (p->homes[dtype] == NO_SLOT) p->homes[dtype] = add_slot(p->script, (slot){0});
    if (p->homes[dtype] == NO_SLOT) return false;
    slot *home = &p->script->slots.at[p->homes[dtype]];
    t->place = round_up(home->size, (size_t)min64(1 << bits, CACHE_LINE));
    home->size = t->place + ((size_t)1 << bits);
    return true;
}

static void move_out(packing *p, int number, tp_dtype dtype) {
    int *free_place = &p->free[dtype][bits_of_place(p, number)];
    p->tenants[number].has_left = true;
    p->tenants[number].next_free = *free_place;
    *free_place = number;
}

// All of a wave's temporaries have their places before any gives one up.
static bool pack_wave(packing *p, const task *first, const task *end) {
    script *s = p->script;
    for (const task *a = first; a < end; a++) {
        for (int i = 0; i < a->reference_count; i++) {
            int number = references_of(s, a)[i].slot;
            if (p->tenants[number].has_buffer || p->tenants[number].is_placed) continue;
            if (!move_in(p, number, ((body *)a->owner)->layout.buffers[i].dtype)) return false;
        }
    }
    for (const task *a = first; a < end; a++) {
        for (int i = 0; i < a->reference_count; i++) {
            struct body_buffer own = ((body *)a->owner)->layout.buffers[i];
            reference *to = references_of(s, a) + i;
            const tenant *t = &p->tenants[to->slot];
            if (t->has_buffer) continue;
            s->words.at[a->words + (size_t)own.word] += (int64_t)t->place / dtype_bytes(own.dtype);
            if (t->last_wave == a->wave && !t->has_left) move_out(p, to->slot, own.dtype);
            to->slot = p->homes[own.dtype];
        }
    }
    return true;
}

tp_status pack_temporaries(script *s) {
    packing p = {s, allocate_zeroed(sizeof *p.tenants * (s->slots.count + 1)), {0}, {{0}}};
    if (!p.tenants) return failure();
    memset(p.homes, NO_SLOT, sizeof p.homes);
    memset(p.free, NO_SLOT, sizeof p.free);
    for (size_t i = 0; i < s->slots.count; i++)
        p.tenants[i].has_buffer =
            s->slots.at[i].role != SLOT_TEMPORARY || s->slots.at[i].size > 1 << LARGEST_PACKED_BITS;
    const task *end = s->tasks.at + s->tasks.count;
    for (const task *a = s->tasks.at; a < end; a++) {
        FOR_REFERENCES(to, s, a) {
            p.tenants[to->slot].has_buffer |= a->command != IS_STATEMENT;
            p.tenants[to->slot].last_wave = a->wave;
        }
    }
    bool fits = true;
    for (const task *a = s->tasks.at, *next; a < end && fits; a = next) {
        for (next = a + 1; next < end && next->wave == a->wave;) next++;
        if (a->command == IS_STATEMENT) fits = pack_wave(&p, a, next);
    }
    free(p.tenants);
    return fits ? TP_OK : lack_of_memory();
}
