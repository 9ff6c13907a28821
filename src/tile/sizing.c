// Finds the scalars on which the amount of a kernel's work depends, so that tuning can tell a small
// launch from a large one. It goes by names, back from the grid, the shapes and the loops' bounds,
// and would sooner mark too many than too few.
#include "tile/ast.h"

typedef struct search {
    arena *arena;
    const tile_file *file;
    table names; // that size the work
} search;

static void mark(search *s, const expr *e) {
    if (!e) return;
    if (e->kind == EXPR_NAME) table_set(s->arena, &s->names, e->name, s);
    for (int i = 0; i < e->count; i++) mark(s, e->args[i]);
}

static bool has_loop(const stmt *first) {
    for (const stmt *t = first; t; t = t->next)
        if (t->kind == STMT_FOR || t->kind == STMT_WHILE || has_loop(t->body) ||
            has_loop(t->otherwise))
            return true;
    return false;
}

static bool some_fn_has_loop(const tile_file *file) {
    for (int i = 0; i < file->count; i++)
        if (!file->routines[i].is_kernel && has_loop(file->routines[i].body)) return true;
    return false;
}

// A fn may pass any of its arguments on to such a loop.
static void mark_calls(search *s, const expr *e) {
    if (!e) return;
    if (e->kind == EXPR_CALL && e->base->kind == EXPR_NAME &&
        table_get(&s->file->by_name, e->base->name))
        mark(s, e);
    for (int i = 0; i < e->count; i++) mark_calls(s, e->args[i]);
}

static void mark_block(search *s, const stmt *first, bool fns_loop) {
    for (const stmt *t = first; t; t = t->next) {
        bool steers = t->kind == STMT_FOR || t->kind == STMT_WHILE || t->kind == STMT_IF;
        for (int i = 0; i < t->target_count; i++)
            if (table_get(&s->names, t->targets[i]->name)) steers = true;
        if (steers) mark(s, t->value);
        if (fns_loop) mark_calls(s, t->value);
        mark_block(s, t->body, fns_loop);
        mark_block(s, t->otherwise, fns_loop);
    }
}

void find_sizing_scalars(arena *a, routine *kernel) {
    search s = {.arena = a, .file = kernel->file};
    mark(&s, kernel->grid);
    for (const symbol *p = kernel->symbols; p < kernel->symbols + kernel->symbol_count; p++) {
        mark(&s, p->value);
        for (int i = 0; i < p->candidate_count; i++) mark(&s, p->candidates[i]);
        for (int axis = 0; axis < p->rank; axis++) mark(&s, p->dims[axis]);
    }
    bool fns_loop = some_fn_has_loop(kernel->file);
    // Each pass follows one more step of assignments. Longer chains than this are not followed.
    enum { MOST_PASSES = 64 };
    size_t known = SIZE_MAX;
    for (int pass = 0; pass < MOST_PASSES && s.names.count != known; pass++) {
        known = s.names.count;
        mark_block(&s, kernel->body, fns_loop);
    }
    for (symbol *p = kernel->symbols; p < kernel->symbols + kernel->symbol_count; p++)
        p->sizes_work = table_get(&s.names, p->info.name);
}
