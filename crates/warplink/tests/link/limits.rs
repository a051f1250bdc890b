//! Limits, signals, and text as people save it: each ends in the right result or names its cause.

#![cfg(target_os = "linux")]

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use warplink_testkit::need;

use crate::support::{Ran, Sandbox, WARPLINK, kernel, run};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.write("k.ll", kernel("k", 0, "  store i32 7, i32* %p"));
    sandbox
}

/// A script in which `$0` is Warplink.
fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut shell = sandbox.enter(Command::new("sh"));
    shell.args(["-c", script, WARPLINK]).env("TMPDIR", sandbox.path("tmp"));
    shell
}

fn temporary_files(sandbox: &Sandbox) -> usize {
    sandbox.path("tmp").read_dir().unwrap().count()
}

#[test]
fn stdin_has_a_limit_and_keeps_its_name() {
    let sandbox = sandbox();
    run(&mut shell(&sandbox, "\"$0\" link - -o k.ptx < /dev/zero"))
        .fails("io")
        .says("`-`")
        .says("1 GiB");
    run(&mut shell(&sandbox, "echo text | \"$0\" link - -o k.ptx"))
        .fails("unsupported-input")
        .says("`-` is");
    run(&mut shell(&sandbox, "\"$0\" link - -o k.ptx --map map < k.ll")).ok();
    assert!(!sandbox.text("map").contains("tmp"), "{}", sandbox.text("map"));
    sandbox
        .write("bad.ll", "text")
        .run("link bad.ll --repro bug.tar -o k.ptx")
        .fails("unsupported-input");
    sandbox
        .run("replay bug.tar -o k.ptx")
        .fails("unsupported-input")
        .says("`bug.tar/inputs/0/bad.ll`");
    assert_eq!(temporary_files(&sandbox), 0);
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    let toolkit = need!(Cuda13);
    let sandbox = sandbox();
    for (signal, is_ignored) in [(15, false), (1, false), (1, true)] {
        // This ptxas waits in its temporary folder until the pipe `held` is closed.
        let held = sandbox.path(format!("held{signal}{is_ignored}"));
        let ptxas = format!(
            "#!/bin/sh\ncat '{}'; exec '{}/bin/ptxas' \"$@\"\n",
            held.display(),
            toolkit.display()
        );
        sandbox.write("script", ptxas);
        run(&mut shell(
            &sandbox,
            &format!("install -D script slow/bin/ptxas; mkfifo '{}'", held.display()),
        ))
        .ok();
        // The tests themselves may run under nohup, which a shell cannot undo.
        let start = if is_ignored { "--ignore-signal" } else { "--default-signal" };
        let line = format!("exec env {start}={signal} \"$0\" link k.ll --no-cache -o k.cubin");
        let mut link = shell(&sandbox, &line);
        let mut link = link.env("CUDA_HOME", sandbox.path("slow")).spawn().unwrap();
        let pipe = std::fs::File::options().write(true).open(held).unwrap();
        assert_eq!(temporary_files(&sandbox), 1);
        run(&mut shell(&sandbox, &format!("kill -{signal} {}", link.id()))).ok();
        if is_ignored {
            drop(pipe);
            assert!(link.wait().unwrap().success());
        } else {
            assert_eq!(link.wait().unwrap().signal(), Some(signal));
        }
        assert_eq!(temporary_files(&sandbox), 0);
    }
}

#[test]
fn a_limit_on_the_size_of_files_is_an_error() {
    need!(Cuda13);
    let sandbox = sandbox();
    let stores: String =
        (0..300).map(|value| format!("  store volatile i32 {value}, i32* %p\n")).collect();
    sandbox.write("long.ll", kernel("k", 0, &stores));
    // The limit stops in turn the output and the cache's entries, ptxas's input, and ptxas's output.
    for line in ["long.ll -o tmp/k.ptx", "long.ll -o tmp/k.cubin", "k.ll -o tmp/k.cubin"] {
        run(&mut shell(&sandbox, &format!("ulimit -c 0; ulimit -f 2; exec \"$0\" link {line}")))
            .fails("io");
        assert_eq!(temporary_files(&sandbox), 0);
    }
}

#[test]
fn more_address_space_never_makes_a_link_fail() {
    let sandbox = sandbox();
    sandbox.write("other.ll", kernel("other", 0, ""));
    let link = |megabytes: u32| -> Ran {
        let script =
            format!("ulimit -v {megabytes}000; exec \"$0\" link k.ll other.ll --no-cache -o k.ptx");
        run(&mut shell(&sandbox, &script))
    };
    for megabytes in (800..2400).step_by(100) {
        link(megabytes).ok();
    }
    let ran = link(440);
    assert!(ran.status == Some(1) && !ran.stderr.contains("install"), "{}", ran.stderr);
}

#[test]
fn nested_response_files() {
    let sandbox = sandbox();
    for level in 1..9 {
        sandbox.write(&format!("r{level}"), format!("@r{}", level + 1));
    }
    sandbox.write("r9", "k.ll").run("link @r2 -o k.ptx").ok();
    sandbox.run("link @r1 -o k.ptx").fails("damaged-input").says("only 8 deep");
    sandbox.run("dlink @r1").fails("damaged-input").says("only 8 deep");
    sandbox
        .write("r9", "@./r8")
        .run("link @r7 -o k.ptx")
        .fails("damaged-input")
        .says("includes itself");
    sandbox.run("link @/dev/zero -o k.ptx").fails("damaged-input").says("64 MiB");
}

#[test]
fn text_as_people_save_it() {
    need!(Cuda13);
    let sandbox = sandbox();
    sandbox.run("link k.ll --arch sm_90 -o k.ptx").ok();
    for (name, comment) in [("k.ll", ";"), ("k.ptx", "//")] {
        let text =
            format!("{comment} by José\n{}", sandbox.text(name).replace("\n{\n", "\n{ // é\n"));
        let link = |bytes: &[u8]| {
            sandbox.write("saved", bytes).run("link saved --arch sm_90 -o saved.cubin")
        };
        sandbox.run(&format!("link {name} --arch sm_90 -o clean.cubin")).ok();
        for same in [text.clone(), text.replace('\n', "\r")] {
            link(same.as_bytes()).ok();
            assert!(sandbox.bytes("saved.cubin") == sandbox.bytes("clean.cubin"), "{same}");
        }
        let latin: Vec<u8> = text.chars().map(|c| c as u8).collect();
        link(&latin).fails("damaged-input").says("saved:1").says("not UTF-8");
        for stray in [text.replacen('\n', "\n\u{a0}", 1), text.replace("ret", "\u{a0}ret")] {
            link(stray.as_bytes()).fails("damaged-input").says("a no-break space");
        }
    }
    sandbox.write("arguments", "k.ll\r-o\rout.ptx\r").run("link @arguments").ok();
    for command in ["link", "dlink"] {
        let words = [command, "k.ll", "--map\u{a0}map", "-o", "out.ptx"];
        run(&mut sandbox.command(words)).fails("usage").says("a no-break space");
    }
}
