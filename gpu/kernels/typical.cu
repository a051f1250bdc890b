// The kernels of src/typical.rs, in CUDA C++. No index is checked.

#include "../typical/typical.cu"

KERNEL(histogram) {
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (size_t i = thread(); i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&counts[unsigned(a[i] * 256.0f)], 1);
    __syncthreads();
    atomicAdd(reinterpret_cast<unsigned*>(out) + threadIdx.x, counts[threadIdx.x]);
}

KERNEL(scan) {
    __shared__ float totals[8];
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = a[thread()];
    for (unsigned by = 1; by < 32; by *= 2) {
        float below = __shfl_up_sync(~0u, sum, by);
        if (lane >= by) sum += below;
    }
    if (lane == 31) totals[warp] = sum;
    __syncthreads();
    for (unsigned earlier = 0; earlier < 7; earlier++)
        if (earlier < warp) sum += totals[earlier];
    out[thread()] = sum;
}

template <class T> static __device__ T greatest_of_warp(T value) {
    for (int mask = 16; mask > 0; mask /= 2) value = max(value, __shfl_xor_sync(~0u, value, mask));
    return value;
}

template <class T, int WARPS> static __device__ void greatest(const T* a, T* out, size_t n) {
    __shared__ T of_warps[WARPS];
    T best = a[0];
    for (size_t i = thread(); i < n; i += gridDim.x * blockDim.x) best = a[i] > best ? a[i] : best;
    best = greatest_of_warp(best);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = best;
    __syncthreads();
    best = greatest_of_warp(of_warps[threadIdx.x % WARPS]);
    if (threadIdx.x == 0) out[blockIdx.x] = best;
}

KERNEL(greatest_f32) { greatest<float, 8>(a, out, n); }
