//! The command lines of `dlink` and `nvlink`, one word a line.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With no slash, the only file that a word can name is `f`, which holds the rest of the input.
    let bytes: Vec<u8> = bytes.iter().copied().filter(|byte| *byte != b'/').collect();
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    let (line, file) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    std::env::set_current_dir(FOLDER.path()).unwrap();
    std::fs::write("f", file).unwrap();
    let words = line.split(|byte| *byte == b'\n').map(|word| OsString::from_vec(word.into()));
    let _ = warplink::cli::parse_as_both_tools(words.collect());
});
