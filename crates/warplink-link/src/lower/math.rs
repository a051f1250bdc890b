//! Math intrinsics and `frem` on the GPU's own floating-point types, through libdevice.

use warplink_formats::types::{Float, Type};

use super::shim::{Value, fields};
use super::{Case, Outcome, among, retyped, wide};
use crate::input::Origin;

/// What LLVM has no instruction for, or only an approximate one.
const IN_NEITHER: &str = "acos asin atan atan2 canonicalize cos cosh exp exp10 exp2 frem frexp ldexp llrint llround log log10 \
    log2 lrint lround modf pow powi sin sincos sincospi sinh tan tanh";
/// libdevice has a `__nv_fast_` form of these for `f32`.
const HAS_FAST_FORM: &str = "cos exp exp10 log log10 log2 pow sin sincos tan";

/// Integer intrinsics that the back end lacks.
pub fn integers(case: &mut Case<'_>) -> Outcome {
    let shim = &mut case.shim;
    let [x @ Value { ty: Type::Int(_), .. }, y] = &shim.arguments.clone()[..] else { return None };
    let (comparison, y) = match case.base {
        _ if !among(case.options.abilities.lacks, case.base) => return None,
        "smax" => ("icmp sgt", y.clone()),
        "smin" => ("icmp slt", y.clone()),
        "umax" => ("icmp ugt", y.clone()),
        "umin" => ("icmp ult", y.clone()),
        "abs" => ("icmp sgt", shim.binary("sub", &Value::new(x.ty.clone(), 0), &x.name)),
        _ => return None,
    };
    let takes_first = shim.binary(comparison, x, &y.name);
    Some(Ok(shim.select(&takes_first, x, &y)))
}

pub fn lower(case: &mut Case<'_>) -> Outcome {
    let Some(&Type::Float(float)) = case.operation.signature.parameters.first() else {
        return None;
    };
    let (precision, backend) = (case.options.precision, case.options.abilities);
    // Neither back end's option for approximate square roots always reaches the intrinsic. libNVVM's
    // reaches libdevice's function.
    let is_approximate =
        precision.approximate_sqrt && (case.base, float) == ("sqrt", Float::Single);
    if is_approximate && !backend.links_libdevice {
        let name =
            if precision.ftz { "llvm.nvvm.sqrt.approx.ftz.f" } else { "llvm.nvvm.sqrt.approx.f" };
        return Some(Ok(case.shim.call(name, Type::Float(float), &case.shim.arguments.clone())));
    }
    let is_lacking =
        is_approximate || among(IN_NEITHER, case.base) || among(backend.lacks, case.base);
    match float {
        Float::Half | Float::BFloat if is_lacking => Some(Ok(through_single(case, float))),
        Float::Single | Float::Double if is_lacking => through_library(case, float).map(Ok),
        _ => None,
    }
}

fn through_single(case: &mut Case<'_>, float: Float) -> Value {
    let widen =
        |ty: &Type| if *ty == Type::Float(float) { Type::Float(Float::Single) } else { ty.clone() };
    let wider = retyped(case.operation, widen, |part| {
        if part.ends_with("f16") { "f32".into() } else { part.into() }
    });
    let (shim, result) = (&mut case.shim, &case.operation.signature.result);
    let arguments: Vec<Value> =
        shim.arguments.clone().iter().map(|a| shim.cast("fpext", a, widen(&a.ty))).collect();
    let wide_result = shim.apply(&wider, &arguments);
    let parts = shim.unpack(&wide_result).into_iter().zip(fields(result));
    let parts: Vec<Value> =
        parts.map(|(part, ty)| shim.cast("fptrunc", &part, ty.clone())).collect();
    shim.pack(result, &parts)
}

/// The routine for a C function: libdevice's, or with no toolkit that of compiler_builtins. A user's
/// own `sinf` is no candidate, since it may be written with the intrinsic.
fn routine(case: &mut Case<'_>, name: &str, float: Float) -> String {
    let is_single = float == Float::Single;
    let plain = format!("{name}{}", if is_single { "f" } else { "" });
    let is_fast =
        is_single && case.options.precision.approximate_functions && among(HAS_FAST_FORM, name);
    let libdevice = format!("__nv_{}{plain}", if is_fast { "fast_" } else { "" });
    let builtin = match name {
        "powi" => format!("__powi{}f2", if is_single { 's' } else { 'd' }),
        _ => plain,
    };
    let is_builtin = case.inputs.origin_of(&libdevice).is_none()
        && case.inputs.origin_of(&builtin) == Some(Origin::Builtins);
    if is_builtin { builtin } else { libdevice }
}

fn through_library(case: &mut Case<'_>, float: Float) -> Option<Value> {
    let (ty, result) = (Type::Float(float), &case.operation.signature.result);
    let arguments = case.shim.arguments.clone();
    let name = match case.base {
        "frem" => "fmod",
        "lrint" => "llrint",
        "lround" => "llround",
        "roundeven" => "rint",
        "minnum" | "minimum" | "minimumnum" => "fmin",
        "maxnum" | "maximum" | "maximumnum" => "fmax",
        other => other,
    };
    let function = routine(case, name, float);
    if name == "fmod" && case.inputs.origin_of(&function).is_none() {
        return Some(wide::remainder(&mut case.shim, float));
    }
    let shim = &mut case.shim;
    let parts = match (case.base, &arguments[..]) {
        ("canonicalize", [x]) => vec![shim.binary("fmul", x, "1.0")],
        ("lrint" | "llrint" | "lround" | "llround", [_]) => {
            let &Type::Int(bits) = result else { return None };
            let rounded = shim.call(&function, Type::Int(64), &arguments);
            vec![shim.resize(&rounded, bits, true)]
        }
        ("powi" | "ldexp", [x, power]) => {
            let mut power = power.clone();
            if matches!(power.ty, Type::Int(33..)) {
                for (comparison, limit) in [("icmp sgt", i32::MAX), ("icmp slt", i32::MIN)] {
                    let is_beyond = shim.binary(comparison, &power, limit);
                    power = shim.select(&is_beyond, &Value::new(power.ty.clone(), limit), &power);
                }
            }
            let power = shim.resize(&power, 32, true);
            vec![shim.call(&function, ty, &[x.clone(), power])]
        }
        ("frexp", [x]) => {
            let [_, Type::Int(bits)] = fields(result) else { return None };
            let mut parts = shim.call_with_outputs(&function, ty, x, &[Type::Int(32)]);
            parts[1] = shim.resize(&parts[1], *bits, true);
            parts
        }
        ("modf", [x]) => shim.call_with_outputs(&function, ty.clone(), x, &[ty]),
        ("sincos" | "sincospi", [x]) => {
            shim.call_with_outputs(&function, Type::Void, x, &[ty.clone(), ty])
        }
        ("minimum" | "maximum", [x, y]) => {
            let (number, has_nan) =
                (shim.call(&function, ty, &arguments), shim.binary("fcmp uno", x, &y.name));
            let nan = shim.binary("fadd", x, &y.name);
            vec![shim.select(&has_nan, &nan, &number)]
        }
        _ => vec![shim.call(&function, ty, &arguments)],
    };
    Some(shim.pack(result, &parts))
}
