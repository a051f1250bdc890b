// Prints a line for each kernel: its name, a checksum of its results, and its time in microseconds.

#include <algorithm>
#include <cstdio>
#include <vector>

__device__ unsigned mix(unsigned state);
__device__ float horner(float sum, float x, float coefficient);

constexpr int THREADS = 256, BLOCKS = 4096, STEPS = 2000, ROUNDS = 31;

__global__ void hash(unsigned *out) {
  unsigned index = blockIdx.x * THREADS + threadIdx.x, state = index;
  for (int step = 0; step < STEPS; step++) state = mix(state);
  out[index] = state;
}

template <int Period> __global__ void polynomial(unsigned *out) {
  unsigned index = blockIdx.x * THREADS + threadIdx.x;
  float x = index / float(BLOCKS * THREADS), sum = 0;
  for (int step = 0; step < STEPS; step++) sum = horner(sum, x, step % Period);
  out[index] = __float_as_uint(sum);
}

static bool measure(const char *name, void (*kernel)(unsigned *)) {
  std::vector<unsigned> results(BLOCKS * THREADS);
  std::vector<float> times(ROUNDS);
  unsigned *out;
  cudaEvent_t start, end;
  cudaMalloc(&out, results.size() * sizeof(unsigned));
  cudaEventCreate(&start), cudaEventCreate(&end);
  for (float &time : times) {
    cudaEventRecord(start);
    kernel<<<BLOCKS, THREADS>>>(out);
    cudaEventRecord(end), cudaEventSynchronize(end);
    cudaEventElapsedTime(&time, start, end);
  }
  cudaMemcpy(results.data(), out, results.size() * sizeof(unsigned), cudaMemcpyDeviceToHost);
  if (cudaError_t error = cudaGetLastError()) {
    printf("%s: %s\n", name, cudaGetErrorName(error));
    return false;
  }
  unsigned long long checksum = 0;
  for (unsigned result : results) checksum = checksum * 31 + result;
  std::sort(times.begin(), times.end());
  printf("%s %016llx %.1f\n", name, checksum, times[ROUNDS / 2] * 1000);
  return true;
}

int main() { return measure("hash", hash) && measure("polynomial", polynomial<4>) ? 0 : 1; }
