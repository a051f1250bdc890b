//! warplink.exe and NVIDIA's nvcc.exe under wine.

use warplink_testkit::need;

use crate::studio::{Studio, windows_path};

#[test]
fn builds() {
    need!(Windows);
    let mut studio = Studio::new();
    studio.write("k.cu", "#include <h.h>\n__global__ void fill(int* p) { *p = N; }\nextern \"C\" __declspec(dllexport) void go(int* p) { fill<<<1, 1>>>(p); }\n");
    studio.write("b.cpp", "#include <h.h>\nint b() { return N; }\n");
    studio.write("R&D, é/h.h", "#define N 1\n");
    let include = windows_path(studio.path("R&D, é"));
    for _ in 0..2 {
        let ran = studio.warplink(&[
            "build",
            "k.cu",
            "b.cpp",
            "-I",
            &include,
            "--arch=90",
            "--explain",
            "-o",
            "k.dll",
        ]);
        for call in &studio.calls {
            println!("{} {}", call.program, call.line);
        }
        println!("{}", ran.ok().stdout);
    }
    panic!("{}", studio.warplink(&["inspect", "k.dll"]).stdout);
}
