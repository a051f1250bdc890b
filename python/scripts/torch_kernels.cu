// Kernels of the kinds that extensions have. Each reads and writes matrices of N by N floats.
#include <cub/block/block_scan.cuh>
#include <cuda_bf16.h>

constexpr int N = 4096, THREADS = 256;

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class Join> __device__ float over_block(float value, Join join) {
  __shared__ float warps[THREADS / 32];
  for (int step = 16; step; step /= 2) value = join(value, __shfl_xor_sync(~0u, value, step));
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = warps[0];
  for (int warp = 1; warp < THREADS / 32; warp++) value = join(value, warps[warp]);
  return value;
}
struct Sum { __device__ float operator()(float a, float b) const { return a + b; } };
struct Max { __device__ float operator()(float a, float b) const { return fmaxf(a, b); } };

__global__ void gelu(const float* x, float* y) {
  float v = x[element()];
  y[element()] = 0.5f * v * (1 + tanhf(0.79788456f * (v + 0.044715f * v * v * v)));
}

__global__ void adam(const float* x, float* y) {
  float gradient = x[element()], mean = 0, variance = 0, weight = 1;
  for (int step = 0; step < 8; step++) {
    mean = 0.9f * mean + 0.1f * gradient;
    variance = 0.99f * variance + 0.01f * gradient * gradient;
    weight -= 0.01f * mean / (sqrtf(variance) + 1e-3f);
  }
  y[element()] = weight;
}

__global__ void rotary(const float* x, float* y) {
  int i = element();
  float angle = (i / N % 16) * powf(10000.f, -float(i % 64) / 64);
  float own = __bfloat162float(__float2bfloat16(x[i]));
  y[i] = own * cosf(angle) + x[i ^ 1] * sinf(angle);
}

__global__ void softmax(const float* x, float* y) {
  x += blockIdx.x * N, y += blockIdx.x * N;
  float top = -INFINITY, total = 0;
  for (int i = threadIdx.x; i < N; i += blockDim.x) top = fmaxf(top, x[i]);
  top = over_block(top, Max());
  for (int i = threadIdx.x; i < N; i += blockDim.x) total += expf(x[i] - top);
  total = over_block(total, Sum());
  for (int i = threadIdx.x; i < N; i += blockDim.x) y[i] = expf(x[i] - top) / total;
}

__global__ void rms_norm(const float* __restrict__ x, float* __restrict__ y) {
  auto in = reinterpret_cast<const float4*>(x + blockIdx.x * N);
  auto out = reinterpret_cast<float4*>(y + blockIdx.x * N);
  float total = 0;
  for (int i = threadIdx.x; i < N / 4; i += THREADS) {
    float4 v = in[i];
    total += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  float scale = rsqrtf(over_block(total, Sum()) / N + 1e-6f);
  for (int i = threadIdx.x; i < N / 4; i += THREADS) {
    float4 v = in[i];
    out[i] = make_float4(v.x * scale, v.y * scale, v.z * scale, v.w * scale);
  }
}

__global__ void scan(const float* x, float* y) {
  using Scan = cub::BlockScan<float, THREADS>;
  __shared__ Scan::TempStorage storage;
  float items[4];
  for (int i = 0; i < 4; i++) items[i] = x[element() * 4 + i];
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < 4; i++) y[element() * 4 + i] = items[i];
}

__global__ void convolve(const float* x, float* y) {
  int row = element() / N, column = element() % N;
  float total = 0;
  for (int i = -2; i <= 2; i++)
    for (int j = -2; j <= 2; j++)
      if (row + i >= 0 && row + i < N && column + j >= 0 && column + j < N)
        total += x[(row + i) * N + column + j] * (i + 0.5f * j);
  y[element()] = total;
}

__global__ void matmul(const float* x, float* y) {
  __shared__ float a[16][16], b[16][16];
  int i = threadIdx.x / 16, j = threadIdx.x % 16;
  int row = blockIdx.x / (N / 16) * 16 + i, column = blockIdx.x % (N / 16) * 16 + j;
  float total = 0;
  for (int start = 0; start < 128; start += 16) {
    a[i][j] = x[row * N + start + j], b[i][j] = x[(start + i) * N + column];
    __syncthreads();
    for (int k = 0; k < 16; k++) total += a[i][k] * b[k][j];
    __syncthreads();
  }
  y[row * N + column] = total;
}

#define LAUNCHER(kernel, blocks) \
  extern "C" void launch_##kernel(const float* x, float* y) { kernel<<<blocks, THREADS>>>(x, y); }
LAUNCHER(gelu, N * N / THREADS)
LAUNCHER(adam, N * N / THREADS)
LAUNCHER(rotary, N * N / THREADS)
LAUNCHER(softmax, N)
LAUNCHER(rms_norm, N)
LAUNCHER(scan, N * N / THREADS / 4)
LAUNCHER(convolve, N * N / THREADS)
LAUNCHER(matmul, N * N / THREADS)
