// The checker: it walks a kernel's tree with its types and consts known, and builds the IR.
//
//     check.c           the kernel and its statements
//     check_expr.c      values and operators
//     check_calls.c     inlining fns, the user's and those of the preludes
//     check_builtins.c  the table of built-ins, and the simple ones
//     check_memory.c    subscripts, loads, stores and atomics
//     check_tiles.c     parts of tiles, sorts, and reductions and scans by a user's fn
//     check_reports.c   prints and asserts
#ifndef TP_TILE_CHECK_H
#define TP_TILE_CHECK_H

#include "base/scopes.h"
#include "tile/bind.h"

typedef enum value_kind {
    VALUE_NONE,
    VALUE_INT, // a literal or a const, with no type yet
    VALUE_FLOAT,
    VALUE_IR,
    VALUE_TYPE,
    VALUE_TENSOR,
    VALUE_VARIABLE, // only while it is bound to a name
    VALUE_LIST,     // the results of a fn that has several
} value_kind;

typedef struct value {
    value_kind kind;
    int id; // an instruction, a type, a tensor, or the length of a list
    const char *at;
    union {
        int128 integer;
        double real;
        struct value *items;
    };
} value;

// The IR has no jumps. A return inside a branch or a loop saves its value and notes its own number
// in `taken`; what follows runs only while that is 0, and the end picks the saved value.
typedef struct frame {
    const routine *routine;
    const struct frame *caller;
    const char *called_at;
    int taken;
    int branches;      // run-time branches and loops that are open
    struct loop *loop; // the innermost, or NULL
    value *results;
    int result_count;
} frame;

// The files of fns that some built-ins stand for.
typedef enum prelude { PRELUDE_MATHS, PRELUDE_RANDOM, PRELUDE_COUNT } prelude;

typedef struct checker {
    arena *arena;
    ir_kernel *ir;
    const binding *binding;
    scopes names;                             // of values
    frame *frame;                             // the kernel or fn being walked
    const tile_file *preludes[PRELUDE_COUNT]; // each is parsed when it is first needed
    text sites;                               // as report.h describes them
    int site_count;
    int depth;
    int64_t steps;
} checker;

_Noreturn void check_fail(const checker *c, const char *at, const char *message);
#define REJECT(c, at, ...) check_fail(c, at, format((c)->arena, __VA_ARGS__))

static inline value ir_value(int id, const char *at) {
    return (value){.kind = VALUE_IR, .id = id, .at = at};
}
static inline tp_dtype type_of(const checker *c, int id) { return c->ir->code[id].dtype; }
static inline ir_shape shape_of(const checker *c, int id) { return c->ir->code[id].shape; }

// Counts a step into the tree, and refuses a kernel that nests too deeply or expands too far.
void descend(checker *c, const char *at);
const value *find_name(const checker *c, const char *chars);
void define(checker *c, const char *chars, value v);
// Walks the body of a kernel or a fn, whose parameters have been defined.
value check_body(checker *c, const routine *r, const char *called_at);

value check_expr(checker *c, const expr *e);
// It must give a value, which gets the type if there is one.
value check_annotated(checker *c, const expr *e, const expr *type);
tp_dtype check_type(checker *c, const expr *e);
int64_t check_constant(checker *c, const expr *e, const char *what);
bool is_builtin_call(const checker *c, const expr *e, const char *builtin);

// A list of one is that value itself.
value list_value(value *items, int count, const char *at);
static inline int count_of(value v) { return v.kind == VALUE_LIST ? v.id : 1; }
static inline value item_of(value v, int i) { return v.kind == VALUE_LIST ? v.items[i] : v; }

// ---- Calls ----

// A fn of the file that is being walked, or NULL.
const routine *find_fn(const checker *c, const char *chars);
value inline_fn(checker *c, const routine *fn, const value *args, int count, const char *at);
value check_inlined_call(checker *c, const routine *fn, const expr *call);

enum { MOST_TILES = 16 }; // that a sort, a reduction or a scan takes at once

typedef struct builtin {
    const char *name;
    value (*check)(checker *c, const expr *call, const struct builtin *self);
    const char *usage; // its keywords are those that it shows with `=`
    int least, most;   // arguments with no keyword
    function fn;
    int variant; // which of several that share `check`
} builtin;

// Returns false if the call's name is no built-in.
bool check_builtin(checker *c, const expr *call, value *result);
// addend + dot(...), as one instruction where their types and shapes agree.
value check_dot(checker *c, const expr *call, const value *addend);

// The arguments with no keyword, which come first; and the one with a keyword, or NULL.
int count_plain(const expr *call);
const expr *find_option(const expr *call, const char *keyword);
int check_argument(checker *c, const expr *call, int i);
// The option `axis`, or -1 if it is left out.
int check_axis_option(checker *c, const expr *call, int rank);
bool check_flag(checker *c, const expr *call, const char *keyword);
// The shape that a reduction leaves, as the option `keepdims` has it.
ir_shape reduced_shape(checker *c, const expr *call, ir_shape shape, int axis);
int check_size_bits(checker *c, const expr *size);
void add_axis(checker *c, ir_shape *shape, int bits, const char *at);
void check_combinable(checker *c, const expr *call, const builtin *self, tp_dtype dtype);

typedef value builtin_check(checker *c, const expr *call, const builtin *self);
builtin_check check_prelude_call, check_is_given, check_load, check_store, check_atomic,
    check_concat, check_sort, check_reduce, check_scan, check_print, check_assert;

// ---- Subscripts ----

// The elements that some subscripts pick out of a tensor or a tile.
typedef struct selection {
    int rank;
    int starts[IR_MAX_TENSOR_RANK]; // for each axis: an i64 scalar or tile
    int axes[IR_MAX_TENSOR_RANK];   // the one that its span gives the result, or -1
    ir_shape shape;
    bool gathers; // some subscript is a tile of several elements
} selection;

// `whole` is the shape of a tile, of which `:` or no subscript takes a whole axis; or else NULL.
void check_selection(checker *c, const expr *e, const ir_shape *whole, selection *s);
// Where on an axis each element of the result comes from.
int position_on(checker *c, const selection *s, int axis);
value check_tile_subscripts(checker *c, const expr *e, int tile);

// Reports a position on an axis of a tensor, unless `holds`.
void assert_inside(checker *c, const expr *call, int holds, int position, int axis, int extent);

// ---- Types and shapes ----

// A value as an instruction: of a given type, or of its own. A literal alone is i64 or f32.
int as_type(checker *c, value v, tp_dtype dtype);
int as_typed(checker *c, value v);
// Gives the values the one type that they have in common, and checks that their shapes broadcast.
void unify(checker *c, const char *what, const char *at, int count, const value *values, int *ids);
ir_shape broadcast_shapes(checker *c, const char *at, ir_shape a, ir_shape b);
void check_tile_size(const checker *c, const char *at, int bits);
value apply_function(checker *c, function fn, const char *what, const char *at, const value *args);
// A value as an elementwise operand for a place of this shape, which it may not outgrow.
int fit_shape(checker *c, int id, ir_shape shape, const char *at);

// The IR of a bound kernel, built in the arena.
ir_kernel *tile_specialise(arena *a, const binding *b, const ir_traits *traits, int extent_bits);

#endif
