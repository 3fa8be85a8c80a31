/* The simulated libcuda.so.1. driver.py decides what a process gets; device memory is this process's own. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "driver.h"

#define CODES(X) \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(DEVICE_UNAVAILABLE, 46) X(NO_DEVICE, 100) \
    X(INVALID_DEVICE, 101) X(INVALID_IMAGE, 200) X(INVALID_CONTEXT, 201) X(NOT_FOUND, 500) X(NOT_SUPPORTED, 801) \
    X(SYSTEM_DRIVER_MISMATCH, 803) X(MPS_CONNECTION_FAILED, 805) X(MPS_RPC_FAILURE, 806) \
    X(MPS_MAX_CLIENTS_REACHED, 808) X(MPS_CLIENT_TERMINATED, 810) X(UNKNOWN, 999)
#define AS_CONSTANT(name, code) name = code,
#define AS_CASE(name, code) case code: *text = "CUDA_ERROR_" #name; return SUCCESS;
#define TRY(call) do { int error = (call); if (error) return error; } while (0)

enum { SUCCESS, CODES(AS_CONSTANT) };
enum { MULTIPROCESSOR_COUNT = 16, MAX_GPUS = 64, PACKET = 8192 };

typedef unsigned long long number;
typedef void kernel(unsigned blocks, unsigned threads, number multiprocessors, void **arguments);
struct allocation { char *start; size_t size; int device; struct allocation *next; };

/* tests/gpu looks for this, so that it never takes a result from here for a GPU's. */
const int testbed_simulation = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int driver = -1, devices;
static struct allocation *allocations;
static double busy_until;
/* A context is the address of its device's place here. */
static char contexts[MAX_GPUS];
static __thread char *current;

/* Sends one request, with a descriptor unless that is -1. The answer is a code and up to two numbers. */
static int exchange(char *packet, size_t size, int descriptor, number values[static 2])
{
    char space[CMSG_SPACE(sizeof descriptor)] = {0}, answer[128] = "";
    struct iovec text = {packet, size};
    struct msghdr message = {.msg_iov = &text, .msg_iovlen = 1};
    if (descriptor >= 0) {
        message.msg_control = space;
        message.msg_controllen = sizeof space;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    }
    int code = UNKNOWN;
    pthread_mutex_lock(&lock);
    if (sendmsg(driver, &message, MSG_NOSIGNAL) >= 0) {
        if (descriptor >= 0)
            close(descriptor);
        while (recv(driver, answer, sizeof answer - 1, 0) < 0 && errno == EINTR) {}
    }
    pthread_mutex_unlock(&lock);
    sscanf(answer, "%d %llu %llu", &code, &values[0], &values[1]);
    return code;
}

static int ask(const char *request, int device, size_t bytes, number values[static 2])
{
    char packet[128];
    if (!devices)
        return NOT_INITIALIZED;
    int size = sprintf(packet, "%s%c%d", request, 0, device);
    if (bytes)
        size += sprintf(packet + size, "%c%zu", 0, bytes);
    return exchange(packet, size, -1, values);
}

static int ask_in_context(const char *request, size_t bytes, number values[static 2])
{
    return devices && !current ? INVALID_CONTEXT : ask(request, current - contexts, bytes, values);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* A child has none of its parent's CUDA, and must not keep the parent listed. */
static void forget(void)
{
    close(driver);
    driver = -1;
    devices = 0;
}

/* Finding no daemon is no error. One that accepts and never greets, as a wedged one does, holds the caller. */
static int reach_daemon(void)
{
    char greeting[64];
    int daemon = connect_to(pipe_directory(), "control");
    if (daemon < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(recv(daemon, greeting, sizeof greeting, 0)) <= 0) {
        close(daemon);
        return -1;
    }
    /* The daemon serves nobody else while a peer is silent. */
    shutdown(daemon, SHUT_RDWR);
    return daemon;
}

int cuInit(unsigned flags)
{
    char packet[PACKET] = "init";
    size_t size = strlen(packet);
    number values[2];
    if (flags || devices)
        return flags ? INVALID_VALUE : SUCCESS;
    if (driver < 0 && (driver = connect_to(DRIVER_DIRECTORY, "driver")) < 0)
        return NO_DEVICE;
    pthread_atfork(NULL, NULL, forget);
    for (char **variable = environ; *variable; variable++)
        if (!strncmp(*variable, "CUDA_", 5) && size + strlen(*variable) + 2 < sizeof packet)
            size += 1 + sprintf(packet + size + 1, "%s", *variable);
    TRY(exchange(packet, size, reach_daemon(), values));
    devices = values[0];
    return SUCCESS;
}

int cuGetErrorName(int code, const char **text)
{
    switch (code) { CODES(AS_CASE) }
    *text = code ? NULL : "CUDA_SUCCESS";
    return code ? INVALID_VALUE : SUCCESS;
}

int cuDeviceGetCount(int *count)
{
    *count = devices;
    return devices ? SUCCESS : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ask("check", ordinal, 0, (number[2]){0});
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    number values[2];
    TRY(ask("check", device, 0, values));
    *value = values[0];
    return attribute == MULTIPROCESSOR_COUNT ? SUCCESS : NOT_SUPPORTED;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    TRY(ask("context", device, 0, (number[2]){0}));
    *context = &contexts[device];
    return SUCCESS;
}

int cuCtxSetCurrent(char *context)
{
    if (context && (context < contexts || context >= contexts + devices))
        return INVALID_CONTEXT;
    current = context;
    return SUCCESS;
}

int cuCtxSynchronize(void)
{
    for (;; usleep(2000)) {
        TRY(ask_in_context("check", 0, (number[2]){0}));
        if (now() >= busy_until)
            return SUCCESS;
    }
}

int cuMemGetInfo_v2(size_t *free, size_t *total)
{
    number values[2];
    TRY(ask_in_context("memory", 0, values));
    *free = values[0];
    *total = values[1];
    return SUCCESS;
}

int cuMemAlloc_v2(char **address, size_t size)
{
    if (!size)
        return INVALID_VALUE;
    TRY(ask_in_context("allocate", size, (number[2]){0}));
    /* Only pages that are written take the machine's memory. */
    *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct allocation *made = malloc(sizeof *made);
    if (*address == MAP_FAILED || !made)
        return UNKNOWN;
    pthread_mutex_lock(&lock);
    *made = (struct allocation){*address, size, current - contexts, allocations};
    allocations = made;
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

int cuMemFree_v2(char *address)
{
    struct allocation **link = &allocations, *found;
    pthread_mutex_lock(&lock);
    while ((found = *link) && found->start != address)
        link = &found->next;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    if (!found)
        return INVALID_VALUE;
    struct allocation freed = *found;
    free(found);
    munmap(freed.start, freed.size);
    return ask("free", freed.device, freed.size, (number[2]){0});
}

/* Waits for the work in flight, and refuses a range that is not within one allocation. */
static int reach(const char *address, size_t size)
{
    TRY(cuCtxSynchronize());
    pthread_mutex_lock(&lock);
    struct allocation *found = allocations;
    while (found && !(found->start <= address && address + size <= found->start + found->size))
        found = found->next;
    pthread_mutex_unlock(&lock);
    return found ? SUCCESS : INVALID_VALUE;
}

int cuMemsetD8_v2(char *address, unsigned char value, size_t count)
{
    TRY(reach(address, count));
    /* Dropping whole pages makes them zero, so that clearing a GPU's worth costs nothing. */
    if (value || ((uintptr_t)address | count) % getpagesize() || madvise(address, count, MADV_DONTNEED))
        memset(address, value, count);
    return SUCCESS;
}

int cuMemsetD32_v2(uint32_t *address, uint32_t value, size_t count)
{
    TRY(reach((char *)address, count * sizeof value));
    while (count--)
        address[count] = value;
    return SUCCESS;
}

int cuMemcpyHtoD_v2(char *target, const char *source, size_t size)
{
    TRY(reach(target, size));
    memcpy(target, source, size);
    return SUCCESS;
}

int cuMemcpyDtoH_v2(char *target, const char *source, size_t size)
{
    TRY(reach(source, size));
    memcpy(target, source, size);
    return SUCCESS;
}

/* No PTX runs here. These two do on the CPU what the kernels of the same names in tests/gpu are meant to do. */
static void dense(unsigned blocks, unsigned threads, number, void **arguments)
{
    const float *weights = *(float **)arguments[0], *x = *(float **)arguments[1];
    float *restrict y = *(float **)arguments[2];
    size_t width = *(unsigned *)arguments[3], outputs = blocks * threads;
    for (size_t i = 0; i < outputs; i++)
        y[i] = 1;
    for (size_t j = 0; j < width; j++)
        for (size_t i = 0; i < outputs; i++)
            y[i] += weights[j * width + i] * x[j];
}

static void stay(unsigned blocks, unsigned, number multiprocessors, void **arguments)
{
    uint32_t *counters = *(uint32_t **)arguments[0], at_once = blocks < multiprocessors ? blocks : multiprocessors;
    if (at_once > counters[1])
        counters[1] = at_once;
    busy_until = now() + *(uint64_t *)arguments[1] / 1e9 * ((blocks + at_once - 1) / at_once);
}

int cuModuleLoadData(char **module, const char *image)
{
    TRY(ask_in_context("check", 0, (number[2]){0}));
    *module = strdup(image);
    return strstr(image, ".entry ") ? SUCCESS : INVALID_IMAGE;
}

int cuModuleGetFunction(kernel **function, const char *module, const char *name)
{
    char entry[128];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    *function = !strcmp(name, "dense") ? dense : !strcmp(name, "stay") ? stay : NULL;
    return !strstr(module, entry) ? NOT_FOUND : *function ? SUCCESS : NOT_SUPPORTED;
}

int cuLaunchKernel(kernel *function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned, void *, void **arguments, void **)
{
    number values[2];
    if (!blocks || !threads || threads > 1024 || grid_y * grid_z * block_y * block_z != 1)
        return INVALID_VALUE;
    TRY(ask_in_context("check", 0, values));
    function(blocks, threads, values[0], arguments);
    return SUCCESS;
}
