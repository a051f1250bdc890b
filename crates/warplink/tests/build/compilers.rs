//! nvcc, clang and NVRTC side by side.

use warplink_testkit::need;

use crate::common::{LIBRARY, assert_steps, steps_run};
use crate::support::{Sandbox, run};

const COMPILERS: [&str; 3] = ["nvcc", "clang", "nvrtc"];

macro_rules! need_all {
    () => {
        need!(Cuda13);
        need!(Clang);
        need!(Nvrtc);
    };
}

#[test]
fn each_makes_ptx_cubins_and_fatbins() {
    need_all!();
    let sandbox = Sandbox::new();
    let kernel = "extern \"C\" __global__ void fill(float* p) { *p = __fdividef(*p, VALUE); }\r\n";
    sandbox.write("k.cu", format!("\u{feff}#include \"value.h\"\r\n{kernel}"));
    sandbox.write(
        "caller.cu",
        "__device__ int one();\nextern \"C\" __global__ void call(int* p) { *p = one(); }",
    );
    sandbox.write("callee.cu", "__device__ int one() { return 1; }");
    for compiler in COMPILERS {
        let common =
            format!("--compiler {compiler} --cuda-flag=--expt-relaxed-constexpr --arch 90");
        for (value, bits) in [("3.0f", "0f40400000"), ("5.0f", "0f40A00000")] {
            sandbox.write("value.h", format!("#define VALUE {value}\n"));
            sandbox.build(&format!("k.cu {common} -o k.ptx")).ok();
            assert!(sandbox.text("k.ptx").contains(bits), "{compiler}");
        }
        sandbox.assemble("k.ptx", "");
        assert_steps(&steps_run(&mut sandbox.builder(&format!("k.cu {common} -o k.ptx"))), &[]);
        sandbox.build(&format!("k.cu {common}+PTX -o k.fatbin")).ok();
        sandbox.run("inspect k.fatbin").ok().says("1 cubin, 1 PTX");
        sandbox.build(&format!("caller.cu callee.cu {common} -o k.cubin")).ok();
        sandbox.run("inspect --kernels k.cubin").ok().says("call");
        sandbox.run("check k.cubin k.fatbin --gpu sm_90").ok();
    }
}

#[test]
#[cfg(unix)]
fn clang_takes_a_toolkit_whose_headers_are_not_beside_its_programs() {
    need_all!();
    let (sandbox, real) = (Sandbox::new(), warplink_testkit::Tool::Cuda13.home());
    let installer = ["cuda", "cuda/targets/x86_64-linux"];
    let wheels = ["nvidia/cuda_nvcc", "nvidia/cuda_runtime"];
    let link = |target: &std::path::Path, folder: &str| {
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
        let name = sandbox.path(folder).join(target.file_name().unwrap());
        std::os::unix::fs::symlink(target, name).unwrap();
    };
    for [programs, headers] in [installer, wheels] {
        ["bin", "nvvm"].iter().for_each(|part| link(&real.join(part), programs));
        ["include", "lib"].iter().for_each(|part| link(&real.join(part), headers));
    }
    link("targets/x86_64-linux/include".as_ref(), "cuda");
    sandbox.write("k.cu", format!("#include <cuda_fp16.h>\n#define VALUE 7\n{LIBRARY}"));
    for [home, _] in [installer, wheels] {
        let build = || sandbox.builder("k.cu --compiler clang --arch 90 -o k.so");
        run(build().env("CUDA_HOME", sandbox.path(home))).ok();
        assert_eq!(sandbox.call("k.so", "value"), 7);
        assert_steps(&steps_run(build().env("CUDA_HOME", sandbox.path(home))), &[]);
    }
}

#[test]
fn each_tells_device_code_of_a_specific_architecture() {
    need_all!();
    let sandbox = Sandbox::new();
    sandbox.write(
        "k.cu",
        "#if __CUDA_ARCH__ == 1000\n\
         static_assert(__CUDA_ARCH_SPECIFIC__ == 1000 && __CUDA_ARCH_FAMILY_SPECIFIC__ == 1000);\n\
         #elif defined __CUDA_ARCH_SPECIFIC__ || defined __CUDA_ARCH_FAMILY_SPECIFIC__\n\
         #error only one architecture is specific\n\
         #endif\n\
         __global__ void k() {}\n",
    );
    for (compiler, output) in [("nvcc", "k.fatbin"), ("clang", "k.o"), ("nvrtc", "k.fatbin")] {
        sandbox.build(&format!("k.cu --compiler {compiler} --arch 100a,120 -o {output}")).ok();
    }
}

#[test]
fn cudas_atomics_are_relaxed_and_an_ordering_that_is_asked_for_stays() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    let calls = "atomicAdd(i, 2); atomicAdd(f, 1.f); atomicAdd(d, 1.); atomicInc(u, 7); atomicMax(i, 4);
        atomicExch(f, 2.f); atomicOr(l, 8); atomicCAS(u, 1, 2); atomicCAS(l, 1, 2); atomicCAS(s, 1, 2);";
    let ptx = |body: &str, flags: &str| {
        let parameters =
            "int* i, unsigned* u, float* f, double* d, unsigned long long* l, unsigned short* s";
        sandbox.write("k.cu", format!("__global__ void k({parameters}) {{ {body} }}"));
        sandbox.build(&format!("k.cu --arch 90 -o k.ptx {flags}")).ok();
        sandbox.assemble("k.ptx", "");
        sandbox.text("k.ptx")
    };
    for flags in ["--compiler nvcc", "--compiler clang"] {
        let text = ptx(calls, flags);
        assert_eq!(text.matches("atom.").count(), 10, "{text}");
        assert!(!text.contains("fence") && !text.contains(".sys"), "{text}");
    }
    // With this flag clang generates the code itself.
    assert!(!ptx(calls, "--compiler clang --cuda-flag=-Xptxas=-O3").contains("fence"));
    let ordered = ptx("__atomic_fetch_add(i, 1, __ATOMIC_SEQ_CST);", "--compiler clang");
    assert!(ordered.contains("fence.sc.sys"), "{ordered}");
    assert!(ptx("atomicAdd_system(i, 1);", "--compiler clang").contains("atom.sys"));
}

#[test]
fn unsigned_atomics_with_a_scope_compare_without_a_sign() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    let source = "__global__ void k(unsigned* u, unsigned long long* l) {
        atomicMax_block(u, 1); atomicMin_block(u + 1, 2); atomicMax_system(u + 2, 3); atomicMin_system(u + 3, 4);
        atomicMax_block(l, 1); atomicMin_block(l + 1, 2); atomicMax_system(l + 2, 3); atomicMin_system(l + 3, 4);
    }";
    sandbox.write("k.cu", source);
    for flags in ["nvcc", "clang", "clang --cuda-flag=-Xptxas=-O3"] {
        sandbox.build(&format!("k.cu --arch 90 -o k.ptx --compiler {flags}")).ok();
        let text = sandbox.text("k.ptx");
        for operation in ["max.u32", "min.u32", "max.u64", "min.u64"] {
            assert_eq!(text.matches(operation).count(), 2, "{flags}: {text}");
        }
        assert_eq!([".cta", ".sys"].map(|scope| text.matches(scope).count()), [4, 4], "{text}");
    }
}

#[test]
fn flags_that_spell_nvccs_defaults_change_nothing_for_clang() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k(float* p) { p[0] = p[0] / p[1] * p[2] + p[3]; }");
    let defaults = "--cuda-flag=--ftz=false --cuda-flag=--prec-div=true --cuda-flag=--fmad=true";
    sandbox.build(&format!("k.cu --arch 90 -o k.ptx --compiler clang {defaults}")).ok();
    let text = sandbox.text("k.ptx");
    assert!(text.contains("div.rn.f32") && text.contains("fma.rn.f32"), "{text}");
}

#[test]
fn every_step_of_a_first_build_is_explained_as_new() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        sandbox
            .write(&format!("{name}.cu"), format!("__global__ void {name}(int* p) {{ *p = 1; }}"));
    }
    let log =
        sandbox.build("a.cu b.cu --arch 90 -o both.so --compiler clang -j1 --explain").ok().stdout;
    assert!(
        log.contains("pack b.cu: it has not been built before") && !log.contains("changed"),
        "{log}"
    );
}

#[test]
fn errors_point_at_the_users_line_and_leave_the_output_whole() {
    need_all!();
    let sandbox = Sandbox::new();
    sandbox.write("it's.cu", "#include <fine.h>\n\n__global__ void k(int* p) { *p = nowhere; }\n");
    sandbox
        .write("inc/fine.h", "template <class T> __device__ int get(T t) { return t.member; }\n");
    sandbox.write("deep.cu", "#include <fine.h>\n\n__global__ void k(int* p) { *p = get(1); }\n");
    sandbox.write("k.ptx", "old");
    for compiler in COMPILERS {
        let places = |source: &str| {
            let line =
                format!("{source} -I inc --compiler {compiler} -o k.ptx --message-format json");
            let records = sandbox.build(&line).records();
            assert_eq!(
                (records.len(), &records[0]["code"]),
                (1, &"compile-failed".into()),
                "{records:?}"
            );
            let place = |place: &serde_json::Value| {
                let file = place["file"].as_str().unwrap().rsplit('/').next().unwrap();
                format!("{file}:{}", place["source"]["line"])
            };
            records[0]["places"].as_array().unwrap().iter().map(place).collect::<Vec<_>>()
        };
        assert_eq!(places("it's.cu"), ["it's.cu:3"], "{compiler}");
        assert_eq!(places("deep.cu"), ["fine.h:1", "deep.cu:3"], "{compiler}");
    }
    assert_eq!(sandbox.text("k.ptx"), "old");
}

#[test]
fn clang_precompiles_the_first_headers_once() {
    need_all!();
    let sandbox = Sandbox::new();
    // With no guard, so that reading it twice would be an error.
    sandbox.write("inc/base.h", "static const int base = 10;\n");
    let edit = |value: i32| {
        let comments = "// a comment\n".repeat(value as usize);
        sandbox.write(
            "k.cu",
            format!("{comments}#include <base.h>\n#define VALUE (base + {value})\n{LIBRARY}"),
        );
    };
    let steps =
        || steps_run(&mut sandbox.builder("k.cu -I inc --compiler clang --arch 90 -o k.so"));
    edit(1);
    assert_eq!(steps().iter().filter(|step| step.starts_with("precompile")).count(), 2);
    edit(2);
    sandbox.write("inc/base.h", "static const int base = 10;\n");
    assert_steps(
        &steps(),
        &[
            "compile k.cu for sm_90",
            "generate",
            "pack",
            "compile k.cu for the host",
            "embed",
            "link",
        ],
    );
    assert_eq!(sandbox.call("k.so", "value"), 12);

    sandbox.write("inc/base.h", "#include <absent.h>\n");
    let ran =
        sandbox.build("k.cu -I inc --compiler clang --arch 90 -o k.so").fails("compile-failed");
    ran.says("base.h:1").says("k.cu:3");
}

#[test]
fn a_warning_is_shown_on_a_cache_hit_too() {
    need_all!();
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "\n__global__ void k() { int unused; }\n");
    for _ in 0..2 {
        sandbox
            .build("k.cu --compiler nvrtc -o k.ptx")
            .ok()
            .says("warning[compiler-warning]")
            .says("k.cu:2");
    }
}

#[test]
fn lines_may_end_in_cr_alone() {
    need_all!();
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "// a comment\r__global__ void k() {}\r");
    sandbox.build("k.cu --compiler nvrtc -o k.ptx").ok();
    assert!(sandbox.text("k.ptx").contains(".entry"));
    sandbox.write("outer.cu", "#include \"k.cu\"\n");
    let ran = sandbox.build("outer.cu --compiler nvrtc -o k.ptx").fails("compile-failed");
    ran.says("k.cu`").says("CR alone");
}

#[test]
fn nvrtc_does_not_cache_what_it_cannot_track() {
    need_all!();
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "#include HEADER\n__global__ void k(int* p) { *p = VALUE; }\n");
    for value in ["1234", "5678"] {
        sandbox.write("value.h", format!("#define VALUE {value}\n"));
        run(sandbox.builder("k.cu -I . --compiler nvrtc -o k.ptx").arg("-DHEADER=\"value.h\""))
            .ok();
        assert!(sandbox.text("k.ptx").contains(value));
    }
}
