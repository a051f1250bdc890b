//! The models of PTX, cubins and fatbins write what they have read, byte for byte.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use warplink_formats::cubin::{Cubin, File, attributes};
use warplink_formats::fatbin::{self, Fatbin, Kind};
use warplink_formats::ptx::Module;
use warplink_target::Arch;
use warplink_testkit::{Tool, need, root};

use crate::support::{Sandbox, run};

fn assert_cubin_survives(bytes: &[u8]) {
    let file = File::of(&Cubin::parse(bytes).unwrap()).unwrap();
    assert!(file.write() == bytes);
    for section in file.sections.iter().filter(|section| section.name.starts_with(b".nv.info")) {
        let mut written = Vec::new();
        attributes(&section.data).for_each(|attribute| attribute.write(&mut written));
        assert_eq!(written, *section.data);
    }
    for section in file.sections.iter().filter(|section| section.name.starts_with(b".rel")) {
        let mut written = Vec::new();
        section
            .relocations()
            .unwrap()
            .iter()
            .for_each(|entry| entry.write(&section.header, &mut written));
        assert_eq!(written, *section.data);
    }
}

#[test]
fn what_nvcc_and_ptxas_write_survives() {
    need!(Cuda13);
    need!(Cuda12);
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", std::fs::read(root().join("gpu/parts/features.cu")).unwrap());
    let targets = "-gencode=arch=compute_80,code=[sm_80,sm_100,compute_80]";
    for flags in ["-lineinfo", "-rdc=true -G --compress-mode=size"] {
        sandbox.cuda_tool("nvcc", &format!("-fatbin {targets} {flags} k.cu")).ok();
        let bytes = sandbox.bytes("k.fatbin");
        let parsed = Fatbin::parse(&bytes).unwrap();
        assert!(fatbin::join(&parsed.records) == bytes && parsed.entries.len() == 3);
        for entry in &parsed.entries {
            let contents = entry.contents().unwrap();
            if entry.kind == Kind::Cubin {
                assert_cubin_survives(&contents);
                continue;
            }
            let text = str::from_utf8(&contents).unwrap().trim_end_matches('\0');
            assert!(Module::parse(text).unwrap().write(|_| None) == text);
            sandbox.write("k.ptx", text.replace(".version 9.0", ".version 8.8"));
        }
    }
    let older = std::process::Command::new(Tool::Cuda12.home().join("bin/ptxas"));
    run(sandbox.enter(older).args(["-arch=sm_80", "-c", "-g", "k.ptx", "-o", "k.cubin"])).ok();
    assert_cubin_survives(&sandbox.bytes("k.cubin"));
}

const HEADER: &str = ".version 8.0\n.target sm_90\n";
const ITEMS: [&str; 7] = [
    ".visible .global .u32 v[2] = {1, 2};",
    ".extern .func (.param .b32 r) f(.param .b64 a);",
    ".weak .func g() { { call f; } /* } */ ret; }",
    ".entry k() .maxntid 1, 1, 1 { // }\n ret; }",
    ".file 1 \"a;{.cu\"\n",
    ".section .debug_str { $L__s: .b8 0 }",
    ".pragma \"nounroll\";",
];

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_ptx_survives(items in prop::collection::vec((prop::sample::select(&ITEMS[..]), "( |\t|\r\n|// x;\n|/\\* \\{ \\*/){0,3}"), 0..12)) {
        let text = HEADER.to_owned() + &items.iter().map(|(item, gap)| format!("{item}{gap}")).collect::<String>();
        let module = Module::parse(&text).unwrap();
        prop_assert_eq!(module.items.len(), items.len());
        prop_assert_eq!(module.write(|_| None), text);
    }

    #[test]
    fn any_fatbin_survives(images in prop::collection::vec((75..130u32, "[a-z ]{0,3000}"), 0..5)) {
        let texts: Vec<_> = images.iter().map(|(_, comment)| format!("{HEADER}//{comment}\n")).collect();
        let images = images.iter().zip(&texts).map(|((number, _), text)| {
            fatbin::Image { kind: Kind::Ptx, arch: Arch::new(*number, warplink::ArchSuffix::None), bytes: text.as_bytes() }
        });
        let images: Vec<_> = images.collect();
        let bytes = fatbin::write(&images).unwrap();
        let parsed = Fatbin::parse(&bytes).unwrap();
        prop_assert_eq!(&fatbin::join(&parsed.records), &bytes);
        prop_assert_eq!(parsed.entries.len(), images.len());
        for (entry, image) in parsed.entries.iter().zip(&images) {
            prop_assert!(entry.arch == image.arch && entry.contents().unwrap().starts_with(image.bytes));
        }
    }
}
