//! The cubin and fatbin code against ptxas, fatbinary and cuobjdump.

use std::fs;

use warplink_formats::cubin::Cubin;
use warplink_formats::fatbin::{self, Compression, Fatbin, Image, Kind};
use warplink_testkit::need;

use crate::support::{Sandbox, assemble, tool};

const ARCHS: [&str; 7] = ["75", "90", "90a", "100", "100a", "100f", "120"];

#[test]
fn cubins_read_as_cuobjdump_reads_them() {
    let (new, old, folder) = (need!(Cuda13), need!(Cuda12), tempfile::tempdir().unwrap());
    for (home, release) in [(&new, "13.0"), (&old, "12.9")] {
        for arch in ARCHS {
            assemble(home, folder.path(), arch);
            let bytes = fs::read(folder.path().join(format!("{arch}.cubin"))).unwrap();
            let cubin = Cubin::parse(&bytes).unwrap();
            assert_eq!(cubin.arch.to_string(), format!("sm_{arch}"));
            assert_eq!(cubin.toolkit.unwrap().to_string(), release);
            assert_eq!(cubin.kernel_names().unwrap(), ["_Z5scalePii"]);
            assert!(cubin.variable_names().unwrap().contains(&"counter"));
            let kernel = &cubin.kernels().unwrap()[0];
            let ours = format!(
                "REG:{} STACK:{} SHARED:{} LOCAL:0 CONSTANT[0]:{} ",
                kernel.registers,
                kernel.stack.unwrap(),
                kernel.shared,
                kernel.constant
            );
            let theirs = tool(&new, folder.path(), &format!("cuobjdump -res-usage {arch}.cubin"));
            assert!(theirs.contains(&ours), "{ours} is not in {theirs}");
            assert!((0..bytes.len()).all(|size| Cubin::parse(&bytes[..size]).is_err()));
        }
    }
}

#[test]
fn written_fatbins_equal_fatbinarys() {
    let (new, old, folder) = (need!(Cuda13), need!(Cuda12), tempfile::tempdir().unwrap());
    let read = |name: &str| fs::read(folder.path().join(name)).unwrap();
    for (home, arch) in [&new, &old].into_iter().flat_map(|home| ARCHS.map(|arch| (home, arch))) {
        assemble(home, folder.path(), arch);
        let images = format!(
            "--image3=kind=elf,sm={arch},file={arch}.cubin --image3=kind=ptx,sm={arch},file={arch}.ptx"
        );
        tool(
            &new,
            folder.path(),
            &format!("fatbinary -64 --compress=false --create=theirs {images}"),
        );
        let theirs = read("theirs");
        // fatbinary strips comments from PTX, so its own copy is what gets packed again.
        let ptx = Fatbin::parse(&theirs).unwrap().entries[1].stored;
        let cubin = read(&format!("{arch}.cubin"));
        let image = |kind, bytes| Image { kind, arch: arch.parse().unwrap(), bytes };
        let ours = fatbin::write(&[image(Kind::Cubin, &cubin), image(Kind::Ptx, ptx)]).unwrap();
        assert!(ours == theirs, "sm_{arch} from {}", home.display());

        let wrong = Image { kind: Kind::Cubin, arch: "sm_80".parse().unwrap(), bytes: &cubin };
        assert!(fatbin::write(&[wrong]).unwrap_err().message.contains("cannot be packed as sm_80"));
    }
}

#[test]
fn compressed_images_come_back_whole() {
    let (home, folder) = (need!(Cuda13), tempfile::tempdir().unwrap());
    assemble(&home, folder.path(), "90");
    let cubin = fs::read(folder.path().join("90.cubin")).unwrap();
    for (mode, compression) in [("speed", Compression::Lz4), ("size", Compression::Zstd)] {
        let options = format!("--compress-all --compress-mode {mode} --create=packed");
        tool(
            &home,
            folder.path(),
            &format!("fatbinary -64 {options} --image3=kind=elf,sm=90,file=90.cubin"),
        );
        let bytes = fs::read(folder.path().join("packed")).unwrap();
        let entry = &Fatbin::parse(&bytes).unwrap().entries[0];
        assert_eq!(entry.compression, compression);
        assert!(entry.contents().unwrap() == cubin);
        assert!((0..bytes.len()).all(|size| Fatbin::parse(&bytes[..size]).is_err()));
    }
}

/// The pinned fatbinary is older than `--concat`, so the layout that CUDA 13.5 writes is made here.
#[test]
fn concatenated_images_are_taken_apart() {
    let (home, sandbox) = (need!(Cuda13), Sandbox::new());
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let (mut table, mut block) = (Vec::new(), Vec::new());
    for arch in [80, 90] {
        assemble(&home, sandbox.root(), &arch.to_string());
        let cubin = sandbox.read(&format!("{arch}.cubin"));
        let (offset, size) = (block.len() as u64, cubin.len() as u64);
        table.extend(words(&[
            offset << 32 | 0x101_0002,
            size,
            0,
            arch << 32 | 0x1_0008,
            4 << 32 | 64,
            0x11,
            0,
            0,
        ]));
        table.extend(b"k.cu\0\0\0\0");
        block.extend(cubin);
    }
    let (header, size) = (72 + table.len() as u64, block.len() as u64);
    let start = [
        0x10_0001_ba55_ed50,
        header + size,
        header << 32 | 0x101_0100,
        size,
        64 << 32,
        1,
        0,
        0x11,
        0,
        0,
        (header - 64) << 32 | 2,
    ];
    sandbox.write("packed", [words(&start), table, block].concat());

    let bytes = sandbox.read("packed");
    let entries = Fatbin::parse(&bytes).unwrap().entries;
    assert!(entries.len() == 2 && entries[1].contents().unwrap() == sandbox.read("90.cubin"));
    let check =
        |driver| sandbox.json(&format!("warplink check packed --gpu H100 --driver {driver}"));
    check("580").expect(&["error[no-kernel-image]"], &["--concat"]);
    check("595").expect(&["warning[unknown-verdict]"], &[]);
    check("615").expect(&[], &[]);
}
