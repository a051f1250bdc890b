//! The passes that LLVM optimizes a unit with.

use warplink_codegen::llvm::{Release, Tuning};

use crate::request::OptLevel;

const COMBINE: &str = "instcombine<no-verify-fixpoint>";
const TIDY: &str = "simplifycfg<switch-range-to-icmp>";

/// The function attributes that ask for small code.
pub fn size_attributes(level: OptLevel, llvm: Release) -> &'static [&'static str] {
    match level {
        _ if llvm.has_size_levels() => &[],
        OptLevel::Os => &["optsize"],
        OptLevel::Oz => &["optsize", "minsize"],
        _ => &[],
    }
}

/// Whether the pipeline lists its first passes by name. Named so, `nvvm-reflect` is not told the architecture.
pub fn is_tuned(level: OptLevel, llvm: Release) -> bool {
    level == OptLevel::O3 && llvm.tuning().is_some()
}

pub fn pipeline(level: OptLevel, llvm: Release) -> String {
    let is_for_size = matches!(level, OptLevel::Os | OptLevel::Oz);
    let own = if is_for_size && !llvm.has_size_levels() { OptLevel::O2 } else { level };
    let whole = || format!("default<{own:?}>,elim-avail-extern,globaldce");
    halves(level, llvm).map_or_else(whole, |halves| halves.join(","))
}

/// The passes that inline and simplify, and those that follow, at the levels that are for speed.
pub fn halves(level: OptLevel, llvm: Release) -> Option<[String; 2]> {
    let first = match level {
        _ if is_tuned(level, llvm) => simplification(),
        OptLevel::O2 | OptLevel::O3 => format!("thinlto-pre-link<{level:?}>"),
        _ => return None,
    };
    let loops = loops(level, llvm.tuning().unwrap_or(Tuning::OLDER));
    let around = "elim-avail-extern,globaldce,rpo-function-attrs";
    Some([first, format!("{around},function({loops}),globaldce,constmerge")])
}

/// LLVM's inlining and simplification at `-O3`, less the passes for OpenMP, coroutines and C
/// libraries, and less the last round of combining, which [`loops`] repeats. `nvvm-intr-range` runs a second
/// time, since a kernel's launch bounds limit only the thread indices that have been inlined into it.
fn simplification() -> String {
    let after_inlining = format!(
        "sroa,early-cse<memssa>,speculative-execution<only-if-divergent-target>,jump-threading,\
         correlated-propagation,{TIDY},{COMBINE},aggressive-instcombine,tailcallelim,{TIDY},reassociate,\
         constraint-elimination,loop-mssa(loop-instsimplify,loop-simplifycfg,licm<no-allowspeculation>,\
         loop-rotate,licm<allowspeculation>,simple-loop-unswitch<nontrivial;trivial>),{TIDY},{COMBINE},\
         loop(loop-idiom,indvars,extra-simple-loop-unswitch-passes,loop-deletion,loop-unroll-full),sroa,\
         vector-combine,mldst-motion,gvn,sccp,bdce,{COMBINE},jump-threading,correlated-propagation,adce,\
         memcpyopt,dse,loop-mssa(licm<allowspeculation>),\
         simplifycfg<switch-range-to-icmp;switch-to-arithmetic;hoist-common-insts;sink-common-insts>"
    );
    format!(
        "nvvm-reflect,function(nvvm-intr-range),inferattrs,\
         function<eager-inv>(lower-expect,simplifycfg,sroa,early-cse,callsite-splitting),ipsccp,\
         called-value-propagation,globalopt,function<eager-inv>(mem2reg,{COMBINE},{TIDY}),always-inline,\
         require<globals-aa>,function(nvvm-intr-range,invalidate<aa>),require<profile-summary>,\
         cgscc(devirt<4>(inline,function-attrs<skip-non-recursive-function-attrs>,argpromotion,\
         function<eager-inv;no-rerun>({after_inlining}),function-attrs,\
         function(require<should-not-run-function-passes>))),deadargelim,globalopt"
    )
}

/// The end of LLVM's own pipeline without the vectorizers, which have no use on a GPU, and without
/// the three rounds of clean-up around them.
fn loops(level: OptLevel, Tuning { last_rotation }: Tuning) -> String {
    format!(
        "float2int,lower-constant-intrinsics,loop({last_rotation},loop-deletion),\
         simplifycfg<forward-switch-cond;switch-range-to-icmp;switch-to-lookup;no-keep-loops;hoist-common-insts;sink-common-insts>,\
         loop-unroll<{level:?}>,sroa<preserve-cfg>,infer-alignment,{COMBINE},loop-mssa(licm),\
         alignment-from-assumptions,loop-sink,instsimplify,div-rem-pairs,tailcallelim,{TIDY}"
    )
}
