// The one function of bcryptprimitives.dll that Rust needs. Wine 8 has no such library.

unsigned char SystemFunction036(void *buffer, unsigned length);

__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long length) {
    return SystemFunction036(buffer, (unsigned)length);
}
