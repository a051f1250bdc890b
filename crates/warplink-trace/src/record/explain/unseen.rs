//! What may be missing from a trace, and why.

use std::collections::BTreeSet;

use crate::event::What;
use crate::record::child::Ended;
use crate::record::decode::Run;
use crate::record::files::File;
use crate::record::stage::WithoutCupti;
use crate::record::wire::{self, flag};
use crate::{Name, file_name};

const NAMED: usize = 3;
const OF_CUPTI: &str = "module loads, JIT compilation and most failing calls";

pub fn unseen(run: &Run<'_>, ended: &Ended, without_cupti: Option<WithoutCupti>) -> Vec<String> {
    let files = |test: fn(&File) -> bool| {
        list(run.files.iter().filter(|(_, file)| test(file)).map(|(path, _)| path))
    };
    let unhooked = list(run.unhooked.iter().map(|(_, function)| function))
        .zip(list(run.unhooked.iter().map(|(runtime, _)| runtime)));
    let lines = [
        list(&run.untraced).map(|programs| {
            format!("all of {programs}: the probe did not load, as in static and setuid programs")
        }),
        cupti(run, without_cupti),
        files(File::hides_runtime).map(|files| {
            format!("registration and dropped launches in {files}: stripped, with a static runtime")
        }),
        unhooked
            .map(|(functions, runtimes)| format!("{functions} in {runtimes}: could not be hooked")),
        files(|file| file.has(flag::UNREADABLE)).map(|files| {
            format!("the contents of {files}: unreadable, or without section headers")
        }),
        files(|file| file.has(flag::DEVICE_CODE) && !file.was_ready).map(|files| {
            format!("the bindings and registration of {files}: loading did not finish")
        }),
        files(File::was_missed).map(|files| {
            format!("the symbols and images of {files}: changed or removed during the run")
        }),
        (run.lost > 0).then(|| format!("{} events: there was no room for them", run.lost)),
        ended.left_children.then(|| "the rest of child processes that are still running".into()),
    ];
    lines.into_iter().flatten().collect()
}

fn cupti(run: &Run<'_>, without_cupti: Option<WithoutCupti>) -> Option<String> {
    let has_gpu = run.events.iter().any(|event| matches!(event.what, What::Gpu { .. }));
    let reason = match (without_cupti, run.cupti.last()) {
        (Some(WithoutCupti::Asked), _) => "CUPTI was turned off".into(),
        (Some(WithoutCupti::AnotherTool), _) => "another tool has set CUDA_INJECTION64_PATH".into(),
        (None, None) if has_gpu => {
            "the driver did not load the probe, so CUPTI was not used".into()
        }
        (None, None) => "no driver started, so CUPTI was not used".into(),
        (None, Some([0, 0])) => return None,
        (None, Some([0, error])) => {
            return Some(format!("JIT compilation: CUPTI returned {error}"));
        }
        (None, Some([wire::NOT_FOUND, _])) => {
            "CUPTI was not found; `pip install nvidia-cuda-cupti`, or set WARPLINK_CUPTI".into()
        }
        (None, Some([wire::MULTIPLE_SUBSCRIBERS, _])) => "the program took CUPTI for itself".into(),
        (None, Some([error, _])) => {
            format!("CUPTI returned {error}; set WARPLINK_CUPTI to another")
        }
    };
    Some(format!("{OF_CUPTI}: {reason}"))
}

/// "a, b, c and 2 more"
fn list<'a>(paths: impl IntoIterator<Item = &'a Name>) -> Option<String> {
    let names = Vec::from_iter(BTreeSet::from_iter(paths.into_iter().map(|path| file_name(path))));
    match &names[..] {
        [] => None,
        [only] => Some((*only).into()),
        [rest @ .., last] if rest.len() <= NAMED => Some(format!("{} and {last}", rest.join(", "))),
        _ => Some(format!("{} and {} more", names[..NAMED].join(", "), names.len() - NAMED)),
    }
}
