//! Link-time optimization of device code.

use warplink_testkit::need;

use crate::objects::set;
use crate::support::{Sandbox, run};

const CALLER: &str = "__device__ int twice(int);
__global__ void first(int *p) { *p = twice(*p); }
template <int N> __global__ void second(int *p) { *p = twice(N); }
void launch() { first<<<1, 1>>>(0); second<3><<<1, 1>>>(0); }";
const CALLEE: &str = "__device__ int twice(int n) { return 2 * n; }";

#[test]
fn kernels_survive_and_a_lost_one_is_an_error() {
    let home = need!(Cuda13);
    for flags in ["-dlto -arch=sm_90", "-gencode arch=compute_90,code=lto_90"] {
        let sandbox = Sandbox::new();
        sandbox.compile("caller", flags, CALLER).compile("callee", flags, CALLEE);
        sandbox.host("ar rcs libcallee.a callee.o").ok();
        let line = "dlink -dlto -arch=sm_90 caller.o -L. -lcallee -o link.o";
        sandbox.run(line).ok();
        assert_eq!(sandbox.kernels("link.o"), set(["first(int*)", "void second<3>(int*)"]));

        // This nvlink drops a kernel without a word.
        let script = format!(
            "#!/bin/sh\nexec '{}/bin/nvlink' --kernels-used=second \"$@\"\n",
            home.display()
        );
        sandbox.write("lossy", script).host("chmod +x lossy").ok();
        run(sandbox.command(line.split(' ')).env("WARPLINK_NVLINK", sandbox.path("lossy")))
            .fails("verify-failed")
            .says("the kernel `first(int*)` is missing");
    }
}
