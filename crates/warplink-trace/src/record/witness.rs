//! Telling a signal for the whole process group, which the program gets itself, from one for this
//! process alone. The signal does not say; but an idle member of the group gets only the former.

use std::process::{Child, Command, Stdio};

pub struct Witness {
    /// It inherits this thread's mask, so its signals stay pending. It ends with this process.
    idler: Option<Child>,
    pending: u64,
}

impl Witness {
    pub fn new() -> Witness {
        let mut command = Command::new("/bin/cat");
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Witness { idler: command.spawn().ok(), pending: 0 }
    }

    /// Whether the group has got the signal since this was last asked.
    pub fn saw(&mut self, signal: i32) -> bool {
        let read = |idler: &Child| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", idler.id())).ok()?;
            let set = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
            u64::from_str_radix(set.trim(), 16).ok().filter(|set| *set != 0)
        };
        if let Some(set) = self.idler.as_ref().and_then(read) {
            let earlier = self.pending;
            *self = Witness::new();
            self.pending = earlier | set;
        }
        let bit = 1 << (signal - 1);
        let saw = self.pending & bit != 0;
        self.pending &= !bit;
        saw
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // One that has been reaped elsewhere no longer owns its pid.
        if let Some(idler) = &mut self.idler
            && matches!(idler.try_wait(), Ok(None))
        {
            let _ = idler.kill().and_then(|()| idler.wait());
        }
    }
}
