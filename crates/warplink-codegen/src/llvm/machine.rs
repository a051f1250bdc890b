//! Optimizing for, and generating, PTX.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use warplink_target::{Arch, Version};

use super::api::Ref;
use super::{Llvm, Module, TRIPLE, api, bytes, take_message};
use crate::c_string;

pub struct Machine(Ref);

impl Llvm {
    /// A code generator at `level` 0 to 3. With no `ptx`, LLVM picks the version.
    pub fn machine(self, arch: Arch, ptx: Option<Version>, level: u32) -> Result<Machine, String> {
        let features = ptx.map(|ptx| format!("+ptx{}{}", ptx.major, ptx.minor)).unwrap_or_default();
        let [triple, cpu, features] = [TRIPLE, &arch.to_string(), &features].map(c_string);
        let (mut target, mut message) = (null_mut(), null());
        // SAFETY: the strings outlive the calls, and `target` is used only once it is set.
        unsafe {
            if (api().LLVMGetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(take_message(message));
            }
            let [triple, cpu, features] = [&triple, &cpu, &features].map(|text| text.as_ptr());
            let create = api().LLVMCreateTargetMachine;
            Ok(Machine(create(target, triple, cpu, features, level.min(3), 0, 0)))
        }
    }
}

impl Machine {
    pub fn data_layout(&self) -> String {
        // SAFETY: the layout is made and freed here.
        unsafe {
            let layout = (api().LLVMCreateTargetDataLayout)(self.0);
            let text = take_message((api().LLVMCopyStringRepOfTargetData)(layout));
            (api().LLVMDisposeTargetData)(layout);
            text
        }
    }

    /// Runs a pipeline spelled as for `opt --passes`, with the vectorizers off.
    pub fn run_passes(&self, module: &mut Module<'_>, passes: &str) -> Result<(), String> {
        let (api, passes) = (api(), c_string(passes));
        // SAFETY: the exclusive borrow leaves no value that a pass could free. The options and the
        // error are made and freed here.
        unsafe {
            let options = (api.LLVMCreatePassBuilderOptions)();
            (api.LLVMPassBuilderOptionsSetLoopUnrolling)(options, 1);
            (api.LLVMPassBuilderOptionsSetLoopVectorization)(options, 0);
            (api.LLVMPassBuilderOptionsSetLoopInterleaving)(options, 0);
            (api.LLVMPassBuilderOptionsSetSLPVectorization)(options, 0);
            let error = (api.LLVMRunPasses)(module.raw, passes.as_ptr(), self.0, options);
            (api.LLVMDisposePassBuilderOptions)(options);
            if !error.is_null() {
                let message = (api.LLVMGetErrorMessage)(error);
                let text = CStr::from_ptr(message).to_string_lossy().into_owned();
                (api.LLVMDisposeErrorMessage)(message);
                return Err(text);
            }
        }
        module.context.check(false)
    }

    pub fn emit_ptx(&self, module: Module<'_>) -> Result<String, String> {
        const ASSEMBLY: u32 = 0;
        let (api, mut message, mut buffer) = (api(), null(), null_mut());
        // SAFETY: the module is consumed, and the buffer is copied before it is freed.
        let ptx = unsafe {
            let emit = api.LLVMTargetMachineEmitToMemoryBuffer;
            if emit(self.0, module.raw, ASSEMBLY, &mut message, &mut buffer) != 0 {
                return Err(take_message(message));
            }
            let text = bytes((api.LLVMGetBufferStart)(buffer), (api.LLVMGetBufferSize)(buffer));
            let text = String::from_utf8_lossy(text).into_owned();
            (api.LLVMDisposeMemoryBuffer)(buffer);
            text
        };
        module.context.check(false).map(|()| ptx)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: the machine is this wrapper's own.
        unsafe { (api().LLVMDisposeTargetMachine)(self.0) }
    }
}
