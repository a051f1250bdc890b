// 200 kernels, which are instances of five templates, as a program that launches each and prints its
// name, a digest of its result, and its shortest time in microseconds.
#include <cstdio>
#include <vector>

template <class T, int K, int S> __global__ void product(const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T tile[4][4];
    for (auto &row : tile)
        for (T &cell : row) cell = S;
    for (int step = 0; step < 32; step++) {
        const T *at = in + i + step * (4 + K);
        for (int x = 0; x < 4; x++)
            for (int y = 0; y < 4; y++) tile[x][y] += at[x] * at[y * K % (4 + K)];
    }
    for (int x = 0; x < 16; x++) out[i * 16 + x] = tile[x / 4][x % 4];
}

template <class T, int K, int S> __global__ void stencil(const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T sum = 0;
    for (int y = 0; y < 7; y++)
        for (int x = 0; x < K; x++) sum += in[i + y * 1024 + x] * T(S + x * y);
    out[i] = sum;
}

template <class T, int K, int S> __global__ void largest(const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T best[K];
    for (T &kept : best) kept = S % 3;
    for (int step = 0; step < 64; step++) {
        T value = in[i + step * 256];
        for (T &kept : best) {
            T smaller = value > kept ? kept : value;
            kept = value > kept ? value : kept;
            value = smaller;
        }
    }
    for (int x = 0; x < K; x++) out[i * K + x] = best[x];
}

template <class T, int K, int S> __global__ void sum(const T *in, T *out) {
    __shared__ T partial[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T own = S;
    for (int x = 0; x < 4 * K; x++) own += in[i + x * 256];
    partial[threadIdx.x] = own;
    for (int half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

template <class T, int K, int S> __global__ void sorted(const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T values[K];
    for (int x = 0; x < K; x++) values[x] = in[i + x * 256] + S;
#pragma unroll
    for (int round = 0; round < K; round++)
#pragma unroll
        for (int x = round % 2; x + 1 < K; x += 2) {
            T a = values[x], b = values[x + 1];
            values[x] = a < b ? a : b;
            values[x + 1] = a < b ? b : a;
        }
    for (int x = 0; x < K; x++) out[i * K + x] = values[x];
}

constexpr int THREADS = 1 << 20;
static void *input, *output;

// The inputs are small whole numbers, so that every compiler's floats are exact.
template <class T> static void run(const char *name, void (*kernel)(const T *, T *)) {
    static std::vector<T> values, results(1 << 16);
    for (unsigned i = values.size(); i < THREADS + (1 << 15); i++) values.push_back(T(i * 2654435761u >> 28));
    cudaMemcpy(input, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    cudaMemset(output, 0, results.size() * sizeof(T));
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    float shortest = 1e9f, taken;
    for (int round = 0; round < 5; round++) {
        cudaEventRecord(start);
        for (int launch = 0; launch < 4; launch++) kernel<<<THREADS / 256, 256>>>((const T *)input, (T *)output);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&taken, start, end);
        shortest = taken < shortest ? taken : shortest;
    }
    cudaMemcpy(results.data(), output, results.size() * sizeof(T), cudaMemcpyDeviceToHost);
    unsigned long long digest = cudaGetLastError();
    for (T result : results) digest = digest * 31 + (unsigned long long)result;
    printf("%s %llx %.2f\n", name, digest, shortest * 250);
}

#define RUN(name, T, K, S) run<T>(#name "_" #T "_" #K, name<T, K, S>);
#define SIZES(name, T) \
    RUN(name, T, 3, 1) RUN(name, T, 4, 2) RUN(name, T, 5, 3) RUN(name, T, 6, 4) RUN(name, T, 7, 5) \
    RUN(name, T, 9, 6) RUN(name, T, 10, 7) RUN(name, T, 12, 8) RUN(name, T, 16, 9)
#define TYPES(name) SIZES(name, float) SIZES(name, double) SIZES(name, int) SIZES(name, long) \
    RUN(name, double, 8, 10) RUN(name, int, 8, 10) RUN(name, long, 8, 10)

int main() {
    cudaMalloc(&input, 2 * THREADS * sizeof(long));
    cudaMalloc(&output, 16 * THREADS * sizeof(long));
    TYPES(product) TYPES(stencil) TYPES(largest) TYPES(sum) TYPES(sorted)
    // The benchmark edits these.
    RUN(product, float, 8, 10)
    RUN(stencil, float, 8, 10)
    RUN(largest, float, 8, 10)
    RUN(sum, float, 8, 10)
    RUN(sorted, float, 8, 10)
    return cudaDeviceSynchronize() != cudaSuccess;
}
