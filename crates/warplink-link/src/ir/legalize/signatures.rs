//! The types that LLVM cannot pass. It gives their parameters a type that PTX lacks, or too few bytes.

use warplink_codegen::llvm::Module;
use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::types::Type;

use crate::model::{LiveSymbol, shown};

/// Refuses an optimized unit that still has a function with such a type.
pub fn check(module: &Module<'_>, symbols: &[LiveSymbol]) -> Result<(), Diagnostic> {
    for function in module.functions().filter(|function| !function.is_intrinsic()) {
        let Some(signature) = function.signature() else { continue };
        let fault = |ty| Some((ty, cure(ty, function.is_kernel())?));
        if let Some((ty, cure)) = signature.types().find_map(fault) {
            let name = function.name();
            let symbol = symbols.iter().find(|symbol| symbol.name == name);
            let name = shown(symbol.map_or(&name, |symbol| &symbol.original));
            return Err(error!(UNSUPPORTED_OPERATION, "LLVM cannot pass `{ty}` to or from {name}")
                .at_each(symbol.map(|symbol| symbol.place.clone()))
                .help(cure));
        }
    }
    Ok(())
}

/// What to do instead, if the type cannot be passed.
fn cure(ty: &Type, is_of_a_kernel: bool) -> Option<&'static str> {
    match ty {
        Type::Int(1 | 8 | 16 | 32 | 64 | 128..) => None,
        Type::Int(_) if is_of_a_kernel => {
            Some("give a kernel integers of 8, 16, 32, 64 or 128 bits")
        }
        Type::Vector(2.., element) if matches!(**element, Type::Int(..8)) => {
            Some("pass its bits as an integer, or let the function be inlined")
        }
        Type::Array(_, element) => cure(element, false),
        Type::Struct { fields, .. } => fields.iter().find_map(|field| cure(field, false)),
        _ => None,
    }
}
