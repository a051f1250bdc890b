// Stands for every header of Microsoft's C and C++ runtimes. CUDA's headers declare nearly all that
// they use of those themselves.
#pragma once

#define _ACRTIMP
#define _CRTIMP
#define __CRTDECL __cdecl
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define CHAR_MIN (-128)
#define NULL 0
// nvcc puts its own declarations after this one.
typedef unsigned long long size_t;
typedef long clock_t;
typedef struct _iobuf FILE;

#ifdef __cplusplus
extern "C" {
int atexit(void (*)(void));
void exit(int);
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
unsigned long long _byteswap_uint64(unsigned long long);
double _j0(double), _j1(double), _jn(int, double), _y0(double), _y1(double), _yn(int, double);
}

template <class T> bool isinf(T) throw();
template <class T> bool isnan(T) throw();
template <class T> bool isfinite(T) throw();

namespace std {
template <class T> T&& forward(T&);
template <bool, class T> using enable_if_t = T;
template <class> constexpr bool is_arithmetic_v = true;
template <class, class> using _Common_float_type_t = double;
}
#endif
