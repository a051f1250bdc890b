//! The link as a library, and the structure of its crate.

use std::path::{Path, PathBuf};

use warplink::{Emit, Input, LinkRequest, Session, Target, link};
use warplink_testkit::{need, root};

use crate::support::{Sandbox, WARPLINK, kernel};

#[test]
fn inputs_from_memory_link_as_files_do_and_errors_name_them() {
    let session = Session::new().without_cache().worker(WARPLINK);
    let caller = format!("declare void @f()\n{}", kernel("k", 0, "call void @f()"));
    let mut request = LinkRequest::default();
    request.targets = Target::parse_list("sm_80").unwrap();
    request.inputs.push(Input::from_memory("my caller", caller.clone()));
    let problems = link(&session, &request).unwrap_err().to_string();
    assert!(problems.contains("undefined-symbol") && problems.contains("my caller"), "{problems}");

    let callee = "define void @f() { ret void }";
    request.inputs.push(Input::from_memory("my callee", callee));
    let linked = link(&session, &request).unwrap();
    let sandbox = Sandbox::new();
    sandbox
        .write("a.ll", caller)
        .write("b.ll", callee)
        .run("link a.ll b.ll --arch 80 -o k.ptx")
        .ok();
    assert_eq!(linked.bytes, sandbox.bytes("k.ptx"));

    let session = session.toolkit(warplink_toolchain::cuda_at(&need!(Cuda13), "the test"));
    (request.inputs, request.emit) = (vec![Input::from_memory("PTX", linked.bytes)], Emit::Cubin);
    let cubin = link(&session, &request).unwrap().bytes;
    assert_eq!(
        warplink_formats::cubin::Cubin::parse(&cubin).unwrap().kernel_names().unwrap(),
        ["k"]
    );
}

/// The rows of the link's table in ARCHITECTURE.md.
const ROWS: [&[&str]; 9] = [
    &["request", "model"],
    &["nvidia"],
    &["input"],
    &["lower", "resolve"],
    &["ptx"],
    &["ir"],
    &["machine"],
    &["output", "worker"],
    &["driver"],
];

fn sources(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.into()] };
    entries.flat_map(|entry| sources(&entry.unwrap().path())).collect()
}

#[test]
fn no_folder_of_the_link_uses_one_below_it() {
    let (folder, mut imports) = (root().join("crates/warplink-link/src"), 0);
    let row = |name: &str| ROWS.iter().position(|row| row.contains(&name));
    for path in sources(&folder).iter().filter(|path| !path.ends_with("lib.rs")) {
        let inside = path.strip_prefix(&folder).unwrap().with_extension("");
        let own = row(inside.iter().next().unwrap().to_str().unwrap())
            .unwrap_or_else(|| panic!("{path:?} is in no row"));
        let text = std::fs::read_to_string(path).unwrap();
        let code = text.split("#[cfg(test)]").next().unwrap();
        let depth = inside.iter().count() - usize::from(inside.ends_with("mod"));
        assert!(
            !code.contains(&"super::".repeat(depth)),
            "{path:?} leaves its folder through `super`"
        );
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        for (at, _) in code.match_indices("crate::").filter(|m| !code[..m.0].ends_with(is_word)) {
            let rest = &code[at + "crate::".len()..];
            let names: Vec<&str> = match rest.strip_prefix('{') {
                Some(list) => list
                    .split('}')
                    .next()
                    .unwrap()
                    .split(',')
                    .map(str::trim)
                    .filter(|name| !name.is_empty())
                    .collect(),
                None => vec![rest],
            };
            for name in names.iter().map(|name| name.split(|c| !is_word(c)).next().unwrap()) {
                assert!(row(name).is_some_and(|used| used <= own), "{path:?} uses `crate::{name}`");
                imports += 1;
            }
        }
    }
    assert!(imports > 100, "{imports}");
}
