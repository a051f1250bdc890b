//! Each kind of native input and output of `warplink link`.

use object::{Object, ObjectSymbol};
use warplink_testkit::{Tool, clang, need};

use crate::objects::set;
use crate::support::{Ran, Sandbox, WARPLINK, run};

const CLANG_SOURCE: &str = "struct dim3 { unsigned x, y, z; };
extern \"C\" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern \"C\" int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
__attribute__((device)) int quadruple(int);
__attribute__((global)) void from_clang(int *p) { *p = quadruple(*p); }";

fn run_clang(sandbox: &Sandbox, line: &str) -> Ran {
    let mut command = sandbox.enter(std::process::Command::new(clang()));
    command.arg("-Bbin").env("LD_LIBRARY_PATH", Tool::Clang.home().join("lib"));
    run(command
        .arg(format!("--cuda-path={}", Tool::Cuda13.home().display()))
        .args(line.split_whitespace()))
}

#[test]
fn every_kind_of_input_joins_one_link_in_any_order() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let caller = |name: &str, callee: &str| {
        format!(".extern .func {callee}(); .visible .func {name}() {{ call {callee}; ret; }}")
    };
    sandbox.cubin("k", "", ".extern .func a(); .visible .entry k() { call a; ret; }");
    sandbox.cubin("a", "", &caller("a", "b")).cubin("b", "", &caller("b", "c"));
    sandbox.cuda_tool("fatbinary", "--create=b.fatbin --image3=kind=elf,sm=90,file=b.cubin").ok();
    sandbox.compile(
        "c",
        "",
        "extern \"C\" __device__ void d(); extern \"C\" __device__ void c() { d(); }",
    );
    sandbox.write("d.ll", "define void @d() {\n  ret void\n}\n");
    sandbox
        .run("link k.ptx a.cubin b.fatbin c.o d.ll -o one.cubin --why-live d")
        .ok()
        .says("kernel `k`")
        .says("-> `c`");
    sandbox.run("link d.ll c.o b.fatbin a.cubin k.ptx -o two.cubin --no-cache").ok();
    assert!(sandbox.bytes("one.cubin") == sandbox.bytes("two.cubin"));
    sandbox
        .run("link k.ptx a.cubin b.fatbin c.o -o out.cubin")
        .fails("undefined-symbol")
        .says("kernel `k` -> `a` -> `b` -> `c` -> `d`");
    sandbox
        .run("link k.ptx a.cubin b.ptx c.o d.ll -o out.ptx")
        .fails("wrong-arch")
        .says("no code for compute_90");

    sandbox.run("link k.ptx a.cubin --relocatable -o half.cubin").ok();
    sandbox.run("link half.cubin b.ptx c.o d.ll --backend nvvm -o out.cubin").ok();
    assert_eq!(sandbox.kernels("out.cubin"), set(["k"]));
}

#[test]
fn ptx_is_joined_with_no_toolkit_and_private_names_stay_apart() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let module = |kernel: &str| {
        format!(
            ".global .u32 count; .weak .func same() {{ ret; }} .visible .func dead_{kernel}() {{ ret; }}
             .visible .entry {kernel}() {{ .reg .u32 r; call same; atom.global.add.u32 r, [count], 1; ret; }}"
        )
    };
    sandbox.cubin("a", "", &module("a")).cubin("b", "", &module("b"));
    let utf16: Vec<u8> = format!("\u{feff}{}", sandbox.text("b.ptx").replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let mut link =
        sandbox.write("b.ptx", utf16).command(["link", "a.ptx", "b.ptx", "-o", "out.ptx"]);
    run(link.env("CUDA_HOME", sandbox.path("none"))).ok();
    let text = sandbox.text("out.ptx");
    assert!(
        text.contains("[count]") && text.contains("[count$1]") && !text.contains("dead_"),
        "{text}"
    );
    sandbox.assemble("out.ptx", "");

    for (name, alignment) in [("a", 4), ("b", 32)] {
        let kernel = format!(".visible .entry {name}() {{ st.shared.u32 [dynamic], 1; ret; }}");
        sandbox.cubin(
            name,
            "",
            &format!(".extern .shared .align {alignment} .b8 dynamic[]; {kernel}"),
        );
    }
    sandbox.run("link a.ptx b.ptx -o out.ptx").ok();
    assert!(sandbox.text("out.ptx").contains(".align 32 .b8 dynamic[]"));

    sandbox.features().run("link callers.o callees.o --arch 8.0+PTX -o out.fatbin").ok();
    sandbox.run("link callers.o callees.o --arch sm_90 -o out.ptx").ok();
    sandbox.assemble("out.ptx", "");
    assert_eq!(sandbox.kernels("out.ptx.cubin").len(), 5);
}

#[test]
fn lto_ir_is_linked_and_says_what_was_not_checked() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let text = "extern \"C\" __device__ int f(int); __global__ void k(int *p) { *p = f(*p); }";
    sandbox.compile("k", "-gencode arch=compute_90,code=lto_90", text);
    sandbox.write("f.ll", "define i32 @f(i32 %x) {\n  ret i32 %x\n}\n");
    sandbox.run("link f.ll --backend nvvm --relocatable --arch sm_90 -o f.ltoir").ok();
    for callee in ["f.ll", "f.ltoir"] {
        sandbox
            .run(&format!("link k.o {callee} -o out.cubin"))
            .ok()
            .says("warning[unchecked-lto-ir]")
            .says("not checked");
        assert_eq!(sandbox.kernels("out.cubin"), set(["k(int*)"]));
    }
    sandbox.run("link k.o -o out.cubin").fails("undefined-symbol").says("`f`").says("k.o");
}

#[test]
fn clangs_objects_link_and_clang_runs_warplink_as_nvlink() {
    let home = need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    let tools = need!(ClangTools).join("bin");
    sandbox.features().write("c.cu", CLANG_SOURCE).write("bin/empty", "");
    std::os::unix::fs::symlink(
        tools.join("llvm-offload-binary-22"),
        sandbox.path("bin/llvm-offload-binary"),
    )
    .unwrap();
    let compile = "-x cuda --offload-arch=sm_90 -fgpu-rdc -nocudainc -nocudalib -w -c c.cu";
    for flags in
        ["--offload-new-driver", "--offload-new-driver -foffload-lto", "--no-offload-new-driver"]
    {
        run_clang(&sandbox, &format!("{compile} {flags}")).ok();
        sandbox.run("link c.o callees.o --arch sm_90 -o out.cubin").ok();
        assert!(sandbox.kernels("out.cubin").contains("from_clang(int*)"), "{flags}");
    }
    sandbox.run("dlink -arch=sm_90 c.o callees.o -o link.o").ok();
    sandbox.write("main.c", "int main(void) { return 0; }").host("cc -c main.c").ok();
    sandbox.host("c++ -no-pie main.o c.o callees.o link.o -lcudart_static -o program").ok();
    sandbox.host("./program").ok();

    sandbox.write("toolkit/bin/empty", "").write(
        "k.c",
        "void absent(void); __attribute__((nvptx_kernel)) void k(void) { absent(); }",
    );
    std::os::unix::fs::symlink(home.join("bin/ptxas"), sandbox.path("toolkit/bin/ptxas")).unwrap();
    std::os::unix::fs::symlink(WARPLINK, sandbox.path("toolkit/bin/nvlink")).unwrap();
    let wrapper = tools.join("clang-nvlink-wrapper");
    run_clang(&sandbox, "--target=nvptx64-nvidia-cuda -march=sm_90 -w -c k.c -o k.o").ok();
    let mut link = sandbox.enter(std::process::Command::new(wrapper));
    link.env("LD_LIBRARY_PATH", Tool::Clang.home().join("lib"));
    run(link.args("--cuda-path=toolkit -arch sm_90 k.o -o k.cubin".split(' ')))
        .says("kernel `k` -> `absent`");
}

#[test]
fn coff_objects_link_and_get_a_coff_registration() {
    need!(Cuda13);
    need!(Clang);
    let sandbox = Sandbox::new();
    sandbox.cubin("k", "", ".visible .entry k() { ret; }");
    sandbox.cuda_tool("fatbinary", "--create=k.fatbin --image3=kind=elf,sm=90,file=k.cubin").ok();
    let source = "__attribute__((section(\"__nv_relfatbin\"), aligned(8))) const unsigned char data[] = {\n#embed \"k.fatbin\"\n};
        const void *__fatbinwrap_id[2] = {0, data}; void __cudaRegisterLinkedBinary_id(void *);
        void __cudaRegisterFatBinary() {} void __cudaRegisterFatBinaryEnd() {} void __cudaUnregisterFatBinary() {}
        int atexit(void (*f)(void)) { return 0; } void start(void) { __cudaRegisterLinkedBinary_id(0); }";
    sandbox.write("k.c", source);
    for (target, link) in [
        ("x86_64-pc-windows-msvc", "-flavor link /entry:start /subsystem:console"),
        ("aarch64-linux-gnu", "-flavor gnu -shared -z defs"),
    ] {
        run_clang(&sandbox, &format!("--target={target} -w -c k.c -o k.obj")).ok();
        sandbox.run("dlink k.obj -o link.obj").ok();
        assert_eq!(sandbox.kernels("link.obj"), set(["k"]));
        let mut lld = sandbox.enter(std::process::Command::new(clang().with_file_name("lld")));
        run(lld.args(link.split(' ')).args(["k.obj", "link.obj"])).ok();
    }
}

#[test]
fn any_linked_module_can_be_embedded() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox
        .write("k.ll", crate::support::kernel("k", 0, ""))
        .run("link k.ll --arch sm_80,sm_90 -o k.fatbin")
        .ok();
    let print =
        "#include <stdio.h>\nextern const char my_module[]; extern const size_t my_module_size;
        int main(void) { return !fwrite(my_module, my_module_size, 1, fopen(\"copy\", \"w\")); }";
    sandbox.write("main.c", print);
    for line in [
        "k.ll --arch sm_80,sm_90 -o my-module.o",
        "k.fatbin --emit object --symbol my_module -o my-module.o",
    ] {
        sandbox.run(&format!("link {line}")).ok();
        sandbox.host("cc main.c my-module.o -Wl,--fatal-warnings").ok();
        sandbox.host("./a.out").ok();
        assert!(sandbox.bytes("copy") == sandbox.bytes("k.fatbin"), "{line}");
    }
    sandbox.cuda_tool("cuobjdump", "-lelf my-module.o").ok().says("sm_90");
    sandbox.run("link k.fatbin --arch sm_90 -o k.cubin").ok();
    sandbox.run("link k.cubin -o k.obj").ok();
    let bytes = sandbox.bytes("k.obj");
    let file = object::File::parse(&*bytes).unwrap();
    assert!(
        file.format() == object::BinaryFormat::Coff
            && file.symbol_by_name("k_size").unwrap().is_global()
    );
    sandbox.run("link k.cubin --symbol a;b -o k.o").fails("usage");
    sandbox
        .features()
        .run("link k.cubin callees.o -o out.cubin")
        .fails("not-relocatable")
        .says("`k.cubin`");
}
