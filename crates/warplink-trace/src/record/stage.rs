//! The temporary folder with the probe and its log, and the variables that load the probe.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use tempfile::TempDir;
use warplink_diagnostic::{Diagnostic, codes, error};
use warplink_toolchain::env;

use super::{child, wire};

const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));
/// The file is sparse. PyTorch's start takes a hundredth of this.
const LOG_SIZE: u64 = 1 << 30;
const PROBE_NAME: &str = "warplink-probe.so";

/// Why the driver is not asked to load the probe.
#[derive(Clone, Copy)]
pub enum WithoutCupti {
    Asked,
    AnotherTool,
}

pub struct Stage {
    folder: TempDir,
    variables: [(&'static str, Option<OsString>); 3],
    pub without_cupti: Option<WithoutCupti>,
}

impl Stage {
    pub fn new(use_cupti: bool) -> Result<Stage, Diagnostic> {
        // The outer probe would stand between the program and the inner one.
        if env::LD_AUDIT.paths().iter().any(|auditor| auditor.ends_with(PROBE_NAME)) {
            return Err(error!(CANNOT_TRACE, "this process is already being traced"));
        }
        let without_cupti = match env::CUDA_INJECTION64_PATH.get() {
            _ if !use_cupti => Some(WithoutCupti::Asked),
            Some(_) => Some(WithoutCupti::AnotherTool),
            None => None,
        };
        let cuptis = if without_cupti.is_none() { cuptis()? } else { Vec::new() };
        let others = [env::cache_folder(), Some("/tmp".into()), Some("/dev/shm".into())];
        let first = std::env::temp_dir();
        let attempt = |parent: &Path| Stage::within(parent, without_cupti, &cuptis);
        attempt(&first).or_else(|error| {
            others.iter().flatten().find_map(|parent| attempt(parent).ok()).ok_or_else(|| {
                error!(CANNOT_TRACE, "cannot put the probe in `{}`: {error}", first.display())
                    .help("set TMPDIR to another folder")
            })
        })
    }

    fn within(
        parent: &Path,
        without_cupti: Option<WithoutCupti>,
        cuptis: &[PathBuf],
    ) -> io::Result<Stage> {
        let parent = parent.canonicalize()?;
        if parent.as_os_str().as_bytes().iter().any(|byte| b":$".contains(byte)) {
            return Err(io::Error::other("the loader would misread the `:` or `$` in its path"));
        }
        if child::forbids_code(&parent) {
            return Err(io::Error::other("it is mounted with `noexec`"));
        }
        // A child that changes its user can still load the probe, though not write to the log.
        let folder = tempfile::Builder::new().prefix("warplink-trace-").tempdir_in(parent)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        let [log, probe] = ["log", PROBE_NAME].map(|name| folder.path().join(name));
        let joined = |first: &OsStr, variable: env::Variable| {
            let parts = [Some(first.to_owned()), variable.get()].into_iter().flatten();
            (variable.0, Some(parts.collect::<Vec<_>>().join(":".as_ref())))
        };
        let variables = [
            joined(probe.as_ref(), env::LD_AUDIT),
            joined(format!("{}{}", wire::ROOM_TUNABLE, wire::ROOM).as_ref(), env::GLIBC_TUNABLES),
            (env::CUDA_INJECTION64_PATH.0, without_cupti.is_none().then(|| probe.clone().into())),
        ];
        let assignments = variables.iter().map(|(name, value)| match value {
            Some(value) => [name.as_ref(), &**value].join("=".as_ref()),
            None => OsString::new(),
        });
        let paths = [&log, &probe].map(|path| path.as_os_str().to_owned());
        let settings = paths.into_iter().chain(assignments).chain(cuptis.iter().map(Into::into));
        fs::write(&probe, with_settings(&settings.collect::<Vec<_>>())?)?;
        fs::set_permissions(&probe, Permissions::from_mode(0o755))?;

        let log = File::options().write(true).create_new(true).mode(0o600).open(log)?;
        log.write_all_at(&wire::FIRST_RECORD.to_le_bytes(), wire::NEXT as u64)?;
        log.set_len(LOG_SIZE.min(child::largest_map()))?;
        Ok(Stage { folder, variables, without_cupti })
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.variables.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)))
    }

    pub fn log(&self) -> Result<Mmap, Diagnostic> {
        warplink_check::observed::map(&self.folder.path().join("log"))
    }

    /// While a child lives on, the probe stays: the loader would complain in each program that it runs.
    pub fn clear(self, keep_probe: bool) {
        if keep_probe {
            let _ = fs::remove_file(self.folder.keep().join("log"));
        }
    }
}

/// The probe's file. Its settings are in it, where a program that clears its environment cannot lose them.
fn with_settings(settings: &[OsString]) -> io::Result<Vec<u8>> {
    let text = settings.join("\0".as_ref());
    let start = memchr::memmem::find(PROBE, wire::SETTINGS_MARK).expect("the probe has the mark");
    let mut probe = PROBE.to_vec();
    let room = &mut probe[start..][..wire::SETTINGS_SIZE - 2];
    room.fill(0);
    let room =
        room.get_mut(..text.len()).ok_or_else(|| io::Error::other("its path is too long"))?;
    room.copy_from_slice(text.as_bytes());
    Ok(probe)
}

/// The CUPTI that the user chose, or an empty path and the toolkit's. The probe first looks beside
/// the program's own runtime.
fn cuptis() -> Result<Vec<PathBuf>, Diagnostic> {
    if let Some(chosen) = env::WARPLINK_CUPTI.path() {
        return match chosen.canonicalize().ok().filter(|real| real.is_file()) {
            Some(real) => Ok(vec![real]),
            None => {
                let message = format!("WARPLINK_CUPTI is `{}`, which is no file", chosen.display());
                Err(Diagnostic::error(codes::MISSING_TOOL, message).help("name a `libcupti.so`"))
            }
        };
    }
    Ok([PathBuf::new()].into_iter().chain(warplink_toolchain::find_cuptis()).collect())
}
