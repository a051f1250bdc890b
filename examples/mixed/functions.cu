// A function that Rust calls, and a kernel that calls Rust.

struct Range {
  float low, high;
};

extern "C" __device__ float clamp_to(float value, Range range) {
  return fminf(fmaxf(value, range.low), range.high);
}

extern "C" __device__ unsigned bits_set(unsigned long long value);

extern "C" __global__ void add_bits(float *values) { values[threadIdx.x] += bits_set(threadIdx.x); }
