//! Windows and AArch64 files, which rustc's own lld links from objects made here.

use std::path::PathBuf;
use std::process::Command;

use object::write::{Object, Relocation, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope,
};
use warplink_formats::fatbin::{self, Image, Kind};

use crate::support::{Sandbox, run};

fn lld(sandbox: &Sandbox, arguments: &str) {
    let libraries = run(Command::new("rustc").args(["--print", "target-libdir"]));
    let lld = PathBuf::from(libraries.trim()).join("../bin/rust-lld");
    run(Command::new(lld).args(arguments.split(' ')).current_dir(sandbox.root()));
}

/// An object with a kernel for sm_90 in `section`, and functions that each call at most one other.
fn object(format: BinaryFormat, section: &str, functions: &[(&str, Option<&str>)]) -> Vec<u8> {
    let machine =
        if format == BinaryFormat::Elf { Architecture::Aarch64 } else { Architecture::X86_64 };
    let mut file = Object::new(format, machine, Endianness::Little);
    let bytes = b".version 7.8\n.target sm_90\n.entry k() { ret; }\n";
    let fatbin = fatbin::write(&[Image { kind: Kind::Ptx, arch: "90".parse().unwrap(), bytes }]);
    let data = file.add_section(Vec::new(), section.into(), SectionKind::ReadOnlyData);
    file.append_section_data(data, &fatbin.unwrap(), 8);
    let text = file.section_id(object::write::StandardSection::Text);
    let symbol = |file: &mut Object<'_>, name: &str| {
        file.symbol_id(name.as_bytes()).unwrap_or_else(|| {
            file.add_symbol(Symbol {
                name: name.into(),
                value: 0,
                size: 0,
                kind: SymbolKind::Text,
                scope: SymbolScope::Dynamic,
                weak: false,
                section: SymbolSection::Undefined,
                flags: SymbolFlags::None,
            })
        })
    };
    for (name, callee) in functions {
        // AArch64's `bl` or `nop`, then `ret`. Nothing ever runs them.
        let code = [if callee.is_some() { 0x9400_0000u32 } else { 0xd503_201f }, 0xd65f_03c0];
        let own = symbol(&mut file, name);
        let offset = file.add_symbol_data(own, text, &code.map(u32::to_le_bytes).concat(), 4);
        if let Some(callee) = callee {
            let (symbol, flags) = (
                symbol(&mut file, callee),
                RelocationFlags::Elf { r_type: object::elf::R_AARCH64_CALL26 },
            );
            file.add_relocation(text, Relocation { offset, symbol, addend: 0, flags }).unwrap();
        }
    }
    file.write().unwrap()
}

#[test]
fn launchers_are_followed_on_aarch64() {
    let sandbox = Sandbox::new();
    let functions = [
        ("start", Some("__cudaRegisterFatBinary")),
        ("launches", Some("cudaLaunchKernel")),
        ("leads_to_a_launch", Some("launches")),
        ("first", Some("leads_to_a_launch")),
        ("harmless", None),
        ("second", Some("harmless")),
    ];
    sandbox.write("code.o", object(BinaryFormat::Elf, ".nv_fatbin", &functions));
    lld(&sandbox, "-flavor gnu -shared code.o -o liba.so");
    sandbox.copy("liba.so", "libb.so");
    assert_eq!(sandbox.json("warplink inspect liba.so").of("inspection")[0]["ptx"], 1);
    let outcome = sandbox.json("warplink check liba.so libb.so");
    outcome.expect(&["warning[crossing-launcher]"], &["`launches`\\n`leads_to_a_launch`\""]);
    sandbox.run("warplink isolate libb.so -o libb.so");
    sandbox.json("warplink check liba.so libb.so").expect(&[], &[]);
}

#[test]
fn windows_objects_dlls_and_their_search() {
    let sandbox = Sandbox::new();
    let dll = |path: &str, functions: &[&str], rest: &str| {
        let defined: Vec<_> = functions.iter().map(|name| (*name, None)).collect();
        let section = if path.ends_with(".pyd") { ".nv_fatbin" } else { ".rdata" };
        sandbox.write("code.obj", object(BinaryFormat::Coff, section, &defined));
        sandbox.path(path);
        let exports: String = functions.iter().map(|name| format!(" /export:{name}")).collect();
        lld(&sandbox, &format!("-flavor link /dll /noentry code.obj /out:{path}{exports}{rest}"));
    };
    dll("old/cudart64_13.dll", &["cudaMalloc"], "");
    dll("wrong/cudart64_12.dll", &["cudaMalloc"], "");
    dll("new/cudart64_13.dll", &["cudaMalloc", "cudaNewer"], "");
    dll("pkg/_C.pyd", &["PyInit__C"], " new/cudart64_13.lib /include:__imp_cudaNewer");
    sandbox.run("ar rc code.lib code.obj");
    for (file, format, role) in [
        ("code.obj", "coff", "registered"),
        ("code.lib", "archive", "registered"),
        ("pkg/_C.pyd", "pe", "registered"),
        ("old/cudart64_13.dll", "pe", "embedded"),
    ] {
        let outcome = sandbox.json(&format!("warplink inspect -k {file}"));
        let (file, image) =
            (outcome.of("inspection")[0], &outcome.of("inspection")[0]["images"][0]);
        assert!(
            file["format"] == format && image["role"] == role && image["kernels"][0]["name"] == "k",
            "{file}"
        );
    }

    let check = |rest: &str| sandbox.json(&format!("warplink check pkg/_C.pyd {rest}"));
    check("-L new").expect(&[], &[]);
    check("-L new --gpu A100").expect(&["error[no-kernel-image]"], &["_C.pyd"]);
    check("").expect(&["warning[missing-library]"], &["cudart64_13.dll"]);
    check("-L wrong").expect(&["warning[wrong-library-version]"], &["cudart64_12.dll"]);
    // The module's own folder comes first, and case does not count.
    sandbox.copy("old/cudart64_13.dll", "pkg/CUDART64_13.DLL");
    check("-L new").expect(&["error[shadowed-library]"], &["cudaNewer"]);
    sandbox
        .json("warplink isolate pkg/_C.pyd -o out")
        .expect(&["error[unsupported-input]"], &["Windows"]);
}
