// Stands for every header of Microsoft's C and C++ runtimes. CUDA's headers declare nearly all that
// they use of those themselves.
#pragma once

typedef long clock_t;
typedef struct _iobuf FILE;
#define _ACRTIMP
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define CHAR_MIN (-128)
#ifdef __cplusplus
#define NULL 0
extern "C" int atexit(void (*)(void));
#endif
