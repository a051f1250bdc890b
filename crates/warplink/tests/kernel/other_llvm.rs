//! A rustc that ships no LLVM library, as those for macOS and Windows do.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use warplink_testkit::need;

use crate::support::{Sandbox, kernel, run};

#[test]
fn one_that_is_new_enough_is_found_or_its_command_is_given() {
    let (llvm23, sandbox) = (need!(Llvm23), Sandbox::new());
    sandbox.write("k.ll", kernel("k", 0, "")).write("rust/lib/rustlib/host/bin/.keep", "");
    sandbox.write("brew/opt/llvm@21/lib/libLLVM.dylib", [0; 1000]);
    sandbox.write("brew/opt/llvm@21/lib/clang/21/.keep", "");
    symlink(llvm23, sandbox.path("brew/opt/llvm")).unwrap();
    let link = |major: u32| {
        sandbox.write("rust/bin/rustc", format!("#!/bin/sh\necho 'LLVM version: {major}.1.0'\n"));
        set_permissions(sandbox.path("rust/bin/rustc"), Permissions::from_mode(0o755)).unwrap();
        // This is the `PATH` that rustc gives its linker.
        let own = std::env::var_os("PATH").unwrap();
        let folders = [sandbox.path("rust/lib/rustlib/host/bin")].into_iter();
        let path = std::env::join_paths(folders.chain(std::env::split_paths(&own))).unwrap();
        let mut warplink = sandbox.command(["link", "k.ll", "-o", "k.ptx"]);
        run(warplink.env("PATH", path).env("HOMEBREW_PREFIX", sandbox.path("brew")))
    };
    link(23).ok();
    let refused = link(99).fails("missing-tool").says("brew/opt/llvm/lib/libLLVM");
    let refused = refused.says("is older than LLVM 99").says("your rustc needs LLVM 99 or later");
    refused.says("`apt install libllvm99` or `conda install -c conda-forge libllvm99`");
}
