/* Usage: cuda-hold MIB. Holds that much on device 0 until a signal ends it. Exits 2 if the memory is refused. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2 };

#define CALL(name, types, ...) check(#name, ((int(*) types)dlsym(cuda, #name))(__VA_ARGS__))

static void check(const char *call, int code)
{
    if (code) {
        fprintf(stderr, "%s returned %d\n", call, code);
        exit(code == OUT_OF_MEMORY ? 2 : 1);
    }
}

static void leave(int)
{
    _exit(0);
}

int main(int argc, char **argv)
{
    char *end = "";
    long mib = argc == 2 ? strtol(argv[1], &end, 10) : 0;
    if (mib <= 0 || *end) {
        fputs("usage: cuda-hold MIB\n", stderr);
        return 1;
    }
    /* As pid 1 it would ignore both. */
    signal(SIGTERM, leave);
    signal(SIGINT, leave);
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context, *address;
    if (!cuda) {
        fprintf(stderr, "%s (does the container request a GPU?)\n", dlerror());
        return 1;
    }
    CALL(cuInit, (unsigned), 0);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
    CALL(cuCtxSetCurrent, (void *), context);
    CALL(cuMemAlloc_v2, (void **, size_t), &address, (size_t)mib << 20);
    printf("holding %ld MiB\n", mib);
    fflush(stdout);
    for (;;)
        pause();
}
