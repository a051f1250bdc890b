#include "vectors.cuh"

static __global__ void square_kernel(float *values) {
  values[threadIdx.x] = scale(values[threadIdx.x] * values[threadIdx.x]);
}

void square_and_scale(float *values, int count) {
  square_kernel<<<1, count>>>(values);
  cudaDeviceSynchronize();
}
