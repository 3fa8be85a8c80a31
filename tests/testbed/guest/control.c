/* Stands in front of the real nvidia-cuda-mps-control, so that its answers show simulated and scripted servers.
 * Whenever there is nothing to add, this process becomes the real binary. It is in C to add no time to a probe. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "driver.h"

enum { PACKET = 1 << 17, SCRIPT_PATIENCE_MS = 2000 };

static char real[128], commands[PACKET], packet[PACKET];

static _Noreturn void become_real(char **argv)
{
    execv(real, argv);
    perror(real);
    _exit(127);
}

static int has_servers(void)
{
    struct stat listed;
    return !access("/var/lib/testbed/servers.json", F_OK) ||
           (!stat(DRIVER_DIRECTORY "/processes", &listed) && listed.st_size);
}

/* Input that stays open is someone's session, which must hold the real daemon as it would without us. */
static int input_is_complete(void)
{
    struct stat input;
    struct pollfd closed = {.fd = STDIN_FILENO, .events = POLLRDHUP};
    if (!fstat(STDIN_FILENO, &input) && S_ISREG(input.st_mode))
        return 1;
    return !isatty(STDIN_FILENO) && poll(&closed, 1, SCRIPT_PATIENCE_MS) > 0;
}

static size_t read_all(int from, char *buffer, size_t room)
{
    size_t size = 0;
    for (ssize_t got; size < room && (got = read(from, buffer + size, room - size)) > 0;)
        size += got;
    return size;
}

static int asks_about_servers(void)
{
    return strstr(commands, "ps") || strstr(commands, "get_server_") || strstr(commands, "_client");
}

/* Makes the commands our input again. The daemon's answer to an unknown word marks where each answer ends. */
static void replay(const char *after_each)
{
    int script = memfd_create("commands", 0);
    for (const char *line = commands, *end; *line; line = end + !!*end) {
        end = strchrnul(line, '\n');
        dprintf(script, "%.*s\n%s", (int)(end - line), line, after_each);
    }
    lseek(script, 0, SEEK_SET);
    dup2(script, STDIN_FILENO);
}

int main(int argc, char **argv)
{
    char branch[16] = "";
    FILE *file = fopen("/var/lib/testbed/driver", "re");
    if (!file || fscanf(file, "%15s", branch) != 1)
        return 127;
    snprintf(real, sizeof real, "/opt/nvidia/%s/nvidia-cuda-mps-control", branch);
    if (argc > 1 || !has_servers() || !input_is_complete())
        become_real(argv);
    read_all(STDIN_FILENO, commands, PACKET / 4);
    if (!asks_about_servers()) {
        replay("");
        become_real(argv);
    }

    replay("testbed_next\n");
    int output[2], status;
    if (pipe2(output, O_CLOEXEC))
        return 127;
    if (!fork()) {
        /* A caller that kills a hung control binary expects nothing to be left of it. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output[1], STDOUT_FILENO);
        become_real(argv);
    }
    close(output[1]);
    size_t size = snprintf(packet, PACKET / 2, "control%c%s%c%s%c", 0, pipe_directory(), 0, commands, 0);
    size += read_all(output[0], packet + size, PACKET - size);
    wait(&status);

    int driver = connect_to(DRIVER_DIRECTORY, "driver");
    ssize_t got = send(driver, packet, size, MSG_NOSIGNAL) < 0 ? -1 : recv(driver, packet, PACKET - 1, 0);
    if (got <= 0) {
        fputs("testbed-driver.service does not answer\n", stderr);
        return 127;
    }
    packet[got] = '\0';
    char *colon;
    usleep(strtod(packet, &colon) * 1e6);
    fputs(colon + 1, stdout);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
