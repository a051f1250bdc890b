//! Makes calls safe to optimize across modules.

use std::collections::HashSet;

use warplink_codegen::llvm::{Module, Value, ValueKind};

/// Two repairs. LLVM takes a call with another calling convention than its callee's for unreachable,
/// though PTX has only one. And a function that reaches a barrier or a shuffle has to say
/// `convergent`, or LLVM may copy calls of it into divergent branches; rustc and Numba leave that out.
pub fn normalize_calls(module: &Module<'_>) {
    let mut callers: Vec<(Value<'_>, Value<'_>, Value<'_>)> = Vec::new();
    let mut convergent: HashSet<Value<'_>> =
        module.functions().filter(|function| is_convergent(*function)).collect();
    for function in module.functions() {
        for (call, callee) in
            function.instructions().filter_map(|call| Some((call, call.callee()?)))
        {
            call.set_kernel(false);
            if callee.assembly_text().is_some_and(|text| synchronizes(&text)) {
                module.add_attribute(call, "convergent");
                convergent.insert(function);
            } else if !callee.is_intrinsic() || convergent.contains(&callee) {
                callers.push((function, call, callee));
            }
        }
    }
    let is_indirect =
        |callee: Value<'_>| !matches!(callee.kind(), ValueKind::Function | ValueKind::Assembly);
    loop {
        let (before, any_pointer) =
            (callers.len(), convergent.iter().any(|function| function.is_address_taken()));
        callers.retain(|&(function, call, callee)| {
            let reaches = convergent.contains(&callee) || (any_pointer && is_indirect(callee));
            if reaches {
                convergent.insert(function);
                if is_indirect(callee) {
                    module.add_attribute(call, "convergent");
                }
            }
            !reaches
        });
        if callers.len() == before {
            break;
        }
    }
    convergent.into_iter().for_each(|function| module.add_attribute(function, "convergent"));
}

fn is_convergent(function: Value<'_>) -> bool {
    // Numba's warp intrinsics are unknown to LLVM, and so have no attributes.
    function.has_attribute("convergent")
        || (function.is_declaration()
            && !function.is_intrinsic()
            && function.name().starts_with("llvm.nvvm."))
}

fn synchronizes(assembly: &str) -> bool {
    ["bar.", "barrier.", ".sync", ".aligned", "shfl", "vote", "activemask", "match."]
        .iter()
        .any(|part| assembly.contains(part))
}
