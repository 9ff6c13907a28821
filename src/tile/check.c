#include "tile/check.h"

#include <string.h>

enum { MAX_INSTRUCTIONS = 1 << 17, MAX_STEPS = 1 << 22, MAX_CALLS = 100 };

// The IR has no jumps. A return inside a branch or a loop saves its value and notes its own number
// in `taken`; what follows runs only while that is 0, and the end picks the saved value.
typedef struct frame {
    const routine *routine;
    const struct frame *caller;
    int taken;
    int branches; // run-time branches and loops that are open
    value *results;
    int result_count;
} frame;

typedef enum flow { GOES_ON, MAY_RETURN, RETURNS } flow;

void check_fail(const checker *c, const char *at, const char *message) {
    source_error(c->arena, &c->binding->kernel->file->source, at, message);
}

void descend(checker *c, const char *at) {
    if (++c->depth > 2 * MAX_NESTING)
        REJECT(c, at, "with its fns inlined and its early returns, this nests more than %d deep",
               2 * MAX_NESTING);
    if (c->ir->count > MAX_INSTRUCTIONS || ++c->steps > MAX_STEPS)
        REJECT(c, at, "with its fns inlined, this kernel has more than %d operations",
               MAX_INSTRUCTIONS);
}

const value *find_name(const checker *c, const char *chars) { return meaning_of(&c->names, chars); }

static void define(checker *c, const char *chars, value v) {
    *(value *)declare_name(c->arena, &c->names, chars, sizeof v) = v;
}

static value new_variable(checker *c, int first, const char *at) {
    int id = ir_variable(c->ir, type_of(c, first), shape_of(c, first));
    ir_set(c->ir, id, first);
    return (value){.kind = VALUE_VARIABLE, .id = id, .at = at};
}

static int has_returned(checker *c, int number) {
    return IR_APPLY(c->ir, equal, ir_get(c->ir, c->frame->taken),
                    ir_integer(c->ir, TP_I32, number));
}

static flow check_statement(checker *c, const stmt *s);

static flow check_block(checker *c, const stmt *s) {
    scope_mark outer = enter_block(&c->names);
    flow result = GOES_ON;
    int guards = 0;
    for (; s && result != RETURNS; s = s->next) {
        flow latest = check_statement(c, s);
        if (latest != GOES_ON) result = latest;
        if (latest != MAY_RETURN || !s->next) continue;
        ir_marker(c->ir, IR_IF, has_returned(c, 0));
        guards++;
        c->depth++;
        c->frame->branches++;
    }
    c->depth -= guards;
    c->frame->branches -= guards;
    while (guards--) ir_marker(c->ir, IR_END, -1);
    leave_scope(c->arena, &c->names, outer);
    return result;
}

static flow check_branch(checker *c, const stmt *body) {
    c->frame->branches++;
    flow result = check_block(c, body);
    c->frame->branches--;
    return result;
}

static int check_condition(checker *c, const expr *e) {
    int id = as_typed(c, check_expr(c, e));
    if (ir_bits(c->ir, id))
        REJECT(c, e->at,
               "a condition must be one bool, not a tile; to choose for each element, use `where`");
    if (type_of(c, id) != TP_BOOL)
        REJECT(c, e->at, "a condition must be a bool, but this is %s",
               tp_dtype_name(type_of(c, id)));
    return id;
}

// A branch that the types and consts rule out is not checked, so it may suit other types.
static flow check_if(checker *c, const stmt *s) {
    int condition = check_condition(c, s->value);
    const ir_instr *known = &c->ir->code[condition];
    if (known->op == IR_CONST) return check_block(c, known->imm ? s->body : s->otherwise);
    ir_marker(c->ir, IR_IF, condition);
    flow first = check_branch(c, s->body);
    if (s->otherwise) ir_marker(c->ir, IR_ELSE, -1);
    flow second = check_branch(c, s->otherwise);
    ir_marker(c->ir, IR_END, -1);
    return first == second ? first : MAY_RETURN;
}

static flow finish_loop(checker *c, const stmt *s) {
    flow result = check_branch(c, s->body);
    ir_marker(c->ir, IR_END, -1);
    return result == GOES_ON ? GOES_ON : MAY_RETURN;
}

static flow check_while(checker *c, const stmt *s) {
    ir_kernel *k = c->ir;
    ir_marker(k, IR_LOOP, -1);
    if (s->returns) ir_marker(k, IR_WHILE, has_returned(c, 0));
    int condition = check_condition(c, s->value);
    bool endless = k->code[condition].op == IR_CONST && k->code[condition].imm;
    ir_marker(k, IR_WHILE, condition);
    flow result = finish_loop(c, s);
    if (endless && result == GOES_ON) REJECT(c, s->at, "this loop never ends");
    return endless ? RETURNS : result;
}

// Opens a loop that a return can leave, and gives its counter.
static int open_leavable_loop(checker *c, int count) {
    ir_kernel *k = c->ir;
    int counter = new_variable(c, ir_const(k, TP_I64, 0), NULL).id;
    ir_marker(k, IR_LOOP, -1);
    int now = ir_get(k, counter);
    ir_marker(k, IR_WHILE,
              IR_APPLY(k, logical_and, has_returned(c, 0), IR_APPLY(k, less, now, count)));
    ir_set(k, counter, IR_APPLY(k, add, now, ir_const(k, TP_I64, 1)));
    return now;
}

static flow check_for(checker *c, const stmt *s) {
    ir_kernel *k = c->ir;
    const expr *range = s->value;
    if (!is_builtin_call(c, range, "range") || range->count < 1 || range->count > 3)
        REJECT(c, range->at,
               "expected range(stop), range(start, stop) or range(start, stop, step)");
    int bounds[3] = {ir_const(k, TP_I64, 0), 0, ir_const(k, TP_I64, 1)};
    tp_dtype dtype = TP_NO_DTYPE;
    for (int i = 0; i < range->count; i++) {
        value v = check_expr(c, range->args[i]);
        int id = as_typed(c, v);
        if (!is_integer(type_of(c, id)) || ir_bits(k, id) || range->args[i]->keyword)
            REJECT(c, v.at, "a range takes integer scalars, with no keywords");
        if (v.kind == VALUE_IR) dtype = !dtype || dtype == type_of(c, id) ? type_of(c, id) : TP_I64;
        if (i == 2 && v.kind == VALUE_INT && !v.integer)
            REJECT(c, v.at, "a range's step cannot be 0");
        bounds[i + (range->count == 1)] = ir_reshape(k, ir_cast(k, TP_I64, id), (ir_shape){0});
    }
    int count = IR_APPLY(k, ceil_div, IR_APPLY(k, subtract, bounds[1], bounds[0]), bounds[2]);
    int counter = s->returns ? open_leavable_loop(c, count) : ir_marker(k, IR_FOR, count);
    int current = IR_APPLY(k, add, bounds[0], IR_APPLY(k, multiply, counter, bounds[2]));
    scope_mark outer = enter_block(&c->names);
    define(c, s->name, ir_value(ir_cast(k, dtype ? dtype : TP_I64, current), s->at));
    flow result = finish_loop(c, s);
    leave_scope(c->arena, &c->names, outer);
    return result;
}

static value check_annotated(checker *c, const expr *e, const expr *type) {
    value v = check_expr(c, e);
    if (v.kind == VALUE_NONE) REJECT(c, e->at, "this gives no value");
    return type ? ir_value(as_type(c, v, check_type(c, type)), v.at) : v;
}

static flow check_return(checker *c, const stmt *s) {
    frame *f = c->frame;
    if (s->value && f->routine->is_kernel)
        REJECT(c, s->at, "a kernel returns nothing; store its results");
    value v = s->value ? check_annotated(c, s->value, f->routine->result) : (value){.at = s->at};
    if (f->result_count && (v.kind == VALUE_NONE) != (f->results[0].kind == VALUE_NONE))
        REJECT(c, s->at, "either every return of a fn gives a value, or none does");
    if (f->branches && v.kind == VALUE_IR) v = new_variable(c, v.id, v.at);
    *ARENA_PUSH(c->arena, value, f->results, f->result_count) = v;
    ir_set(c->ir, f->taken, ir_integer(c->ir, TP_I32, f->result_count));
    return RETURNS;
}

static void check_assignment(checker *c, const stmt *s) {
    const value *target = find_name(c, s->name);
    if (!target) REJECT(c, s->at, "unknown name `%s`; declare it with `var`", s->name);
    if (target->kind != VALUE_VARIABLE)
        REJECT(c, s->at, "`%s` cannot change; only a `var` can", s->name);
    int id = as_type(c, check_expr(c, s->value), type_of(c, target->id));
    ir_set(c->ir, target->id, fit_shape(c, id, shape_of(c, target->id), s->at));
}

static flow check_statement(checker *c, const stmt *s) {
    descend(c, s->at);
    flow result = GOES_ON;
    switch (s->kind) {
    case STMT_LET: define(c, s->name, check_annotated(c, s->value, s->type)); break;
    case STMT_VAR:
        define(c, s->name,
               new_variable(c, as_typed(c, check_annotated(c, s->value, s->type)), s->at));
        break;
    case STMT_ASSIGN: check_assignment(c, s); break;
    case STMT_EXPR:
        if (check_expr(c, s->value).kind != VALUE_NONE && s->value->kind != EXPR_CALL)
            REJECT(c, s->at, "this value is not used");
        break;
    case STMT_FOR: result = check_for(c, s); break;
    case STMT_WHILE: result = check_while(c, s); break;
    case STMT_IF: result = check_if(c, s); break;
    case STMT_BLOCK: result = check_block(c, s->body); break;
    case STMT_RETURN: result = check_return(c, s); break;
    }
    c->depth--;
    return result;
}

static value pick_result(checker *c, const char *at) {
    frame *f = c->frame;
    if (!f->result_count || f->results[0].kind == VALUE_NONE) return (value){.at = at};
    for (value *v = f->results; v < f->results + f->result_count; v++)
        if (v->kind == VALUE_VARIABLE) *v = ir_value(ir_get(c->ir, v->id), v->at);
    if (f->result_count == 1) return f->results[0];
    int *ids = ARENA_NEW(c->arena, int, f->result_count);
    unify(c, "return", f->results[f->result_count - 1].at, f->result_count, f->results, ids);
    for (int i = 1; i < f->result_count; i++)
        ids[0] = ir_select(c->ir, has_returned(c, i + 1), ids[i], ids[0]);
    return ir_value(ids[0], at);
}

static value check_body(checker *c, const routine *r, const char *at) {
    frame *caller = c->frame, f = {.routine = r, .caller = caller};
    f.taken = new_variable(c, ir_const(c->ir, TP_I32, 0), at).id;
    c->frame = &f;
    flow end = check_block(c, r->body);
    value result = pick_result(c, at);
    if (end != RETURNS && (result.kind != VALUE_NONE || r->result))
        REJECT(c, r->at, "`%s` can end without returning its value", r->name);
    c->frame = caller;
    return result;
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

value check_inlined_call(checker *c, const routine *fn, const expr *call) {
    int calls = 0;
    for (const frame *f = c->frame; f; f = f->caller, calls++)
        if (f->routine == fn)
            REJECT(c, call->at, "`%s` is inlined, so it cannot call itself", fn->name);
    if (calls > MAX_CALLS) REJECT(c, call->at, "fns call each other more than %d deep", MAX_CALLS);
    const symbol *params = fn->symbols, *end = fn->symbols + fn->symbol_count;
    while (params < end && is_static(params)) params++;
    if (call->count != end - params)
        REJECT(c, call->at, "`%s` takes %d arguments, but has %d", fn->name, (int)(end - params),
               call->count);
    value *args = ARENA_NEW(c->arena, value, call->count);
    for (int i = 0; i < call->count; i++) {
        if (call->args[i]->keyword)
            REJECT(c, call->args[i]->at, "a fn takes its arguments by position");
        args[i] = check_annotated(c, call->args[i], NULL);
    }
    scope_mark outer = enter_function(&c->names);
    for (const symbol *s = fn->symbols; s < params; s++)
        infer_type(c, fn, s, params, args, call->at);
    for (int i = 0; i < call->count; i++) {
        value v = args[i];
        if (params[i].type && v.kind != VALUE_TENSOR)
            v = ir_value(as_type(c, v, check_type(c, params[i].type)), v.at);
        define(c, params[i].info.name, v);
    }
    value result = check_body(c, fn, call->at);
    leave_scope(c->arena, &c->names, outer);
    return result;
}

static value declare_tensor(checker *c, const symbol *s, const ir_traits *traits) {
    int *extents = ARENA_NEW(c->arena, int, s->rank);
    for (int axis = 0; axis < s->rank; axis++) {
        int named = s->dims[axis]->symbol;
        const symbol *dim = named < 0 ? NULL : &c->binding->kernel->symbols[named];
        extents[axis] = dim && dim->info.kind == TP_PARAM_DIMENSION ? dim->slot : s->slot + axis;
    }
    c->ir->tensors[s->tensor] = (ir_tensor){c->binding->dtypes[s->tensor],
                                            s->rank,
                                            s->info.kind != TP_PARAM_IN,
                                            s->slot,
                                            extents,
                                            traits[s->tensor]};
    return (value){.kind = VALUE_TENSOR, .id = s->tensor};
}

static value declare_symbol(checker *c, const symbol *s, const ir_traits *traits) {
    if (is_tensor(s)) return declare_tensor(c, s, traits);
    if (s->info.kind == TP_PARAM_TYPE)
        return (value){.kind = VALUE_TYPE, .id = (int)c->binding->statics[s->slot]};
    if (s->info.kind == TP_PARAM_CONST)
        return (value){.kind = VALUE_INT, .integer = c->binding->statics[s->slot]};
    ir_instr param = {.op = IR_PARAM, .imm = (uint64_t)s->slot, .nonnegative = !s->type};
    param.dtype = s->type ? bound_type(c->binding, s->type) : TP_I64;
    return ir_value(ir_append(c->ir, param), s->at);
}

static bool has_one_program(const expr *grid) {
    return grid->count == 1 && grid->args[0]->kind == EXPR_INT && grid->args[0]->integer == 1;
}

ir_kernel *tile_specialise(arena *a, const binding *b, const ir_traits *traits, int extent_bits) {
    const routine *kernel = b->kernel;
    ir_kernel *k = ARENA_NEW(a, ir_kernel, 1);
    *k = (ir_kernel){.arena = a,
                     .symbol = entry_symbol(a, "tile_", kernel->name),
                     .tensors = ARENA_NEW(a, ir_tensor, kernel->tensor_count),
                     .tensor_count = kernel->tensor_count,
                     .word_count = kernel->word_count,
                     .grid_rank = kernel->grid->count,
                     .is_alone = has_one_program(kernel->grid),
                     .extent_bits = extent_bits};
    checker c = {.arena = a, .ir = k, .binding = b};
    for (const symbol *s = kernel->symbols; s < kernel->symbols + kernel->symbol_count; s++)
        define(&c, s->info.name, declare_symbol(&c, s, traits));
    check_body(&c, kernel, kernel->at);
    ir_finish(k);
    return k;
}
