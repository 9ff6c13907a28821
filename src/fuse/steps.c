#include "fuse/steps.h"

#include "embedded.h"

const char *arithmetic_of(arena *a, const step *steps, int v) {
    const step *s = &steps[v];
    const char *type = tp_dtype_name(s->dtype), *name = functions[s->fn].name;
    text args = {.arena = a};
    for (int i = 0; i < s->count; i++) text_add(&args, "%sv%d", i ? ", " : "", s->args[i]);
    int first = s->args[0];
    switch (s->kind) {
    case NODE_WHERE: return format(a, "where(%s)", args.chars);
    case NODE_BITCAST: return format(a, "bitcast(%s, v%d)", type, first);
    case NODE_REAL_OF: return format(a, "%s_re(%s)", name, args.chars);
    case NODE_IMAG_OF: return format(a, "%s_im(%s)", name, args.chars);
    case NODE_SPECIAL: return format(a, "%s(%s)", special_names[s->fn], args.chars);
    case NODE_CHECK: return format(a, "v%d + where(v%d < 0, v%d, 0)", first, first, s->args[1]);
    default: return format(a, "%s(%s)", s->fn == FN_positive ? type : name, args.chars);
    }
}

void add_libraries(text *out, const step *steps, int count) {
    bool has_complex = false, has_draws = false, has_specials = false;
    for (const step *s = steps; s < steps + count; s++) {
        has_complex |= is_complex_part(s);
        has_draws |= s->kind == NODE_DRAW;
        has_specials |= s->kind == NODE_SPECIAL;
    }
    if (has_complex) text_add(out, "%s", embedded_complex_tile);
    if (has_draws) text_add(out, "%s", embedded_random_tile);
    if (has_specials) text_add(out, "%s%s", embedded_special_fits_tile, embedded_special_tile);
}

const char *reduction_name(function fn) {
    switch (fn) {
    case FN_add: return "sum";
    case FN_multiply: return "prod";
    case FN_bitwise_and: return "reduce_and";
    case FN_bitwise_or: return "reduce_or";
    case FN_bitwise_xor: return "reduce_xor";
    case FN_maximum: return "max";
    default: return "min";
    }
}

const char *identity_of(arena *a, const step *steps, const step *reduction) {
    tp_dtype dtype = steps[reduction->args[0]].dtype;
    const char *type = tp_dtype_name(dtype);
    switch (reduction->fn) {
    case FN_multiply: return format(a, "%s(1)", type);
    case FN_bitwise_and: return format(a, "bitwise_invert(%s(0))", type);
    case FN_maximum: return dtype == TP_BOOL ? "false" : format(a, "%s(-inf)", type);
    case FN_minimum: return dtype == TP_BOOL ? "true" : format(a, "%s(inf)", type);
    default: return format(a, "%s(0)", type);
    }
}

static const char *name_of_step(arena *a, const step *s) {
    if (s->kind == NODE_REDUCE) return reduction_name(s->fn);
    if (s->kind == NODE_ARG_REDUCE) return format(a, "arg%s", reduction_name(s->fn));
    if (s->kind == NODE_MAP && s->fn == FN_positive) return NULL;
    if (s->kind == NODE_MAP || is_complex_part(s)) return functions[s->fn].name;
    if (s->kind == NODE_SPECIAL) return special_names[s->fn];
    return node_kinds[s->kind].name;
}

const char *name_after_steps(arena *a, const char *prefix, const step *steps, int count) {
    enum { MOST_NAMED = 5 };
    text name = {.arena = a};
    text_add(&name, "%s_", prefix);
    int named = 0;
    for (const step *s = steps; s < steps + count && named <= MOST_NAMED; s++) {
        const char *own = name_of_step(a, s);
        if (!own || strstr(name.chars, format(a, "_%s_", own))) continue;
        text_add(&name, "%s_", named++ < MOST_NAMED ? own : "etc");
    }
    if (!named) text_add(&name, "copy_");
    return format(a, "%.*s", (int)name.length - 1, name.chars);
}
