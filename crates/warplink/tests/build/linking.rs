//! What the links of a build allow, and how they explain what they do not.

use std::process::Command;

use warplink_formats::cubin::Cubin;
use warplink_formats::host::Host;
use warplink_testkit::need;

use crate::common::{assert_steps, path_with_lld, steps_run};
use crate::support::{Sandbox, run};

#[test]
fn a_module_of_pythons_may_leave_the_interpreters_symbols_undefined_and_no_others() {
    need!(Clang);
    let sandbox = Sandbox::new();
    // The fields of a `PyModuleDef` up to its name, as the stable ABI fixes them.
    let module = "extern char _Py_NoneStruct; void *PyModule_Create2(void *, int); int PyModule_AddIntConstant(void *, char *, long);\n\
        static struct { long count; void *base[4]; const char *name; void *rest[7]; } definition = {1, {0}, \"ops\"};\n\
        void *none(void) { return &_Py_NoneStruct; }\n\
        void *ENTRY(void) { void *module = PyModule_Create2(&definition, 3); PyModule_AddIntConstant(module, \"value\", VALUE); return module; }";
    sandbox.write("ops.c", format!("int absent(void);\n{module}"));
    for (value, linker) in ["bfd", "gold", "lld"].into_iter().enumerate() {
        let build = |flags: &str| {
            let line = format!("ops.c {flags} --link-flag=-fuse-ld={linker} -o ops.so");
            run(sandbox.builder(&line).env("PATH", path_with_lld()))
        };
        build(&format!("-DENTRY=PyInit_ops -DVALUE={value}")).ok();
        let mut python = sandbox.enter(Command::new("python3"));
        let imported = run(python.args(["-c", "import ops; print(ops.value)"])).ok();
        assert_eq!(imported.stdout, format!("{value}\n"));

        let ran = build("-DENTRY=PyInit_ops -DVALUE=absent()").fails("host-link-failed");
        assert!(
            ran.stderr.contains("absent") && !ran.stderr.contains("PyModule"),
            "{}",
            ran.stderr
        );
        build("-DENTRY=other -DVALUE=7").fails("host-link-failed").says("PyModule_Create2");
    }
}

#[test]
fn errors_name_cudas_libraries_and_no_temporary_file() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write("ops.cu", "extern \"C\" { int cublasCreate_v2(); int cuInit(); } int f() { return cublasCreate_v2() + cuInit(); }");
    sandbox.write("bad.cu", "__global__ void k() { asm(\"nonsense;\"); }");
    let link = sandbox
        .build("ops.cu --arch 90 -o a.so")
        .fails("host-link-failed")
        .says("add `-lcublas`")
        .says("add `-lcuda`");
    let compile =
        sandbox.build("bad.cu --arch 90 -o a.cubin").fails("compile-failed").says("the PTX of");
    for log in [link.stderr, compile.stderr] {
        assert!(!log.contains("tmpxft") && !log.contains("warplink-build-"), "{log}");
    }
}

#[test]
fn an_undefined_function_of_nvidias_names_its_library() {
    let sandbox = Sandbox::new();
    let libraries = [
        ("nvvmVersion", "nvvm"),
        ("nvshmem_ptr", "nvshmem_host"),
        ("nppiSet_8u_C1R_Ctx", "nppidei"),
    ];
    for (function, library) in libraries {
        sandbox.write("a.c", format!("int {function}(); int f() {{ return {function}(); }}"));
        sandbox.build("a.c -o a.so").fails("host-link-failed").says(&format!("`-l{library}`"));
    }
}

#[test]
fn a_no_break_space_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "\nint\u{a0}value;\n");
    sandbox.build("a.c -o a.so").fails("compile-failed").says("line 2 holds a no-break space");
    run(sandbox.builder("-o a.so").arg("a.c\u{a0}-g")).fails("io").says("a no-break space");
}

#[test]
fn link_time_optimization_inlines_across_sources() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cu",
        "__device__ int twice(int); extern \"C\" __global__ void k(int *p) { *p = twice(*p); }\n\
        extern \"C\" int value() { k<<<1, 1>>>(0); return 5; }",
    );
    sandbox.write("b.cu", "__device__ int twice(int n) { return 2 * n; }");
    let assert_inlined = |cubin: &[u8]| {
        assert_eq!(Cubin::parse(cubin).unwrap().kernel_names().unwrap(), ["k"]);
        assert!(!cubin.windows(5).any(|bytes| bytes == b"twice"));
    };
    let builder = |output: &str| {
        sandbox.builder(&format!("a.cu b.cu --rdc --cuda-flag=-dlto --arch 90 -o {output}"))
    };
    assert_eq!(run(&mut builder("a.so")).ok().stderr, "");
    assert_steps(&steps_run(&mut builder("a.so")), &[]);
    assert_eq!(sandbox.call("a.so", "value"), 5);
    let library = sandbox.bytes("a.so");
    assert_inlined(
        &Host::parse(&library).unwrap().finished_fatbins().unwrap()[0].entries[0]
            .contents()
            .unwrap(),
    );
    run(&mut builder("a.cubin")).ok();
    assert_inlined(&sandbox.bytes("a.cubin"));
    for output in ["a.ptx", "a.fatbin --arch 80+PTX"] {
        run(&mut builder(output)).fails("usage").says("and no PTX");
    }
}
