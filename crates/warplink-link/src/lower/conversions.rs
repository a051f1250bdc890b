//! The conversions between integers and floats that LLVM gets wrong.

use warplink_codegen::llvm::Release;
use warplink_formats::types::{Float, Type};

use super::shim::{Shim, Value};
use super::{Case, Outcome, among};

/// To one bit, and to `bfloat`.
pub fn narrow(case: &mut Case<'_>) -> Outcome {
    let (shim, result) = (&mut case.shim, &case.operation.signature.result);
    let [value] = &shim.arguments.clone()[..] else { return None };
    Some(Ok(match (case.base, &value.ty, result) {
        ("fptoui" | "fptoui.sat", _, Type::Int(1)) => shim.binary("fcmp oge", value, "1.0"),
        ("fptosi" | "fptosi.sat", _, Type::Int(1)) => shim.binary("fcmp ole", value, "-1.0"),
        ("sitofp", Type::Int(1), Type::Float(Float::BFloat)) => {
            let [yes, no] = ["-1.0", "0.0"].map(|number| Value::new(result.clone(), number));
            shim.select(value, &yes, &no)
        }
        ("sitofp" | "uitofp", &Type::Int(bits @ 25..=64), Type::Float(Float::BFloat)) => {
            let single = round_to_odd(shim, value, bits, case.base == "sitofp");
            shim.cast("fptrunc", &single, result.clone())
        }
        _ => return None,
    }))
}

/// An integer as an `f32`, rounded toward zero and with its last bit set if that lost anything. Rounding
/// this once more gives the nearest `bfloat`. Before sm_90, LLVM rounds to nearest twice, which does not.
fn round_to_odd(shim: &mut Shim, value: &Value, bits: u32, is_signed: bool) -> Value {
    let (width, name) = if bits > 32 { (64, "ll") } else { (32, "i") };
    let (sign, back) = if is_signed { ("", "fptosi") } else { ("u", "fptoui") };
    let (value, single) = (shim.resize(value, width, is_signed), Type::Float(Float::Single));
    let truncation = format!("llvm.nvvm.{sign}{name}2f.rz");
    let cut = shim.call(&truncation, single.clone(), std::slice::from_ref(&value));
    let kept = shim.cast(back, &cut, value.ty.clone());
    let is_inexact = shim.binary("icmp ne", &kept, &value.name);
    let last_bit = shim.resize(&is_inexact, 32, false);
    let pattern = shim.cast("bitcast", &cut, Type::Int(32));
    let odd = shim.binary("or", &pattern, &last_bit.name);
    shim.cast("bitcast", &odd, single)
}

/// CUDA's `__int2float_rz` and its kin, as assembly that the optimizer cannot read.
pub fn toward_zero(case: &mut Case<'_>) -> Outcome {
    let name = case.base.strip_prefix("nvvm.")?.strip_suffix(".rz")?;
    let is_misread = among("i2f ui2f ll2f ull2f ll2d ull2d", name)
        && case.inputs.llvm().is_some_and(Release::rounds_truncations_to_nearest);
    let (true, [value]) = (is_misread, &case.shim.arguments.clone()[..]) else { return None };
    let sign = if name.starts_with('u') { 'u' } else { 's' };
    let (from, source) = if name.contains("ll") { (64, 'l') } else { (32, 'r') };
    let (to, target) = if name.ends_with('d') { (64, 'd') } else { (32, 'f') };
    let ty = case.operation.signature.result.clone();
    let assembly = format!("cvt.rz.f{to}.{sign}{from} $0, $1;");
    let call = format!("call {ty} asm \"{assembly}\", \"={target},{source}\"({value})");
    Some(Ok(case.shim.emit(ty, call)))
}
