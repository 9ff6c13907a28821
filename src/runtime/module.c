// Modules and kernels in a device's own language.
#include "runtime/cache.h"
#include "runtime/kernel.h"

#include <stdlib.h>
#include <string.h>

struct tp_module {
    object object;
    arena arena;
    tp_device *device;
    kernel_source source;
    const char **names;
    int name_count;
};

// ---- Modules ----

static tp_status describe_source(const backend *b, const char *text,
                                 const tp_compile_options *options, kernel_source *source) {
    if (!text) return failure();
    tp_compile_options o = options ? *options : (tp_compile_options){0};
    if (!b->language || (o.language && strcmp(o.language, b->language) != 0))
        return FAIL(TP_ERROR_VALUE,
                    "the %s back end cannot run %.64s kernels; it takes tile kernels%s%s", b->name,
                    o.language ? o.language : "native", b->language ? " and the language " : "",
                    b->language ? b->language : "");
    if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
    *source = (kernel_source){.text = text,
                              .file = o.file ? o.file : "source",
                              .defines = o.defines,
                              .include_dirs = o.include_dirs,
                              .flags = o.flags};
    return TP_OK;
}

static const char *const *copy_list(arena *a, const char *const *list) {
    int count = 0;
    while (list && list[count]) count++;
    const char **copy = ARENA_NEW(a, const char *, count + 1);
    for (int i = 0; i < count; i++) copy[i] = format(a, "%s", list[i]);
    return copy;
}

typedef struct building {
    tp_module *module;
    tp_native_kernel *kernel;
    compiled code;
} building;

static void build_module(arena *a, void *context) {
    building *b = context;
    tp_module *m = b->module;
    m->source.text = format(a, "%s", m->source.text);
    m->source.file = format(a, "%s", m->source.file);
    m->source.defines = copy_list(a, m->source.defines);
    m->source.include_dirs = copy_list(a, m->source.include_dirs);
    m->source.flags = m->source.flags && *m->source.flags ? copy_list(a, m->source.flags) : NULL;
    if (compile_cached(m->device, &m->source, &b->code)) arena_escape(a);
    for (const char *name = b->code.bytes, *end; (end = strchr(name, '\n')); name = end + 1)
        *ARENA_PUSH(a, const char *, m->names, m->name_count) =
            arena_string(a, name, (size_t)(end - name));
}

static void destroy_module(void *handle) {
    arena_free(&((tp_module *)handle)->arena);
    free(handle);
}

static void *finish(void *handle, building *b, tp_status status) {
    free(b->code.bytes);
    if (status) tp_release(handle);
    return status ? NULL : handle;
}

tp_module *tp_compile(tp_device *device, const char *source, const tp_compile_options *options) {
    tp_module *m = device ? object_new(sizeof *m, destroy_module) : failure_null();
    if (!m) return NULL;
    m->device = device;
    building b = {.module = m};
    tp_status status = describe_source(device->backend, source, options, &m->source);
    return finish(m, &b, status ? status : arena_run(&m->arena, build_module, &b));
}

tp_status tp_compile_check(const char *name, const char *text, const tp_compile_options *options) {
    device_facts facts;
    kernel_source source;
    const backend *b = example_device(name, &facts);
    if (!b) return failure();
    TRY(describe_source(b, text, options, &source));
    compiled code = {0};
    counters.compiles++;
    tp_status status = b->compile(&facts, &source, &code);
    free(code.bytes);
    return status;
}

const char *tp_module_kernel_name(const tp_module *module, int index) {
    return module && index >= 0 && index < module->name_count ? module->names[index] : NULL;
}

// ---- Kernels ----

// A name goes into the source, so it must be a listed one, or a template with plain arguments.
static void check_name(arena *a, const tp_module *m, const char *name) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:<>, -";
    if (strchr(name, '<') && !name[strspn(name, plain)]) return;
    text known = {.arena = a};
    for (int i = 0; i < m->name_count; i++) {
        if (!strcmp(m->names[i], name)) return;
        text_add(&known, "%s%s", i ? ", " : "", m->names[i]);
    }
    set_error(TP_ERROR_VALUE, "%s has no kernel called `%.64s`; it has %s", m->source.file, name,
              known.length ? known.chars : "none");
    arena_escape(a);
}

static void build_kernel(arena *a, void *context) {
    building *b = context;
    tp_native_kernel *k = b->kernel;
    kernel_source source = b->module->source;
    check_name(a, b->module, k->name);
    source.entry = k->name = format(a, "%s", k->name);
    if (compile_cached(k->device, &source, &b->code)) arena_escape(a);
    size_t length = strcspn(b->code.bytes, " \n");
    char *at = b->code.bytes + length;
    for (int axis = 0; axis < 3 && *at == ' '; axis++)
        k->group[axis] = (uint32_t)strtoul(at, &at, 10);
    for (; at[0] && at[1]; at += strcspn(at, "\n")) {
        parameter *p = ARENA_PUSH(a, parameter, k->parameters, k->parameter_count);
        p->kind = (unsigned char)at[1];
        p->size = (uint32_t)strtoul(at + 2, &at, 10);
        p->name = *at == ' ' ? arena_string(a, at + 1, strcspn(at + 1, "\n")) : NULL;
    }
    loadable kernel = {.symbol = arena_string(a, b->code.bytes, length),
                       .parameters = k->parameters,
                       .parameter_count = k->parameter_count};
    if (load_compiled(k->device, b->code, kernel, &k->function)) arena_escape(a);
}

static void destroy_kernel(void *handle) {
    tp_native_kernel *k = handle;
    unload_when_idle(k->device, k->function);
    arena_free(&k->arena);
    free(k);
}

tp_native_kernel *tp_module_kernel(tp_module *module, const char *name,
                                   UNUSED const tp_arg *constants, int count) {
    if (!module || !name) return failure_null();
    if (count)
        return FAIL_NULL(TP_ERROR_VALUE, "the language %s has no function constants; use defines",
                         module->device->backend->language);
    tp_native_kernel *k = object_new(sizeof *k, destroy_kernel);
    if (!k) return NULL;
    k->device = module->device;
    k->name = name;
    building b = {.module = module, .kernel = k};
    return finish(k, &b, arena_run(&k->arena, build_kernel, &b));
}

const char *tp_native_parameter_name(const tp_native_kernel *kernel, int index) {
    if (!kernel || index < 0 || index >= kernel->parameter_count) return NULL;
    return kernel->parameters[index].name ? kernel->parameters[index].name : "";
}
