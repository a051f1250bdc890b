//! A group of child processes, with their own children, which all end when this process does, however
//! it does.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use warplink_diagnostic::{Diagnostic, error};

pub use system::Group;

/// Stops a build from another thread. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// The build ends its compilers and fails with the code `cancelled`.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.0.load(Ordering::Relaxed) {
            return Err(error!(CANCELLED, "the build was cancelled"));
        }
        Ok(())
    }
}

/// The signal that ended a process, on a system that has signals.
pub fn ending_signal(_status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&_status);
    #[cfg(not(unix))]
    None
}

impl Group {
    /// Runs a command to its end, unless the build is cancelled.
    pub fn run(&self, command: &mut Command, cancel: &Cancel) -> io::Result<ExitStatus> {
        Ok(self.run_measured(command, cancel)?.0)
    }

    /// Also gives the most bytes of memory that the command, or any one of its children, took.
    pub fn run_measured(
        &self,
        command: &mut Command,
        cancel: &Cancel,
    ) -> io::Result<(ExitStatus, u64)> {
        let mut child = self.spawn(command)?;
        loop {
            if let Some(ending) = system::try_wait(&mut child)? {
                return Ok(ending);
            }
            if cancel.check().is_err() {
                self.stop();
                return child.kill().and_then(|()| Ok((child.wait()?, 0)));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

#[cfg(unix)]
mod system {
    use std::io::Write;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Stdio;

    use super::*;

    /// Nothing tells a grandchild that a process was killed. So the group has a leader that waits
    /// on a pipe from that process, then ends the group and removes the scratch folder, if one is named.
    const LEADER: &str = r#"trap '' TERM HUP INT; read -r _; kill -s TERM 0; command -p rm -rf -- "$1"; kill -s KILL 0"#;

    /// How a child ended and its peak of memory, if it has ended. It must not be waited for after that.
    #[allow(unsafe_code)]
    pub fn try_wait(child: &mut Child) -> io::Result<Option<(ExitStatus, u64)>> {
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, and both pointers are to live values of the right types.
        let (ended, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(child.id().cast_signed(), &mut status, libc::WNOHANG, &mut usage), usage)
        };
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        match ended {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * unit))),
        }
    }

    pub struct Group(Child);

    impl Group {
        pub fn new(scratch: &str) -> io::Result<Group> {
            let mut leader = Command::new("/bin/sh");
            leader.args(["-c", LEADER, "warplink-guard", scratch]).process_group(0);
            leader
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .map(Group)
        }

        pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
            command.process_group(self.0.id().cast_signed()).spawn()
        }

        /// Writes, since a forked child may hold the pipe open.
        pub fn stop(&self) {
            let _ = self.0.stdin.as_ref().map(|mut pipe| pipe.write_all(b"\n"));
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            self.stop();
            let _ = self.0.wait();
        }
    }
}

#[cfg(windows)]
#[allow(unsafe_code)]
mod system {
    use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};

    use windows_sys::Win32::System::JobObjects::*;

    use super::*;

    /// Windows does not tell the memory of a child's own children, so the peak is given as zero.
    pub fn try_wait(child: &mut Child) -> io::Result<Option<(ExitStatus, u64)>> {
        Ok(child.try_wait()?.map(|status| (status, 0)))
    }

    /// A job object, which Windows ends when its last handle is closed.
    pub struct Group(OwnedHandle);

    impl Group {
        pub fn new(_scratch: &str) -> io::Result<Group> {
            let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
            limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            // SAFETY: the new handle has no other owner, and `limits` is of the class and size given.
            unsafe {
                let job = HandleOrNull::from_raw_handle(CreateJobObjectW(
                    std::ptr::null(),
                    std::ptr::null(),
                ));
                let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
                match SetInformationJobObject(
                    job.as_raw_handle(),
                    class,
                    (&raw const limits).cast(),
                    size,
                ) {
                    0 => Err(io::Error::last_os_error()),
                    _ => Ok(Group(job)),
                }
            }
        }

        pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
            let child = command.spawn()?;
            // SAFETY: both handles are open. It fails only for a child that has ended already.
            unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) };
            Ok(child)
        }

        pub fn stop(&self) {
            // SAFETY: the handle is open.
            unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
        }
    }
}
