//! What Numba asks of libNVVM, as a link.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warplink::{
    Arch, Backend, DebugInfo, Diagnostic, Diagnostics, Emit, Input, LinkRequest, OptLevel, Session,
};
use warplink_diagnostic::{codes, error};
use warplink_toolchain::{Cuda, Search};

use super::{Args, Product, Store};

/// Numba gives this to a libNVVM that knows it, for better locations of variables.
const NUMBA_DEBUG: &str = "-numba-debug";

#[derive(Serialize, Deserialize)]
pub struct Task {
    /// The keyword arguments of Numba's `compile_ir`: libNVVM's options, and `fastmath`.
    options: BTreeMap<String, Value>,
    backend: Backend,
    /// Give the optimized IR in place of code.
    show_ir: bool,
}

pub struct Compiler<'c> {
    store: &'c Store,
    /// The store has its whole results, so it needs no cache.
    nvvm: Session,
    llvm: Session,
    knows_numba_debug: bool,
}

impl<'c> Compiler<'c> {
    pub fn new(args: &Args, store: &'c Store) -> Self {
        let folder = args.libnvvm.as_deref().and_then(Path::parent);
        let cuda = Cuda {
            root: folder.map(PathBuf::from).unwrap_or_default(),
            libnvvm: args.libnvvm.clone(),
            libdevice: args.libdevice.clone(),
            ..Cuda::default()
        };
        let cuda =
            Search { found: Some(cuda), reason: "Numba uses it".into(), passed_over: vec![] };
        let session = || Session::new().toolkit(cuda.clone());
        let nvvm = session().without_cache().keeping_workers();
        Compiler { store, nvvm, llvm: session(), knows_numba_debug: true }
    }

    pub fn run(&mut self, task: &Task, mut modules: Vec<Vec<u8>>) -> Result<Product, Diagnostics> {
        // Numba keeps its modules in a set, and lists one again for each caller.
        modules.sort();
        modules.dedup();
        let mut request = request(task)?;
        // LLVM is chosen only in the worker, so the link's own cache has to do.
        if request.backend == Backend::Llvm {
            return link(&self.llvm, &mut request, &modules);
        }
        self.store.get_or(task, &modules, || {
            if request.debug_info == DebugInfo::Full && self.knows_numba_debug {
                request.nvvm_options.push(NUMBA_DEBUG.into());
                let is_refusal = |all: &Diagnostics| all.iter().any(|one| one.code == codes::USAGE);
                let outcome = link(&self.nvvm, &mut request, &modules);
                if !outcome.as_ref().is_err_and(is_refusal) {
                    return outcome;
                }
                request.nvvm_options.pop();
                self.knows_numba_debug = false;
            }
            link(&self.nvvm, &mut request, &modules)
        })
    }
}

fn request(task: &Task) -> Result<LinkRequest, Diagnostic> {
    let mut request = LinkRequest::default();
    // Numba links the result with CUDA C++ and libcudadevrt.
    (request.relocatable, request.drop_linkonce) = (true, true);
    // Without `-g`, a callee that has full debug info must not slow the kernel down.
    request.debug_info = DebugInfo::Lines;
    request.precision.fma = true;
    let mut is_fast = false;
    for (name, value) in &task.options {
        let text = match value {
            Value::Null => None,
            Value::Bool(value) => Some(u8::from(*value).to_string()),
            Value::String(value) => Some(value.clone()),
            other => Some(other.to_string()),
        };
        let (name, precision) = (name.replace('_', "-"), &mut request.precision);
        match (name.as_str(), text.as_deref()) {
            ("fastmath", Some(on @ ("0" | "1"))) => is_fast = on == "1",
            ("arch", Some(arch)) => {
                let unknown = |error| error!(UNSUPPORTED_ARCH, "{error}");
                request.targets = vec![arch.parse::<Arch>().map_err(unknown)?.into()];
            }
            ("opt", Some("0")) => request.opt_level = OptLevel::O0,
            ("opt", Some("3")) => request.opt_level = OptLevel::O3,
            ("g", None) => (request.debug_info, request.drop_linkonce) = (DebugInfo::Full, false),
            ("gen-lto", None) => request.emit = Emit::LtoIr,
            ("ftz", Some(on @ ("0" | "1"))) => precision.ftz = on == "1",
            ("fma", Some(on @ ("0" | "1"))) => precision.fma = on == "1",
            ("prec-div", Some(on @ ("0" | "1"))) => precision.approximate_division = on == "0",
            ("prec-sqrt", Some(on @ ("0" | "1"))) => precision.approximate_sqrt = on == "0",
            (_, None) => request.nvvm_options.push(format!("-{name}")),
            (_, Some(text)) => request.nvvm_options.push(format!("-{name}={text}")),
        }
    }
    if is_fast {
        request.precision = warplink::Precision::FAST;
        // Numba calls libdevice's approximations by itself.
        request.precision.approximate_functions = false;
    }
    (request.backend, request.emit) = match request.emit {
        _ if task.show_ir => (Backend::Llvm, Emit::LlvmIr),
        Emit::LtoIr => (Backend::Nvvm, Emit::LtoIr),
        emit => (task.backend, emit),
    };
    match request.nvvm_options.first() {
        Some(option) if request.backend == Backend::Llvm => {
            Err(error!(USAGE, "`{option}` is an option of libNVVM, which the LLVM back end lacks"))
        }
        _ => Ok(request),
    }
}

/// Each module gets the name of its Python function, which diagnostics then show.
fn link(
    session: &Session,
    request: &mut LinkRequest,
    modules: &[Vec<u8>],
) -> Result<Product, Diagnostics> {
    let input = |(index, module): (usize, &Vec<u8>)| {
        Input::from_memory(format!("{} (Numba IR {index})", function_name(module)), &**module)
    };
    request.inputs = modules.iter().enumerate().map(input).collect();
    let shown = |all: Diagnostics| -> Diagnostics {
        all.into_iter().map(|one| for_python(one, request.backend)).collect()
    };
    let linked = warplink::link(session, request).map_err(shown)?;
    let (hits, misses) = (linked.timings.iter())
        .fold((0, 0), |sums, lap| (sums.0 + lap.cache_hits, sums.1 + lap.cache_misses));
    Ok(Product {
        code: linked.bytes,
        warnings: shown(linked.warnings),
        was_cached: hits > 0 && misses == 0,
        ..Product::default()
    })
}

/// From the first line, such as `; ModuleID = "outer.<locals>.inner$21"`.
fn function_name(module: &[u8]) -> String {
    let start = String::from_utf8_lossy(&module[..module.len().min(1000)]);
    let id = start.strip_prefix("; ModuleID = \"").and_then(|rest| rest.split(['"', '$']).next());
    let name = id.and_then(|id| id.rsplit('.').next()).filter(|name| !name.is_empty());
    name.unwrap_or("module").chars().filter(|c| c.is_alphanumeric() || *c == '_').take(50).collect()
}

/// Numba keeps a function's number and all its settings in ABI tags, a hundred letters of them.
fn without_tags(text: &str) -> String {
    let mut parts = text.split("[abi:");
    let first = parts.next().into_iter();
    first.chain(parts.map(|part| part.split_once(']').map_or(part, |split| split.1))).collect()
}

/// Leaves out the ABI tags, and the advice about flags that Numba's user cannot give.
fn for_python(mut diagnostic: Diagnostic, backend: Backend) -> Diagnostic {
    use codes::*;
    let Diagnostic { message, notes, help, .. } = &mut diagnostic;
    notes.iter_mut().chain(help).chain([message]).for_each(|text| *text = without_tags(text));
    let is_the_back_ends = [BACKEND_FAILED, NVVM_UNREADABLE].contains(&diagnostic.code);
    if is_the_back_ends
        || [ASSEMBLER_FAILED, INTERNAL_ERROR, UNSUPPORTED_ARCH, VERIFY_FAILED]
            .contains(&diagnostic.code)
    {
        diagnostic.help.clear();
    }
    if is_the_back_ends && backend == Backend::Nvvm {
        diagnostic.help.push("`warplink.numba.install(backend=\"llvm\")` accepts more".into());
    }
    diagnostic
}
