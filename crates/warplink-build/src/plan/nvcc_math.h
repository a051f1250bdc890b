#line 1 "<math of nvcc>"
// nvcc declares these functions for host code too, and clang only for device code.
#define __WARPLINK_LESS(x, y) (y < x ? y : x)
#define __WARPLINK_MORE(x, y) (x < y ? y : x)
// Both arguments are converted to R.
#define __WARPLINK_ONE(name, choose, R, A, B) \
  inline R(name)(A __a, B __b) { return static_cast<R>(choose(static_cast<R>(__a), static_cast<R>(__b))); }
// N is a type, and W the one that wins when the two are mixed.
#define __WARPLINK_FOUR(name, choose, N, W)                                   \
  __WARPLINK_ONE(name, choose, N, N, N) __WARPLINK_ONE(name, choose, W, W, W) \
  __WARPLINK_ONE(name, choose, W, N, W) __WARPLINK_ONE(name, choose, W, W, N)
#define __WARPLINK_ALL(name, choose, choose_float)                   \
  __WARPLINK_FOUR(name, choose, int, unsigned)                       \
  __WARPLINK_FOUR(name, choose, long, unsigned long)                 \
  __WARPLINK_FOUR(name, choose, long long, unsigned long long)       \
  __WARPLINK_FOUR(name, choose_float, float, double)                 \
  __WARPLINK_ONE(u##name, choose, unsigned, unsigned, unsigned)      \
  __WARPLINK_ONE(ll##name, choose, long long, long long, long long)  \
  __WARPLINK_ONE(ull##name, choose, unsigned long long, unsigned long long, unsigned long long)
__WARPLINK_ALL(min, __WARPLINK_LESS, __builtin_fmin)
__WARPLINK_ALL(max, __WARPLINK_MORE, __builtin_fmax)

// Fast math renames libdevice's function to this one. libdevice's own quick form is an intrinsic that
// the link makes precise again.
#ifdef __nv_tanhf
#undef __nv_tanhf
extern "C" __device__ float __nv_tanhf(float);
extern "C" __device__ inline float __warplink_fast_tanhf(float __x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(__x));
  return __x;
#else
  return __nv_tanhf(__x);
#endif
}
#endif
