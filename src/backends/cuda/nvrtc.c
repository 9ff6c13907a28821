#include "backends/cuda/nvrtc.h"

#include "backends/cuda/api.h"
#include "base/library.h"
#include "base/settings.h"
#include "embedded.h"
#include "msl/msl.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct { NVRTC_FUNCTIONS(API_MEMBER) } api;
static const char *missing;
static int version;                        // 1300 for 13.0
static char include_option[PATH_MAX + 32]; // for the headers that came with it

void *open_cuda_library(const char *name, int newest, const char *companion) {
    char files[2][32], home[PATH_MAX];
    snprintf(files[0], sizeof files[0], "lib%s.so.%d", name, newest);
    snprintf(files[1], sizeof files[1], "lib%s.so.%d", name, newest - 1);
    const char *root =
        environment("CUDA_HOME") ? environment("CUDA_HOME") : environment("CUDA_PATH");
    snprintf(home, sizeof home, "%s/lib64", root ? root : "/opt/cuda");
    const char *names[] = {files[0], files[1], NULL};
    return library_open(
        &(library_search){.names = names + (cuda_driver_major() == 12),
                          .packages = (const char *[]){"nvidia/*/lib", NULL},
                          .folders = (const char *[]){home, "/usr/local/cuda/lib64", NULL},
                          .companion = companion});
}

static void load_nvrtc(void) {
    void *library = open_cuda_library("nvrtc", 13, "libnvrtc-builtins.so.*");
    missing = library ? NULL : "";
    if (!library) return;
    NVRTC_FUNCTIONS(API_BIND)
    int major = 0, minor = 0;
    if (!missing && !api.nvrtcVersion(&major, &minor)) version = 100 * major + minor;
    Dl_info file;
    if (!missing && dladdr(dlsym(library, "nvrtcVersion"), &file) && strrchr(file.dli_fname, '/'))
        snprintf(include_option, sizeof include_option, "-I%.*s/../include",
                 (int)(strrchr(file.dli_fname, '/') - file.dli_fname), file.dli_fname);
}

static tp_status require_nvrtc(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nvrtc);
    if (!missing) return TP_OK;
    if (*missing)
        return FAIL(TP_ERROR_DEVICE, "this NVRTC has no %s; version 12 or 13 is needed", missing);
    if (cuda_driver_major() == 12)
        return FAIL(TP_ERROR_DEVICE,
                    "NVRTC 12 (libnvrtc.so.12), which this driver needs, was not found; install "
                    "version 12 of the CUDA toolkit, or the Python package nvidia-cuda-nvrtc-cu12");
    return FAIL(
        TP_ERROR_DEVICE,
        "NVRTC (libnvrtc.so.12 or .13, no newer than the driver) was not found; install the CUDA "
        "toolkit, or the Python package tinplate[cuda]");
}

static int capability_allowed(int capability) {
    const char *older = environment("TINPLATE_CUDA_CAPABILITY");
    return older ? (int)max64(0, min64(capability, strtol(older, NULL, 10))) : capability;
}

// A device that is newer than the code that it gets is given PTX, which its driver finishes.
static void set_architecture(int code, int capability, device_facts *facts) {
    bool hopper = code == 90 && capability == 90;
    facts->target.cores = hopper       ? CORES_FOR_TEAMS
                          : code >= 80 ? CORES_FOR_WARPS
                          : code == 75 ? CORES_FOR_F16
                                       : NO_CORES;
    facts->target.starts_early = code >= 90;
    snprintf(facts->architecture, sizeof facts->architecture, "%s_%d%s",
             code == capability ? "sm" : "compute", code, hopper ? "a" : "");
}

void nvrtc_example(device_facts *facts) {
    set_architecture(capability_allowed(90), capability_allowed(90), facts);
}

tp_status nvrtc_describe(int capability, device_facts *facts) {
    TRY(require_nvrtc());
    int major = version / 100, minor = version % 100, known[128], count = 0, best = 0;
    if (api.nvrtcGetNumSupportedArchs(&count) || count > COUNT(known) ||
        api.nvrtcGetSupportedArchs(known))
        count = 0;
    int most = capability_allowed(capability);
    for (int i = 0; i < count; i++)
        if (known[i] <= most && known[i] > best) best = known[i];
    if (!best)
        return FAIL(TP_ERROR_DEVICE, "NVRTC %d.%d does not support compute capability %d.%d%s",
                    major, minor, most / 10, most % 10,
                    most < capability ? ", which TINPLATE_CUDA_CAPABILITY gives" : "");
    set_architecture(best, capability, facts);
    snprintf(facts->compiler, sizeof facts->compiler, "nvrtc %d.%d %s", major, minor,
             facts->architecture);
    return TP_OK;
}

typedef struct job {
    const char *architecture;
    const kernel_source *source;
    compiled *result;
    nvrtcProgram program;
} job;

static void require(arena *a, int status) {
    if (!status) return;
    if (status == NVRTC_ERROR_OUT_OF_MEMORY)
        set_error(TP_ERROR_MEMORY, "NVRTC ran out of memory");
    else
        set_error(TP_ERROR_DEVICE, "NVRTC failed with status %d", status);
    arena_escape(a);
}

static void run_compiler(arena *a, const job *j) {
    const char **options = NULL;
    int count = 0;
#define OPTION(...) *ARENA_PUSH(a, const char *, options, count) = format(a, __VA_ARGS__)
    OPTION("--gpu-architecture=%s", j->architecture);
    OPTION("--std=c++17");
    OPTION("%s", j->source->generated ? "--fmad=false" : "--device-as-default-execution-space");
    OPTION("--disable-warnings");
    if (j->source->translated) OPTION("--device-int128");
    if (version >= 1209) OPTION("--no-cache"); // it would keep a second copy, whatever the settings
    for (const char *const *name = j->source->defines; name && *name; name++) OPTION("-D%s", *name);
    for (const char *const *folder = j->source->include_dirs; folder && *folder; folder++)
        OPTION("-I%s", *folder);
    for (const char *const *flag = j->source->flags; flag && *flag; flag++) OPTION("%s", *flag);
    if (include_option[0]) OPTION("%s", include_option);
    int status = api.nvrtcCompileProgram(j->program, count, options);
    if (!status) return;
    if (status == NVRTC_ERROR_OUT_OF_MEMORY) require(a, status);
    size_t size;
    require(a, api.nvrtcGetProgramLogSize(j->program, &size));
    char *log = arena_alloc(a, size + 1);
    require(a, api.nvrtcGetProgramLog(j->program, log));
    if (j->source->translated) msl_shorten_log(log);
    set_error(status == NVRTC_ERROR_COMPILATION || j->source->flags ? TP_ERROR_COMPILE
                                                                    : TP_ERROR_DEVICE,
              "%s", *log ? log : "NVRTC failed");
    arena_escape(a);
}

static const char *fetch_code(arena *a, const job *j, bool ptx, size_t *size) {
    require(a, (ptx ? api.nvrtcGetPTXSize : api.nvrtcGetCUBINSize)(j->program, size));
    char *code = arena_alloc(a, *size + 1);
    require(a, (ptx ? api.nvrtcGetPTX : api.nvrtcGetCUBIN)(j->program, code));
    return code;
}

// Adds the name that a symbol has in the source, unless it is a template's.
static void add_plain_name(text *names, const char *symbol, size_t length) {
    if (strncmp(symbol, "_Z", 2) != 0) {
        text_add(names, "%.*s\n", (int)length, symbol);
        return;
    }
    bool nested = symbol[2] == 'N';
    text name = {.arena = names->arena};
    const char *at = symbol + 2 + nested;
    for (at += *at == 'L'; *at >= '1' && *at <= '9' && (nested || !name.length);) {
        char *part;
        long size = strtol(at, &part, 10);
        if (part + size > symbol + length) return;
        text_add(&name, "%s%.*s", name.length ? "::" : "", (int)size, part);
        at = part + size;
    }
    if (name.length && *at != 'I') text_add(names, "%s\n", name.chars);
}

static void list_kernels(arena *a, const job *j, text *names) {
    size_t size;
    for (const char *at = fetch_code(a, j, true, &size); (at = strstr(at, ".entry "));) {
        at += strlen(".entry ");
        add_plain_name(names, at, strcspn(at, "( \n"));
    }
}

static void describe_kernel(arena *a, const job *j, const char *probe, text *description) {
    const char *symbol, *codes;
    require(a, api.nvrtcGetLoweredName(j->program, j->source->entry, &symbol));
    require(a, api.nvrtcGetLoweredName(j->program, probe, &codes));
    text_add(description, "%s\n", symbol);
    while ((codes = strstr(codes, "Lj"))) {
        unsigned long code = strtoul(codes += 2, NULL, 10);
        text_add(description, "%c%lu:%lu\n", "vrw"[code % 4], code / 64, code / 4 % 16);
    }
}

static void compile_job(arena *a, void *context) {
    job *j = context;
    const kernel_source *source = j->source;
    const char *code = source->text, *probe = NULL;
    if (source->entry) {
        code = format(a, "%s\n\n%s", code, embedded_signature_cuh);
        probe = format(a, "tinplate_probe<decltype(tinplate_list(&%s))>", source->entry);
    }
    require(a, api.nvrtcCreateProgram(&j->program, code, source->file, 0, NULL, NULL));
    if (probe) {
        require(a, api.nvrtcAddNameExpression(j->program, source->entry));
        require(a, api.nvrtcAddNameExpression(j->program, probe));
    }
    run_compiler(a, j);
    text out = {.arena = a};
    bool listing = !probe && !source->generated && !source->translated;
    if (probe) describe_kernel(a, j, probe, &out);
    if (listing) list_kernels(a, j, &out);
    text_append(&out, "", 1);
    size_t size = 0;
    code = listing ? "" : fetch_code(a, j, j->architecture[0] == 'c', &size);
    text_append(&out, code, size);
    keep_compiled(&out, j->result);
}

tp_status nvrtc_compile(const device_facts *facts, const kernel_source *source, compiled *result) {
    TRY(require_nvrtc());
    arena a = {0};
    job j = {facts->architecture, source, result, NULL};
    tp_status status = arena_run(&a, compile_job, &j);
    if (j.program) api.nvrtcDestroyProgram(&j.program);
    arena_free(&a);
    return status;
}
