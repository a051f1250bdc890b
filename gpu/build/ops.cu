// Built several times with another FACTOR. Every name is the same in each, so a library that reached
// another's kernel, variable or launcher would give that one's results.
#include <cuda_runtime.h>
#ifdef WITH_THRUST
#include <thrust/execution_policy.h>
#include <thrust/reverse.h>
#endif

__device__ int offset;

#ifdef WITH_CALLEE
__device__ int scaled(int value);
#else
__device__ int scaled(int value) { return FACTOR * value; }
#endif

template <class T> __global__ void scale(T* values) { values[threadIdx.x] = scaled(values[threadIdx.x]); }

static __global__ void shift(int* values) { values[threadIdx.x] += offset; }

__attribute__((noinline)) inline void launch(int* values, int count) {
    scale<<<1, count>>>(values);
    shift<<<1, count>>>(values);
}

// Turns each x into FACTOR * x + FACTOR, and gives CUDA's error.
extern "C" int transform(int* values, int count) {
    int *device, factor = FACTOR;
    cudaMalloc(&device, count * sizeof(int));
    cudaMemcpy(device, values, count * sizeof(int), cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(offset, &factor, sizeof factor);
    launch(device, count);
#ifdef WITH_THRUST
    thrust::reverse(thrust::device, device, device + count);
    thrust::reverse(thrust::device, device, device + count);
#endif
    cudaMemcpy(values, device, count * sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(device);
    return cudaGetLastError();
}
