// The loops of elementwise.def for the type T, and a table of them, with SET ending their names.

#define FUNCTION(name, arity, takes, result, floats, integers)                                \
    TARGET static void PASTE(name##_, SET)(int64_t count, void *out, const void *const *in) { \
        const T *as = in[0], *bs = in[(arity) > 1], *cs = in[(arity) > 2 ? 2 : 0];            \
        for (int64_t i = 0; i < count; i++) {                                                 \
            __attribute__((unused)) T a = as[i], b = bs[i], c = cs[i];                        \
            ((RESULT_##result *)out)[i] = (RESULT_##result)(CHOOSE(floats, integers));        \
        }                                                                                     \
    }
#include "tile/elementwise.def"
#undef FUNCTION

static elementwise_loop *const PASTE(loops_, SET)[FUNCTION_COUNT] = {
#define FUNCTION(name, arity, takes, ...) ((takes)&CLASS) ? PASTE(name##_, SET) : NULL,
#include "tile/elementwise.def"
#undef FUNCTION
};

#undef T
