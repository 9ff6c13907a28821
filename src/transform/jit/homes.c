// Gives each temporary of a graph a buffer, which it shares with those whose lives it misses.
#include "transform/jit/graphs.h"

#include <stdlib.h>

// Homes are never given back, and work that needs more is not bound by its launches.
enum { MOST_HOME_BYTES = 256 << 20, HOME_SHARE = 32 };
// Sizes are rounded up to a unit, and a small home may be larger than it need be by some slack.
enum { UNIT = 512, SLACK = 4096 };
// A home's next tenant waits for its last. Within these, that may not make a graph deeper.
enum { ROOMY_BYTES = 16 << 20, ROOMY_HOMES = 256 };

typedef struct planned_home {
    size_t size;
    bool is_free;
    int depth; // of its last tenant's deepest use
} planned_home;

typedef struct home_plan {
    LIST_OF(planned_home) homes;
    size_t bytes;
    depths *slots;
} home_plan;

// The smallest that is free and large enough, unless half of it would be wasted.
static int take_home(home_plan *plan, size_t size, int depth) {
    bool is_roomy = plan->bytes + size <= ROOMY_BYTES && plan->homes.count < ROOMY_HOMES;
    int best = NO_SLOT;
    for (size_t i = 0; i < plan->homes.count; i++) {
        const planned_home *h = &plan->homes.at[i];
        if (!h->is_free || h->size < size || h->size > 2 * size + SLACK) continue;
        if (is_roomy && h->depth >= depth) continue;
        if (best == NO_SLOT || h->size < plan->homes.at[best].size) best = (int)i;
    }
    if (best == NO_SLOT) {
        if (!LIST_ADD(&plan->homes, 1)) return NO_SLOT;
        best = (int)plan->homes.count - 1;
        plan->homes.at[best].size = round_up(size + 1, UNIT);
        plan->bytes += plan->homes.at[best].size;
    }
    plan->homes.at[best].is_free = false;
    return best;
}

static int note_depth_of_task(const script *s, const task *a, depths *slots) {
    touch touches[MAX_BINDINGS];
    int count = 0;
    FOR_REFERENCES(to, s, a) touches[count++] = (touch){to->slot, to->writes};
    return note_depth((command_reach){touches, count}, slots);
}

static bool plan_homes(const script *s, int *numbers, home_plan *plan) {
    for (size_t i = 0; i < s->slots.count; i++) {
        slot_role role = s->slots.at[i].role;
        bool lasts = role == SLOT_GENERATOR || role == SLOT_VERDICT;
        numbers[i] = lasts ? take_home(plan, s->slots.at[i].size, 0) : NO_SLOT;
        if (lasts && numbers[i] == NO_SLOT) return false;
    }
    for (const task *a = s->tasks.at; a < s->tasks.at + s->tasks.count; a++) {
        int depth = note_depth_of_task(s, a, plan->slots);
        FOR_REFERENCES(to, s, a) {
            const slot *own = &s->slots.at[to->slot];
            if (own->role != SLOT_TEMPORARY || numbers[to->slot] != NO_SLOT) continue;
            numbers[to->slot] = take_home(plan, own->size, depth);
            if (numbers[to->slot] == NO_SLOT) return false;
        }
        FOR_REFERENCES(to, s, a) {
            if (!to->is_last) continue;
            planned_home *left = &plan->homes.at[numbers[to->slot]];
            left->is_free = true;
            left->depth = plan->slots[to->slot].used;
        }
    }
    return true;
}

bool make_homes(const script *s, graph_set *set) {
    home_plan plan = {.slots = allocate_zeroed(sizeof(depths) * s->slots.count)};
    set->home_numbers = plan.slots ? allocate(sizeof(int) * s->slots.count) : NULL;
    bool fits = set->home_numbers && plan_homes(s, set->home_numbers, &plan) &&
                plan.bytes <= MOST_HOME_BYTES &&
                plan.bytes <= memory_limit_of(s->device) / HOME_SHARE &&
                LIST_ADD(&set->homes, plan.homes.count);
    for (size_t i = 0; fits && i < plan.homes.count; i++) {
        set->homes.at[i] = tp_buffer_new(s->device, plan.homes.at[i].size, TP_MEMORY_DEVICE);
        fits = set->homes.at[i];
    }
    free(plan.homes.at);
    free(plan.slots);
    return fits;
}
