//! libNVVM's warp intrinsics, as Numba writes them, in terms of LLVM's. The modes are those of the
//! "NVVM IR Specification".

use warplink_formats::types::Type;

use super::shim::{Shim, Value};
use super::{Case, Outcome};

pub fn lower(case: &mut Case<'_>) -> Outcome {
    if case.options.abilities.has_nvidia_intrinsics {
        return None;
    }
    let (shim, pair) = (&mut case.shim, &case.operation.signature.result);
    let result = match (case.operation.detail.as_str(), &shim.arguments.clone()[..]) {
        ("llvm.nvvm.shfl.sync.i32", [mask, mode, value, lane, clamp]) => {
            by_mode(shim, mode, |shim, mode| {
                let name =
                    format!("llvm.nvvm.shfl.sync.{}.i32p", ["idx", "up", "down", "bfly"][mode]);
                shim.call(&name, pair.clone(), &[mask, value, lane, clamp].map(Value::clone))
            })
        }
        ("llvm.nvvm.vote.sync", [mask, mode, predicate]) => by_mode(shim, mode, |shim, mode| {
            let name = format!("llvm.nvvm.vote.{}.sync", ["all", "any", "uni", "ballot"][mode]);
            let mut parts = [Value::int(32, 0), Value::int(1, false)];
            let part = &mut parts[usize::from(mode != 3)];
            *part = shim.call(&name, part.ty.clone(), &[mask, predicate].map(Value::clone));
            shim.pack(pair, &parts)
        }),
        ("llvm.nvvm.match.all.sync.i32" | "llvm.nvvm.match.all.sync.i64", arguments) => {
            shim.call(&format!("{}p", case.operation.detail), pair.clone(), arguments)
        }
        ("llvm.nvvm.membar", [level]) => by_mode(shim, level, |shim, level| {
            // The widest fence stands in for any level that is not known.
            shim.call(
                &format!("llvm.nvvm.membar.{}", ["gl", "cta", "sys", "sys"][level]),
                Type::Void,
                &[],
            )
        }),
        _ => return None,
    };
    shim.is_convergent = true;
    Some(Ok(result))
}

/// A switch over four modes. The mode is a constant, so inlining leaves one arm.
fn by_mode(shim: &mut Shim, mode: &Value, arm: impl Fn(&mut Shim, usize) -> Value) -> Value {
    shim.line(format!(
        "switch {mode}, label %m3 [ i32 0, label %m0 i32 1, label %m1 i32 2, label %m2 ]"
    ));
    for mode in 0..3 {
        shim.line(format!("m{mode}:"));
        let result = arm(shim, mode);
        shim.line(format!("ret {result}"));
    }
    shim.line("m3:".into());
    arm(shim, 3)
}
