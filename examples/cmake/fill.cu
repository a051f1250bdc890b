#include "vectors.cuh"

static __global__ void fill_kernel(float *values) { values[threadIdx.x] = threadIdx.x; }

void fill(float *values, int count) { fill_kernel<<<1, count>>>(values); }
