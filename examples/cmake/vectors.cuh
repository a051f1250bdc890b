#pragma once

extern __constant__ float factor;
__device__ float scale(float value);

// Each sets all `count` values, in a kernel.
void fill(float *values, int count);
void square_and_scale(float *values, int count);
