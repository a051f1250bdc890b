// Stands for Microsoft's C runtime when the tests link a DLL, which is read and never run.

unsigned long long __security_cookie;
unsigned _tls_index;
int _Init_thread_epoch;

void __security_check_cookie(void) {}
void __GSHandlerCheck(void) {}
void _Init_thread_header(void) {}
void _Init_thread_footer(void) {}
void _Init_thread_abort(void) {}
void __mingw_raise_matherr(void) {}
int atexit(void (*function)(void)) { return 0; }
int _DllMainCRTStartup(void) { return 1; }
