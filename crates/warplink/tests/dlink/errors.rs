//! What nvlink passes over in silence, or reports with no caller and no numbers.

use warplink_testkit::need;

use crate::support::Sandbox;

const CALLER: &str = "__device__ float scale(float);
__device__ __noinline__ float weight(int i) { return scale(i); }
__global__ void blur(float *p) { *p = weight(*p); }
void launch() { blur<<<1, 1>>>(0); }";
const SCALE: &str = "__device__ float scale(float x) { return 2 * x; }";

#[test]
fn an_undefined_function_has_its_chain_line_and_cause() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.compile("blur", "-lineinfo", CALLER).compile(
        "math",
        "",
        "__device__ double scale(double x) { return x; }",
    );
    sandbox.host("ar rcs libfilters.a blur.o").ok();
    sandbox.write("link.o", "old");
    sandbox
        .run("dlink -arch=sm_90 math.o libfilters.a -o link.o")
        .fails("undefined-symbol")
        .says("blur.cu:2 (in libfilters.a, member blur.o)")
        .says("kernel `blur(float*)` -> `weight(int)` -> `scale(float)`")
        .says("`math.o` defines `scale(double)`");
    assert_eq!(sandbox.text("link.o"), "old");

    sandbox
        .compile("new", "-gencode arch=compute_100,code=sm_100", SCALE)
        .host("ar rcs libnew.a new.o")
        .ok();
    sandbox
        .run("dlink -arch=sm_90 blur.o libnew.a -o link.o")
        .fails("wrong-arch")
        .says(
            "`scale(float)` is defined only in `new.o` in `libnew.a`, which has no code for sm_90",
        )
        .says("has sm_100");
    sandbox.cuda_tool("nvcc", "-c -arch=sm_90 new.cu -o whole.o").ok();
    sandbox.run("dlink -arch=sm_90 blur.o whole.o -o link.o").says("whole.o").says("with `-dc`");

    sandbox
        .compile("one", "", SCALE)
        .compile("two", "", &format!("int other; {SCALE}"))
        .host("ar rcs libtwo.a two.o")
        .ok();
    sandbox
        .run("dlink blur.o one.o libtwo.a -o link.o")
        .fails("duplicate-symbol")
        .says("one.o")
        .says("member two.o");
}

#[test]
fn dead_code_may_use_what_nothing_defines() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let text = "__device__ void absent(); __device__ void dead() { absent(); } __global__ void k() {} void f() { k<<<1, 1>>>(); }";
    sandbox.compile("a", "-G", text).run("dlink a.o -o link.o").ok();
    sandbox
        .run("dlink -G a.o -o link.o")
        .fails("undefined-symbol")
        .says("`absent()`")
        .says("a.o")
        .says("`-G` keeps");
}

#[test]
fn kernels_for_another_architecture_are_not_lost_in_silence() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let text = "__global__ void hopper() {} void launch() { hopper<<<1, 1>>>(); }";
    sandbox
        .features()
        .compile("only", "-gencode arch=compute_90,code=sm_90", text)
        .host("ar rcs libonly.a only.o")
        .ok();
    sandbox.write("user.cpp", "void launch(); void f() { launch(); }").host("c++ -c user.cpp").ok();
    sandbox
        .run("dlink -arch=sm_80 callees.o user.o libonly.a")
        .fails("wrong-arch")
        .says("would be lost: `hopper()`");
    // It serves one architecture of the link, which may be all that it is for.
    let both = "dlink -arch=compute_80 -code=sm_80,sm_90 callees.o only.o";
    sandbox.run(both).ok().says("warning[wrong-arch]: `only.o` has no code for sm_80");
    sandbox.run(&format!("{both} -Werror all-warnings")).fails("wrong-arch");
    assert_eq!(sandbox.run(&format!("{both} -w")).ok().stderr, "");
}

#[test]
fn declarations_must_agree_with_definitions() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.compile(
        "data",
        "",
        "__device__ float table[8]; extern \"C\" __device__ int f(int x) { return x; }",
    );
    for (declaration, code, words) in [
        ("extern __device__ float table[16];", "variable-mismatch", "used as 64 bytes"),
        ("extern __constant__ float table[8];", "variable-mismatch", "constant memory"),
        (
            "extern __device__ __align__(16) float table[8];",
            "variable-mismatch",
            "aligned to 16 bytes",
        ),
        (
            "extern \"C\" __device__ int f(long);\n#define table (float[]){(float)f(1)}",
            "signature-mismatch",
            "(i64) -> i32",
        ),
    ] {
        sandbox.compile(
            "user",
            "",
            &format!("{declaration}\n__global__ void k(float *p) {{ *p = table[0]; }}"),
        );
        sandbox
            .run("link user.o data.o -o out.cubin")
            .fails(code)
            .says(words)
            .says("kernel `k(float*)`");
    }
}

#[test]
fn limits_come_with_their_numbers_and_causes() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let hungry = "__device__ float hungry(volatile float *p) { float v[60], s = 0;
        for (int i = 0; i < 60; i++) v[i] = p[i];
        for (int i = 0; i < 60; i++) p[i] = v[59 - i];
        return s; }
        __device__ int spare(int i) { __shared__ volatile int buffer[8000]; return buffer[i]++; }";
    let bounded = "__device__ float hungry(volatile float *);
        __device__ __noinline__ void between(float *p) { *p = hungry(p); }
        __global__ __launch_bounds__(1024, 2) void bounded(float *p) { between(p); }";
    sandbox.compile("hungry", "", hungry).compile("bounded", "", bounded);
    sandbox
        .run("link hungry.o bounded.o -o out.cubin")
        .fails("register-limit")
        .says("but kernel `bounded(float*)` may have only 32")
        .says("kernel `bounded(float*)` -> `between(float*)` -> `hungry(float volatile*)`");
    let tiles = "__device__ int spare(int); __global__ void tiled(int *p) { __shared__ volatile int tile[6000]; tile[*p] = spare(*p); }";
    sandbox
        .compile("tiles", "", tiles)
        .run("link hungry.o tiles.o -o out.cubin")
        .fails("memory-overflow")
        .says("kernel `tiled(int*)` has 56000 bytes")
        .says("hungry.o: 32000 bytes: `spare(int)::buffer`")
        .says("tiles.o: 24000 bytes: `tiled(int*)::tile`");

    sandbox.cubin("big", "", ".visible .const .b8 big[40000];").cubin(
        "small",
        "",
        ".visible .const .b8 small[30000];",
    );
    for kind in ["cubin", "ptx"] {
        sandbox
            .run(&format!("link small.{kind} big.{kind} -o out.cubin"))
            .fails("memory-overflow")
            .says("70000 bytes of constant memory, and the limit is 65536")
            .says(&format!("big.{kind}: 40000 bytes: `big`"));
    }
    let table = "@table = addrspace(4) global [70000 x i8] zeroinitializer\n";
    sandbox
        .write("table.ll", table)
        .run("link table.ll -o out.cubin")
        .fails("memory-overflow")
        .says("table.ll: 70000 bytes: `table`");
}

#[test]
fn weak_definitions_that_differ_get_a_warning() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    let text = "__device__ int outside(int);
        #if HERE
        __device__ int outside(int x) { return x + 1; }
        #endif
        inline __device__ __noinline__ int same(int x) { return outside(x); }
        inline __device__ __noinline__ int tuned(int x) { return x * (3 + HERE); }
        __global__ void KERNEL(int *p) { *p = same(*p) + tuned(*p); }";
    sandbox.compile("a", "-DHERE=0 -DKERNEL=a", text).compile("b", "-DHERE=1 -DKERNEL=b", text);
    for output in ["out.cubin", "out.ptx"] {
        let ran = sandbox
            .run(&format!("link a.o b.o -o {output}"))
            .ok()
            .says("warning[weak-mismatch]: `tuned(int)`");
        assert!(!ran.stderr.contains("same(int)"), "{}", ran.stderr);
    }
}

#[test]
fn a_cut_input_is_named() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox
        .features()
        .cubin("k", "", ".visible .entry k() { ret; }")
        .host("ar rcs lib.a callees.o")
        .ok();
    sandbox.cuda_tool("fatbinary", "--create=k.fatbin --image3=kind=elf,sm=90,file=k.cubin").ok();
    for name in ["callees.o", "k.cubin", "k.fatbin", "lib.a"] {
        let bytes = sandbox.bytes(name);
        for end in [3, 10, 40, 100, bytes.len() / 2, bytes.len() - 9] {
            sandbox.write("cut", &bytes[..end]);
            let ran = sandbox.run("nvlink -arch=sm_90 cut -o out.cubin").says("`cut`");
            assert_eq!(ran.status, Some(1), "{name} cut at {end}: {}", ran.stderr);
        }
    }
    assert!(!sandbox.path("out.cubin").exists());
}

#[test]
fn a_missing_library_and_an_old_linker_are_errors() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox
        .features()
        .run("dlink callees.o -lm -lpthread -ldl -lstdc++ -lcudart -lcudart_static")
        .ok();
    sandbox
        .run("dlink callees.o -L. -lfilters")
        .fails("missing-link-library")
        .says("`-lfilters`")
        .says("looked in `.`");
    sandbox.run("dlink callees.o -L. -lfilters --allow-missing-libraries").ok();

    let old = need!(Nvcc12);
    let ran = crate::support::run(
        sandbox.command(["dlink", "-arch=sm_90", "callees.o"]).env("CUDA_HOME", old),
    );
    ran.fails("newer-toolkit")
        .says("`callees.o` is from CUDA 13.0, newer than the linker's CUDA 12.1");
}
