// Replays a script as a graph, which the device starts with one call.
//
// A graph has its addresses baked in. So each temporary has a *home*, which it shares with others
// whose lives it misses. Inputs and results are *external*, and have other addresses in each call.
// A small one that moves is *staged*: the graph works on a copy at its home, and starts and ends
// with a kernel that makes all such copies, from a list of *spans* that is uploaded for each call.
// The addresses of the others are a graph's key, and a few graphs are kept.
#include "base/hash.h"
#include "ops/call/library.h"
#include "runtime/profile/profile.h"
#include "transform/jit/recording.h"

#include <stdlib.h>

// Fewer commands are as soon launched one by one.
enum { FEWEST_BAKED = 4, KEPT_GRAPHS = 4, KEPT_MISSES = 8 };
// Homes are never given back, and work that needs more is not bound by its launches.
enum { MOST_HOME_BYTES = 256 << 20, HOME_SHARE = 32 };
// To stage these bytes takes about a tenth of the time that a graph saves.
enum { STAGED_FOR_EACH_COMMAND = 128 << 10, MOST_STAGED = 32 << 20 };
// A staged copy keeps the alignment that it had. A program copies a piece of a span at a time.
enum { STAGED_ALIGNMENT = 32, PIECE_BYTES = 4096, MOST_PIECES = 128 };

typedef struct external {
    int slot;
    uint64_t address; // when it was recorded
    bool moves;
    tp_buffer *home; // if it is staged
} external;

// In words of 8 bytes.
typedef struct span {
    int64_t to, from, size;
} span;

struct baked_script {
    void *parts[2];
    int launches[2];
    uint64_t *key; // a word for each external; or NULL if there is no graph
};

typedef struct graph_set {
    bool is_unsuited, has_failed;
    tp_commands *staging; // which keeps the launches that copy spans
    LIST_OF(tp_buffer *) homes;
    int *home_numbers; // by slot, or NO_SLOT
    LIST_OF(external) externals;
    size_t staged_bytes;
    LIST_OF(span) spans; // those that come in, then those that go out
    size_t incoming;
    tp_buffer *spans_on_device;
    LIST_OF(use) uses; // the externals' are first
    uint64_t *key;
    baked_script graphs[KEPT_GRAPHS];
    uint64_t misses[KEPT_MISSES]; // hashes of keys that had no graph
    unsigned graph_count, miss_count;
} graph_set;

static void drop_graph(tp_device *device, baked_script *g) {
    for (int part = 0; part < COUNT(g->parts); part++) {
        if (!g->parts[part] || device->inherited || device_lock(device)) continue;
        device->backend->free_baked(device->native, g->parts[part]);
        device_unlock(device);
    }
    free(g->key);
    *g = (baked_script){0};
}

static void drop_graphs(tp_device *device, graph_set *set) {
    for (int i = 0; i < KEPT_GRAPHS; i++) drop_graph(device, &set->graphs[i]);
    set->graph_count = 0;
}

static void clear_set(tp_device *device, graph_set *set) {
    drop_graphs(device, set);
    for (size_t i = 0; i < set->homes.count; i++) tp_release(set->homes.at[i]);
    for (size_t i = 0; i < set->externals.count; i++) tp_release(set->externals.at[i].home);
    tp_release(set->spans_on_device);
    tp_release(set->staging);
    free(set->homes.at);
    free(set->home_numbers);
    free(set->externals.at);
    free(set->spans.at);
    free(set->uses.at);
    free(set->key);
    *set = (graph_set){.is_unsuited = true};
}

void free_graphs(recording *r) {
    if (r->graphs) clear_set(script_of(r)->device, r->graphs);
    free(r->graphs);
}

// ---- Homes ----

typedef struct planned_home {
    size_t size;
    bool is_free;
} planned_home;

typedef LIST_OF(planned_home) home_plan;

// The smallest that is free and large enough, unless half of it would be wasted.
static int take_home(home_plan *plan, size_t size) {
    int best = NO_SLOT;
    for (size_t i = 0; i < plan->count; i++) {
        const planned_home *h = &plan->at[i];
        if (!h->is_free || h->size < size || h->size > 2 * size + PIECE_BYTES) continue;
        if (best == NO_SLOT || h->size < plan->at[best].size) best = (int)i;
    }
    if (best == NO_SLOT) {
        if (!LIST_ADD(plan, 1)) return NO_SLOT;
        best = (int)plan->count - 1;
        plan->at[best].size = round_up(size + 1, PIECE_BYTES / 8);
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

static bool make_homes(const script *s, graph_set *set) {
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

static bool list_externals(const recording *r, graph_set *set) {
    const script *s = &r->recorder.script;
    for (size_t i = 0; i < s->slots.count; i++) {
        slot_role role = s->slots.at[i].role;
        if (role != SLOT_INPUT && role != SLOT_RESULT) continue;
        external *e = LIST_ADD(&set->externals, 1);
        if (!e) return false;
        *e = (external){.slot = (int)i, .moves = role == SLOT_RESULT};
        if (role == SLOT_INPUT) e->address = r->storages.at[i].address + s->slots.at[i].start;
    }
    set->key = allocate_zeroed(sizeof *set->key * (set->externals.count + 1));
    return set->key;
}

static bool can_bake(const script *s) {
    const backend *b = s->device->backend;
    if (!b->bake || !b->handles_are_addresses || s->tasks.count < FEWEST_BAKED) return false;
    for (const script_command *c = s->commands.at; c < s->commands.at + s->commands.count; c++)
        if (c->command.kind == COMMAND_CALL && !c->command.bakes) return false;
    return true;
}

static void open_set(recording *r) {
    saved_error users;
    error_save(&users);
    const script *s = script_of(r);
    graph_set *set = r->graphs = allocate_zeroed(sizeof *set);
    if (set && !(can_bake(s) && make_homes(s, set) && list_externals(r, set)))
        clear_set(s->device, set);
    error_restore(&users);
}

bool bind_for_graphs(recording *r) {
    if (!r->graphs) open_set(r);
    const graph_set *set = r->graphs;
    if (!set || set->is_unsuited) return false;
    for (size_t i = r->storages.count; i < script_of(r)->slots.count; i++)
        if (set->home_numbers[i] != NO_SLOT)
            r->places[i].buffer = set->homes.at[set->home_numbers[i]];
    return true;
}

// ---- Staging ----

static uint64_t address_of(const tp_buffer *buffer, size_t start) {
    return (uintptr_t)buffer->memory.handle + start;
}

// It returns whether any external is staged that was not. Others may be using borrowed memory.
static bool stage_more(recording *r, graph_set *set) {
    const script *s = script_of(r);
    size_t budget = (size_t)min64((int64_t)s->tasks.count * STAGED_FOR_EACH_COMMAND, MOST_STAGED);
    bool has_grown = false;
    for (external *e = set->externals.at; e < set->externals.at + set->externals.count; e++) {
        const slot *own = &s->slots.at[e->slot];
        uint64_t address = address_of(r->places[e->slot].buffer, r->places[e->slot].start);
        e->moves |= address != e->address;
        if (e->home || !e->moves || set->staged_bytes + own->size > budget) continue;
        if (own->role == SLOT_INPUT && r->storages.at[e->slot].is_exposed) continue;
        size_t size = own->size + (size_t)2 * STAGED_ALIGNMENT;
        e->home = tp_buffer_new(s->device, size, TP_MEMORY_DEVICE);
        if (e->home) set->staged_bytes += own->size;
        has_grown |= e->home != NULL;
    }
    return has_grown;
}

static span span_of(const recording *r, const external *e, bool comes_in) {
    const slot_place *place = &r->places[e->slot];
    size_t lead = place->start % STAGED_ALIGNMENT, size = r->recorder.script.slots.at[e->slot].size;
    int64_t outside = (int64_t)(address_of(place->buffer, place->start - lead) / 8);
    int64_t inside = (int64_t)(address_of(e->home, 0) / 8);
    int64_t words = ceil_div64((int64_t)(lead + size), 8);
    return comes_in ? (span){inside, outside, words} : (span){outside, inside, words};
}

// It says whether any span differs from the last call's.
static tp_status list_spans(const recording *r, graph_set *set, bool *have_changed) {
    size_t count = 0;
    for (int comes_in = 1; comes_in >= 0; comes_in--) {
        set->incoming = count;
        for (const external *e = set->externals.at; e < set->externals.at + set->externals.count;
             e++) {
            const slot *own = &r->recorder.script.slots.at[e->slot];
            if (!e->home || !(comes_in ? own->role == SLOT_INPUT : own->is_written)) continue;
            if (count == set->spans.count && !LIST_ADD(&set->spans, 1)) return lack_of_memory();
            span made = span_of(r, e, comes_in);
            *have_changed |= memcmp(&made, &set->spans.at[count], sizeof made) != 0;
            set->spans.at[count++] = made;
        }
    }
    return TP_OK;
}

static tp_status upload_spans(const recording *r, graph_set *set) {
    bool have_changed = false;
    TRY(list_spans(r, set, &have_changed));
    if (!have_changed) return TP_OK;
    if (!set->spans_on_device)
        set->spans_on_device = tp_buffer_new(
            r->recorder.script.device, 2 * sizeof(span) * set->externals.count, TP_MEMORY_DEVICE);
    size_t size = sizeof(span) * set->spans.count;
    tp_status status =
        set->spans_on_device ? upload(set->spans_on_device, 0, set->spans.at, size) : failure();
    if (status) set->spans.count = 0;
    return status;
}

// The kernel takes all of memory as one tensor.
static tp_status record_staging(const graph_set *set, tp_commands *list, size_t first, size_t end) {
    static const int64_t stride = 1, size = (int64_t)1 << 60;
    tp_kernel *kernel = KERNEL(copy_spans);
    if (!kernel) return failure();
    int64_t longest = 1;
    for (size_t i = first; i < end; i++) longest = max64(longest, set->spans.at[i].size);
    binding b;
    bind_start(&b, kernel->routine);
    TRY(bind_tensor(&b, 0, TP_I64, 1, &size));
    TRY(bind_tensor(&b, 1, TP_U64, 1, &size));
    bind_bits(&b, 2, first);
    bind_bits(&b, 3, end - first);
    bind_bits(&b, 4, (uint64_t)min64(ceil_div64(8 * longest, PIECE_BYTES), MOST_PIECES));
    TRY(bind_rest(&b));
    const placement places[] = {{set->spans_on_device, 0, &stride}, {NULL, 0, &stride}};
    return launch_tile(commands_device(list), list, kernel, &b, places);
}

// ---- Baking ----

typedef struct baking {
    LIST_OF(command) commands;
    binding_place *bindings, *next;
    slot_place *places;
} baking;

static tp_status add_baked(baking *b, const work *w) {
    command *c = LIST_ADD(&b->commands, 1);
    if (!c) return lack_of_memory();
    *c = bound_command(w, b->next);
    b->next += w->use_count;
    return TP_OK;
}

static tp_status add_staging(baking *b, const graph_set *set, size_t first, size_t end) {
    if (first == end) return TP_OK;
    TRY(record_staging(set, set->staging, first, end));
    return add_baked(b, commands_last(set->staging));
}

static tp_status bake_part(recording *r, baking *b, baked_script *g, int part) {
    script *s = script_of(r);
    const graph_set *set = r->graphs;
    size_t first = part ? r->checked : 0, end = part ? s->tasks.count : r->checked;
    b->commands.count = 0;
    if (part == !r->checked) TRY(add_staging(b, set, 0, set->incoming));
    for (size_t i = first; i < end; i++) {
        bound_task bound;
        bind_task(s, &s->tasks.at[i], b->places, &bound);
        TRY(add_baked(b, &bound.work));
        command_kind kind = bound.work.command.kind;
        g->launches[part] += kind == COMMAND_LAUNCH || kind == COMMAND_CALL;
    }
    if (part) TRY(add_staging(b, set, set->incoming, set->spans.count));
    if (!b->commands.count) return TP_OK;
    tp_device *device = s->device;
    note_slow_work();
    TRY(device_lock(device));
    tp_status status = device->backend->bake(device->native, b->commands.at, (int)b->commands.count,
                                             &g->parts[part]);
    device_unlock(device);
    return status;
}

static tp_status bake_script(recording *r, baked_script *g) {
    const script *s = script_of(r);
    graph_set *set = r->graphs;
    size_t key_size = sizeof *g->key * (set->externals.count + 1);
    baking b = {.bindings = allocate(sizeof *b.bindings * (s->references.count + 4)),
                .places = allocate(sizeof *b.places * s->slots.count)};
    if (!set->staging) set->staging = tp_commands_new(s->device);
    b.next = b.bindings;
    g->key = allocate(key_size);
    tp_status status = b.bindings && b.places && set->staging && g->key ? TP_OK : failure();
    if (!status) {
        memcpy(g->key, set->key, key_size);
        memcpy(b.places, r->places, sizeof *b.places * s->slots.count);
    }
    for (size_t i = 0; i < set->externals.count && !status; i++) {
        const external *e = &set->externals.at[i];
        if (!e->home) continue;
        b.places[e->slot].buffer = e->home;
        b.places[e->slot].start %= STAGED_ALIGNMENT;
    }
    for (int part = 0; part < COUNT(g->parts) && !status; part++)
        status = bake_part(r, &b, g, part);
    free(b.commands.at);
    free(b.bindings);
    free(b.places);
    return status;
}

// ---- Choosing ----

static tp_status list_uses(const recording *r, graph_set *set) {
    const script *s = &r->recorder.script;
    set->uses.count = 0;
    use *u = LIST_ADD(&set->uses, 2 * set->externals.count + set->homes.count + s->slots.count + 1);
    if (!u) return lack_of_memory();
    for (size_t i = 0; i < set->externals.count; i++)
        u++->writes = s->slots.at[set->externals.at[i].slot].is_written;
    for (size_t i = 0; i < set->externals.count; i++)
        if (set->externals.at[i].home) *u++ = (use){set->externals.at[i].home, 0, true};
    for (size_t i = 0; i < set->homes.count; i++) *u++ = (use){set->homes.at[i], 0, true};
    for (size_t i = 0; i < s->slots.count; i++)
        if (s->slots.at[i].buffer) *u++ = (use){s->slots.at[i].buffer, 0, false};
    *u++ = (use){set->spans_on_device, 0, false};
    set->uses.count = (size_t)(u - set->uses.at);
    return TP_OK;
}

// To bake takes longer than to launch, so beyond the first, a graph is only for a key that recurs.
static bool is_worth_baking(graph_set *set) {
    uint64_t hash = hash_bytes(set->key, sizeof *set->key * set->externals.count, 0);
    for (int i = 0; i < KEPT_MISSES; i++) {
        if (set->misses[i] != hash) continue;
        set->misses[i] = 0;
        return true;
    }
    set->misses[set->miss_count++ % KEPT_MISSES] = hash;
    return !set->graph_count;
}

static const baked_script *find_graph(const recording *r, graph_set *set) {
    for (size_t i = 0; i < set->externals.count; i++) {
        const slot_place *place = &r->places[set->externals.at[i].slot];
        set->key[i] = set->externals.at[i].home ? place->start % STAGED_ALIGNMENT
                                                : address_of(place->buffer, place->start);
    }
    for (const baked_script *g = set->graphs; g < set->graphs + KEPT_GRAPHS; g++)
        if (g->key && !memcmp(g->key, set->key, sizeof *g->key * set->externals.count)) return g;
    return NULL;
}

// A script that cannot be baked goes on being submitted a command at a time.
static const baked_script *add_graph(recording *r, graph_set *set) {
    saved_error users;
    error_save(&users);
    baked_script *g = &set->graphs[set->graph_count++ % KEPT_GRAPHS];
    drop_graph(script_of(r)->device, g);
    set->has_failed = bake_script(r, g) || list_uses(r, set);
    if (set->has_failed) drop_graphs(script_of(r)->device, set);
    error_restore(&users);
    return set->has_failed ? NULL : g;
}

// A profile times each command, so it cannot take them as one.
tp_status choose_graph(recording *r, const baked_script **graph) {
    graph_set *set = r->graphs;
    if (is_profiling() || set->has_failed) return TP_OK;
    if (stage_more(r, set)) drop_graphs(script_of(r)->device, set);
    *graph = find_graph(r, set);
    if (!*graph && !is_worth_baking(set)) return TP_OK;
    TRY(upload_spans(r, set));
    if (!*graph) *graph = add_graph(r, set);
    for (size_t i = 0; *graph && i < set->externals.count; i++)
        set->uses.at[i].buffer = r->places[set->externals.at[i].slot].buffer;
    return TP_OK;
}

tp_status submit_graph(recording *r, const baked_script *graph, int part) {
    if (!graph->parts[part]) return TP_OK;
    const graph_set *set = r->graphs;
    work whole = {{.kind = COMMAND_REPLAY, .function = graph->parts[part]},
                  set->uses.at,
                  (int)set->uses.count,
                  NULL,
                  &(work_label){.name = "graph"}};
    TRY(submit_work(script_of(r)->device->queue, &whole));
    counters.launches += (uint64_t)graph->launches[part];
    return TP_OK;
}
