//! Running the compilers and Warplink.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::Value;
use tempfile::TempDir;
use warplink_formats::fatbin::{self, Image, Kind};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/check/fixtures").join(name)
}

/// Runs a tool that must succeed, and returns its stdout.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Runs a program of a toolkit in `folder`, with arguments split at spaces.
pub fn tool(home: &Path, folder: &Path, line: &str) -> String {
    let (program, args) = line.split_once(' ').unwrap();
    let mut command = Command::new(home.join("bin").join(program));
    // The wheels have `lib` where nvcc looks for `lib64`.
    command.env("LIBRARY_PATH", home.join("lib"));
    if program == "nvcc" {
        command.arg("-L").arg(home.join("lib"));
    }
    run(command.current_dir(folder).args(args.split_whitespace()))
}

/// Writes the sample kernel as `<arch>.ptx` and assembles it into `<arch>.cubin`.
pub fn assemble(home: &Path, folder: &Path, arch: &str) {
    let first = arch.parse::<warplink::Arch>().unwrap().first_ptx().unwrap();
    let ptx = fs::read_to_string(fixture("resources.ptx")).unwrap();
    let ptx = ptx.replace(".version 7.8", &format!(".version {first}"));
    fs::write(folder.join(format!("{arch}.ptx")), ptx.replace("sm_75", &format!("sm_{arch}")))
        .unwrap();
    tool(home, folder, &format!("ptxas -arch sm_{arch} {arch}.ptx -o {arch}.cubin"));
}

/// The output of a compiler's command, which lacks only `-o`. Each distinct command runs once, and
/// its output is kept until a fixture or a pinned tool changes.
pub fn built(name: &str, command: &mut Command) -> PathBuf {
    static INPUTS: LazyLock<u64> = LazyLock::new(|| {
        let mut paths: Vec<_> =
            fs::read_dir(fixture("")).unwrap().map(|e| e.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension != "tsv"));
        paths.sort();
        let tools = [warplink_testkit::Tool::Cuda13, warplink_testkit::Tool::Nvcc12];
        paths.extend(tools.map(|tool| tool.folder().join("pin")));
        hash(paths.iter().map(|path| fs::read(path).ok()).collect::<Vec<_>>())
    });
    static BUILDING: Mutex<BTreeMap<u64, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());

    let key = hash((*INPUTS, name, format!("{command:?}")));
    let lock = Arc::clone(BUILDING.lock().unwrap().entry(key).or_default());
    let _only_builder = lock.lock();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("check/{key:016x}"));
    let path = folder.join(name);
    if !path.exists() {
        fs::create_dir_all(&folder).unwrap();
        let unfinished = tempfile::tempdir_in(&folder).unwrap();
        run(command.arg("-o").arg(unfinished.path().join(name)));
        fs::rename(unfinished.path().join(name), &path).unwrap();
    }
    path
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whether there is a GPU that runs sm_90. These are the only tests that may skip in CI.
pub fn has_hopper() -> bool {
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let answer = Command::new("nvidia-smi").args(query).output();
    let found = answer.is_ok_and(|answer| answer.stdout.starts_with(b"9.0"));
    if !found {
        let _ = writeln!(std::io::stderr(), "skipped: running the kernels takes an sm_90 GPU");
    }
    found
}

/// A folder to build and run things in.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// A path inside, whose folder then exists.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn copy(&self, from: impl AsRef<Path>, name: &str) {
        fs::copy(self.root().join(from), self.path(name)).unwrap();
    }

    /// Writes `kernel.o`, a host object whose only content is a fatbin with a kernel for `arch`.
    pub fn kernel_object(&self, arch: &str) {
        let arch: warplink::Arch = arch.parse().unwrap();
        let version = arch.first_ptx().unwrap();
        let ptx = format!(".version {version}\n.target {arch}\n.entry k() {{ ret; }}\n");
        let image = Image { kind: Kind::Ptx, arch, bytes: ptx.as_bytes() };
        self.write("kernel.fatbin", fatbin::write(&[image]).unwrap());
        self.write(
            "kernel.s",
            ".section .nv_fatbin, \"a\"\n.balign 8\n.incbin \"kernel.fatbin\"\n",
        );
        self.run("as --noexecstack kernel.s -o kernel.o");
    }

    /// Packs files of the sandbox into a wheel.
    pub fn wheel(&self, name: &str, members: &[&str]) {
        let mut wheel = zip::ZipWriter::new(fs::File::create(self.path(name)).unwrap());
        for member in members {
            wheel.start_file(*member, zip::write::SimpleFileOptions::default()).unwrap();
            wheel.write_all(&self.read(member)).unwrap();
        }
        wheel.finish().unwrap();
    }

    /// A command in the sandbox, split at spaces. Leading `NAME=value` words set variables.
    pub fn command(&self, line: &str) -> Command {
        let words: Vec<&str> = line.split_whitespace().collect();
        let (variables, words) =
            words.split_at(words.iter().position(|w| !w.contains('=')).unwrap());
        let mut command = match words[0] {
            "warplink" => Command::new(env!("CARGO_BIN_EXE_warplink")),
            local if local.starts_with("./") => Command::new(self.root().join(local)),
            other => Command::new(other),
        };
        for inherited in ["LD_LIBRARY_PATH", "CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT"] {
            command.env_remove(inherited);
        }
        command.envs(variables.iter().filter_map(|word| word.split_once('=')));
        command.current_dir(self.root()).args(&words[1..]);
        command
    }

    /// Runs a command that must succeed.
    pub fn run(&self, line: &str) -> String {
        run(&mut self.command(line))
    }

    /// What the real loader says when Python opens the library; empty if it loads.
    pub fn dlopen(&self, variables: &str, library: &str) -> String {
        self.write("open.py", "import ctypes, sys\nctypes.CDLL(sys.argv[1])");
        self.text(&format!("{variables} python3 -S open.py ./{library}")).1
    }

    /// The exit status, and stdout followed by stderr.
    pub fn text(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.code().unwrap_or_else(|| panic!("`{line}` was killed: {text}")), text)
    }

    /// Runs Warplink with JSON output.
    pub fn json(&self, line: &str) -> Outcome {
        let (status, text) = self.text(&format!("{line} --message-format json"));
        let record = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{text}"));
        Outcome { status, records: text.lines().map(record).collect() }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    records: Vec<Value>,
}

impl Outcome {
    pub fn of(&self, kind: &str) -> Vec<&Value> {
        self.records.iter().filter(|record| record["type"] == kind).collect()
    }

    /// The table's verdict on the first GPU.
    pub fn works(&self) -> &str {
        self.of("support")[0]["works"].as_str().unwrap()
    }

    /// The names of what was not checked.
    pub fn unchecked(&self) -> Vec<&str> {
        let names = self.of("unchecked").into_iter().flat_map(|one| one["names"].as_array());
        names.flatten().filter_map(Value::as_str).collect()
    }

    /// Such as `error[no-kernel-image]`, sorted. Makes sure that the exit status agrees.
    pub fn findings(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let label =
            |found: &&Value| format!("{}[{}]", text(&found["severity"]), text(&found["code"]));
        let mut findings: Vec<String> = self.of("diagnostic").iter().map(label).collect();
        findings.sort();
        assert_eq!(
            self.status,
            i32::from(findings.iter().any(|f| f.starts_with("error"))),
            "{self:#?}"
        );
        findings
    }

    /// Asserts exactly these findings, and that each of `words` is somewhere in them.
    #[track_caller]
    pub fn expect(&self, findings: &[&str], words: &[&str]) -> &Outcome {
        let text = serde_json::to_string_pretty(&self.of("diagnostic")).unwrap();
        assert_eq!(self.findings(), findings, "{text}");
        words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in {text}"));
        self
    }
}
