// Small functions, which are quick only where the link inlines them.

__device__ unsigned mix(unsigned state) { return (state ^ state >> 15) * 2246822519u + 1; }

__device__ float horner(float sum, float x, float coefficient) { return fmaf(sum, x, coefficient); }
