/* The way to driver.py, which keeps what a kernel driver and an MPS server would know. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define DRIVER_DIRECTORY "/dev/testbed"

/* A connection to the socket of this name in this directory, or -1. */
static int connect_to(const char *directory, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", directory, name) >= (int)sizeof address.sun_path)
        return -1;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address)) {
        close(connection);
        return -1;
    }
    return connection;
}

static const char *pipe_directory(void)
{
    return getenv("CUDA_MPS_PIPE_DIRECTORY") ?: "/tmp/nvidia-mps";
}
