/* A stand-in for libnvidia-ml.so.1. Every call rereads /var/lib/testbed, which gpu.py and host.py write,
 * and the processes of the simulated CUDA, which driver.py writes. */
#include <errno.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define STATE "/var/lib/testbed/"
#define SIMULATED "/dev/testbed/processes"
#define CGROUPS "/sys/fs/cgroup"
#define FIRST_WITH_HARD_LIMITS 615
#define MIB (1ULL << 20)
#define MAX_GPUS 64
#define MAX_PROCESSES 1024
#define UNSUPPORTED (-1)

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    FUNCTION_NOT_FOUND = 13,
    GPU_IS_LOST = 15,
    LIB_RM_VERSION_MISMATCH = 18,
    UNKNOWN = 999,
};

enum { COMPUTE, MPS, GRAPHICS };

struct gpu {
    char uuid[96], name[96];
    unsigned index, minor;
    long long total, reserved;
    int virtualization, mig, lost, capability;
};
struct memory { unsigned long long total, free, used; };
struct memory_v2 { unsigned version; unsigned long long total, reserved, free, used; };
struct process { unsigned pid; unsigned long long used; unsigned gpu_instance, compute_instance; };
struct limits { const char *cgroup; unsigned long long soft, hard, used; };

/* A handle is the GPU's UUID, so that it keeps its meaning when another GPU disappears. */
typedef const char *handle;

static int users;

#define TRY(call) do { int error = (call); if (error) return error; } while (0)
#define LOAD(gpu, device) struct gpu gpu; TRY(load(device, &gpu))

static void read_word(const char *path, char word[static 64])
{
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%63s", word) != 1)
        word[0] = '\0';
    if (file)
        fclose(file);
}

static int has_fault(const char *name)
{
    char fault[64];
    read_word(STATE "fault", fault);
    return !strcmp(fault, name);
}

static unsigned read_gpus(struct gpu gpus[static MAX_GPUS])
{
    FILE *file = fopen(STATE "gpus", "r");
    unsigned count = 0;
    if (!file)
        return 0;
    for (struct gpu *g = gpus; count < MAX_GPUS; g++) {
        if (fscanf(file, "%95s %u %lld %lld %d %d %d %d %95[^\n]", g->uuid, &g->minor, &g->total, &g->reserved,
                   &g->virtualization, &g->mig, &g->lost, &g->capability, g->name) != 9)
            break;
        g->index = count++;
    }
    fclose(file);
    return count;
}

static int load(handle device, struct gpu *gpu)
{
    struct gpu gpus[MAX_GPUS];
    if (!users)
        return UNINITIALIZED;
    if (!device)
        return INVALID_ARGUMENT;
    for (unsigned i = read_gpus(gpus); i--;) {
        if (!strcmp(gpus[i].uuid, device)) {
            *gpu = gpus[i];
            return gpu->lost ? GPU_IS_LOST : SUCCESS;
        }
    }
    return GPU_IS_LOST;
}

static int copy_text(char *target, unsigned size, const char *text)
{
    return snprintf(target, size, "%s", text) < (int)size ? SUCCESS : INSUFFICIENT_SIZE;
}

/* Counts the GPU's processes of one kind, stores as many as there is room for, and sums the memory of all kinds. */
static unsigned read_processes(handle device, int kind, struct process *found, unsigned room, unsigned long long *used)
{
    char uuid[96];
    unsigned pid, count = 0;
    long long memory;
    int its_kind;
    *used = 0;
    for (int simulated = 0; simulated < 2; simulated++) {
        FILE *file = fopen(simulated ? SIMULATED : STATE "processes", "r");
        if (!file)
            continue;
        while (fscanf(file, "%95s %u %lld %d", uuid, &pid, &memory, &its_kind) == 4) {
            /* driver.py hears of an exit a moment after the parent does. */
            if (strcmp(uuid, device) || (simulated && kill(pid, 0) && errno == ESRCH))
                continue;
            if (memory != UNSUPPORTED)
                *used += memory * MIB;
            if (its_kind != kind)
                continue;
            if (count < room)
                found[count] = (struct process){pid, memory == UNSUPPORTED ? ~0ULL : memory * MIB, ~0U, ~0U};
            count++;
        }
        fclose(file);
    }
    return count;
}

static int list_processes(handle device, int kind, unsigned *count, struct process *found)
{
    LOAD(gpu, device);
    unsigned long long used;
    unsigned room = found ? *count : 0;
    *count = read_processes(device, kind, found, room, &used);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

/* Under /run, because a real GPU forgets its compute mode at boot. */
static void compute_mode_path(handle device, char path[static 160])
{
    snprintf(path, 160, "/run/testbed/compute-mode-%s", device);
}

static void persistence_path(handle device, char path[static 160])
{
    snprintf(path, 160, "/run/testbed/persistent-%.95s", device);
}

static int is_persistent(handle device)
{
    char path[160];
    persistence_path(device, path);
    return !access(path, F_OK);
}

/* Each GPU that is not persistent has to be started first. Eight are reported to take 30 s, and here each takes 6. */
static void start_cold_gpus(void)
{
    struct gpu gpus[MAX_GPUS];
    for (unsigned i = read_gpus(gpus); i--;)
        if (!is_persistent(gpus[i].uuid))
            sleep(6);
}

int nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    if (has_fault("starts_slowly"))
        start_cold_gpus();
    while (has_fault("init_hangs"))
        usleep(100000);
    if (has_fault("driver_not_loaded"))
        return DRIVER_NOT_LOADED;
    if (has_fault("version_mismatch"))
        return LIB_RM_VERSION_MISMATCH;
    users++;
    return SUCCESS;
}

int nvmlInit_v2(void)
{
    return nvmlInitWithFlags(0);
}

int nvmlShutdown(void)
{
    if (!users)
        return UNINITIALIZED;
    users--;
    return SUCCESS;
}

const char *nvmlErrorString(int error)
{
    switch (error) {
    case SUCCESS: return "Success";
    case UNINITIALIZED: return "Uninitialized";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case NOT_SUPPORTED: return "Not Supported";
    case NO_PERMISSION: return "Insufficient Permissions";
    case NOT_FOUND: return "Not Found";
    case INSUFFICIENT_SIZE: return "Insufficient Size";
    case DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case FUNCTION_NOT_FOUND: return "Function Not Found";
    case GPU_IS_LOST: return "GPU is lost";
    case LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    default: return "Unknown Error";
    }
}

int nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    char version[64];
    if (!users)
        return UNINITIALIZED;
    read_word(STATE "version", version);
    return copy_text(text, size, version);
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    struct gpu gpus[MAX_GPUS];
    if (!users)
        return UNINITIALIZED;
    *count = read_gpus(gpus);
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device)
{
    struct gpu gpus[MAX_GPUS];
    if (!users)
        return UNINITIALIZED;
    if (index >= read_gpus(gpus))
        return INVALID_ARGUMENT;
    if (gpus[index].lost)
        return GPU_IS_LOST;
    *device = strdup(gpus[index].uuid);
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, handle *device)
{
    struct gpu gpus[MAX_GPUS];
    if (!users)
        return UNINITIALIZED;
    for (unsigned i = read_gpus(gpus); i--;)
        if (!strcmp(gpus[i].uuid, uuid))
            return nvmlDeviceGetHandleByIndex_v2(i, device);
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(handle device, char *text, unsigned size)
{
    LOAD(gpu, device);
    return copy_text(text, size, gpu.uuid);
}

int nvmlDeviceGetName(handle device, char *text, unsigned size)
{
    LOAD(gpu, device);
    return copy_text(text, size, gpu.name);
}

int nvmlDeviceGetIndex(handle device, unsigned *index)
{
    LOAD(gpu, device);
    *index = gpu.index;
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(handle device, unsigned *minor)
{
    LOAD(gpu, device);
    *minor = gpu.minor;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(handle device, struct memory *memory)
{
    LOAD(gpu, device);
    if (gpu.total == UNSUPPORTED)
        return NOT_SUPPORTED;
    read_processes(device, COMPUTE, NULL, 0, &memory->used);
    /* Version 1 counts reserved memory as used. */
    if (gpu.reserved != UNSUPPORTED)
        memory->used += gpu.reserved * MIB;
    memory->total = gpu.total * MIB;
    memory->free = memory->used < memory->total ? memory->total - memory->used : 0;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(handle device, struct memory_v2 *memory)
{
    LOAD(gpu, device);
    struct memory v1;
    if (gpu.reserved == UNSUPPORTED)
        return NOT_SUPPORTED;
    TRY(nvmlDeviceGetMemoryInfo(device, &v1));
    *memory = (struct memory_v2){memory->version, v1.total, gpu.reserved * MIB, v1.free, v1.used - gpu.reserved * MIB};
    return SUCCESS;
}

int nvmlDeviceGetVirtualizationMode(handle device, int *mode)
{
    LOAD(gpu, device);
    if (gpu.virtualization == UNSUPPORTED)
        return NOT_SUPPORTED;
    *mode = gpu.virtualization;
    return SUCCESS;
}

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending)
{
    LOAD(gpu, device);
    if (gpu.mig == UNSUPPORTED)
        return NOT_SUPPORTED;
    *current = *pending = gpu.mig;
    return SUCCESS;
}

int nvmlDeviceGetComputeMode(handle device, int *mode)
{
    LOAD(gpu, device);
    char path[160], word[64];
    compute_mode_path(device, path);
    read_word(path, word);
    *mode = atoi(word);
    return SUCCESS;
}

int nvmlDeviceSetComputeMode(handle device, int mode)
{
    LOAD(gpu, device);
    char path[160];
    if (mode < 0 || mode > 3)
        return INVALID_ARGUMENT;
    if (geteuid())
        return NO_PERMISSION;
    compute_mode_path(device, path);
    FILE *file = fopen(path, "w");
    if (!file)
        return UNKNOWN;
    fprintf(file, "%d\n", mode);
    return fclose(file) ? UNKNOWN : SUCCESS;
}

int nvmlDeviceGetPersistenceMode(handle device, int *mode)
{
    LOAD(gpu, device);
    *mode = is_persistent(device);
    return SUCCESS;
}

int nvmlDeviceSetPersistenceMode(handle device, int mode)
{
    LOAD(gpu, device);
    char path[160];
    if (mode < 0 || mode > 1)
        return INVALID_ARGUMENT;
    if (geteuid())
        return NO_PERMISSION;
    persistence_path(device, path);
    if (!mode)
        return unlink(path) && errno != ENOENT ? UNKNOWN : SUCCESS;
    FILE *file = fopen(path, "w");
    return !file || fclose(file) ? UNKNOWN : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count, struct process *found)
{
    return list_processes(device, COMPUTE, count, found);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(handle device, unsigned *count, struct process *found)
{
    return list_processes(device, MPS, count, found);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(handle device, unsigned *count, struct process *found)
{
    return list_processes(device, GRAPHICS, count, found);
}

int nvmlDeviceGetCudaComputeCapability(handle device, int *major, int *minor)
{
    LOAD(gpu, device);
    *major = gpu.capability;
    *minor = 0;
    return SUCCESS;
}

/* The file that has a cgroup's limits on a GPU. It is named by the cgroup's id, so that they go with the cgroup. */
static int limits_path(handle device, const struct limits *limits, char path[static 200])
{
    char version[64];
    struct statfs system;
    struct stat cgroup;
    read_word(STATE "version", version);
    if (atoi(version) < FIRST_WITH_HARD_LIMITS)
        return FUNCTION_NOT_FOUND;
    LOAD(gpu, device);
    if (gpu.mig == 1 || statfs(CGROUPS, &system) || system.f_type != CGROUP2_SUPER_MAGIC)
        return NOT_SUPPORTED;
    if (!limits || !limits->cgroup || strncmp(limits->cgroup, CGROUPS, strlen(CGROUPS)) ||
        stat(limits->cgroup, &cgroup) || !S_ISDIR(cgroup.st_mode))
        return INVALID_ARGUMENT;
    snprintf(path, 200, "/run/testbed/memory-limits-%s-%lu", device, cgroup.st_ino);
    return SUCCESS;
}

static int is_in_cgroup(unsigned pid, const char *cgroup)
{
    char path[64], line[4096], own[4096 + sizeof CGROUPS] = "";
    snprintf(path, sizeof path, "/proc/%u/cgroup", pid);
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, "0::", 3))
            snprintf(own, sizeof own, CGROUPS "%s", line + 3);
    if (file)
        fclose(file);
    size_t length = strlen(cgroup);
    length -= cgroup[length - 1] == '/';
    return !strncmp(own, cgroup, length) && (own[length] == '/' || own[length] == '\n');
}

/* The caller's structure ends before `used`. */
int nvmlDeviceSetMemoryLimits_v1(handle device, const struct limits *limits)
{
    char path[200], scratch[220];
    TRY(limits_path(device, limits, path));
    if (geteuid())
        return NO_PERMISSION;
    if (limits->soft > limits->hard)
        return INVALID_ARGUMENT;
    snprintf(scratch, sizeof scratch, "%s.%d", path, getpid());
    FILE *file = fopen(scratch, "w");
    if (!file)
        return UNKNOWN;
    fprintf(file, "%llu %llu\n", limits->soft, limits->hard);
    return fclose(file) || rename(scratch, path) ? UNKNOWN : SUCCESS;
}

int nvmlDeviceGetMemoryLimits_v1(handle device, struct limits *limits)
{
    char path[200];
    TRY(limits_path(device, limits, path));
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%llu %llu", &limits->soft, &limits->hard) != 2)
        limits->soft = 0, limits->hard = ~0ULL;
    if (file)
        fclose(file);
    limits->used = 0;
    for (int kind = COMPUTE; kind <= GRAPHICS; kind++) {
        struct process found[MAX_PROCESSES];
        unsigned long long used;
        unsigned count = read_processes(device, kind, found, MAX_PROCESSES, &used);
        for (unsigned i = 0; i < count && i < MAX_PROCESSES; i++)
            if (found[i].used != ~0ULL && is_in_cgroup(found[i].pid, limits->cgroup))
                limits->used += found[i].used;
    }
    return SUCCESS;
}
