//! Doing what one step says, in the scratch folder.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::SystemTime;

use warplink_cache::output;
use warplink_cache::stamp::TICK;
use warplink_diagnostic::{Diagnostic, Diagnostics};
use warplink_link::{Emit, LinkRequest};
use warplink_session::{Group, Session, ending_signal, memory};

use super::inputs::{self, Seen};
use super::log::{self, renamed};
use super::{Stop, device};
use crate::{Action, BuildRequest, Command, Content, GeneratedFile, Plan, Product, Step};

pub struct Workshop<'a> {
    session: &'a Session,
    request: &'a BuildRequest,
    pub plan: &'a Plan,
    group: Group,
    /// A file that changed later may have been read in either state.
    opened: SystemTime,
}

impl Drop for Workshop<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.plan.work);
    }
}

fn create_folder(path: &Path, is_new: bool) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(!is_new).create(path)
}

/// MSVC reads the ANSI code page unless a file starts with a byte-order mark.
fn encode(path: &str, text: &str) -> Vec<u8> {
    if !cfg!(windows) || text.is_ascii() {
        return text.into();
    }
    let marked = format!("\u{feff}{text}");
    if path.ends_with(".rsp") {
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        marked.into()
    }
}

impl<'a> Workshop<'a> {
    pub fn open(
        session: &'a Session,
        request: &'a BuildRequest,
        plan: &'a Plan,
    ) -> Result<Self, Diagnostic> {
        let (opened, work) = (SystemTime::now(), Path::new(&plan.work));
        create_folder(work, true).map_err(|error| Diagnostic::io("create", work, &error))?;
        let group = Group::new(&plan.work)
            .map_err(|error| Diagnostic::io("start processes in", work, &error))?;
        std::thread::sleep(TICK.saturating_sub(opened.elapsed().unwrap_or_default()));
        Ok(Workshop { session, request, plan, group, opened })
    }

    /// Writes the step's generated files, which steps may share.
    pub fn prepare(&self, step: &Step) -> Result<(), Diagnostic> {
        for GeneratedFile { path: name, content } in &step.files {
            let path = Path::new(name);
            let failed = |error| Diagnostic::io("write", path, &error);
            create_folder(path.parent().unwrap_or(path), false).map_err(failed)?;
            match content {
                Content::Text(text) => output::write(path, &encode(name, text))?,
                #[cfg(unix)]
                Content::Link(target) if !path.is_symlink() => {
                    std::os::unix::fs::symlink(target, path).map_err(failed)?
                }
                Content::Link(_) => {}
            }
        }
        Ok(())
    }

    /// Gives the warnings, and all that a compiler printed. `peak` is the memory that a compiler is expected
    /// to take, and becomes what it took.
    pub fn perform(&self, step: &Step, peak: &mut u64) -> (Result<Diagnostics, Stop>, String) {
        let (mut printed, session) =
            (String::new(), |llvm| self.session.for_step(&self.request.cancel, llvm));
        let result = match &step.action {
            Action::Compile(command) => self.compile(step, command, &mut printed, peak),
            Action::Link { command, is_library, may_hide } => {
                self.link(step, command, *is_library, *may_hide).map_err(Stop::Failed)
            }
            Action::DeviceLink { inputs, libraries, product } => {
                self.device_link(step, inputs, libraries, *product).map_err(Stop::Failed)
            }
            Action::Pack { images } => device::pack(step, images).map_err(Stop::from),
            Action::Generate { input, target, llvm, precision, .. } => {
                device::generate(&session(Some(llvm.into())), step, input, *target, *precision)
            }
            Action::Assemble { input, product } => {
                device::assemble(&session(None), step, input, &self.plan.targets, *product)
            }
            Action::Embed { object, fatbin } => {
                device::embed(step, object, fatbin).map_err(Stop::from)
            }
        };
        (result, printed)
    }

    /// What a step that has just run depends on, or why that cannot be known.
    pub fn observe(&self, step: &Step, printed: &str) -> Result<Seen, String> {
        let ask = |command: &Command| {
            let mut command = Command { launcher: None, ..command.clone() };
            // The answer is read by its English words.
            command.environment.push(("LC_ALL".into(), "C".into()));
            Some(self.execute(step, &command).ok()?.1)
        };
        inputs::observe(step, printed, self.opened, &ask)
    }

    /// Gives all that the command printed.
    pub(super) fn execute(
        &self,
        step: &Step,
        command: &Command,
    ) -> Result<(ExitStatus, String), Diagnostic> {
        self.execute_measured(step, command, &mut 0)
    }

    fn execute_measured(
        &self,
        step: &Step,
        command: &Command,
        peak: &mut u64,
    ) -> Result<(ExitStatus, String), Diagnostic> {
        let words: Vec<&String> = command.words().collect();
        let mut process = std::process::Command::new(words[0]);
        process.args(&words[1..]).envs(command.environment.iter().cloned());
        // A launcher's server outlives the scratch folder.
        let work = Path::new(&self.plan.work);
        let temporary =
            if command.launcher.is_some() { work.parent().unwrap_or(work) } else { work };
        let names: &[&str] = if cfg!(windows) { &["TMP", "TEMP"] } else { &["TMPDIR"] };
        process.envs(names.iter().map(|name| (name, temporary)));
        // A file, since a daemon that the tool starts would keep a pipe open.
        let log = format!("{}.log", step.output);
        let mut attempt = || {
            let file = File::create(&log)?;
            process.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
            let status;
            (status, *peak) = match &command.launcher {
                // On Windows the job would take the launcher's server with it.
                Some(_) if cfg!(windows) => (process.status()?, 0),
                _ => self.group.run_measured(&mut process, &self.request.cancel)?,
            };
            Ok((status, String::from_utf8_lossy(&fs::read(&log)?).into_owned()))
        };
        let outcome = attempt();
        self.request.cancel.check()?;
        outcome.map_err(|error| Diagnostic::io("run", words[0].as_ref(), &error))
    }

    fn compile(
        &self,
        step: &Step,
        command: &Command,
        printed: &mut String,
        peak: &mut u64,
    ) -> Result<Diagnostics, Stop> {
        let expected = *peak;
        let mut attempt = |expected| {
            let _share = memory::reserve(expected);
            self.request.cancel.check()?;
            self.execute_measured(step, command, peak)
        };
        let mut status;
        (status, *printed) = attempt(expected)?;
        // The system kills a process when memory runs out. With no other beside it, it may fit.
        if was_killed(status, printed) && self.session.job_limit().get() > 1 {
            (status, *printed) = attempt(memory::ALL)?;
        }
        log::judge(step, status, status.success(), printed)
    }

    fn device_link(
        &self,
        step: &Step,
        inputs: &[String],
        libraries: &[String],
        product: Product,
    ) -> Result<Diagnostics, Diagnostics> {
        let mut request = LinkRequest::new(inputs.iter().chain(libraries));
        request.targets.clone_from(&self.plan.targets);
        request.emit = Emit::from_extension(step.output.as_ref()).unwrap_or_default();
        request.drop_in.clone_from(&step.link_time_optimization);
        let linked = match product {
            Product::Object => warplink_link::device_link(self.session, &request),
            _ => warplink_link::link(self.session, &request),
        };
        let linked = linked.map_err(|problems| renamed(step, problems))?;
        output::write(step.output.as_ref(), &linked.bytes)?;
        Ok(renamed(step, linked.warnings))
    }
}

/// Whether `SIGKILL` ended a compiler, or a program that its driver ran.
fn was_killed(status: ExitStatus, printed: &str) -> bool {
    const KILL: i32 = 9;
    let is_reported = ["signal 9", "Killed"].iter().any(|words| printed.contains(words));
    ending_signal(status) == Some(KILL)
        || status.code() == Some(128 + KILL)
        || (!status.success() && is_reported)
}
