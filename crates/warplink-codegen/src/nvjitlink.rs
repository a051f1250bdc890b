//! nvJitLink.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use crate::c_string;

type Handle = *mut c_void;

c_api! {
    fn nvJitLinkCreate(*mut Handle, u32, *const *const c_char) -> c_int;
    fn nvJitLinkDestroy(*mut Handle) -> c_int;
    fn nvJitLinkAddData(Handle, c_int, *const u8, usize, *const c_char) -> c_int;
    fn nvJitLinkComplete(Handle) -> c_int;
    fn nvJitLinkGetLinkedCubinSize(Handle, *mut usize) -> c_int;
    fn nvJitLinkGetLinkedCubin(Handle, *mut u8) -> c_int;
    fn nvJitLinkGetErrorLogSize(Handle, *mut usize) -> c_int;
    fn nvJitLinkGetErrorLog(Handle, *mut u8) -> c_int;
    fn nvJitLinkGetInfoLogSize(Handle, *mut usize) -> c_int;
    fn nvJitLinkGetInfoLog(Handle, *mut u8) -> c_int;
}

/// The values are those of `nvJitLinkInputType`.
#[derive(Clone, Copy)]
pub enum Kind {
    Cubin = 1,
    Ptx,
    LtoIr,
    Fatbin,
    Object,
    Archive,
}

pub struct Input<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub bytes: &'a [u8],
}

pub struct Output {
    pub cubin: Vec<u8>,
    pub info_log: String,
    /// Holds warnings too.
    pub error_log: String,
}

pub enum Failure {
    UnknownOption(String),
    Other(String),
}

pub struct JitLink(Api);

struct Link<'a>(&'a Api, Handle);

impl Drop for Link<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is this link's own, or null, which nvJitLink refuses.
        unsafe { (self.0.nvJitLinkDestroy)(&mut self.1) };
    }
}

impl JitLink {
    pub fn load(path: &Path) -> Result<JitLink, String> {
        Api::load(path).map(JitLink)
    }

    pub fn link(&self, inputs: &[Input<'_>], options: &[String]) -> Result<Output, Failure> {
        const UNRECOGNIZED_OPTION: c_int = 1;
        let api = &self.0;
        let options: Vec<_> = options.iter().map(|option| c_string(option)).collect();
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // PTX is read up to a NUL, whatever size is given.
        let inputs: Vec<_> = inputs
            .iter()
            .map(|input| (input, [input.bytes, b"\0"].concat(), c_string(input.name)))
            .collect();
        let mut link = Link(api, null_mut());
        // SAFETY: every buffer outlives the link, and each one that nvJitLink fills has the size that
        // it asked for.
        unsafe {
            let created =
                (api.nvJitLinkCreate)(&mut link.1, pointers.len() as u32, pointers.as_ptr());
            let handle = link.1;
            let fetch = |size, read| crate::fetch(handle, size, read);
            let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).replace('\0', "");
            let errors = || text(fetch(api.nvJitLinkGetErrorLogSize, api.nvJitLinkGetErrorLog));
            let check = |status: c_int| match status {
                0 => Ok(()),
                UNRECOGNIZED_OPTION => Err(Failure::UnknownOption(errors())),
                _ => Err(Failure::Other(format!("{}\nnvJitLink error {status}", errors().trim()))),
            };
            check(created)?;
            for (input, bytes, name) in &inputs {
                let (kind, size) = (input.kind as c_int, input.bytes.len());
                check((api.nvJitLinkAddData)(handle, kind, bytes.as_ptr(), size, name.as_ptr()))?;
            }
            check((api.nvJitLinkComplete)(handle))?;
            Ok(Output {
                cubin: fetch(api.nvJitLinkGetLinkedCubinSize, api.nvJitLinkGetLinkedCubin),
                info_log: text(fetch(api.nvJitLinkGetInfoLogSize, api.nvJitLinkGetInfoLog)),
                error_log: errors(),
            })
        }
    }
}
