// Calls of fns, which are all inlined. Some built-ins are fns too, in a prelude of the language.
#include "embedded.h"
#include "tile/check.h"

#include <string.h>

enum { MAX_CALLS = 100 };

static const routine *find_fn_in(const tile_file *file, const char *chars) {
    const routine *r = table_get(&file->by_name, chars);
    return r && !r->is_kernel ? r : NULL;
}

const routine *find_fn(const checker *c, const char *chars) {
    return find_fn_in(c->frame->routine->file, chars);
}

// A fn's type parameter takes the type of the first typed argument that is declared with it.
static void infer_type(checker *c, const routine *fn, const symbol *generic, const symbol *params,
                       const value *args, const char *at) {
    tp_dtype found = TP_NO_DTYPE, literal = TP_NO_DTYPE;
    for (const symbol *s = params; s < fn->symbols + fn->symbol_count && !found; s++) {
        if (!s->type || s->type->kind != EXPR_NAME ||
            strcmp(s->type->name, generic->info.name) != 0)
            continue;
        value v = args[s - params];
        if (v.kind == VALUE_TENSOR)
            found = c->ir->tensors[v.id].dtype;
        else if (v.kind == VALUE_IR)
            found = type_of(c, v.id);
        else
            literal = type_of(c, as_typed(c, v));
    }
    if (!found && !literal)
        REJECT(c, at, "no argument of `%s` fixes `%s`", fn->name, generic->info.name);
    define(c, generic->info.name,
           (value){.kind = VALUE_TYPE, .id = (int)(found ? found : literal)});
}

value inline_fn(checker *c, const routine *fn, const value *args, int count, const char *at) {
    int calls = 0;
    for (const frame *f = c->frame; f; f = f->caller, calls++)
        if (f->routine == fn) REJECT(c, at, "`%s` is inlined, so it cannot call itself", fn->name);
    if (calls > MAX_CALLS) REJECT(c, at, "fns call each other more than %d deep", MAX_CALLS);
    const symbol *params = fn->symbols, *end = fn->symbols + fn->symbol_count;
    while (params < end && is_static(params)) params++;
    if (count != end - params)
        REJECT(c, at, "`%s` takes %d arguments, but has %d", fn->name, (int)(end - params), count);
    scope_mark outer = enter_function(&c->names);
    for (const symbol *s = fn->symbols; s < params; s++) infer_type(c, fn, s, params, args, at);
    for (int i = 0; i < count; i++) {
        value v = args[i];
        if (params[i].type && v.kind != VALUE_TENSOR)
            v = ir_value(as_type(c, v, check_type(c, params[i].type)), v.at);
        define(c, params[i].info.name, v);
    }
    value result = check_body(c, fn, at);
    leave_scope(c->arena, &c->names, outer);
    return result;
}

static value *check_arguments(checker *c, const expr *call) {
    value *args = ARENA_NEW(c->arena, value, call->count + 1);
    for (int i = 0; i < call->count; i++) {
        if (call->args[i]->keyword)
            REJECT(c, call->args[i]->at, "a fn takes its arguments by position");
        args[i] = check_annotated(c, call->args[i], NULL);
        if (args[i].kind == VALUE_LIST) as_typed(c, args[i]); // which refuses it
    }
    return args;
}

value check_inlined_call(checker *c, const routine *fn, const expr *call) {
    return inline_fn(c, fn, check_arguments(c, call), call->count, call->at);
}

// Its arguments must be numbers that the table's function takes. A type may follow the least.
value check_prelude_call(checker *c, const expr *call, const builtin *self) {
    static const char *const texts[PRELUDE_COUNT] = {
        [PRELUDE_MATHS] = embedded_maths_tile, [PRELUDE_RANDOM] = embedded_random_tile};
    value *args = check_arguments(c, call);
    for (int i = 0; i < self->least; i++) {
        bool is_whole = args[i].kind == VALUE_INT && function_takes(self->fn, TP_I64);
        if (args[i].kind == VALUE_INT && !is_whole)
            args[i] = ir_value(as_type(c, args[i], TP_F32), args[i].at);
        if (is_whole) continue;
        tp_dtype dtype = type_of(c, as_typed(c, args[i]));
        if (!function_takes(self->fn, dtype))
            REJECT(c, args[i].at, "`%s` takes %s, not %s", self->name,
                   is_float(dtype) || dtype == TP_BOOL ? "integers" : "floats",
                   tp_dtype_name(dtype));
    }
    if (self->most > self->least) {
        value *type = &args[self->least];
        if (call->count == self->least) *type = (value){.kind = VALUE_TYPE, .id = TP_F32};
        if (type->kind != VALUE_TYPE || (type->id != TP_F32 && type->id != TP_F64))
            REJECT(c, type->at, "expected the type f32 or f64");
    }
    const tile_file **file = &c->preludes[self->variant];
    if (!*file) *file = tile_parse(c->arena, texts[self->variant], "<prelude>");
    return inline_fn(c, find_fn_in(*file, self->name), args, self->most, call->at);
}
