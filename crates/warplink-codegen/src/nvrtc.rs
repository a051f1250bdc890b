//! NVRTC.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use crate::c_string;

type Handle = *mut c_void;
type Strings = *const *const c_char;

c_api! {
    fn nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
    fn nvrtcDestroyProgram(*mut Handle) -> c_int;
    fn nvrtcCompileProgram(Handle, c_int, Strings) -> c_int;
    fn nvrtcGetPTXSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetPTX(Handle, *mut u8) -> c_int;
    fn nvrtcGetCUBINSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetCUBIN(Handle, *mut u8) -> c_int;
    fn nvrtcGetProgramLogSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetProgramLog(Handle, *mut u8) -> c_int;
}

pub struct Nvrtc(Api);

impl Nvrtc {
    pub fn load(path: &Path) -> Result<Nvrtc, String> {
        // NVRTC opens its built-ins by name, which finds them beside it only if they are loaded.
        let neighbours = path.parent().and_then(|folder| folder.read_dir().ok());
        for entry in neighbours.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.contains("nvrtc-builtins") && !name.contains(".alt") {
                // SAFETY: it is a part of the library that the user chose to be run.
                std::mem::forget(unsafe { libloading::Library::new(entry.path()) });
            }
        }
        Api::load(path).map(Nvrtc)
    }

    /// Compiles `source` to a cubin or to PTX, and gives the log too. The error is the log.
    pub fn compile(
        &self,
        source: &[u8],
        name: &str,
        options: &[String],
        wants_cubin: bool,
    ) -> Result<(Vec<u8>, String), String> {
        let api = &self.0;
        let source = CString::new(source).map_err(|_| "error: the source holds a NUL")?;
        let (name, mut program) = (c_string(name), null_mut());
        let options: Vec<_> = options.iter().map(|option| c_string(option)).collect();
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: every buffer outlives the program, and each one that NVRTC fills has the size that
        // it asked for. It refuses a null program.
        let (status, mut code, log) = unsafe {
            (api.nvrtcCreateProgram)(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                0,
                null(),
                null(),
            );
            let status =
                (api.nvrtcCompileProgram)(program, pointers.len() as c_int, pointers.as_ptr());
            let code = if wants_cubin {
                crate::fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
            } else {
                crate::fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX)
            };
            let log = crate::fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
            (api.nvrtcDestroyProgram)(&mut program);
            (status, code, String::from_utf8_lossy(&log).replace('\0', ""))
        };
        code.pop_if(|last| *last == 0 && !wants_cubin);
        match status {
            0 => Ok((code, log)),
            _ if log.trim().is_empty() => Err(format!("error: NVRTC failed with status {status}")),
            _ => Err(log),
        }
    }
}
