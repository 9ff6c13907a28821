// Puts the commands of a graph on *branches*, which the device runs side by side.
//
// A command must follow the last to write any memory that it uses, and all that have since read
// what it writes. A *clock* stands for a set of commands: it has, for each branch, how many of the
// whole list's commands come before the end of the set on that branch. A command joins a branch
// whose last command it must follow anyway, and waits for the others only where it has to.
#include "transform/jit/graphs.h"

#include <stdlib.h>

// A graph with branches costs the host more to start, so it must be this much shorter.
static const double MOST_DEPTH_SHARE = 0.8;

typedef struct vector_clock {
    int at[MOST_BRANCHES];
} vector_clock;

typedef struct memory_clocks {
    vector_clock written, used;
} memory_clocks;

typedef struct brancher {
    memory_clocks *memories;
    vector_clock *done; // for each command: itself, and all that it follows
    vector_clock tails;
} brancher;

int note_depth(command_reach reach, depths *memories) {
    const touch *end = reach.touches + reach.count;
    int depth = 1;
    for (const touch *t = reach.touches; t < end; t++) {
        const depths *own = &memories[t->memory];
        depth = (int)max64(depth, 1 + (t->writes ? own->used : own->written));
    }
    for (const touch *t = reach.touches; t < end; t++) {
        memories[t->memory].used = (int)max64(memories[t->memory].used, depth);
        if (t->writes) memories[t->memory].written = depth;
    }
    return depth;
}

static bool are_worth_branches(const command_reach *reaches, int count, size_t memory_count) {
    depths *memories = calloc(memory_count, sizeof *memories);
    if (!memories) return false;
    int depth = 0;
    for (int i = 0; i < count; i++) depth = (int)max64(depth, note_depth(reaches[i], memories));
    free(memories);
    return depth <= MOST_DEPTH_SHARE * count;
}

static void merge(vector_clock *into, const vector_clock *other) {
    for (int i = 0; i < MOST_BRANCHES; i++) into->at[i] = (int)max64(into->at[i], other->at[i]);
}

static vector_clock needs_of(const brancher *b, const command_reach *reach) {
    vector_clock needs = {0};
    for (const touch *t = reach->touches; t < reach->touches + reach->count; t++) {
        const memory_clocks *m = &b->memories[t->memory];
        merge(&needs, t->writes ? &m->used : &m->written);
    }
    return needs;
}

// The latest branch that adds no wait; or else the one that has been idle for longest.
static int choose_branch(const brancher *b, const vector_clock *needs) {
    const int *tails = b->tails.at;
    int free = -1, oldest = 0;
    for (int i = 0; i < MOST_BRANCHES; i++) {
        if (tails[i] == needs->at[i] && (free < 0 || tails[i] > tails[free])) free = i;
        if (tails[i] < tails[oldest]) oldest = i;
    }
    return free < 0 ? oldest : free;
}

// Whether the latest that a command needs of one branch is needed by that of another.
static bool is_implied(const brancher *b, const vector_clock *needs, int branch) {
    for (int i = 0; i < MOST_BRANCHES; i++)
        if (needs->at[i] > needs->at[branch] &&
            b->done[needs->at[i] - 1].at[branch] >= needs->at[branch])
            return true;
    return false;
}

static void place_command(brancher *b, const command_reach *reach, branching *places, int number) {
    vector_clock needs = needs_of(b, reach);
    branching *place = &places[number];
    *place = (branching){.branch = choose_branch(b, &needs)};
    int tail = b->tails.at[place->branch];
    if (tail) merge(&needs, &b->done[tail - 1]);
    for (int i = 0; i < MOST_BRANCHES; i++) {
        int last = needs.at[i] - 1;
        if (last < 0 || i == place->branch || is_implied(b, &needs, i)) continue;
        place->after[place->after_count++] = last;
        places[last].is_awaited = true;
    }
    vector_clock *done = &b->done[number];
    *done = needs;
    done->at[place->branch] = b->tails.at[place->branch] = number + 1;
    for (const touch *t = reach->touches; t < reach->touches + reach->count; t++) {
        merge(&b->memories[t->memory].used, done);
        if (t->writes) b->memories[t->memory].written = *done;
    }
}

branching *find_branches(const command_reach *reaches, int count, size_t memory_count) {
    if (!are_worth_branches(reaches, count, memory_count)) return NULL;
    brancher b = {.memories = calloc(memory_count, sizeof *b.memories),
                  .done = calloc((size_t)count, sizeof *b.done)};
    branching *places = b.memories && b.done ? malloc(sizeof *places * (size_t)count) : NULL;
    for (int i = 0; places && i < count; i++) place_command(&b, &reaches[i], places, i);
    free(b.memories);
    free(b.done);
    return places;
}
