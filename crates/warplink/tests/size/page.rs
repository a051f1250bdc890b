//! The page with the treemap.

use std::process::Command;

use serde_json::{Value, json};
use warplink_testkit::{need, root};

use crate::common::with_objects;
use crate::support::{Sandbox, run};

const HOSTILE: &str = "<img src=x onerror=document.title='run'><!--<script>";

/// Writes `size.html` for a folder whose one archive has markup for a name.
fn page() -> Sandbox {
    let sandbox = with_objects();
    sandbox.run("ar rc parts.a first.o second.o old.o");
    sandbox.copy("parts.a", &format!("folder/{HOSTILE}"));
    sandbox.run("warplink size folder --html size.html");
    sandbox
}

#[test]
fn the_page_is_one_file_with_no_name_in_its_markup() {
    need!(Cuda13);
    let sandbox = page();
    let text = String::from_utf8(sandbox.read("size.html")).unwrap();
    assert!(["onerror", "add_first", " src=", " href="].iter().all(|word| !text.contains(word)));
    assert!(text.contains("Copyright 2010-2021 Mike Bostock\n\nPermission to use"));
    sandbox.run("warplink size folder --html again.html");
    assert!(sandbox.read("again.html") == text.as_bytes());
}

#[test]
#[ignore = "it needs Chromium; `cargo xtask test-page` runs it"]
fn a_browser_draws_zooms_and_searches() {
    need!(Cuda13);
    let sandbox = page();
    let mut node = Command::new("node");
    node.arg(root().join("crates/warplink/tests/size/fixtures/browse.cjs"));
    let seen: Value = serde_json::from_str(&run(node.arg(sandbox.path("size.html")))).unwrap();
    let outcome = sandbox.json("warplink size folder");
    let fill = outcome.of("size-part").into_iter().find(|row| row["name"] == "fill").unwrap();
    let kib = |bytes: &Value| format!("{:.1} KiB", bytes.as_f64().unwrap() / 1024.0);
    let total = kib(&outcome.of("size")[0]["total"]);

    assert_eq!(seen["problems"], json!([]));
    assert_eq!(seen["start"]["trail"], json!(["everything", HOSTILE]));
    assert_eq!(seen["start"]["total"], format!("{total} of {total}"));
    assert_eq!(seen["zoomed"]["total"], format!("{} of {total}", kib(&fill["stored"])));
    assert!(seen["zoomed"]["cells"].to_string().contains("void fill<float>(float*, float)"));
    assert_eq!(seen["back"], seen["start"]);
    assert_eq!(seen["found"]["cells"], json!(["add_old"]));
    assert_eq!(seen["none"]["cells"], json!([]));
    assert!(seen["byArch"]["cells"].as_array().unwrap().contains(&json!("sm_86 cubin")));
}
