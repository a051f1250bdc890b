//! LLVM. A [`Context`] owns modules, and a [`Module`] owns its values: the borrows say so.

mod api;
mod build;
mod code;
mod edit;
mod machine;
mod module;
mod numbers;
mod release;
mod summary;
mod value;

use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_uint};
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;

use warplink_target::Version;

pub use machine::Machine;
pub use module::Module;
pub use release::{NEWEST_KNOWN, Release, Tuning};
pub use summary::{ModuleSummary, operation};
pub use value::{Linkage, Opcode, Value, ValueKind};

use crate::c_string;
use api::{Api, Ref, Text};
use numbers::Numbers;

pub const TRIPLE: &str = "nvptx64-nvidia-cuda";

static API: OnceLock<Api> = OnceLock::new();

/// Every wrapper comes from an [`Llvm`], which proves that this is set.
fn api() -> &'static Api {
    API.get().expect("LLVM is loaded")
}

static NUMBERS: OnceLock<Numbers> = OnceLock::new();

fn numbers() -> &'static Numbers {
    NUMBERS.get().expect("LLVM is loaded")
}

/// The number of an attribute such as `convergent`; zero if this LLVM has none of that name.
fn attribute_kind(name: &str) -> c_uint {
    // SAFETY: LLVM reads `name` alone.
    unsafe { (api().LLVMGetEnumAttributeKindForName)(name.as_ptr(), name.len()) }
}

/// Proof that LLVM is loaded. A process has at most one.
#[derive(Clone, Copy)]
pub struct Llvm(());

extern "C" fn die(reason: Text) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    let _ = writeln!(std::io::stderr(), "LLVM ERROR: {reason}");
    crate::exit_at_once(70)
}

impl Llvm {
    /// Loads the library and sets its process-wide `options`, such as `-nvptx-fma-level=0`.
    pub fn load(path: &Path, options: &[String]) -> Result<Llvm, String> {
        API.set(Api::load(path)?).map_err(|_| "an LLVM is loaded already")?;
        let api = api();
        let words = ["warplink"].into_iter().chain(Llvm(()).release().options());
        let words = words.chain(options.iter().map(String::as_str));
        let words: Vec<_> = words.map(c_string).collect();
        let pointers: Vec<Text> = words.iter().map(|word| word.as_ptr()).collect();
        // SAFETY: this runs once, before any other use, and the arguments outlive the calls.
        unsafe {
            (api.LLVMInstallFatalErrorHandler)(die);
            (api.LLVMInitializeNVPTXTargetInfo)();
            (api.LLVMInitializeNVPTXTarget)();
            (api.LLVMInitializeNVPTXTargetMC)();
            (api.LLVMInitializeNVPTXAsmPrinter)();
            let parse = api.LLVMParseCommandLineOptions;
            parse(pointers.len() as c_int, pointers.as_ptr(), c"".as_ptr());
        }
        let numbers = numbers::probe(&Llvm(()).context())?;
        NUMBERS.get_or_init(|| numbers);
        Ok(Llvm(()))
    }

    pub fn release(self) -> Release {
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        // SAFETY: three live integers.
        unsafe { (api().LLVMGetVersion)(&mut major, &mut minor, &mut patch) };
        let has_denormal_attribute = attribute_kind("denormal_fpenv") != 0;
        Release { version: Version::new(major, minor), has_denormal_attribute }
    }

    pub fn context(self) -> Context {
        let errors = Box::new(RefCell::new(Vec::new()));
        // SAFETY: the list is boxed, so its address holds until the context is dropped.
        unsafe {
            let (raw, list) = ((api().LLVMContextCreate)(), std::ptr::from_ref(&*errors));
            (api().LLVMContextSetDiagnosticHandler)(raw, collect, list as Ref);
            Context { raw, errors }
        }
    }
}

type Errors = RefCell<Vec<String>>;

extern "C" fn collect(diagnostic: Ref, errors: Ref) {
    const ERROR: c_int = 0;
    // SAFETY: `errors` is the list of the context that reports, on that context's thread.
    unsafe {
        if (api().LLVMGetDiagInfoSeverity)(diagnostic) == ERROR {
            let message = take_message((api().LLVMGetDiagInfoDescription)(diagnostic));
            (*errors.cast::<Errors>()).borrow_mut().push(message);
        }
    }
}

pub struct Context {
    raw: Ref,
    errors: Box<Errors>,
}

impl Context {
    /// Stops naming the local values that passes make. No text can be parsed afterwards.
    pub fn discard_value_names(&self) {
        // SAFETY: the context is this wrapper's own.
        unsafe { (api().LLVMContextSetDiscardValueNames)(self.raw, 1) }
    }

    /// Fails with the errors that LLVM reported since the last check, if it `failed` or there are any.
    fn check(&self, failed: bool) -> Result<(), String> {
        let errors = self.errors.take();
        if failed || !errors.is_empty() { Err(errors.join("\n")) } else { Ok(()) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every module borrows its context, so none is left.
        unsafe { (api().LLVMContextDispose)(self.raw) }
    }
}

/// Copies and frees a message.
///
/// # Safety
///
/// `message` must be null, or a C string that LLVM gave to the caller.
unsafe fn take_message(message: Text) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        (api().LLVMDisposeMessage)(message);
        text
    }
}

/// # Safety
///
/// `start` must be null, or point to `length` bytes that live for `'a`.
unsafe fn bytes<'a>(start: *const u8, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}
