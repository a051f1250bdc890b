// What code compiled for MSVC expects of its C runtime, and mingw-w64's lacks.

int _fltused;

// Rust's panics name the vtable of `type_info`, and never call through it.
const void *type_info_vtable[1] __asm__("??_7type_info@@6B@");

// Touches each page of a new frame of `rax` bytes, as the stack grows only a page at a time.
__asm__(".globl __chkstk, ___chkstk_ms\n"
        "__chkstk:\n"
        "___chkstk_ms:\n"
        "  push %rcx\n"
        "  xor %ecx, %ecx\n"
        "1:sub $4096, %rcx\n"
        "  test %rax, (%rsp,%rcx)\n"
        "  push %rcx\n"
        "  add %rax, %rcx\n"
        "  pop %rcx\n"
        "  jg 1b\n"
        "  pop %rcx\n"
        "  ret\n");
