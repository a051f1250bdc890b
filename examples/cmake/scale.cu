#include "vectors.cuh"

__constant__ float factor = 3;

__device__ float scale(float value) { return value * factor; }
