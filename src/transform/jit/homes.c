// Gives each temporary of a graph a buffer, which it shares with those whose lives it misses.
#include "transform/jit/graphs.h"

#include <stdlib.h>

// Homes are never given back, and work that needs more is not bound by its launches.
enum { MOST_HOME_BYTES = 256 << 20, HOME_SHARE = 32 };
// Sizes are rounded up to a unit, and a small home may be larger than it need be by some slack.
enum { UNIT = 512, SLACK = 4096 };
// To share a home makes one command wait for another, so the first ones are not shared.
enum { UNSHARED_BYTES = 16 << 20, UNSHARED_HOMES = 128 };

typedef struct planned_home {
    size_t size;
    bool is_free;
} planned_home;

typedef LIST_OF(planned_home) home_plan;

// The smallest that is free and large enough, unless half of it would be wasted.
static int take_home(home_plan *plan, size_t size) {
    size_t bytes = size;
    for (size_t i = 0; i < plan->count; i++) bytes += plan->at[i].size;
    bool shares = bytes > UNSHARED_BYTES || plan->count >= UNSHARED_HOMES;
    int best = NO_SLOT;
    for (size_t i = 0; shares && i < plan->count; i++) {
        const planned_home *h = &plan->at[i];
        if (!h->is_free || h->size < size || h->size > 2 * size + SLACK) continue;
        if (best == NO_SLOT || h->size < plan->at[best].size) best = (int)i;
    }
    if (best == NO_SLOT) {
        if (!LIST_ADD(plan, 1)) return NO_SLOT;
        best = (int)plan->count - 1;
        plan->at[best].size = round_up(size + 1, UNIT);
    }
    plan->at[best].is_free = false;
    return best;
}

static bool plan_homes(const script *s, int *numbers, home_plan *plan) {
    for (size_t i = 0; i < s->slots.count; i++) {
        slot_role role = s->slots.at[i].role;
        bool lasts = role == SLOT_GENERATOR || role == SLOT_VERDICT;
        numbers[i] = lasts ? take_home(plan, s->slots.at[i].size) : NO_SLOT;
        if (lasts && numbers[i] == NO_SLOT) return false;
    }
    for (const task *a = s->tasks.at; a < s->tasks.at + s->tasks.count; a++) {
        FOR_REFERENCES(to, s, a) {
            const slot *own = &s->slots.at[to->slot];
            if (own->role != SLOT_TEMPORARY || numbers[to->slot] != NO_SLOT) continue;
            numbers[to->slot] = take_home(plan, own->size);
            if (numbers[to->slot] == NO_SLOT) return false;
        }
        FOR_REFERENCES(to, s, a)
        if (to->is_last) plan->at[numbers[to->slot]].is_free = true;
    }
    return true;
}

bool make_homes(const script *s, graph_set *set) {
    home_plan plan = {0};
    set->home_numbers = allocate(sizeof(int) * s->slots.count);
    bool fits = set->home_numbers && plan_homes(s, set->home_numbers, &plan);
    size_t bytes = 0;
    for (size_t i = 0; i < plan.count; i++) bytes += plan.at[i].size;
    fits = fits && bytes <= MOST_HOME_BYTES && bytes <= memory_limit_of(s->device) / HOME_SHARE &&
           LIST_ADD(&set->homes, plan.count);
    for (size_t i = 0; fits && i < plan.count; i++) {
        set->homes.at[i] = tp_buffer_new(s->device, plan.at[i].size, TP_MEMORY_DEVICE);
        fits = set->homes.at[i];
    }
    free(plan.at);
    return fits;
}
