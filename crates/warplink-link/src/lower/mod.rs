//! What stands in for each operation that a back end lacks or gets wrong. A shim is a small IR
//! function that the resolver treats as one more input, so a shim may use other lowered operations.

mod conversions;
pub mod kernel_crate;
mod math;
mod needs;
mod shim;
mod warp;
mod wide;

use itertools::Itertools;
use warplink_codegen::llvm::Release;
use warplink_formats::ir::Opcode;
use warplink_formats::summary::Operation;
use warplink_formats::types::{Float, Space, Type};

pub use needs::{lacks, ptx_for_assembly, ptx_for_operation};

use crate::input::Origin;
use crate::model::Options;
use shim::{Shim, Value};

/// Starts the name of every function that Warplink adds.
pub const RUNTIME_PREFIX: &str = "__warplink_";
pub const RUNTIME: &str = include_str!("softfloat.ll");

pub enum Lowering {
    Native,
    /// A module whose first symbol is the function to call instead.
    Shim(String),
    /// Why, or what to do instead.
    Impossible(String),
}

/// Says which inputs define a routine.
pub trait Provider {
    fn origin_of(&mut self, function: &str) -> Option<Origin>;

    /// The LLVM that is the back end, if one is.
    fn llvm(&self) -> Option<Release> {
        None
    }
}

/// Knows of no routines; enough to tell whether an operation is native.
pub struct NoInputs;

impl Provider for NoInputs {
    fn origin_of(&mut self, _: &str) -> Option<Origin> {
        None
    }
}

/// What a rule is given. A rule returns `None` for an operation that is not its business.
struct Case<'c> {
    operation: &'c Operation,
    /// The opcode, or an intrinsic's name less `llvm.` and its types: `frem`, `sin`, `fptosi.sat`.
    base: &'c str,
    options: &'c Options,
    inputs: &'c mut dyn Provider,
    shim: Shim,
}

type Outcome = Option<Result<Value, String>>;

pub fn lower(operation: &Operation, options: &Options, inputs: &mut dyn Provider) -> Lowering {
    let shim = Shim::new(&operation.signature, options.abilities.has_typed_pointers);
    let name = operation.name();
    let mut case = Case { operation, base: base(&name), options, inputs, shim };
    let rules = [
        never,
        wide_atomic,
        relative_load,
        variadic_argument,
        memory,
        warp::lower,
        by_lanes,
        wide::lower,
        conversions::narrow,
        conversions::toward_zero,
        math::lower,
        math::integers,
    ];
    match rules.iter().find_map(|rule| rule(&mut case)) {
        None => Lowering::Native,
        Some(Ok(result)) => Lowering::Shim(case.shim.finish(operation, &result)),
        Some(Err(why)) => Lowering::Impossible(why),
    }
}

fn among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

/// Whether a part of an intrinsic's name spells a type, as `f32`, `v4i8` and `p0` do.
fn is_type_suffix(part: &str) -> bool {
    let digits =
        ["bf", "ppcf", "f", "i", "v", "p"].iter().find_map(|prefix| part.strip_prefix(prefix));
    digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
}

fn base(name: &str) -> &str {
    let Some(mut base) = name.strip_prefix("llvm.") else {
        return name.split(' ').next().unwrap_or(name);
    };
    while let Some((stem, _)) = base.rsplit_once('.').filter(|(_, last)| is_type_suffix(last)) {
        base = stem;
    }
    base
}

/// The same operation on other scalar types.
fn retyped(
    operation: &Operation,
    change: impl Fn(&Type) -> Type,
    suffix: impl Fn(&str) -> String,
) -> Operation {
    let each = |ty: &Type| match ty {
        Type::Struct { fields, packed } => {
            Type::Struct { fields: fields.iter().map(&change).collect(), packed: *packed }
        }
        other => change(other),
    };
    let parts = operation.detail.split('.');
    let detail =
        parts.map(|part| if is_type_suffix(part) { suffix(part) } else { part.into() }).join(".");
    let parameters = operation.signature.parameters.iter().map(each).collect();
    Operation::new(operation.opcode, &detail, each(&operation.signature.result), parameters)
}

/// What no GPU can do.
fn never(case: &mut Case<'_>) -> Outcome {
    const UNWINDING: &str =
        "a GPU cannot unwind: build with `panic = \"abort\"` or `-fno-exceptions`";
    const OTHER_TARGETS: &str = "aarch64 amdgcn arm bpf dx hexagon loongarch mips ppc r600 riscv s390 spv ve wasm x86 xcore";
    const NO_MEANING: &str = "addressofreturnaddress clear_cache frameaddress get.fpenv get.fpmode get.rounding \
        init.trampoline adjust.trampoline localescape localrecover read_register read_volatile_register \
        reset.fpenv reset.fpmode returnaddress set.fpenv set.fpmode set.rounding sponentry stackaddress \
        stackguard stackprotector pcmarker thread.pointer vscale write_register";
    let is_x87 = |ty: &Type| matches!(ty.scalar(), Type::Float(Float::X87 | Float::DoubleDouble));
    let is_quad = |ty: &Type| *ty.scalar() == Type::Float(Float::Quad);
    let family = case.base.split('.').next().unwrap_or_default();
    let why = match case.base {
        "invoke" | "resume" => UNWINDING,
        "indirectbr" | "callbr" => "PTX cannot jump to a computed label: use a `switch`",
        _ if family == "eh" => UNWINDING,
        _ if case.base.contains('.') && among(OTHER_TARGETS, family) => {
            "it belongs to another processor: guard that code with `cfg(target_arch)` or `__CUDA_ARCH__`"
        }
        _ if among(NO_MEANING, case.base) => {
            "a GPU thread has no such registers, addresses or floating-point state"
        }
        _ if case.base.starts_with("experimental.constrained") || case.base == "fptrunc.round" => {
            "a GPU has no dynamic rounding mode or exception flags: call libdevice's `_rn`, `_rz`, `_ru` and `_rd` functions"
        }
        "sdiv.fix" | "sdiv.fix.sat" | "udiv.fix" | "udiv.fix.sat" => {
            "widen the operands, shift the dividend and divide"
        }
        // LLVM would expand these after Warplink's last look, into an inexact `frem` or a library call.
        "vp.frem" => "use `frem` and a `select`",
        _ if matches!(family, "vp" | "vector")
            && case.base.contains(".f")
            && case.operation.signature.types().any(is_quad) =>
        {
            "work on the elements one at a time"
        }
        // These two spaces overlap, and LLVM can compare only addresses of one space.
        "memmove" if [".p3.", ".p7."].iter().all(|space| case.operation.detail.contains(space)) => {
            "cast both pointers to the generic address space"
        }
        _ if case.base.ends_with("element.unordered.atomic") => "copy the elements in a loop",
        _ if case.operation.signature.types().any(is_x87) => {
            "a GPU has no `long double`: use `double` or `__float128`"
        }
        _ => return None,
    };
    Some(Err(why.into()))
}

fn wide_atomic(case: &mut Case<'_>) -> Outcome {
    let llvm = case.inputs.llvm().filter(|llvm| !llvm.has_wide_atomics())?;
    let is_wide = case.operation.is_atomic() && case.operation.signature.result.size() == Some(16);
    is_wide.then(|| {
        Err(format!("LLVM {} has no atomics of 128 bits: use LLVM 22 or later", llvm.version))
    })
}

/// Reads a table that `legalize::tables` has given entries of twice the size.
fn relative_load(case: &mut Case<'_>) -> Outcome {
    let ("load.relative", [table, offset]) = (case.base, &case.shim.arguments.clone()[..]) else {
        return None;
    };
    let entry = case.shim.emit(table.ty.clone(), format!("getelementptr i16, {table}, {offset}"));
    Some(Ok(case.shim.emit(table.ty.clone(), format!("load ptr, {entry}"))))
}

/// LLVM's callers pass a generic address of their arguments, which its `va_arg` reads as a local one.
fn variadic_argument(case: &mut Case<'_>) -> Outcome {
    let is_broken = case.inputs.llvm().is_some_and(Release::aligns_variadic_arguments);
    let [list] = &case.shim.arguments.clone()[..] else { return None };
    if case.operation.opcode != Opcode::VaArg || !is_broken {
        return None;
    }
    let (shim, ty, pointer) = (&mut case.shim, &case.operation.signature.result, Type::POINTER);
    let (size, alignment) = ty.layout(32)?;
    let next = shim.emit(pointer.clone(), format!("load ptr, {list}"));
    let padded =
        shim.emit(pointer.clone(), format!("getelementptr i8, {next}, i64 {}", alignment - 1));
    let mask = Value::int(64, format!("-{alignment}"));
    let argument = shim.call("llvm.ptrmask.p0.i64", pointer.clone(), &[padded, mask]);
    let after = shim.emit(pointer, format!("getelementptr i8, {argument}, i64 {size}"));
    shim.line(format!("store {after}, {list}"));
    Some(Ok(shim.emit(ty.clone(), format!("load {ty}, {argument}"))))
}

/// Back ends expand these into loops, unless the user has a routine to replace the builtin.
fn memory(case: &mut Case<'_>) -> Outcome {
    let [to, from, length, ..] = &case.shim.arguments.clone()[..] else { return None };
    let is_routine = matches!(case.base, "memcpy" | "memmove" | "memset")
        && to.ty == Type::POINTER
        && matches!(from.ty, Type::Pointer(Space::Generic) | Type::Int(8))
        && length.ty == Type::Int(64);
    if !is_routine || case.inputs.origin_of(case.base) != Some(Origin::User) {
        return None;
    }
    let from = if case.base == "memset" {
        case.shim.cast("zext", from, Type::Int(32))
    } else {
        from.clone()
    };
    case.shim.call(case.base, Type::POINTER, &[to.clone(), from, length.clone()]);
    Some(Ok(Value::new(Type::Void, "")))
}

/// An operation on vectors whose scalar form is lowered.
fn by_lanes(case: &mut Case<'_>) -> Outcome {
    let Some(&Type::Vector(lanes, _)) = case.operation.signature.parameters.first() else {
        return None;
    };
    let lane_suffix = |part: &str| match part.strip_prefix('v') {
        Some(rest) => rest.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned(),
        None => part.to_owned(),
    };
    let scalar = retyped(case.operation, |ty| ty.scalar().clone(), lane_suffix);
    let is_scalar_only = among(case.options.abilities.scalar_only, case.base);
    match lower(&scalar, case.options, case.inputs) {
        Lowering::Native if !is_scalar_only => return None,
        Lowering::Impossible(why) => return Some(Err(why)),
        _ => {}
    }
    let shim = &mut case.shim;
    let (vectors, whole) = (shim.arguments.clone(), &case.operation.signature.result);
    let mut parts: Vec<Value> =
        shim::fields(whole).iter().map(|ty| Value::new(ty.clone(), "undef")).collect();
    for lane in 0..lanes {
        let pick = |argument: &Value| match &argument.ty {
            Type::Vector(_, element) => {
                shim.emit((**element).clone(), format!("extractelement {argument}, i32 {lane}"))
            }
            // `ctlz` and `abs` want a constant here, and false is always right.
            Type::Int(1) => Value::new(Type::Int(1), "false"),
            _ => argument.clone(),
        };
        let arguments: Vec<Value> = vectors.iter().map(pick).collect();
        let result = shim.apply(&scalar, &arguments);
        for (part, field) in parts.iter_mut().zip(shim.unpack(&result)) {
            *part =
                shim.emit(part.ty.clone(), format!("insertelement {part}, {field}, i32 {lane}"));
        }
    }
    Some(Ok(shim.pack(whole, &parts)))
}
