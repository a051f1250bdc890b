//! The functions that the `warplink-kernel` crate calls on the device. Stable Rust has neither the
//! GPU's intrinsics nor assembly for it, so the crate declares these and the link supplies them.

use std::fmt::Write;

pub const PREFIX: &str = "__warplink_kernel_";
/// Starts the names of those at which threads meet.
pub const SYNCHRONIZING: &str = "__warplink_kernel_sync_";
pub const TRAP: &str = "__warplink_kernel_trap";
/// Takes a location, a [`Message`], a text, a length and an index; prints a panic, and traps.
pub const REPORT: &str = "__warplink_kernel_report";
/// A variable of the crate's that points to rows of three 32-bit numbers: a key, a line and a column.
pub const LINES: &str = "__warplink_kernel_lines";

/// What a report says after the place. `kernel_crate.ll` and the crate's handler know these numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Message {
    None = 0,
    Text = 1,
    Bounds = 2,
    Range = 3,
}

/// Each scope's part of a name, and how IR spells it.
const SCOPES: [(&str, &str); 3] =
    [("block", "syncscope(\"block\")"), ("device", "syncscope(\"device\")"), ("system", "")];

/// The module that defines them all.
pub fn runtime() -> String {
    let mut module = Runtime(include_str!("kernel_crate.ll").into());
    module.registers();
    module.warp();
    module.math("f32", "float");
    module.math("f64", "double");
    for (scope, spelled) in SCOPES {
        module.define("void", &format!("fence_{scope}"), "", &format!("fence {spelled} seq_cst"));
        module.atomics(scope, spelled, 32, "float");
        module.atomics(scope, spelled, 64, "double");
    }
    module.0
}

struct Runtime(String);

impl Runtime {
    /// The body leaves any result in `%r`.
    fn define(&mut self, result: &str, name: &str, parameters: &str, body: &str) {
        let convergent = if name.starts_with("sync_") { "convergent" } else { "" };
        let value = if result == "void" { "" } else { "%r" };
        let _ = writeln!(
            self.0,
            "define {result} @{PREFIX}{name}({parameters}) alwaysinline nounwind {convergent} {{\n  \
             {body}\n  ret {result} {value}\n}}"
        );
    }

    /// Defines a function that calls an intrinsic with these arguments.
    fn wrap(&mut self, result: &str, name: &str, parameters: &str, intrinsic: &str, passed: &str) {
        let types = passed.split(", ").filter_map(|argument| argument.split(' ').next());
        let types = types.collect::<Vec<_>>().join(", ");
        let _ = writeln!(self.0, "declare {result} @llvm.{intrinsic}({types})");
        let call = format!("%r = call {result} @llvm.{intrinsic}({passed})");
        self.define(result, name, parameters, &call);
    }

    fn registers(&mut self) {
        for register in ["tid", "ntid", "ctaid", "nctaid"] {
            for axis in ["x", "y", "z"] {
                let intrinsic = format!("nvvm.read.ptx.sreg.{register}.{axis}");
                self.wrap("i32", &format!("{register}_{axis}"), "", &intrinsic, "");
            }
        }
        self.wrap("i32", "lane", "", "nvvm.read.ptx.sreg.laneid", "");
    }

    fn warp(&mut self) {
        // The last operand is the lane at which reading stops.
        for (mode, limit) in [("idx", 31), ("up", 0), ("down", 31), ("bfly", 31)] {
            let passed = format!("i32 -1, i32 %value, i32 %lane, i32 {limit}");
            let intrinsic = format!("nvvm.shfl.sync.{mode}.i32");
            self.wrap("i32", &format!("sync_{mode}"), "i32 %value, i32 %lane", &intrinsic, &passed);
        }
    }

    fn math(&mut self, suffix: &str, ty: &str) {
        let (one, two) = (format!("{ty} %x"), format!("{ty} %x, {ty} %y"));
        let of_one = "sqrt floor ceil trunc round rint sin cos tan exp exp2 log log2 log10";
        let functions = of_one.split(' ').map(|name| (name, one.clone()));
        for (name, list) in functions.chain([("fma", format!("{two}, {ty} %z")), ("pow", two)]) {
            self.wrap(ty, &format!("{name}_{suffix}"), &list, &format!("{name}.{suffix}"), &list);
        }
        let list = format!("{one}, i32 %n");
        self.wrap(ty, &format!("powi_{suffix}"), &list, &format!("powi.{suffix}.i32"), &list);
    }

    /// All are relaxed and have one signature, in the value's bits. Only `cas` reads `%expected`.
    fn atomics(&mut self, scope: &str, spelled: &str, bits: u32, float: &str) {
        let (ty, align) = (format!("i{bits}"), format!("align {}", bits / 8));
        let (name, end) = (|verb| format!("{verb}_{bits}_{scope}"), format!("{spelled} monotonic"));
        let parameters = format!("ptr %p, {ty} %v, {ty} %expected");
        for verb in ["xchg", "add", "and", "or", "xor", "min", "max", "umin", "umax"] {
            let body = format!("%r = atomicrmw {verb} ptr %p, {ty} %v {end}, {align}");
            self.define(&ty, &name(verb), &parameters, &body);
        }
        let add = format!(
            "%f = bitcast {ty} %v to {float}\n  %old = atomicrmw fadd ptr %p, {float} %f {end}, {align}\n  \
             %r = bitcast {float} %old to {ty}"
        );
        self.define(&ty, &name("fadd"), &parameters, &add);
        let exchange = format!(
            "%pair = cmpxchg ptr %p, {ty} %expected, {ty} %v {end} monotonic, {align}\n  \
             %r = extractvalue {{ {ty}, i1 }} %pair, 0"
        );
        self.define(&ty, &name("cas"), &parameters, &exchange);
        let load = format!("%r = load atomic {ty}, ptr %p {end}, {align}");
        self.define(&ty, &name("load"), &parameters, &load);
        let store = format!("store atomic {ty} %v, ptr %p {end}, {align}\n  %r = or {ty} %v, 0");
        self.define(&ty, &name("store"), &parameters, &store);
    }
}
