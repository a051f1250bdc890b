// A kernel that launches another, which needs a device link with the device runtime.
__global__ void child(int* values) { values[threadIdx.x] = FACTOR * values[threadIdx.x] + FACTOR; }

__global__ void parent(int* values, int count) { child<<<1, count>>>(values); }

extern "C" int transform(int* values, int count) {
    int* device;
    cudaMalloc(&device, count * sizeof(int));
    cudaMemcpy(device, values, count * sizeof(int), cudaMemcpyHostToDevice);
    parent<<<1, 1>>>(device, count);
    cudaMemcpy(values, device, count * sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(device);
    return cudaGetLastError();
}
