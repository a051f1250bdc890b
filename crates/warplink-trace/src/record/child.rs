//! Running the program so that its signals and its exit status stay its own.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::c_int;
use warplink_diagnostic::{Diagnostic, Place, error};

use super::witness::Witness;
use crate::Exit;

/// These act on this process as usual, so that a shell sees the job stop.
const JOB_CONTROL: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Rust ignores SIGPIPE before `main` and resets it for a child, so the original is kept earlier.
static ON_BROKEN_PIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn keep() {
        // SAFETY: with no new action it only fills a local, for which zeros are valid.
        let action = unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(libc::SIGPIPE, null_mut(), &mut action);
            action
        };
        ON_BROKEN_PIPE.store(action.sa_sigaction, Relaxed);
    }
    keep
};

pub struct Ended {
    pub pid: u32,
    pub program: String,
    /// On the clock of the log.
    pub start: u64,
    pub exit: Exit,
    /// Whether processes that it started are still running.
    pub left_children: bool,
}

pub fn run(command: &mut Command) -> Result<Ended, Diagnostic> {
    let program = command.get_program().to_string_lossy().into_owned();
    // SAFETY: each set is initialized before it is read, and the closure makes only calls that are
    // safe after a fork.
    let (awaited, mask) = unsafe {
        let (mut awaited, mut mask) = (zeroed(), zeroed());
        libc::sigfillset(&mut awaited);
        for signal in JOB_CONTROL {
            libc::sigdelset(&mut awaited, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &awaited, &mut mask);
        // An ignored SIGCHLD would throw the exit status away.
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        command.pre_exec(move || {
            // SIGKILL cannot be passed on in any other way.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(libc::SIGCHLD, on_child);
            libc::signal(libc::SIGPIPE, ON_BROKEN_PIPE.load(Relaxed));
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            Ok(())
        });
        (awaited, mask)
    };
    let (witness, start) = (Witness::new(), now());
    let ended = command.spawn().and_then(|child| {
        let status = wait(child.id() as c_int, &awaited, witness)?;
        let exit = Exit { time: now() - start, status: status.code(), signal: status.signal() };
        let left_children = std::iter::repeat_with(reap).find(|(pid, _)| *pid <= 0).unwrap().0 == 0;
        Ok(Ended { pid: child.id(), program: program.clone(), start, exit, left_children })
    });
    // SAFETY: the sets are initialized, and the rest may be null.
    unsafe {
        // What came for the program as it ended must not end the report.
        while libc::sigtimedwait(&awaited, null_mut(), &zeroed()) > 0 {}
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
    }
    ended.map_err(|error| error!(IO, "cannot run `{program}`: {error}").at(Place::file(&program)))
}

/// A child that has ended, with its status; 0 if none has, and -1 if there is none.
fn reap() -> (c_int, c_int) {
    let mut status = 0;
    // SAFETY: it writes one local.
    (unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) }, status)
}

fn wait(program: c_int, awaited: &libc::sigset_t, mut witness: Witness) -> io::Result<ExitStatus> {
    loop {
        match reap() {
            (pid, status) if pid == program => return Ok(ExitStatus::from_raw(status)),
            (-1, _) => return Err(io::Error::last_os_error()),
            (0, _) => {}
            _ => continue,
        }
        // SAFETY: `sigwaitinfo` fills `info`, and the program's pid is its own until it is reaped.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            let signal = libc::sigwaitinfo(awaited, &mut info);
            if signal <= 0 || signal == libc::SIGCHLD {
                continue;
            }
            let has_it = witness.saw(signal) && libc::getpgid(program) == libc::getpgrp();
            // Of the kernel's own signals, only these two can be for one process of the group.
            let is_for_it = match info.si_code {
                ..=libc::SI_USER => info.si_pid() != program,
                _ => matches!(signal, libc::SIGHUP | libc::SIGALRM),
            };
            if is_for_it && !has_it {
                libc::kill(program, signal);
            }
        }
    }
}

/// Ends this process as the program ended.
pub fn exit_like(exit: Exit) -> ! {
    if let Some(signal) = exit.signal {
        // SAFETY: the set is initialized before it is read; the rest take integers.
        unsafe {
            // A core of this process would take the place of the program's.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            let mut none = zeroed();
            libc::sigemptyset(&mut none);
            libc::pthread_sigmask(libc::SIG_SETMASK, &none, null_mut());
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(exit.status.or(exit.signal.map(|signal| 128 + signal)).unwrap_or(1))
}

fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Whether the folder's file system is mounted with `noexec`.
pub fn forbids_code(folder: &Path) -> bool {
    let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: it reads a C string and fills a local, for which zeros are valid.
    unsafe {
        let mut status: libc::statvfs = zeroed();
        libc::statvfs(path.as_ptr(), &mut status) == 0 && status.f_flag & libc::ST_NOEXEC != 0
    }
}

/// The largest log that `ulimit` allows, and that leaves the program most of its address space.
pub fn largest_map() -> u64 {
    let [file, memory] = [libc::RLIMIT_FSIZE, libc::RLIMIT_AS].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
        // SAFETY: it writes one local.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    });
    file.min(memory / 32)
}
