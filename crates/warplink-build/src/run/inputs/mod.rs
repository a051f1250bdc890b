//! What a step's result depends on, beside its recipe: the files that its tools read, and the places
//! where they looked for one. The tools are asked for both, just after the step has run.

mod flags;
mod headers;
mod libraries;
mod listing;
mod record;
mod seen;
mod survey;

use std::time::SystemTime;

pub use libraries::LINKER_PROGRAMS;
pub use record::thin_members;
pub use seen::{Seen, current_folder};
pub use survey::{Findings, Survey};

use crate::plan::Listing;
use crate::{Command, Step};
use record::Recorder;

/// Runs a command that only asks a tool something, and gives what the tool printed.
pub type Ask<'a> = &'a dyn Fn(&Command) -> Option<String>;

/// Records the inputs of a step that began at `start`, or says why its result cannot be cached.
/// `log` is what the step's tool printed.
pub fn observe(step: &Step, log: &str, start: SystemTime, ask: Ask<'_>) -> Result<Seen, String> {
    let mut recorder = Recorder::new(start);
    let words = flags::observe(step, &mut recorder)?;
    let listed = listing::read(step, log)?;
    match step.listing {
        Listing::Make | Listing::Nvcc | Listing::Notes => {
            headers::observe(step, &listed, &words, ask, &mut recorder)?;
        }
        Listing::Linker | Listing::None => {
            libraries::observe(step, &listed, &words, ask, &mut recorder)?;
        }
    }
    Ok(recorder.finish())
}

/// Puts a text through each parser of this module, for the fuzzer.
pub fn parse_in_every_way(text: &str) {
    let _ = (headers::Verbose::parse(text), headers::Mentions::of(text.as_bytes()));
    let _ = (
        listing::linker_rule(text),
        libraries::script_folders(text),
        flags::possible_names(text).count(),
    );
}
