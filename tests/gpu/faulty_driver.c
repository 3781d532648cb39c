// A Vulkan driver that passes each call on to DRIVER. A function fails while the folder $FAULTS has a file of its name.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_READY = 1, OUT_OF_DEVICE_MEMORY = -2, DEVICE_LOST = -4 };

#define EACH_FAULT(DO)                         \
    DO(vkCreateBuffer, OUT_OF_DEVICE_MEMORY)   \
    DO(vkGetFenceStatus, DEVICE_LOST)          \
    DO(vkGetSemaphoreCounterValue, DEVICE_LOST) \
    DO(vkQueueSubmit, DEVICE_LOST)             \
    DO(vkWaitForFences, DEVICE_LOST)           \
    DO(vkWaitSemaphores, DEVICE_LOST)

typedef int Function(void *, void *, void *, void *, void *);  // each takes up to five words, in registers
typedef void *Lookup(void *, const char *);

static int fails(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAULTS"), name);
    return access(path, F_OK) == 0;
}

// Work that a poll found done would never be waited for, so while waits fail, polls see no progress.
static int held_back(const char *name, int result, void *counter) {
    static uint64_t reached;
    if (!strcmp(name, "vkGetFenceStatus") && fails("vkWaitForFences")) return NOT_READY;
    if (!strcmp(name, "vkGetSemaphoreCounterValue")) {
        if (fails("vkWaitSemaphores")) *(uint64_t *)counter = reached;
        reached = *(uint64_t *)counter;
    }
    return result;
}

#define DEFINE(function, error)                                                                    \
    static Function *real_##function;                                                              \
    static int function(void *a, void *b, void *c, void *d, void *e) {                             \
        return fails(#function) ? error : held_back(#function, real_##function(a, b, c, d, e), c); \
    }
EACH_FAULT(DEFINE)

static Lookup *real_vkGetDeviceProcAddr, vkGetDeviceProcAddr;

static void *replaced(const char *name, void *real) {
#define REPLACE(function, error) \
    if (real && !strcmp(name, #function)) return real_##function = real, function;
    EACH_FAULT(REPLACE)
    REPLACE(vkGetDeviceProcAddr, 0)
    return real;
}

static void *vkGetDeviceProcAddr(void *device, const char *name) {
    return replaced(name, real_vkGetDeviceProcAddr(device, name));
}

static void *exported(const char *name) { return dlsym(dlopen(DRIVER, RTLD_NOW), name); }

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    return replaced(name, ((Lookup *)exported(__func__))(instance, name));
}

int vk_icdNegotiateLoaderICDInterfaceVersion(unsigned *version) {
    return ((int (*)(unsigned *))exported(__func__))(version);
}
