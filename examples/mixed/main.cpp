// Loads the module that `--emit object --symbol mixed` embedded, and runs both its kernels.

#include <algorithm>
#include <bitset>
#include <cstdio>
#include <cuda_runtime.h>

extern "C" const unsigned char mixed[];

int main() {
  const int count = 32;
  float *device, host[count] = {};
  cudaMalloc(&device, sizeof host);
  cudaLibrary_t library;
  cudaLibraryLoadData(&library, mixed, nullptr, nullptr, 0, nullptr, nullptr, 0);
  for (const char *name : {"clamp_indices", "add_bits"}) {
    cudaKernel_t kernel;
    void *arguments[] = {&device};
    if (cudaLibraryGetKernel(&kernel, library, name) == cudaSuccess)
      cudaLaunchKernel(kernel, 1, count, arguments);
  }
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < count; i++) wrong += host[i] != std::clamp(i, 4, 20) + std::bitset<8>(i).count();
  printf("%d wrong; %s\n", wrong, cudaGetErrorString(cudaGetLastError()));
  return wrong != 0;
}
