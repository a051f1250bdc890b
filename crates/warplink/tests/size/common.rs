//! The objects that the tests link, and what cuobjdump says of a file.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use warplink_testkit::linkers::{Variant, preparation};
use warplink_testkit::{Tool, root};

use crate::support::{Sandbox, run, tool};

/// The folder of `linkers::preparation`. It is kept until its sources or the toolkit change.
pub fn objects() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let fixtures = root().join("crates/warplink/tests/size/fixtures");
        let mut sources =
            ["part.cu", "host.cpp", "open.c"].map(|name| fixtures.join(name)).to_vec();
        sources.push(root().join("crates/warplink-testkit/src/linkers.rs"));
        sources.push(Tool::Cuda13.folder().join("pin"));
        let mut key = DefaultHasher::new();
        sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut key));
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let folder = parent.join(format!("size-{:016x}", key.finish()));
        if !folder.exists() {
            let unfinished = tempfile::tempdir_in(parent).unwrap();
            for commands in preparation(unfinished.path()) {
                std::thread::scope(|scope| {
                    commands
                        .into_iter()
                        .for_each(|mut one| drop(scope.spawn(move || run(&mut one))));
                });
            }
            // Another test process may have finished first.
            assert!(fs::rename(unfinished.path(), &folder).is_ok() || folder.exists());
        }
        folder
    });
    &FOLDER
}

/// A sandbox with copies of the objects.
pub fn with_objects() -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in objects().read_dir().unwrap().map(Result::unwrap) {
        sandbox.copy(entry.path(), entry.file_name().to_str().unwrap());
    }
    sandbox
}

/// A kind of image with an architecture, such as `sm_90.cubin`, and the image itself.
pub type Image = (String, Vec<u8>);

impl Sandbox {
    /// Links the sandbox's own objects.
    pub fn link(&self, variant: &'static str, output: &str) {
        run(Variant(variant).link(self.root()).args(["-o", output]));
    }

    pub fn cuda(&self, line: &str) -> String {
        tool(&Tool::Cuda13.home(), self.root(), line)
    }

    /// The images that cuobjdump extracts, sorted.
    pub fn images(&self, file: &str) -> Vec<Image> {
        let folder = tempfile::tempdir().unwrap();
        let mut cuobjdump = Command::new(Tool::Cuda13.home().join("bin/cuobjdump"));
        cuobjdump.current_dir(&folder).args(["-all", "-xelf", "all", "-xptx", "all"]);
        run(cuobjdump.arg(self.path(file)));
        let image = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().unwrap();
            (name[name.rfind("sm_").unwrap()..].to_owned(), fs::read(entry.path()).unwrap())
        };
        let mut images: Vec<_> =
            folder.path().read_dir().unwrap().map(|e| image(e.unwrap())).collect();
        images.sort();
        images
    }

    pub fn image_names(&self, file: &str) -> Vec<String> {
        self.images(file).into_iter().map(|(name, _)| name).collect()
    }

    /// Runs `shrink`, which must succeed, and returns its record.
    pub fn shrink(&self, arguments: &str) -> Value {
        let outcome = self.json(&format!("warplink shrink {arguments}"));
        assert_eq!(outcome.status, 0, "{outcome:#?}");
        outcome.of("shrunk")[0].clone()
    }

    /// What `check` says of each kernel.
    pub fn verdicts(&self, file: &str, gpus: &str) -> Vec<(Value, Value)> {
        let outcome = self.json(&format!("warplink check {file} --gpu {gpus} --kernels"));
        let of_one = |kernel: &&Value| (kernel["symbol"].clone(), kernel["verdicts"].clone());
        let verdicts: Vec<_> = outcome.of("kernel").iter().map(of_one).collect();
        assert!(!verdicts.is_empty(), "{outcome:#?}");
        verdicts
    }

    /// What a program or library prints, and the images that it gives to the CUDA runtime.
    pub fn start(&self, file: &str, is_library: bool) -> (String, Vec<Image>) {
        self.write("dump.fatbin", "");
        let libraries = Tool::Cuda13.home().join("lib");
        let line = format!("DUMP=dump.fatbin {} ./{file}", if is_library { "./open" } else { "" });
        let printed = run(self.command(&line).env("LD_LIBRARY_PATH", libraries));
        (printed, self.images("dump.fatbin"))
    }

    /// Writes a fatbin with images of one kernel. `90` stands for a cubin, and `90-ptx` for PTX.
    pub fn fatbin(&self, name: &str, images: &str, flags: &str) {
        let image = |image: &str| {
            let (arch, is_ptx) =
                image.split_once('-').map_or((image, false), |(arch, _)| (arch, true));
            if !self.path(&format!("{arch}.cubin")).exists() {
                crate::support::assemble(&Tool::Cuda13.home(), self.root(), arch);
            }
            let (kind, extension) = if is_ptx { ("ptx", "ptx") } else { ("elf", "cubin") };
            format!("--image3=kind={kind},sm={arch},file={arch}.{extension}")
        };
        let images = images.split(' ').map(image).collect::<Vec<_>>().join(" ");
        self.cuda(&format!("fatbinary -64 --create={name} {flags} {images}"));
    }
}

pub fn only(images: &[Image], names: &[&str]) -> Vec<Image> {
    images.iter().filter(|(name, _)| names.contains(&&**name)).cloned().collect()
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn notes(shrunk: &Value) -> String {
    shrunk["files"][0]["notes"].to_string()
}
