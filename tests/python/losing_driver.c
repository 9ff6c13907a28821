// A Vulkan driver that passes everything on to lavapipe. While $LOSE_DEVICE names a function that
// submits or polls, that function reports a lost device, as a GPU's does after a reset.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_LOST = -4 };
typedef void *lookup(void *handle, const char *name);

static lookup *real_device_lookup;
static int (*real_submit)(void *, uint32_t, const void *, void *);
static int (*real_counter)(void *, void *, uint64_t *);

static void *real(const char *name) { return dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name); }

static int is_lost(const char *where) {
    const char *chosen = getenv("LOSE_DEVICE");
    return chosen && !strcmp(chosen, where);
}

static int submit(void *queue, uint32_t count, const void *work, void *fence) {
    return is_lost("submit") ? DEVICE_LOST : real_submit(queue, count, work, fence);
}

static int counter(void *device, void *semaphore, uint64_t *value) {
    return is_lost("poll") ? DEVICE_LOST : real_counter(device, semaphore, value);
}

static void *device_lookup(void *device, const char *name) {
    void *found = real_device_lookup(device, name);
    if (found && !strcmp(name, "vkQueueSubmit")) {
        real_submit = found;
        return submit;
    }
    if (found && strstr(name, "vkGetSemaphoreCounterValue")) {
        real_counter = found;
        return counter;
    }
    return found;
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *found = ((lookup *)real("vk_icdGetInstanceProcAddr"))(instance, name);
    if (!found || strcmp(name, "vkGetDeviceProcAddr") != 0) return found;
    real_device_lookup = found;
    return device_lookup;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}
