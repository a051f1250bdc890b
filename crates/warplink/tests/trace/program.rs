//! A traced program's streams, arguments, signals and exit status stay its own.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use crate::libraries::{built, fixture};
use crate::support::Sandbox;
use crate::traced::{Traced, trace, trace_with, warplink};

/// Starts a script under `trace`, and waits for its first line.
fn start(sandbox: &Sandbox, script: &str) -> (Child, impl Read + use<>) {
    let mut command = warplink(sandbox, "warplink trace -o report -- sh -c");
    let mut child =
        command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    (child, stdout)
}

#[test]
fn streams_and_status_pass_through() {
    let sandbox = Sandbox::new();
    for (options, report) in [("", "exited with 7"), ("--message-format json", r#""type":"exit""#)]
    {
        let mut command = warplink(&sandbox, &format!("warplink trace {options} -- sh -c"));
        command.arg("cat; echo own >&2; exit 7").stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"\xff\0in").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"\xff\0in"[..]));
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(stderr.starts_with("own\n") && stderr.contains(report), "{stderr}");
    }
}

#[test]
fn arguments_arrive_unchanged_and_are_shown_as_text() {
    let sandbox = Sandbox::new();
    let words: [&[u8]; 8] =
        [b"\x1b[2J", b"@file", b"--ftz", b"1", b"--message-format=json", b"-o", b"a b", b"\xff"];
    let mut command = warplink(&sandbox, "warplink trace --format timeline -- printf %s|");
    let output = command.args(words.map(OsStr::from_bytes)).output().unwrap();
    assert_eq!(output.stdout, [&words.join(&b'|')[..], b"|"].concat());
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(report.contains(r"\u{1b}[2J") && !report.contains('\x1b'), "{report}");
}

#[test]
fn signals_reach_the_program() {
    let sandbox = Sandbox::new();
    let trapping = "trap 'exit 5' USR1; echo; while :; do sleep 0.01; done";
    for (script, signal, status, end) in [
        (trapping, "USR1", (Some(5), None), "exited with 5"),
        ("echo; read line", "TERM", (None, Some(15)), "killed by signal 15"),
    ] {
        let (mut child, _stdout) = start(&sandbox, script);
        let _stdin = child.stdin.take();
        sandbox.write("kill", format!("kill -{signal} {}", child.id()));
        sandbox.run("sh kill");
        let ended = child.wait().unwrap();
        assert_eq!((ended.code(), ended.signal()), status);
        assert!(String::from_utf8(sandbox.read("report")).unwrap().contains(end));
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_the_group_or_not() {
    let sandbox = Sandbox::new();
    sandbox.copy(built("count", Command::new("gcc").arg(fixture("count.c"))), "count");
    let mut command = warplink(&sandbox, "warplink trace -o report -- ./count");
    let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    // Real-time signals queue up, and the lower comes first.
    for (group, count) in [("-", "1"), ("", "2"), ("-", "3")] {
        sandbox.write("kill", format!("kill -40 {group}{0}; kill -41 {0}", child.id()));
        sandbox.run("sh kill");
        assert_eq!(lines.next().unwrap(), count);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_program_starts_with_the_signals_and_files_that_it_would_have() {
    let sandbox = Sandbox::new();
    for command in ["grep -E ^Sig(Blk|Ign) /proc/self/status", "ls /proc/self/fd"] {
        let traced = trace(&sandbox, command).output.stdout;
        assert_eq!(String::from_utf8(traced).unwrap(), sandbox.run(command));
    }
    sandbox.write("script", "trap '' PIPE INT; exec \"$@\" grep SigIgn /proc/self/status");
    let mut traced = sandbox.command("sh script");
    traced.args([env!("CARGO_BIN_EXE_warplink"), "trace", "--"]);
    assert_eq!(crate::support::run(&mut traced), sandbox.run("sh script"));
}

#[test]
fn the_program_does_not_outlive_a_killed_trace() {
    let sandbox = Sandbox::new();
    let mut command = warplink(&sandbox, "TMPDIR=. warplink trace -- sh -c");
    command.arg("echo; exec sleep 20").stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let start = std::time::Instant::now();
    stdout.read_to_end(&mut Vec::new()).unwrap();
    assert!(start.elapsed().as_secs() < 15, "the program ran to its end");
}

#[test]
fn a_child_that_lives_on_is_stated_and_undisturbed() {
    let sandbox = Sandbox::new();
    let mut command = warplink(&sandbox, "TMPDIR=. warplink trace -o report -- sh -c");
    command.arg("exec 3<&0; (read line <&3; /bin/echo later 2>&1) &");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let stdin = child.stdin.take();
    assert!(child.wait().unwrap().success());
    drop(stdin);
    assert_eq!(child.wait_with_output().unwrap().stdout, b"later\n");
    assert!(String::from_utf8(sandbox.read("report")).unwrap().contains("still running"));
}

#[test]
fn a_library_with_large_thread_locals_still_loads() {
    let sandbox = Sandbox::new();
    let variable = "__thread char big[SIZE] __attribute__((tls_model(\"initial-exec\")));";
    sandbox.write("big.c", format!("{variable} int get(void) {{ return big[0]; }}"));
    sandbox.write("main.c", "int get(void); int main(int count) { return count + get(); }");
    for size in [4096, 100_000] {
        sandbox.run(&format!("gcc -shared -fPIC -DSIZE={size} big.c -o libbig.so"));
        sandbox.run("gcc main.c ./libbig.so -o main");
        for command in ["./main 1 2", "env -i ./main 1 2"] {
            let traced = trace(&sandbox, command);
            assert_eq!(traced.output.status.code(), Some(3), "{}", traced.summary);
            assert!(traced.rows("load", "library").contains(&"libbig.so".into()));
        }
    }
}

#[test]
fn thread_locals_that_come_later_restart_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("big.c", "__thread char big[100000];");
    let main = r#"__attribute__((constructor)) void early(void) { write(1, "once", 4); dlopen("./libbig.so", 2); }"#;
    sandbox.write(
        "main.c",
        format!("#include <dlfcn.h>\n#include <unistd.h>\n{main} int main(void) {{}}"),
    );
    sandbox.run("gcc -shared -fPIC big.c -o libbig.so");
    sandbox.run("gcc main.c -ldl -o main");
    let traced = trace(&sandbox, "./main");
    assert_eq!(traced.output.stdout, b"once");
    assert!(traced.rows("load", "library").contains(&"libbig.so".into()));
}

#[test]
fn any_temporary_folder_will_do_and_is_left_empty() {
    let sandbox = Sandbox::new();
    for folder in ["a b'c", "with:colon", "missing"] {
        let path = sandbox.root().join(folder);
        if folder != "missing" {
            std::fs::create_dir(&path).unwrap();
        }
        let mut command = warplink(&sandbox, "warplink trace -o trace.jsonl -- true");
        let traced = Traced::of(&sandbox, command.env("TMPDIR", &path));
        assert_eq!(traced.all("process").count(), 1, "{}", traced.summary);
        assert_eq!(path.read_dir().into_iter().flatten().count(), 0);
    }
}

#[test]
fn another_tools_injection_is_left_alone() {
    let sandbox = Sandbox::new();
    let mut command =
        warplink(&sandbox, "warplink trace -o trace.jsonl -- printenv CUDA_INJECTION64_PATH");
    let traced = Traced::of(&sandbox, command.env("CUDA_INJECTION64_PATH", "/theirs.so"));
    assert_eq!(traced.output.stdout, b"/theirs.so\n");
    traced.expect(&[], &["another tool has set CUDA_INJECTION64_PATH"]);
    let without = trace_with(&sandbox, "", "--no-cupti", "printenv CUDA_INJECTION64_PATH");
    assert_eq!(without.output.stdout, b"");
}

#[test]
fn a_run_that_cannot_start_or_be_kept_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("old.jsonl", "old");
    for (line, status, cause) in [
        ("warplink trace -o old.jsonl -- ./missing", 1, "cannot run `./missing`"),
        ("warplink trace -o no/such.jsonl -- touch ran", 1, "cannot write `no/such.jsonl`"),
        ("warplink trace -o . -- touch ran", 1, "is a directory"),
        ("WARPLINK_CUPTI=none.so warplink trace -o old.jsonl -- touch ran", 1, "`none.so`"),
        ("LD_AUDIT=/warplink-probe.so warplink trace -- touch ran", 1, "already being traced"),
        ("warplink trace -o old.jsonl", 2, "COMMAND"),
    ] {
        let (actual, text) = sandbox.text(line);
        assert!(actual == status && text.contains(cause), "{line}: {actual} {text}");
        assert_eq!(sandbox.read("old.jsonl"), b"old");
        assert!(!sandbox.path("ran").exists());
    }
}
