//! What ptxas, nvlink, compilers and host linkers print.

#![no_main]

/// The program that the logs are about. It must resolve, so no kernel reaches the undefined function.
const PTX: &str = ".version 8.0\n.target sm_75\n.address_size 64\n.extern .func absent();\n\
    .visible .const .b8 table[64];\n.visible .shared .b8 tile[64];\n\
    .visible .func f() { .reg .b8 %a; ld.shared.b8 %a, [tile]; ld.const.b8 %a, [table]; ret; }\n\
    .visible .func unreached() { call absent; ret; }\n.visible .entry k() { call f; ret; }\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let log = String::from_utf8_lossy(bytes);
    assert!(warplink_link::explain_log(PTX, &log).unwrap().to_string().contains("error"));
    assert!(warplink_build::read_tool_output(&log).to_string().contains("error"));
});
