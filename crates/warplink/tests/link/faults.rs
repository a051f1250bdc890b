//! What may happen to a link from outside. The old output stays whole, and the next link works.

#![cfg(target_os = "linux")]

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::{Ran, Sandbox, WARPLINK, kernel, run};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let stores: String =
        (0..300).map(|value| format!("  store volatile i32 {value}, i32* %p\n")).collect();
    sandbox.write("k.ll", kernel("k", 0, &stores)).write("out.ptx", "old");
    sandbox
}

#[track_caller]
fn recovers(sandbox: &Sandbox) {
    assert_eq!(sandbox.text("out.ptx"), "old");
    let files = std::fs::read_dir(sandbox.path("")).unwrap().flatten();
    assert!(!files.into_iter().any(|file| file.file_name().to_string_lossy().starts_with('.')));
    sandbox.run("link k.ll -o out.ptx").ok();
    assert!(sandbox.text("out.ptx").contains(".entry k("));
}

#[test]
fn a_full_disk() {
    let sandbox = sandbox();
    // No file may grow past one block, the cache's entries among them.
    let mut limited = sandbox.enter(Command::new("sh"));
    limited.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" link k.ll -o out.ptx", WARPLINK]);
    run(&mut limited).fails("io").says("cannot write `out.ptx`");
    sandbox.run("link k.ll -o /dev/full").fails("io").says("No space left");
    recovers(&sandbox);
}

#[test]
fn a_killed_worker() {
    let sandbox = sandbox();
    // The worker waits on this pipe until it is killed.
    run(sandbox.enter(Command::new("mkfifo")).arg("pipe")).ok();
    let link = sandbox
        .command(["link", "k.ll", "pipe", "-o", "out.ptx"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _writer = std::fs::File::create(sandbox.path("pipe")).unwrap();
    let worker =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", link.id())).unwrap();
    run(Command::new("sh").args(["-c", "kill -9 $0", worker.trim()])).ok();
    Ran::from(link.wait_with_output().unwrap()).fails("backend-failed").says("killed by signal 9");
    recovers(&sandbox);
}

#[test]
fn a_killed_linker_takes_its_worker_with_it() {
    let sandbox = sandbox();
    run(sandbox.enter(Command::new("mkfifo")).arg("pipe")).ok();
    let mut link = sandbox.command(["link", "k.ll", "pipe", "-o", "out.ptx"]).spawn().unwrap();
    let mut writer = std::fs::File::create(sandbox.path("pipe")).unwrap();
    link.kill().and_then(|()| link.wait()).unwrap();
    // The worker is the pipe's only reader, so a write fails once it is gone.
    let is_gone = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        std::io::Write::write(&mut writer, b" ").is_err()
    });
    assert!(is_gone);
    recovers(&sandbox);
}

#[test]
fn a_closed_pipe() {
    let sandbox = sandbox();
    for (line, status) in
        [("link k.ll -o -", 1), ("link k.ll -o new.ptx --why-live k", 0), ("explain", 0)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = run(sandbox.command(line.split(' ')).stdout(writer));
        assert!(
            ran.status == Some(status) && !ran.stderr.contains("panicked"),
            "{line}: {}",
            ran.stderr
        );
    }
    recovers(&sandbox);
}

#[test]
fn an_input_that_changes_during_the_link() {
    let (sandbox, is_done) = (sandbox(), AtomicBool::new(false));
    let text = sandbox.text("k.ll");
    let outcomes: Vec<Ran> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                sandbox.write("changing.ll", &text);
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        let outcomes =
            (0..10).map(|round| sandbox.run(&format!("link changing.ll -o {round}.ptx"))).collect();
        is_done.store(true, Ordering::Relaxed);
        outcomes
    });
    recovers(&sandbox);
    for (round, ran) in outcomes.into_iter().enumerate() {
        match ran.status {
            Some(0) => assert_eq!(sandbox.text(&format!("{round}.ptx")), sandbox.text("out.ptx")),
            _ => assert_eq!(ran.says("changing.ll").status, Some(1)),
        }
    }
}
