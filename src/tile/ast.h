// The syntax tree of a kernel file.
#ifndef TP_TILE_AST_H
#define TP_TILE_AST_H

#include "base/table.h"
#include "tile/elementwise.h"
#include "tile/token.h"

#include <tinplate/kernel.h>

// Bounds every recursion over the tree.
enum { MAX_NESTING = 400 };

typedef enum expr_kind {
    EXPR_INT,
    EXPR_FLOAT,
    EXPR_NAME,
    EXPR_OPERATOR, // fn(args); `/` is FN_divide, whatever the operands
    EXPR_CALL,     // base(args)
    EXPR_INDEX,    // base[args]
    EXPR_SPAN,     // args[0] +: args[1]
    EXPR_WHOLE,    // the subscript `:`
    EXPR_STRING,
    EXPR_LIST, // a, b, ...
} expr_kind;

typedef struct expr {
    expr_kind kind;
    const char *at;
    const origin *from;  // of a call
    const char *name;    // a name, an operator as it was written, or what a string stands for
    const char *keyword; // of an argument written as keyword=value
    uint64_t integer;
    double real;
    function fn;
    struct expr *base, **args;
    int count, height;
    int symbol; // in a kernel's signature, what a name means; -1 for a built-in
} expr;

typedef enum stmt_kind {
    STMT_LET,
    STMT_VAR,
    STMT_ASSIGN,
    STMT_EXPR,
    STMT_FOR, // value is the call of range
    STMT_WHILE,
    STMT_IF,
    STMT_BLOCK,
    STMT_RETURN,
    STMT_BREAK,
    STMT_CONTINUE,
} stmt_kind;

typedef struct stmt {
    stmt_kind kind;
    const char *at;
    expr **targets; // the names that it gives values to
    int target_count;
    expr *type, *value;
    struct stmt *body, *otherwise, *next;
} stmt;

// A name that a signature declares.
typedef struct symbol {
    tp_param_info info;
    const char *at;
    expr *type;        // of a scalar or of a tensor's elements; optional in a fn, and for a const
    expr *value;       // the default of a type or a const
    expr **candidates; // of a const, in place of a default
    int candidate_count;
    expr **dims; // of a tensor
    int rank;
    int slot;   // its place in a launch: among the statics for types and consts, or else the words
    int tensor; // its place among the tensors
    bool sizes_work;  // of a scalar, in a kernel with candidates
    bool is_optional; // of a tensor
    tp_dtype holds;   // of a const: TP_I64, TP_BOOL, or TP_F64, whose bits the static then has
} symbol;

// A kernel, or a fn.
typedef struct routine {
    const char *name, *at;
    bool is_kernel;
    symbol *symbols;
    int symbol_count;
    expr *grid;   // a call of grid
    expr *result; // a fn's type; optional
    stmt *body;
    const struct tile_file *file;
    int static_count, word_count, tensor_count;
    int batch_axes; // under vmap, its tensors' first axes, from which its grid's last ones select
} routine;

// Which accesses outside a tensor are reported: none; all but spans that only run past the end;
// all.
typedef enum bounds_checks { BOUNDS_UNCHECKED, BOUNDS_BUT_EDGES, BOUNDS_ALL } bounds_checks;

typedef struct tile_file {
    source source;
    size_t length;
    bounds_checks bounds;
    routine *routines;
    int count;
    table by_name;
} tile_file;

static inline bool is_tensor(const symbol *s) { return s->info.kind <= TP_PARAM_INOUT; }
static inline bool is_static(const symbol *s) {
    return s->info.kind == TP_PARAM_TYPE || s->info.kind == TP_PARAM_CONST;
}

// Parses a copy of the text, and resolves the kernels' signatures.
tile_file *tile_parse(arena *a, const char *text, const char *file);
void resolve_signature(arena *a, routine *kernel);
void find_sizing_scalars(arena *a, routine *kernel);

// -1 if there is none.
int find_symbol(const routine *r, const char *name);

// Integer arithmetic with no width, for literals, consts and dimensions.
typedef enum folding { FOLDED, NOT_FOLDABLE, FOLD_OVERFLOW } folding;
folding fold_integers(function fn, int128 a, int128 b, int128 *result);

#endif
