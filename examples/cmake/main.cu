#include <cstdio>

#include "vectors.cuh"

__global__ void scale_kernel(float *values) { values[threadIdx.x] = scale(values[threadIdx.x]); }

int main() {
  const int count = 32;
  float *device, host[count] = {};
  cudaMalloc(&device, sizeof host);
  fill(device, count);
  square_and_scale(device, count);
  scale_kernel<<<1, count>>>(device);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < count; i++) wrong += host[i] != 9.0f * i * i;
  printf("%d wrong; %s\n", wrong, cudaGetErrorString(cudaGetLastError()));
  return wrong != 0;
}
