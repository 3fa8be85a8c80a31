/* Prints what cuInit(0) of NVIDIA's own library returns.
 * With no GPU, 805 means that it reached the MPS daemon and 100 that it did not. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    void *cuda = dlopen("real-libcuda.so.1", RTLD_NOW);
    if (!cuda) {
        fprintf(stderr, "%s (does the container request a GPU?)\n", dlerror());
        return 1;
    }
    int (*init)(unsigned) = dlsym(cuda, "cuInit");
    printf("%d\n", init(0));
    return 0;
}
