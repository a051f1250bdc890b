//! The panic handler. The linker shortens the way to it from each place that can panic.

use core::panic::PanicInfo;

super::from_the_linker!(
    fn trap() -> !;
);

#[cfg(not(feature = "panic-reports"))]
#[panic_handler]
fn panic(_: &PanicInfo<'_>) -> ! {
    trap()
}

#[cfg(feature = "panic-reports")]
#[panic_handler]
#[inline(never)]
fn panic(info: &PanicInfo<'_>) -> ! {
    use core::panic::Location;

    /// The linker points this to its table of lines, which no kernel's code then depends on.
    #[unsafe(no_mangle)]
    #[allow(non_upper_case_globals)]
    static mut __warplink_kernel_lines: *const u32 = core::ptr::null();

    // The report reads a file's address and length, a line and a column.
    const { assert!(size_of::<Location<'_>>() == 24) };
    // SAFETY: the link checks the signature.
    unsafe extern "C" {
        #[link_name = "__warplink_kernel_report"]
        fn report(at: *const u8, has_text: u32, text: *const u8, length: usize, index: usize) -> !;
    }

    let Some(location) = info.location() else { trap() };
    let (has_text, text) = match info.message().as_str() {
        Some(text) => (1, text),
        None => (0, ""),
    };
    // SAFETY: the location and the text are valid.
    unsafe { report((&raw const *location).cast(), has_text, text.as_ptr(), text.len(), 0) }
}
