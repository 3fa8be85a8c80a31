/* Preloaded into NVIDIA's MPS server. It holds the server in the driver's start for as long as /run/hold exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

FILE *fopen(const char *path, const char *mode)
{
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    if (!strcmp(path, "/proc/modules")) {
        while (!access("/run/hold", F_OK))
            usleep(100000);
        /* The daemon would log this on a host with a GPU. Here the server goes on to exit. */
        dprintf(STDOUT_FILENO, "[held] NEW SERVER %d: Ready\n", getpid());
    }
    return real(path, mode);
}
