// A stand-in for NVIDIA's driver, in host memory. It reads PTX only for the values of variables, and
// knows one kernel: saxpy(float a, const float* x, size_t x_length, float* y, size_t y_length).

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, NOT_FOUND = 500 };
static int context;

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(cuInit) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventDestroy_v2) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuStreamWaitEvent)

int cuDeviceGet(int* device) { return *device = 0; }
int cuDeviceGetAttribute(int* value) { return *value = 0; }
int cuDeviceGetName(char* name) { strcpy(name, "a stand-in"); return 0; }
int cuDevicePrimaryCtxRetain(void** handle) { *handle = &context; return 0; }
int cuCtxGetCurrent(void** handle) { *handle = &context; return 0; }
int cuEventCreate(void** handle) { *handle = &context; return 0; }
int cuMemAlloc_v2(void** address, size_t size) { *address = malloc(size); return 0; }
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }
int cuModuleLoadData(char** module, const char* ptx) { *module = strdup(ptx); return 0; }

int cuModuleGetFunction(char** function, char* module, const char* name) {
    char start[200];
    snprintf(start, sizeof start, ".visible .entry %s(", name);
    return (*function = strstr(module, start)) ? 0 : NOT_FOUND;
}

// With OTHER_TYPES set, the module seems to be built from other source.
int cuModuleGetGlobal_v2(unsigned char** address, size_t* size, char* module, const char* name) {
    char start[200];
    snprintf(start, sizeof start, " %s[", name);
    char* at = strstr(module, start);
    if (!at) return NOT_FOUND;
    *size = strtoul(at + strlen(start), &at, 10);
    *address = calloc(*size, 1);
    at = strchr(at, '{');
    for (size_t i = 0; *at != '}'; i++) (*address)[i] = strtoul(at + 1, &at, 10);
    **address += getenv("OTHER_TYPES") != NULL;
    return 0;
}

int cuLaunchKernel(char* function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                   void* stream, void** arguments) {
    int parameters = 0;
    for (char* at = function; (at = strstr(at + 1, ".param")) && at < strchr(function, ')');) parameters++;
    float a = *(float*)arguments[0], *x = *(float**)arguments[1], *y = *(float**)arguments[3];
    size_t x_length = *(size_t*)arguments[2], y_length = *(size_t*)arguments[4];
    if (parameters != 5 || x_length != y_length) return INVALID_VALUE;
    for (size_t i = 0; i < (size_t)blocks * threads && i < y_length; i++) y[i] += a * x[i];
    return 0;
}
