// Kernels in a device's own language.
#include "runtime/cache.h"
#include "runtime/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SCALAR_BYTES = 4096, USUAL_GROUP = 256 };

struct tp_module {
    object object;
    arena arena;
    tp_device *device;
    kernel_source source;
    const char **names;
    int name_count;
};

struct tp_native_kernel {
    object object;
    arena arena;
    tp_device *device;
    const char *name;
    void *function;
    parameter *parameters;
    int parameter_count;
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
                              .include_dirs = o.include_dirs};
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
    tp_status status = b->compile(facts.architecture, &source, &code);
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
    size_t length = strcspn(b->code.bytes, "\n");
    for (char *at = b->code.bytes + length + (b->code.bytes[length] != 0); *at;) {
        parameter *p = ARENA_PUSH(a, parameter, k->parameters, k->parameter_count);
        p->kind = (unsigned char)*at;
        p->size = (uint32_t)strtoul(at + 1, &at, 10);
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
        return FAIL_NULL(
            TP_ERROR_VALUE,
            "CUDA C has no function constants; use defines, or a template's arguments");
    tp_native_kernel *k = object_new(sizeof *k, destroy_kernel);
    if (!k) return NULL;
    k->device = module->device;
    k->name = name;
    building b = {.module = module, .kernel = k};
    return finish(k, &b, arena_run(&k->arena, build_kernel, &b));
}

tp_device *native_device(const tp_native_kernel *kernel) { return kernel->device; }

bool native_writes(const tp_native_kernel *kernel, const tp_arg *args, int position) {
    int index = 0;
    for (int i = 0; i < position; i++) index += args[i].kind != TP_ARG_LOCAL;
    return index < kernel->parameter_count && kernel->parameters[index].kind == WRITTEN_POINTER;
}

// ---- Launching ----

typedef struct packed {
    work work;
    use uses[MAX_BINDINGS];
    _Alignas(8) char scalars[SCALAR_BYTES];
} packed;

static tp_status pack_value(const tp_native_kernel *k, int index, const tp_arg *arg, packed *p) {
    size_t size = k->parameters[index].size, *used = &p->work.command.scalar_size;
    if (arg->kind != TP_ARG_BYTES || !arg->as.bytes)
        return FAIL(TP_ERROR_TYPE,
                    "%s: parameter %d is a value, so pass its %zu bytes (in Python, a NumPy scalar "
                    "or bytes)",
                    k->name, index, size);
    if (arg->size != size)
        return FAIL(TP_ERROR_TYPE, "%s: parameter %d has %zu bytes, but its argument has %zu",
                    k->name, index, size, arg->size);
    if (size > SCALAR_BYTES - *used)
        return FAIL(TP_ERROR_VALUE, "%s: its values take more than %d bytes", k->name,
                    SCALAR_BYTES);
    memcpy(p->scalars + *used, arg->as.bytes, size);
    *used += round_up(size, 8);
    return TP_OK;
}

static tp_status pack_pointer(const tp_native_kernel *k, int index, const tp_arg *arg, packed *p) {
    if (arg->kind != TP_ARG_BUFFER && arg->kind != TP_ARG_NONE)
        return FAIL(TP_ERROR_TYPE, "%s: parameter %d is a pointer, so pass an array on the device",
                    k->name, index);
    if (p->work.use_count == MAX_BINDINGS)
        return FAIL(TP_ERROR_VALUE, "%s has more than %d pointers", k->name, MAX_BINDINGS);
    bool given = arg->kind == TP_ARG_BUFFER;
    if (given) TRY(check_range(arg->as.buffer, arg->size, 0));
    p->uses[p->work.use_count++] = (use){given ? arg->as.buffer : NULL, given ? arg->size : 0,
                                         k->parameters[index].kind == WRITTEN_POINTER};
    return TP_OK;
}

static tp_status pack(const tp_native_kernel *k, const tp_arg *args, int count, packed *p) {
    int index = 0;
    for (int i = 0; i < count; i++) index += args[i].kind != TP_ARG_LOCAL;
    if (index != k->parameter_count)
        return FAIL(TP_ERROR_TYPE, "%s takes %d arguments, but has %d", k->name, k->parameter_count,
                    index);
    uint32_t *local = &p->work.command.local_bytes,
             most = (uint32_t)k->device->facts.info.local_memory;
    index = 0;
    for (const tp_arg *arg = args; arg < args + count; arg++) {
        if (arg->name) return FAIL(TP_ERROR_TYPE, "%s takes its arguments by position", k->name);
        if (arg->kind != TP_ARG_LOCAL) {
            TRY((k->parameters[index].kind == PLAIN_VALUE ? pack_value : pack_pointer)(k, index,
                                                                                       arg, p));
            index++;
        } else if (arg->size <= most - *local) {
            *local += (uint32_t)round_up(arg->size, 16);
        } else {
            return FAIL(TP_ERROR_VALUE, "%s: %s has %u bytes of local memory for a group", k->name,
                        k->device->id, most);
        }
    }
    return TP_OK;
}

static tp_status shape_grid(const tp_native_kernel *k, const tp_launch_options *o, command *c) {
    const device_facts *facts = &k->device->facts;
    bool exact = o->threads[0] || o->threads[1] || o->threads[2];
    if (exact && (o->groups[0] || o->groups[1] || o->groups[2]))
        return FAIL(TP_ERROR_VALUE, "%s: give threads or groups, not both", k->name);
    if (o->groups[0] && !o->group[0])
        return FAIL(TP_ERROR_VALUE, "%s: with groups, give the size of a group too", k->name);
    uint64_t size = 1;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t count = exact ? o->threads[axis] : o->groups[axis],
                 group = o->group[axis] ? o->group[axis] : 1;
        if (axis && !count) count = 1;
        if (exact && !o->group[0])
            for (group = (uint64_t)min64(USUAL_GROUP / (int64_t)size, facts->max_group[axis]);
                 count % group;)
                group--;
        if (exact && count % group)
            return FAIL(TP_ERROR_VALUE,
                        "%s: CUDA C has no partial groups, but %" PRIu64
                        " threads are no multiple of %" PRIu64
                        "; launch whole groups, and test the bounds in the kernel",
                        k->name, count, group);
        c->groups[axis] = exact ? count / group : count;
        c->group[axis] = (uint32_t)group;
        size *= group;
        if (group > facts->max_group[axis] || size > (uint64_t)facts->info.max_group_size)
            return FAIL(TP_ERROR_VALUE, "%s: a group on %s may have %d threads, and %u on axis %d",
                        k->name, k->device->id, facts->info.max_group_size, facts->max_group[axis],
                        axis);
        if (c->groups[axis] > facts->max_groups[axis])
            return FAIL(TP_ERROR_VALUE, "%s: %s allows %" PRIu64 " groups on axis %d", k->name,
                        k->device->id, facts->max_groups[axis], axis);
    }
    return TP_OK;
}

tp_status launch_native(tp_native_kernel *kernel, const tp_arg *args, int count,
                        const tp_launch_options *options) {
    packed p;
    p.work = (work){{.kind = COMMAND_LAUNCH, .function = kernel->function, .scalars = p.scalars},
                    p.uses,
                    0,
                    kernel};
    TRY(pack(kernel, args, count, &p));
    TRY(shape_grid(kernel, options, &p.work.command));
    return p.work.command.groups[0] ? dispatch(kernel->device, options->commands, &p.work) : TP_OK;
}
