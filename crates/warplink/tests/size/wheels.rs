//! Wheels, against Python's own zip and CSV readers and pip.

use warplink_testkit::need;

use crate::common::{number, with_objects};
use crate::support::Sandbox;

pub const WHEEL: &str = "ops-1.0-py3-none-any.whl";

const PACK: &str = r#"
import base64, csv, hashlib, io, sys, zipfile
files = {name: open(name, "rb").read() for name in sys.argv[2:]}
files["ops/__init__.py"] = b"answer = 42\n" * 100
files["ops-1.0.dist-info/METADATA"] = b"Metadata-Version: 2.1\nName: ops\nVersion: 1.0\n"
files["ops-1.0.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"
digest = lambda data: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
record = io.StringIO()
rows = [(name, "sha256=" + digest(data), len(data)) for name, data in files.items()]
csv.writer(record).writerows([*rows, ("ops-1.0.dist-info/RECORD", "", "")])
with zipfile.ZipFile(sys.argv[1], "w") as wheel:
    wheel.mkdir("ops")
    for name, data in {"ops-1.0.dist-info/RECORD": record.getvalue(), **files}.items():
        info = zipfile.ZipInfo(name, (2024, 5, 6, 7, 8, 10))
        info.external_attr = (0o100755 if ".so" in name else 0o100644) << 16
        wheel.writestr(info, data, zipfile.ZIP_STORED if "stored" in name else zipfile.ZIP_DEFLATED)
"#;

/// Holds every member against `RECORD`, and prints what must not change.
const AUDIT: &str = r#"
import base64, csv, hashlib, sys, zipfile
wheel = zipfile.ZipFile(sys.argv[1])
rows = {row[0]: row[1:] for row in csv.reader(wheel.read("ops-1.0.dist-info/RECORD").decode().splitlines())}
for info in wheel.infolist():
    print(info.filename, info.date_time, info.compress_type, oct(info.external_attr >> 16))
    if not info.is_dir():
        data = wheel.read(info)
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        expected = ["", ""] if info.filename.endswith("RECORD") else ["sha256=" + digest, str(len(data))]
        assert rows.pop(info.filename) == expected, info.filename
assert not rows, rows
"#;

pub fn pack(sandbox: &Sandbox, wheel: &str, members: &str) {
    sandbox.write("pack.py", PACK);
    sandbox.run(&format!("python3 -S pack.py {wheel} {members}"));
}

#[test]
fn pip_installs_a_shrunk_wheel_whose_record_is_right() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.link("bfd-library-shared", "libops.so");
    sandbox.copy("libops.so", "ops/lib,\"ö\".so");
    sandbox.copy("libops.so", "ops/stored.so");
    sandbox.copy("old.o", "ops/old.o");
    sandbox.copy("open", "ops/open");
    pack(&sandbox, WHEEL, "ops/lib,\"ö\".so ops/stored.so ops/old.o ops/open");
    let new = format!("new/{WHEEL}");
    sandbox.path(&new);
    let outcome = sandbox.json(&format!("warplink shrink {WHEEL} -o {new} --gpu 90"));
    outcome
        .expect(&["warning[partial-coverage]"; 3], &["the kernels of `ops/old.o` fail on sm_90"]);
    let shrunk = outcome.of("shrunk")[0];
    assert_eq!(number(&shrunk["new_size"]), sandbox.read(&new).len() as u64);
    assert!(number(&shrunk["new_size"]) < number(&shrunk["old_size"]) / 2, "{shrunk}");

    sandbox.write("audit.py", AUDIT);
    let audit = |wheel: &str| sandbox.run(&format!("python3 -S audit.py {wheel}"));
    assert_eq!(audit(WHEEL), audit(&new));
    sandbox.run(&format!(
        "python3 -m pip install --quiet --no-index --no-compile --target site {new}"
    ));
    sandbox.shrink("libops.so -o libops.so --gpu 90");
    for member in ["lib,\"ö\".so", "stored.so"] {
        assert!(sandbox.read(&format!("site/ops/{member}")) == sandbox.read("libops.so"));
    }
    assert_eq!(sandbox.start("site/ops/stored.so", true).1.len(), 2);

    sandbox.shrink(&format!("{new} -o again.whl --gpu 90"));
    assert!(sandbox.read("again.whl") == sandbox.read(&new));
    let outcome = sandbox.json(&format!("warplink shrink {new} -o again.whl --gpu 80"));
    outcome.expect(&["error[no-kernel-image]"; 2], &["does not support sm_80"]);
}

#[test]
fn a_stale_signature_is_left_out_and_a_plain_zip_is_refused() {
    need!(Cuda13);
    let sandbox = Sandbox::new();
    sandbox.fatbin("k.fatbin", "80 90", "");
    sandbox.write("ops-1.0.dist-info/RECORD.jws", "{}");
    pack(&sandbox, WHEEL, "k.fatbin ops-1.0.dist-info/RECORD.jws");
    assert!(
        sandbox.run(&format!("warplink shrink {WHEEL} -o new.whl --gpu 90")).contains("signature")
    );
    sandbox.write("audit.py", AUDIT);
    assert!(!sandbox.run("python3 -S audit.py new.whl").contains("jws"));

    sandbox.wheel("plain.zip", &["k.fatbin"]);
    let outcome = sandbox.json("warplink shrink plain.zip -o out --gpu 90");
    outcome.expect(&["error[damaged-input]"], &["plain.zip", "no `RECORD`"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn nvidias_kernels_and_loose_images_do_not_answer_for_a_wheels_own() {
    need!(Cuda13);
    let sandbox = with_objects();
    sandbox.fatbin("k.fatbin", "80 90", "");
    sandbox.run("gcc -shared old.o -o libops.so");
    sandbox.run("gcc -shared first.o -o libnvjpeg.so.13");
    pack(&sandbox, WHEEL, "libops.so libnvjpeg.so.13 80.cubin 90.cubin");
    let outcome = sandbox.json(&format!("warplink shrink {WHEEL} --dry-run --gpu 90"));
    outcome.expect(&["error[no-kernel-image]"], &["`libops.so` does not support sm_90"]);
    let outcome = sandbox.json(&format!("warplink shrink {WHEEL} --dry-run --gpu 80"));
    outcome.expect(&["warning[nvidia-library]"], &["libnvjpeg"]);
    let text = sandbox.run(&format!("warplink shrink {WHEEL} --dry-run --gpu 80"));
    assert!(text.contains("2 members with nothing to remove\n  in each, left alone"), "{text}");

    // The same, with a stand-in for a static library.
    sandbox
        .write("blas.cu", "__global__ void cublas_k() {}\nextern \"C\" void cublasCreate_v2() {}");
    sandbox.cuda("nvcc -arch=sm_90 -Xcompiler -fPIC -c blas.cu");
    sandbox.run("gcc -shared old.o blas.o -o libops.so");
    sandbox
        .json("warplink shrink libops.so --dry-run --gpu 90")
        .expect(&["error[no-kernel-image]"], &[]);
}
