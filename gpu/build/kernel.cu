__device__ int scaled(int value);

extern "C" __global__ void transform(int* values) {
    values[threadIdx.x] = scaled(values[threadIdx.x]) + FACTOR;
}
