//! libNVVM.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use crate::c_string;

type Handle = *mut c_void;

c_api! {
    fn nvvmCreateProgram(*mut Handle) -> c_int;
    fn nvvmDestroyProgram(*mut Handle) -> c_int;
    fn nvvmIRVersion(*mut c_int, *mut c_int, *mut c_int, *mut c_int) -> c_int;
    fn nvvmAddModuleToProgram(Handle, *const u8, usize, *const c_char) -> c_int;
    fn nvvmLazyAddModuleToProgram(Handle, *const u8, usize, *const c_char) -> c_int;
    fn nvvmVerifyProgram(Handle, c_int, *const *const c_char) -> c_int;
    fn nvvmCompileProgram(Handle, c_int, *const *const c_char) -> c_int;
    fn nvvmGetCompiledResultSize(Handle, *mut usize) -> c_int;
    fn nvvmGetCompiledResult(Handle, *mut u8) -> c_int;
    fn nvvmGetProgramLogSize(Handle, *mut usize) -> c_int;
    fn nvvmGetProgramLog(Handle, *mut u8) -> c_int;
}

pub struct Nvvm(Api);

struct Program<'a>(&'a Api, Handle);

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is this program's own, or null, which libNVVM refuses.
        unsafe { (self.0.nvvmDestroyProgram)(&mut self.1) };
    }
}

impl Nvvm {
    pub fn load(path: &Path) -> Result<Nvvm, String> {
        Api::load(path).map(Nvvm)
    }

    /// The major and minor versions of the IR, then of the debug info, that it reads.
    pub fn ir_version(&self) -> [c_int; 4] {
        let mut numbers = [0; 4];
        let [a, b, c, d] = &mut numbers;
        // SAFETY: four live integers.
        unsafe { (self.0.nvvmIRVersion)(a, b, c, d) };
        numbers
    }

    /// Verifies and compiles `module`, with what it needs of `library`. The error is the log.
    pub fn compile(
        &self,
        module: &str,
        library: Option<&[u8]>,
        options: &[String],
    ) -> Result<Vec<u8>, String> {
        let api = &self.0;
        let options: Vec<_> = options.iter().map(|option| c_string(option)).collect();
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = pointers.len() as c_int;
        let mut program = Program(api, null_mut());
        // SAFETY: every buffer outlives the program, and each one that libNVVM fills has the size
        // that it asked for.
        unsafe {
            (api.nvvmCreateProgram)(&mut program.1);
            let handle = program.1;
            let fetch = |size, read| crate::fetch(handle, size, read);
            let check = |status: c_int| {
                if status == 0 {
                    return Ok(());
                }
                let log = fetch(api.nvvmGetProgramLogSize, api.nvvmGetProgramLog);
                let log = String::from_utf8_lossy(&log).replace('\0', "").trim().to_owned();
                Err(if log.is_empty() { format!("libNVVM error {status}") } else { log })
            };
            check((api.nvvmAddModuleToProgram)(
                handle,
                module.as_ptr(),
                module.len(),
                c"program".as_ptr(),
            ))?;
            if let Some(bytes) = library {
                check((api.nvvmLazyAddModuleToProgram)(
                    handle,
                    bytes.as_ptr(),
                    bytes.len(),
                    c"libdevice".as_ptr(),
                ))?;
            }
            check((api.nvvmVerifyProgram)(handle, count, pointers.as_ptr()))?;
            check((api.nvvmCompileProgram)(handle, count, pointers.as_ptr()))?;
            Ok(fetch(api.nvvmGetCompiledResultSize, api.nvvmGetCompiledResult))
        }
    }
}
