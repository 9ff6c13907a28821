// What there is to choose from, and the kernels that are given more of that than their source has.
#include "base/hash.h"
#include "runtime/tune/tune.h"

#include <stdlib.h>

static bool has_bit(uint32_t bits, int i) { return bits >> i & 1; }

uint32_t open_consts(const tp_kernel *kernel, const binding *b) {
    uint32_t open = 0, steered = kernel->configured | kernel->searched;
    for (int i = 0; i < b->kernel->static_count; i++)
        if (!b->given[i] && (has_bit(steered, i) || b->kernel->symbols[i].candidate_count > 1))
            open |= 1u << i;
    return open;
}

static int count_picks(const tp_kernel *kernel, uint32_t open, int i) {
    return has_bit(open, i) ? (int)max64(kernel->routine->symbols[i].candidate_count, 1) : 1;
}

int count_listed(const tp_kernel *kernel, uint32_t open) {
    int64_t count = open & kernel->configured ? kernel->configuration_count : 1;
    for (int i = 0; i < kernel->routine->static_count; i++)
        count = min64(count * count_picks(kernel, open, i), MOST_TRIALS + 1);
    return (int)count;
}

choice listed_choice(const tp_kernel *kernel, uint32_t open, int index) {
    choice c = {0};
    for (int i = 0; i < kernel->routine->static_count; i++) {
        int picks = count_picks(kernel, open, i);
        c.picks[i] = (uint16_t)(index % picks);
        index /= picks;
        if (has_bit(kernel->searched, i))
            c.picks[i] = (uint16_t)ceil_log2(kernel->routine->symbols[i].value->integer);
    }
    c.configuration = index;
    return c;
}

tp_status apply_choice(const tp_kernel *kernel, binding *b, const choice *c) {
    int count = b->kernel->static_count;
    for (int i = 0; i < count; i++) {
        if (b->given[i]) continue;
        tp_arg value = {0};
        if (has_bit(kernel->configured, i))
            value = kernel->configurations[c->configuration * count + i];
        if (has_bit(kernel->searched, i)) value = tp_arg_int(NULL, (int64_t)1 << c->picks[i]);
        if (value.kind)
            TRY(bind_value(b, i, &value));
        else
            b->choices[i] = c->picks[i];
    }
    return TP_OK;
}

// ---- Kernels that are steered ----

typedef struct steering {
    tp_kernel *kernel;
    const tp_configuration *configurations;
    int count;
    const char *const *names;
} steering;

// It shares the source, and so the programs, but has its own signature to mark.
static routine *copy_signature(arena *a, tp_kernel *kernel) {
    const routine *original = kernel->original->routine;
    routine *r = ARENA_NEW(a, routine, 1);
    *r = *original;
    r->symbols = ARENA_NEW(a, symbol, r->symbol_count);
    memcpy(r->symbols, original->symbols, sizeof(symbol) * (size_t)r->symbol_count);
    find_sizing_scalars(a, r);
    kernel->routine = r;
    return r;
}

static int find_const(arena *a, const routine *r, const char *name) {
    int i = name ? find_symbol(r, name) : -1;
    if (i >= 0 && r->symbols[i].info.kind == TP_PARAM_CONST) return i;
    set_error(TP_ERROR_TYPE, "%s has no const called `%.64s` to tune", r->name, name ? name : "");
    arena_escape(a);
}

static void add_configurations(arena *a, void *context) {
    const steering *s = context;
    tp_kernel *kernel = s->kernel;
    routine *r = copy_signature(a, kernel);
    tp_arg *rows = ARENA_NEW(a, tp_arg, s->count * r->static_count);
    binding b;
    for (int row = 0; row < s->count; row++) {
        const tp_configuration *given = &s->configurations[row];
        bind_start(&b, r);
        for (int k = 0; given->consts && k < given->count; k++) {
            int i = find_const(a, r, given->consts[k].name);
            if (bind_value(&b, i, &given->consts[k])) arena_escape(a);
            rows[row * r->static_count + i].kind = given->consts[k].kind;
            rows[row * r->static_count + i].as.integer = given->consts[k].as.integer;
            kernel->configured |= 1u << i;
        }
    }
    // A const's candidates count only if no configuration has it. Otherwise the first is its
    // default.
    for (int i = 0; i < r->static_count; i++)
        if (has_bit(kernel->configured, i) && r->symbols[i].candidates)
            r->symbols[i].candidate_count = 1;
    kernel->configurations = rows;
    kernel->configuration_count = s->count;
    kernel->steering_id = hash_bytes(rows, sizeof *rows * (size_t)(s->count * r->static_count), 1);
}

static bool can_be_searched(const symbol *s) {
    if (s->holds != TP_I64 || !s->value || s->value->kind != EXPR_INT) return false;
    return count_bits(s->value->integer) == 1 && s->value->integer <= 1 << MOST_SEARCHED_BITS;
}

static uint32_t bit_of(const routine *r, const expr *e) {
    int i = e->kind == EXPR_NAME ? find_symbol(r, e->name) : -1;
    return i >= 0 && can_be_searched(&r->symbols[i]) ? 1u << i : 0;
}

static bool calls(const expr *e, const char *name) {
    return e->kind == EXPR_CALL && e->base->kind == EXPR_NAME && !strcmp(e->base->name, name);
}

// The consts by which a grid or a range divides its work.
static uint32_t find_divisors(const routine *r, const expr *e) {
    bool divides = e->kind == EXPR_OPERATOR &&
                   (e->fn == FN_divide || e->fn == FN_floor_divide || e->fn == FN_ceil_div);
    uint32_t found = 0;
    if (e->count == 2 && (divides || calls(e, "ceil_div"))) found = bit_of(r, e->args[1]);
    if (e->count == 3 && calls(e, "range")) found = bit_of(r, e->args[2]);
    for (int i = 0; i < e->count; i++) found |= find_divisors(r, e->args[i]);
    return found;
}

static uint32_t find_steps(const routine *r, const stmt *first) {
    uint32_t found = 0;
    for (const stmt *s = first; s; s = s->next) {
        if (s->kind == STMT_FOR) found |= find_divisors(r, s->value);
        found |= find_steps(r, s->body) | find_steps(r, s->otherwise);
    }
    return found;
}

static void add_search(arena *a, void *context) {
    const steering *s = context;
    tp_kernel *kernel = s->kernel;
    const routine *r = copy_signature(a, kernel);
    if (!s->names) kernel->searched = find_divisors(r, r->grid) | find_steps(r, r->body);
    for (const char *const *name = s->names; name && *name; name++) {
        int i = find_const(a, r, *name);
        kernel->searched |= 1u << i;
        if (can_be_searched(&r->symbols[i])) continue;
        set_error(TP_ERROR_VALUE,
                  "%s: a search starts from the default of `%s`, which must be written as a power "
                  "of two; or list its values",
                  r->name, *name);
        arena_escape(a);
    }
    kernel->steering_id = kernel->searched;
    if (kernel->searched) return;
    set_error(TP_ERROR_VALUE,
              "%s has no const to search: none with a power of two as its default divides the "
              "grid or steps a loop",
              r->name);
    arena_escape(a);
}

static tp_kernel *steered(tp_kernel *kernel, void (*job)(arena *, void *), steering s) {
    s.kernel = kernel_sharing(kernel);
    if (!s.kernel || !arena_run(&s.kernel->arena, job, &s)) return s.kernel;
    tp_release(s.kernel);
    return NULL;
}

tp_kernel *tp_kernel_with_configurations(tp_kernel *kernel, const tp_configuration *configurations,
                                         int count) {
    if (!kernel) return failure_null();
    if (!configurations || count < 1 || count > MOST_TRIALS)
        return FAIL_NULL(TP_ERROR_VALUE, "%s may have from 1 to %d configurations, not %d",
                         kernel->routine->name, MOST_TRIALS, configurations ? count : 0);
    return steered(kernel, add_configurations,
                   (steering){.configurations = configurations, .count = count});
}

tp_kernel *tp_kernel_with_search(tp_kernel *kernel, const char *const *names) {
    return kernel ? steered(kernel, add_search, (steering){.names = names}) : failure_null();
}
