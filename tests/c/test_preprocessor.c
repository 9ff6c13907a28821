// The C preprocessor. Each expected result is what GCC's gives.
#include "cpp/cpp.h"
#include "support.h"

typedef struct job {
    const char *input, *output;
} job;

static void run(arena *a, void *context) {
    job *j = context;
    text out = {.arena = a};
    for (const cpp_token *t = preprocess(a, &(source){"f", j->input}, &(cpp_options){0});
         t->kind != CPP_END; t = t->next)
        text_add(&out, t->kind == CPP_PRAGMA ? "%s<%s>" : "%s%s", out.length ? " " : "", t->text);
    j->output = text_chars(&out);
}

static void expands_as_c_does(UNUSED void **state) {
    static const job cases[] = {
        {"#define a a b\n#define b a\na b", "a a a b"},
        {"#define f(x) x + g\n#define g(x) f(x)\nf(1)(2) f", "1 + 2 + g f"},
        {"#define s(x) #x\n#define t(x) s(x)\n#define n 4\ns( a  \"b\\n\" n) t(n)",
         "\"a \\\"b\\\\n\\\" n\" \"4\""},
        {"#define j(a, b, c) a##b##c\n#define xy 7\nj(x, , y) j(, , ) j(1, e, 3) j(<, <, =)",
         "7 1e3 <<="},
        {"#define v(f, ...) g(f, ##__VA_ARGS__) __VA_OPT__(k)\nv(1) v(1, (2, 3), 4)",
         "g ( 1 ) g ( 1 , ( 2 , 3 ) , 4 ) k"},
        {"#define p(x) _Pragma(#x) y\np(unroll 2)\n#pragma z", "<unroll 2> y <z>"},
        {"#if 0\n don't\n#if 1\n#endif\n#elif -1 > 0u && (0 ? 1 / 0 : 2) << 1 == "
         "4\na\n#else\nb\n#endif",
         "a"},
        {"#define d defined(q)\n#if !d && !__has_include(<no/such.h>)\n__LINE__\n#endif", "3"},
        {"lo\\\r\nng /* x\n */ 1'000 0x1p-3f // y \\\n z\n.5e+2", "long 1'000 0x1p-3f .5e+2"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        arena a = {0};
        job j = {cases[i].input, NULL};
        OK(arena_run(&a, run, &j));
        assert_string_equal(j.output, cases[i].output);
        arena_free(&a);
    }
}

static void names_mistakes(UNUSED void **state) {
    static const job cases[] = {
        {"\n#if 1\n", "f:2:2: this #if has no #endif"},
        {"#else", "has no #if"},
        {"#define f(a, b) a\nf(1)", "takes 2 arguments, but has 1"},
        {"#define f(a) a\nf(1", "never end"},
        {"#define f(a) a##+\nf(x)", "no single token"},
        {"#if 1 / 0\n#endif", "divides by zero"},
        {"#include \"none.h\"", "cannot find the file `none.h`"},
        {"#error stop here", "#error stop here"},
        {"#define d(x) x x x x x x x x\nd(d(d(d(d(d(d(d(1))))))))", "more than"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        arena a = {0};
        FAILS(arena_run(&a, run, &(job){cases[i].input, NULL}), TP_ERROR_COMPILE, cases[i].output);
        arena_free(&a);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(expands_as_c_does),
                                       cmocka_unit_test(names_mistakes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
