//! Loads LLVM, with a short proof that it behaves as Warplink relies on. The proof runs once for each
//! library and build of Warplink, whatever the library's version says.

use std::collections::HashSet;

use warplink_cache::{Cache, Key};
use warplink_codegen::llvm::{Linkage, Llvm, ModuleSummary, NEWEST_KNOWN};
use warplink_diagnostic::{Diagnostic, codes, error};
use warplink_formats::ir::TextSummary;
use warplink_formats::summary::Summary;
use warplink_session::{Memo, jobs};
use warplink_target::{Arch, Version};
use warplink_toolchain::{OLDEST_LLVM, Search, find_llvm, fingerprint, install_llvm, rustcs_llvm};

use super::pipeline::pipeline;
use crate::model::{Event, LoadedLlvm, own_fingerprint};
use crate::request::OptLevel;

/// Rust's toolchains for Windows and musl, and most for macOS, come with no LLVM library.
fn llvm_help() -> String {
    let otherwise = "or set WARPLINK_LLVM to an LLVM shared library";
    match rustcs_llvm() {
        Some(major) => {
            format!("your rustc needs LLVM {major} or later: {}; {otherwise}", install_llvm(major))
        }
        None => format!("{}; {otherwise}", install_llvm(NEWEST_KNOWN)),
    }
}

/// Loads LLVM into this process, which must be a worker, and sees that it passes the self-test.
pub fn load_llvm(options: &[String], cache: Option<&Cache>) -> Result<LoadedLlvm, Diagnostic> {
    let Search { found, reason, passed_over } = find_llvm();
    let missing =
        |headline: String| Diagnostic::error(codes::MISSING_TOOL, headline).help(llvm_help());
    let Some(path) = found else {
        let problem = missing(format!("LLVM is needed, but {reason}"))
            .help("for IR in LLVM 7's dialect, `--backend nvvm` needs none");
        return Err(passed_over.into_iter().fold(problem, Diagnostic::note));
    };
    let llvm = Llvm::load(&path, options).map_err(|error| {
        if let Some(limit) = jobs::address_space_limit()
            && error.contains("failed to map")
        {
            let headline = format!(
                "LLVM does not fit in the {} MB that `ulimit -v` allows",
                limit / 1_000_000
            );
            return Diagnostic::error(codes::IO, headline).note(error).help("raise the limit");
        }
        missing(format!("cannot use `{}` as LLVM: {error}", path.display()))
            .note(format!("it was chosen because {reason}"))
            .note(format!("LLVM {OLDEST_LLVM} or later, built with the NVPTX target, is needed"))
    })?;
    let loaded = LoadedLlvm { llvm, version: llvm.release().version, path, reason };
    let key = Key::builder("self-test").part(fingerprint(&loaded.path)).part(own_fingerprint());
    Memo::new(cache).get_or(&key.finish(), || {
        for (subject, check) in CHECKS {
            let refusal = error!(UNSUPPORTED_LLVM, "LLVM {} fails Warplink's self-test at {subject}", loaded.version)
                .note(loaded.in_use())
                .help(format!("set WARPLINK_LLVM to a build of LLVM {OLDEST_LLVM} to {NEWEST_KNOWN}, or upgrade Warplink"));
            // LLVM may abort in a check, and then the parent gives this report.
            Event::Testing(Some(refusal.clone())).send();
            check(llvm).map_err(|why| refusal.note(why))?;
        }
        Event::Testing(None).send();
        Ok::<_, Diagnostic>(())
    })?;
    Ok(loaded)
}

/// What a check proves, and the check.
type Check = (&'static str, fn(Llvm) -> Result<(), String>);

const CHECKS: [Check; 6] = [
    ("reading bitcode", reads_bitcode),
    ("reporting errors", reports_errors),
    ("running each level's passes", runs_passes),
    ("flushing subnormals", flushes),
    ("compiling atomics and barriers", synchronizes),
    ("computing addresses", computes_addresses),
];

const PROGRAM: &str = r#"
$group = comdat largest
@table = hidden unnamed_addr constant [1 x ptr] [ptr getelementptr (i8, ptr @group, i64 4)]
@group = weak_odr addrspace(0) global { half, <2 x i32> } zeroinitializer, comdat
@tile = internal addrspace(3) global [4 x float] undef
declare extern_weak void @hook(ptr byval(i64))
define linkonce_odr float @leaf(float %x) {
  %r = frem float %x, %x
  ret float %r
}
define ptx_kernel void @kernel(ptr %p, i1 %c, fp128 %q) {
  br i1 %c, label %then, label %end
then:
  %r = call float @leaf(float 1.0)
  store float %r, ptr addrspace(3) @tile
  %less = fcmp olt fp128 %q, %q
  %old = cmpxchg ptr %p, ptr @table, ptr @hook acq_rel acquire
  call void asm sideeffect "exit;", ""()
  br label %end
end:
  ret void
}
"#;

fn expect(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// All that the resolver would learn of a module, in an order that no reader decides.
fn facts(summary: &dyn Summary) -> Vec<String> {
    use warplink_formats::summary::Use;
    let symbols = summary.symbols();
    let mut facts = Vec::new();
    for (index, symbol) in symbols.iter().enumerate() {
        facts.push(format!("{symbol:?} {:?}", summary.shape(index)));
        for reference in summary.references(index) {
            let used = match reference.to {
                Use::Call { symbol, signature } => format!("{}{signature}", symbols[symbol].name),
                Use::Address { symbol } => symbols[symbol].name.clone(),
                other => format!("{other:?}"),
            };
            facts.push(format!("`{}` uses {used}", symbol.name));
        }
    }
    facts.sort();
    facts
}

/// Warplink's own reader of textual IR is the witness.
fn reads_bitcode(llvm: Llvm) -> Result<(), String> {
    let (writer, reader) = (llvm.context(), llvm.context());
    let bitcode = writer.parse(PROGRAM)?.bitcode();
    let found = facts(&ModuleSummary::new(reader.lazy_module(&bitcode)?));
    let wanted = facts(&TextSummary::read(PROGRAM).map_err(|error| error.to_string())?);
    match wanted.iter().find(|fact| !found.contains(fact)) {
        Some(fact) => Err(format!("it does not show that {fact}")),
        None => expect(found == wanted, "it shows what the module does not hold"),
    }
}

fn reports_errors(llvm: Llvm) -> Result<(), String> {
    const FUNCTION: &str = "define void @f() {\n ret void\n}";
    let context = llvm.context();
    let invalid = context.parse("define void @f() {\n %x = add i8 %x, 1\n ret void\n}")?;
    expect(invalid.verify().is_err(), "it takes invalid IR for valid")?;
    let mut first = context.parse(FUNCTION)?;
    let outcome = first.link(context.parse(FUNCTION)?);
    expect(outcome.is_err_and(|log| !log.is_empty()), "it does not report a duplicate")?;
    first.functions().for_each(|function| function.relink(Linkage::Internal));
    expect(first.print().contains("define internal"), "it does not change a linkage")
}

fn runs_passes(llvm: Llvm) -> Result<(), String> {
    let (context, machine) = (llvm.context(), llvm.machine(Arch::SM_75, None, 2)?);
    for level in OptLevel::ALL {
        machine.run_passes(&mut context.empty_module(), &pipeline(level, llvm.release()))?;
    }
    machine.run_passes(&mut context.empty_module(), llvm.release().lower_atomics())
}

fn ptx(llvm: Llvm, text: &str) -> Result<String, String> {
    let machine = llvm.machine(Arch::SM_75, Some(Version::new(6, 4)), 2)?;
    let context = llvm.context();
    let module = context.parse(text)?;
    module.retarget(&machine.data_layout());
    machine.emit_ptx(module)
}

fn flushes(llvm: Llvm) -> Result<(), String> {
    let attribute = llvm.release().flush_attribute();
    let text = format!(
        "define float @f(float %x, float %y) {attribute} {{\n %r = fadd float %x, %y\n ret float %r\n}}"
    );
    expect(ptx(llvm, &text)?.contains(".ftz.f32"), "the attribute has no effect")
}

fn synchronizes(llvm: Llvm) -> Result<(), String> {
    let ordered = if llvm.release().orders_compare_exchange() { "acquire" } else { "monotonic" };
    let fence = if llvm.release().has_fences() { "fence seq_cst" } else { "" };
    let ptx = ptx(
        llvm,
        &format!(
            "declare void @llvm.nvvm.barrier0()
            define ptx_kernel void @k(ptr %p, float %x) {{
              %sum = atomicrmw fadd ptr %p, float %x syncscope(\"device\") monotonic
              %old = cmpxchg ptr %p, i64 0, i64 1 {ordered} monotonic
              {fence}
              call void @llvm.nvvm.barrier0()
              ret void
            }}"
        ),
    )?;
    expect(ptx.contains(".entry k") && ptx.contains(".version 6.4"), "the header is wrong")?;
    expect(ptx.contains(".add.f32"), "a float is not added in one instruction")?;
    expect(ordered != "acquire" || ptx.contains("atom.acquire"), "an ordering is lost")?;
    expect(fence.is_empty() || ptx.contains("fence.sc.sys"), "a fence is lost")?;
    expect(ptx.contains("bar.sync") || ptx.contains("barrier.sync"), "a barrier is lost")
}

/// The two stores are 24 or 40 bytes apart, so they cannot go through one register.
fn computes_addresses(llvm: Llvm) -> Result<(), String> {
    let ptx = ptx(
        llvm,
        "define ptx_kernel void @k(ptr %p, i32 %x) {
          %c = icmp ult i32 %x, 5
          %not = xor i1 %c, true
          %i = sext i1 %not to i64
          %q = getelementptr i64, ptr %p, i64 %i
          store i64 7, ptr %q
          %j = sext i1 %c to i64
          %r = getelementptr i64, ptr %p, i64 %j
          %s = getelementptr i64, ptr %r, i64 4
          store i64 8, ptr %s
          ret void
        }",
    )?;
    let stores = ptx.lines().filter(|line| line.trim_start().starts_with("st."));
    let bases: HashSet<&str> =
        stores.filter_map(|line| line.split(['[', '+', ']']).nth(1)).collect();
    expect(bases.len() == 2, "it takes `sext(x + 1)` for `sext(x) + 1`")
}
