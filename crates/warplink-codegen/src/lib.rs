//! Safe, owning wrappers for LLVM's C API and libNVVM, loaded at run time. There is no policy here,
//! and raw pointers stay inside.
//!
//! Both libraries abort the process on some inputs, so use them in a process that may die.

#![allow(unsafe_code)]

/// Declares a table of C functions, and `load` to fill it from a library that is never unloaded.
macro_rules! c_api {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            pub fn load(path: &std::path::Path) -> Result<Api, String> {
                // SAFETY: the user chose this library to be run. Each signature is copied from its
                // header, and the pointers stay valid because the library is leaked.
                unsafe {
                    let library = libloading::Library::new(path).map_err(|error| error.to_string())?;
                    let library = Box::leak(Box::new(library));
                    Ok(Api {
                        $($name: *library
                            .get(concat!(stringify!($name), "\0").as_bytes())
                            .map_err(|_| concat!("it lacks the function ", stringify!($name)))?,)*
                    })
                }
            }
        }
    };
}

pub mod llvm;
pub mod nvrtc;
pub mod nvvm;

/// Ends the process now. `exit` would run the libraries' destructors under threads that still use
/// them, and `abort` would dump core.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: every C runtime has this function, and it has no precondition.
    unsafe extern "C" {
        safe fn _exit(status: std::ffi::c_int) -> !;
    }
    _exit(status)
}

/// Reads a result of one of NVIDIA's libraries, through the pair of functions that it has for that.
///
/// # Safety
///
/// `size` and `read` must be such a pair, and take this handle.
unsafe fn fetch(
    handle: *mut std::ffi::c_void,
    size: unsafe extern "C" fn(*mut std::ffi::c_void, *mut usize) -> std::ffi::c_int,
    read: unsafe extern "C" fn(*mut std::ffi::c_void, *mut u8) -> std::ffi::c_int,
) -> Vec<u8> {
    let mut length = 0;
    // SAFETY: the buffer has the size that the library asked for, and room for a NUL.
    unsafe {
        size(handle, &mut length);
        let mut bytes = vec![0; length + 1];
        read(handle, bytes.as_mut_ptr());
        bytes.truncate(length);
        bytes
    }
}

/// `text` for C, less any NUL in it.
fn c_string(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text.replace('\0', "")).unwrap_or_default()
}
