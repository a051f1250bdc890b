//! `fp128`, and conversions between floats and integers of over 64 bits. The inputs' routines are
//! used where they have them, and those of `softfloat.ll` where not: rustc builds compiler_builtins
//! for the GPU without its `f128` routines.

use warplink_formats::types::{Float, Type};

use super::shim::{Shim, Value};
use super::{Case, Outcome, RUNTIME_PREFIX, among};

const QUAD: Type = Type::Float(Float::Quad);
const SIGN: i128 = i128::MIN;
const ONE: i128 = 0x3fff << 112;

/// The widths of the stored fraction and of the exponent.
fn format(float: Float) -> [Value; 2] {
    let widths = match float {
        Float::Half => [10, 5],
        Float::BFloat => [7, 8],
        Float::Single => [23, 8],
        Float::Double => [52, 11],
        _ => [112, 15],
    };
    widths.map(|width| Value::int(32, width))
}

/// libgcc's letters for a type.
fn mode(ty: &Type) -> Option<&'static str> {
    Some(match ty {
        Type::Int(32) => "si",
        Type::Int(64) => "di",
        Type::Int(128) => "ti",
        Type::Float(Float::Half) => "hf",
        Type::Float(Float::Single) => "sf",
        Type::Float(Float::Double) => "df",
        Type::Float(Float::Quad) => "tf",
        _ => return None,
    })
}

/// The routine that libgcc or a C library would have for the operation.
fn library_name(case: &Case<'_>) -> Option<String> {
    let signature = &case.operation.signature;
    let (from, to) = (mode(signature.parameters.first()?)?, mode(&signature.result)?);
    Some(match case.base {
        "fadd" | "fsub" | "fmul" | "fdiv" => format!("__{}tf3", &case.base[1..]),
        "fpext" => format!("__extend{from}{to}2"),
        "fptrunc" => format!("__trunc{from}{to}2"),
        "fptosi" => format!("__fix{from}{to}"),
        "fptoui" => format!("__fixuns{from}{to}"),
        "sitofp" => format!("__float{from}{to}"),
        "uitofp" => format!("__floatun{from}{to}"),
        "powi" => "__powitf2".into(),
        "frem" => "fmodf128".into(),
        name if name.contains('.') => return None,
        name => format!("{name}f128"),
    })
}

fn bits(shim: &mut Shim, value: &Value) -> Value {
    let width = if let Type::Float(float) = value.ty { float.bits() } else { 128 };
    let integer = shim.cast("bitcast", value, Type::Int(width));
    shim.resize(&integer, 128, false)
}

/// Calls a routine of `softfloat.ll`, all of which return 128 bits.
fn soft(shim: &mut Shim, name: &str, result: &Type, arguments: &[&[Value]]) -> Value {
    let value = shim.call(&format!("{RUNTIME_PREFIX}{name}"), Type::Int(128), &arguments.concat());
    let width = match result {
        Type::Float(float) => float.bits(),
        Type::Int(width) => *width,
        _ => 128,
    };
    let narrow = shim.resize(&value, width, false);
    shim.cast("bitcast", &narrow, result.clone())
}

/// An exact `frem` that needs no library.
pub fn remainder(shim: &mut Shim, float: Float) -> Value {
    let operands: Vec<Value> =
        shim.arguments.clone().iter().map(|value| bits(shim, value)).collect();
    soft(shim, "remainder", &Type::Float(float), &[&operands, &format(float)])
}

pub fn lower(case: &mut Case<'_>) -> Outcome {
    let signature = &case.operation.signature;
    let has_quad = signature.types().any(|ty| *ty == QUAD);
    let is_conversion = among("fptosi fptoui sitofp uitofp fptosi.sat fptoui.sat", case.base);
    let width = |ty: &Type| if let Type::Int(bits) = ty { Some(*bits) } else { None };
    let widest = signature.types().filter_map(width).max();
    // LLVM does these on the bits by itself, and atomics are not arithmetic.
    let is_native =
        among("fabs copysign is.fpclass arithmetic.fence ssa.copy is.constant", case.base)
            || signature.parameters.is_empty()
            || signature.types().any(|ty| matches!(ty, Type::Vector(..)));
    if is_native || !(has_quad || (is_conversion && widest > Some(64))) {
        return None;
    }
    if case.options.abilities.has_own_wide_numbers {
        let name = case.options.abilities.name;
        return has_quad
            .then(|| Err(format!("{name} has no 128-bit floats: use `--backend llvm`")));
    }
    if widest > Some(128) {
        return Some(Err("floats convert to and from integers of at most 128 bits".into()));
    }
    let library = library_name(case);
    if let Some(routine) =
        library.as_ref().filter(|routine| case.inputs.origin_of(routine).is_some())
    {
        let arguments = case.shim.arguments.clone();
        return Some(Ok(case.shim.call(routine, signature.result.clone(), &arguments)));
    }
    let value = convert(case).or_else(|| arithmetic(case));
    Some(value.ok_or_else(|| match library {
        Some(routine) => format!(
            "it needs the routine `{routine}`, which no input defines; or compute it in 64 bits"
        ),
        None => "compute it in 64 bits".into(),
    }))
}

fn convert(case: &mut Case<'_>) -> Option<Value> {
    let (shim, result) = (&mut case.shim, &case.operation.signature.result);
    let [value] = &shim.arguments.clone()[..] else { return None };
    let is_signed = case.base.contains("si");
    let signed = [Value::int(1, is_signed)];
    Some(match (case.base, &value.ty, result) {
        ("fpext" | "fptrunc", Type::Float(from), Type::Float(to)) => {
            let value = bits(shim, value);
            soft(shim, "convert", result, &[&[value], &format(*from), &format(*to)])
        }
        ("sitofp" | "uitofp", _, Type::Float(to)) => {
            let value = shim.resize(value, 128, is_signed);
            soft(shim, "from_integer", result, &[&[value], &signed, &format(*to)])
        }
        (
            "fptosi" | "fptoui" | "fptosi.sat" | "fptoui.sat",
            Type::Float(from),
            Type::Int(width),
        ) => {
            let (value, width) = ([bits(shim, value)], [Value::int(32, width)]);
            soft(shim, "to_integer", result, &[&value, &format(*from), &signed, &width])
        }
        _ => return None,
    })
}

fn arithmetic(case: &mut Case<'_>) -> Option<Value> {
    /// A predicate's position is the set of outcomes that satisfy it.
    const PREDICATES: &str = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true";
    const ROUNDINGS: [&str; 5] = ["trunc", "floor", "ceil", "round", "roundeven"];
    let shim = &mut case.shim;
    let quads: Vec<Value> =
        shim.arguments.iter().filter(|value| value.ty == QUAD).cloned().collect();
    let operands: Vec<Value> = quads.iter().map(|value| bits(shim, value)).collect();
    let fma = |shim: &mut Shim, x: &Value, y: &Value, z: &Value| {
        soft(shim, "fma", &QUAD, &[&[x, y, z].map(Value::clone)])
    };
    Some(match (case.base, &operands[..]) {
        ("fadd", [x, y]) => fma(shim, y, &Value::int(128, ONE), x),
        ("fsub", [x, y]) => fma(shim, y, &Value::int(128, ONE | SIGN), x),
        ("fmul", [x, y]) => fma(shim, x, y, &Value::int(128, SIGN)),
        ("fma" | "fmuladd", [x, y, z]) => fma(shim, x, y, z),
        ("fdiv", _) => soft(shim, "divide", &QUAD, &[&operands]),
        ("sqrt", _) => soft(shim, "sqrt", &QUAD, &[&operands]),
        ("frem", _) => remainder(shim, Float::Quad),
        ("canonicalize", [x]) => fma(shim, x, &Value::int(128, ONE), &Value::int(128, SIGN)),
        ("fcmp", _) => {
            let wanted = PREDICATES.split(' ').position(|name| case.operation.detail == name)?;
            let outcome = soft(shim, "compare", &Type::Int(32), &[&operands]);
            let hit = shim.binary("and", &outcome, wanted);
            shim.binary("icmp ne", &hit, 0)
        }
        ("minnum" | "maxnum" | "minimum" | "maximum" | "minimumnum" | "maximumnum", _) => {
            let flags = [case.base.starts_with("max"), !case.base.ends_with("num")]
                .map(|flag| Value::int(1, flag));
            soft(shim, "extreme", &QUAD, &[&operands, &flags])
        }
        ("lround" | "llround" | "lrint" | "llrint", [_]) => {
            let result @ Type::Int(width) = &case.operation.signature.result else { return None };
            let mode = Value::int(32, if case.base.ends_with("round") { 3 } else { 4 });
            let whole = soft(shim, "round", &Type::Int(128), &[&operands, &[mode]]);
            let target = [Value::int(1, true), Value::int(32, width)];
            soft(shim, "to_integer", result, &[&[whole], &format(Float::Quad), &target])
        }
        (name, [_]) => {
            let name = if matches!(name, "rint" | "nearbyint") { "roundeven" } else { name };
            let mode = ROUNDINGS.iter().position(|known| *known == name)?;
            soft(shim, "round", &QUAD, &[&operands, &[Value::int(32, mode)]])
        }
        _ => return None,
    })
}
