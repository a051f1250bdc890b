//! Version scripts export what GNU ld would export with them.

use std::process::Command;

use crate::support::{Sandbox, kernel, run};

const NAMES: [&str; 5] = ["api_get", "api_set", "api_private", "other", "_ZN3lib4callEi"];

#[test]
fn comments_and_patterns_mean_what_they_mean_to_ld() {
    let sandbox = Sandbox::new();
    let ir: String =
        NAMES.map(|name| format!("define void @{name}() {{\n  ret void\n}}\n")).concat();
    sandbox.write("k.ll", kernel("k", 0, "") + &ir);
    sandbox.write("k.c", NAMES.map(|name| format!("void {name}(void) {{}}\n")).concat());
    for script in [
        "{ global: /* a; b */ api_get; # other;\n api_set; local: *; };",
        "{ global: api_*; local: api_private; *; };",
        "V1 { global: api_[gs]et; local: *; };\nV2 { global: othe?; } V1;",
        "{ global: extern \"C++\" { lib::*; }; \"other\"; local: *; };",
        "{\r\n global:\r\n  other;\r\n local: *;\r\n};\r\n",
    ] {
        sandbox.write("script", script);
        let mut cc = sandbox.enter(Command::new("cc"));
        run(cc.args(["-shared", "-fPIC", "k.c", "-Wl,--version-script=script", "-o", "k.so"])).ok();
        let host = run(sandbox.enter(Command::new("nm")).args(["-D", "k.so"])).ok().stdout;
        sandbox.run("k.ll -shared --version-script=script -o k.ptx").ok();
        let ptx = sandbox.text("k.ptx");
        for name in NAMES {
            assert_eq!(ptx.contains(name), host.contains(name), "{name} with {script}");
        }
    }
    sandbox.write("script", "{ global: /* api_get; };");
    sandbox
        .run("k.ll -shared --version-script=script -o k.ptx")
        .fails("damaged-input")
        .says("never closed");
}
