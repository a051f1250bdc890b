//! The debug matrix: a chain of three modules, each with no debug info, line info or all of it.

use warplink_testkit::need;

use crate::support::{Sandbox, kernel};

const LEVELS: [&str; 3] = ["", "DebugDirectivesOnly", "FullDebug"];
const NAMES: [&str; 3] = ["top", "middle", "leaf"];

fn module(position: usize, level: &str) -> String {
    let (name, at) = (NAMES[position], if level.is_empty() { "" } else { ", !dbg !5" });
    let next = NAMES.get(position + 1);
    let call = next.map(|next| format!("call void @{next}(i32* %p){at}\n")).unwrap_or_default();
    let body = format!("{call}store volatile i32 {position}, i32* %p{at}");
    let mut text = match position {
        0 => kernel(name, 0, &body),
        _ => format!("define linkonce_odr void @{name}(i32* %p) {{\n{body}\nret void\n}}\n"),
    };
    text.extend(next.map(|next| format!("declare void @{next}(i32*)\n")));
    if level.is_empty() {
        return text;
    }
    text.replacen("%p) {", "%p) !dbg !4 {", 1)
        + &format!(
            "!llvm.dbg.cu = !{{!2}}\n!llvm.module.flags = !{{!3}}
             !1 = !DIFile(filename: \"{name}.py\", directory: \"/source\")
             !2 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, emissionKind: {level})
             !3 = !{{i32 2, !\"Debug Info Version\", i32 3}}
             !4 = distinct !DISubprogram(name: \"{name}\", linkageName: \"{name}\", scope: !1, file: !1, line: 1, \
                  type: !DISubroutineType(types: !{{}}), isDefinition: true, unit: !2)
             !5 = !DILocation(line: 7{position}, scope: !4)\n"
        )
}

#[track_caller]
fn assert_lines(ptx: &str, position: usize, expected: bool) {
    let has_line =
        ptx.lines().any(|line| line.contains(".loc") && line.contains(&format!(" 7{position} ")));
    assert_eq!(
        (has_line, ptx.contains(&format!("{}.py", NAMES[position])) && has_line),
        (expected, expected),
        "{ptx}"
    );
}

fn matrix(backend: &str) {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let common = format!("--backend {backend} --arch sm_90");
    for (position, level) in (0..9).map(|index| (index / 3, index % 3)) {
        let name = format!("{position}{level}");
        sandbox.write(&format!("{name}.ll"), module(position, LEVELS[level]));
        sandbox.run(&format!("link {name}.ll --relocatable {common} -o {name}.ptx")).ok();
        assert_lines(&sandbox.text(&format!("{name}.ptx")), position, level > 0);
        sandbox.run(&format!("link {name}.ll --relocatable {common} -o {name}.cubin")).ok();
    }
    for levels in (0..27).map(|index| [index / 9, index / 3 % 3, index % 3]) {
        let inputs = |kind: &str| {
            (0..3)
                .map(|position| format!("{position}{}.{kind} ", levels[position]))
                .collect::<String>()
        };
        sandbox
            .cuda_tool("nvlink", &format!("-arch=sm_90 {} -o separate.cubin", inputs("cubin")))
            .ok();
        for flags in ["-O0", "-O3", "--lineinfo", "--strip-debug"] {
            sandbox.run(&format!("link {} {flags} {common} -o out.ptx", inputs("ll"))).ok();
            let ptx = sandbox.text("out.ptx");
            (0..3).for_each(|position| {
                assert_lines(&ptx, position, levels[position] > 0 && flags != "--strip-debug")
            });
            assert_eq!(
                ptx.contains(", debug"),
                levels.contains(&2) && flags.starts_with("-O"),
                "{levels:?} {flags}"
            );
            sandbox.assemble("out.ptx", "");
        }
    }
}

#[test]
fn matrix_through_llvm() {
    matrix("llvm");
}

#[test]
fn matrix_through_nvvm() {
    matrix("nvvm");
}

#[test]
fn errors_give_the_source_line() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox
        .write("top.ll", module(0, "FullDebug"))
        .write("middle.ll", module(1, "DebugDirectivesOnly"));
    for backend in ["llvm", "nvvm"] {
        let ran = sandbox.run(&format!("link top.ll middle.ll --backend {backend} -o out.ptx"));
        ran.fails("undefined-symbol").says("--> middle.py:71 (in middle.ll)");
    }
}
