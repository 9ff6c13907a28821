// A kernel for a whole batch, made from one for an example. Each tensor gains a first axis, and the
// grid a last one, from which the checker takes that axis's subscript. Its symbols keep their
// numbers, so the same arguments serve, and the batch's size is one more dimension after them.
#include "base/hash.h"
#include "runtime/kernel.h"

#include <string.h>

static expr **with_one_more(arena *a, expr *const *list, int count, int at, expr *added) {
    expr **longer = ARENA_NEW(a, expr *, count + 1);
    for (int i = 0; i < count; i++) longer[i + (i >= at)] = list[i];
    longer[at] = added;
    return longer;
}

static void add_batch_axis(arena *a, void *context) {
    routine *r = context;
    static const char name[] = "the batch's size";
    expr *size = ARENA_NEW(a, expr, 1);
    *size = (expr){.kind = EXPR_NAME, .at = r->at, .name = name, .symbol = r->symbol_count};
    *ARENA_PUSH(a, symbol, r->symbols, r->symbol_count) =
        (symbol){.info = {name, TP_PARAM_DIMENSION}, .at = r->at, .tensor = -1};
    r->grid->args = with_one_more(a, r->grid->args, r->grid->count, r->grid->count, size);
    r->grid->count++;
    r->batch_axes++;
    r->word_count = IR_GRID_WORDS;
    for (symbol *s = r->symbols; s < r->symbols + r->symbol_count; s++) {
        if (is_static(s)) continue;
        if (is_tensor(s)) s->dims = with_one_more(a, s->dims, s->rank++, 0, size);
        s->slot = r->word_count;
        r->word_count += is_tensor(s) ? 2 * s->rank : 1;
    }
}

bool can_be_batched(const tp_kernel *kernel) {
    enum { SPARE_WORDS = 8 }; // for the batch's size, and for the log
    const routine *r = kernel->routine;
    for (const symbol *s = r->symbols; s < r->symbols + r->symbol_count; s++)
        if (s->rank == IR_MAX_TENSOR_RANK) return false;
    return r->grid->count < IR_GRID_WORDS &&
           r->word_count + 2 * r->tensor_count + SPARE_WORDS <= MAX_WORDS;
}

// It has a tree of its own, since its programs may outlast the kernel that it comes from.
static tp_kernel *new_batched(const tp_kernel *kernel) {
    const routine *r = kernel->routine;
    tp_kernel_options options = {.name = r->name, .file = r->file->source.file};
    tp_kernel *batched = own_kernel_new(r->file->source.text, &options);
    if (batched) batched->is_own = kernel->is_own;
    if (!batched) return NULL;
    ((tile_file *)batched->routine->file)->bounds = r->file->bounds;
    for (int i = 0; i < COUNT(batched->id); i++)
        batched->id[i] = hash_bytes(kernel->id, sizeof kernel->id, (uint64_t)i);
    for (int axis = 0; axis <= r->batch_axes; axis++) {
        if (!arena_run(&batched->arena, add_batch_axis, (routine *)batched->routine)) continue;
        tp_release(batched);
        return NULL;
    }
    return batched;
}

tp_kernel *batched_kernel(tp_kernel *kernel) {
    if (!kernel->batched) {
        tp_kernel *none = NULL, *made = new_batched(kernel);
        if (!atomic_compare_exchange_strong(&kernel->batched, &none, made)) tp_release(made);
    }
    return kernel->batched;
}
