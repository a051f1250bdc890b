// The kernels of src/lib.rs, in CUDA C++.

#define KERNEL(name) \
    extern "C" __global__ void name(const float* a, const float* b, float* out, size_t n)

static __device__ size_t thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(stream) {
    size_t i = thread();
    if (i < n) out[i] = a[i] + 3.0f * b[i];
}

KERNEL(reduction) {
    __shared__ float partial[256];
    float sum = 0.0f;
    for (size_t i = thread(); i < n; i += gridDim.x * blockDim.x) sum += a[i];
    partial[threadIdx.x] = sum;
    for (unsigned half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

KERNEL(stencil) {
    size_t i = thread();
    if (i >= 4096 && i + 4096 < n)
        out[i] = 0.5f * a[i] + 0.125f * (a[i - 1] + a[i + 1] + a[i - 4096] + a[i + 4096]);
}

KERNEL(matmul) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    unsigned x = threadIdx.x % 16, y = threadIdx.x / 16, tiles = unsigned(n) / 16;
    size_t row = size_t(blockIdx.x / tiles) * 16 + y, column = size_t(blockIdx.x % tiles) * 16 + x;
    float sum = 0.0f;
    for (size_t tile = 0; tile < tiles; tile++) {
        tile_a[y][x] = a[row * n + tile * 16 + x];
        tile_b[y][x] = b[(tile * 16 + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    out[row * n + column] = sum;
}

KERNEL(nbody) {
    const float* me = a + 4 * thread();
    float x = me[0], y = me[1], z = me[2], force[3] = {};
    for (const float* other = a; other != a + 4 * n; other += 4) {
        float d[3] = {other[0] - x, other[1] - y, other[2] - z};
        float square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01f;
        float scale = other[3] / (square * sqrtf(square));
        for (int k = 0; k < 3; k++) force[k] += d[k] * scale;
    }
    for (int k = 0; k < 3; k++) out[3 * thread() + k] = force[k];
}

KERNEL(hash) {
    size_t i = thread();
    if (i >= n) return;
    unsigned h = __float_as_uint(a[i]);
    for (unsigned round = 0; round < 256; round++) {
        h = (h ^ round) * 0xcc9e2d51u;
        h = ((h << 15) | (h >> 17)) * 0x1b873593u;
        h ^= h >> 13;
    }
    out[i] = float(h >> 8);
}
