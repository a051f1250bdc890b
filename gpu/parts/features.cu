// One kernel for each feature that a merge of cubins could get wrong. Each takes a pointer to 64 zeroed
// words and one argument. `check.cu` launches them, and knows what they give.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(unsigned long long *out, unsigned long long x)

extern "C" {
__device__ unsigned long long counter;
__device__ unsigned long long initialized[3] = {11, 22, 33};
__device__ unsigned long long *points_at_initialized = initialized + 1;
__managed__ unsigned long long managed = 7;
__constant__ char odd_size[3] = {1, 2, 3};
__constant__ unsigned long long weights[4] = {100, 200, 300, 400};
__constant__ short from_host[2];
__device__ int (*chosen)(int);
}
static __device__ unsigned long long private_total;

KERNEL(writes_global) { atomicAdd(&counter, x); atomicAdd(&private_total, 2 * x); }
KERNEL(reads_global) { out[0] = counter; out[1] = private_total; }
KERNEL(reads_initialized) { out[0] = initialized[x]; out[1] = *points_at_initialized; }
KERNEL(uses_managed) { out[0] = managed++; }
KERNEL(reads_constants) { out[0] = weights[x] + odd_size[x]; }
KERNEL(reads_constant_of_host) { out[0] = from_host[1] + weights[0]; }

__shared__ unsigned long long common_tile[32];
__device__ __noinline__ unsigned long long reversed(unsigned long long own) {
    common_tile[threadIdx.x] = own;
    __syncthreads();
    return common_tile[31 - threadIdx.x];
}
KERNEL(static_shared) { out[threadIdx.x] = reversed(threadIdx.x + x); }
KERNEL(dynamic_shared) {
    extern __shared__ unsigned long long dynamic[];
    __shared__ unsigned long long own[33];
    dynamic[threadIdx.x] = threadIdx.x * x;
    own[threadIdx.x] = reversed(threadIdx.x);
    out[threadIdx.x] = dynamic[31 - threadIdx.x] + own[threadIdx.x];
}

KERNEL(prints) { printf("the argument is %llu\n", x); }
KERNEL(asserts) { assert(x != 99); out[0] = x; }
KERNEL(allocates) { out[1] = (unsigned long long)malloc(8); *(unsigned long long *)out[1] = x; }
KERNEL(frees) { out[0] = *(unsigned long long *)x; free((void *)x); printf("freed\n"); }

extern "C" __global__ void __launch_bounds__(32, 8) bounded(unsigned long long *out, unsigned long long x) {
    out[0] = 1000 / x;
}
KERNEL(divides) { out[0] = 1000 % x + (unsigned long long)(sin(double(x)) * 0 + 10.0 / x); }

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2) clustered(unsigned long long *out, unsigned long long x) {
    __shared__ unsigned long long rank;
    auto cluster = cooperative_groups::this_cluster();
    rank = cluster.block_rank() + x;
    cluster.sync();
    out[blockIdx.x] = *cluster.map_shared_rank(&rank, 1 - cluster.block_rank());
    cluster.sync();
}
#endif

__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KERNEL(recurses) { out[0] = fibonacci(x); }
KERNEL(recurses_too) { out[0] = fibonacci(x) + 1; }

KERNEL(reads_texture) { out[0] = tex1Dfetch<unsigned>(x, 2); }

KERNEL(multiplies_matrices) {
    using namespace nvcuda::wmma;
    __shared__ float product[256];
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(a, __float2half(x));
    fill_fragment(b, __float2half(2));
    fill_fragment(c, 0);
    mma_sync(c, a, b, c);
    store_matrix_sync(product, c, 16, mem_row_major);
    __syncwarp();
    out[0] = product[5];
}

KERNEL(jumps) {
    switch (x) {
    case 0: out[3] = 1; break;
    case 1: out[2] += 5; break;
    case 2: out[0] = 77; break;
    case 3: out[7] ^= x; break;
    case 4: out[9]--; break;
    case 5: out[1] |= 3; break;
    case 6: out[11] *= 3; break;
    case 7: out[13] <<= 2; break;
    }
}

__device__ __noinline__ int doubled(int x) { return 2 * x; }
__device__ __noinline__ int squared(int x) { return x * x; }
KERNEL(stores_pointer) { chosen = x ? squared : doubled; }
KERNEL(calls_pointer) { out[0] = chosen(x); }
KERNEL(calls_directly) { out[0] = squared(x) + doubled(x); }

__device__ __forceinline__ void store_far_away(unsigned long long *out, unsigned long long x) {
    out[x << 30] = 1;  // The line that faults.
}
KERNEL(faults) { store_far_away(out, x); }
