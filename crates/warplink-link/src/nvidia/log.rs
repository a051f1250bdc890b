//! The one place that reads the logs of ptxas, nvlink, nvJitLink and libNVVM.

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use warplink_diagnostic::{Code, Diagnostic, codes, demangle};
use warplink_target::{Arch, ArchSuffix, Version};

/// What a line of a log objects to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Complaint<'l> {
    /// The tool does not know the architecture.
    UnknownArch,
    UnknownOption,
    /// The PTX is of a newer version than the tool reads.
    NewerPtx,
    NeedsPtx(Version),
    /// An instruction needs this architecture or a later one.
    NeedsArch(Arch),
    /// An instruction needs the `a` form of the architecture with this number.
    NeedsSpecificArch(u32),
    /// libNVVM cannot parse the IR, for this reason, at this line.
    Unreadable(&'l str, Option<usize>),
    Undefined(&'l str),
    /// nvlink has left out an input for another architecture. It only warns of that.
    LeftOut,
    NeedsDeviceRuntime,
    Registers {
        kernel: &'l str,
        callee: &'l str,
        limit: u64,
        needed: u64,
    },
    SharedMemory {
        kernel: &'l str,
        used: u64,
        limit: u64,
    },
    ConstantMemory {
        used: u64,
        limit: u64,
    },
    /// The literals in a kernel's code overflow their constant bank.
    Literals {
        kernel: &'l str,
    },
    /// The tool's own words say enough, and Warplink has this code for them.
    Plain(Code),
}

type Reader = for<'l> fn(&'l str) -> Option<Complaint<'l>>;

/// The words that mark each complaint, and how to read the rest. The first that fits is taken.
const COMPLAINTS: &[(&str, Reader)] = &[
    ("is not defined for option", |_| Some(Complaint::UnknownArch)),
    ("unsupported option", |text| text.contains("-arch=").then_some(Complaint::UnknownArch)),
    ("unsupported option", |_| Some(Complaint::UnknownOption)),
    ("Unknown option", |_| Some(Complaint::UnknownOption)),
    ("Unsupported .version", |_| Some(Complaint::NewerPtx)),
    ("requires PTX ISA", |text| {
        word_after(text, ".version ")?.parse().ok().map(Complaint::NeedsPtx)
    }),
    ("requires .target", |text| {
        word_after(text, ".target ")?.parse().ok().map(Complaint::NeedsArch)
    }),
    ("not supported on .target", specific_arch),
    ("parse ", |text| {
        Some(Complaint::Unreadable(
            text.split_once("parse ")?.1,
            number(text, 0).map(|line| line as usize),
        ))
    }),
    ("Undefined reference", |text| name(text, 0).map(Complaint::Undefined)),
    ("Unresolved extern", |text| name(text, 0).map(Complaint::Undefined)),
    ("SM Arch (", |_| Some(Complaint::LeftOut)),
    ("expected libcudadevrt object", |_| Some(Complaint::NeedsDeviceRuntime)),
    ("regcount", |text| {
        let (kernel, callee) = (name(text, 0)?, name(text, 1)?);
        let (limit, needed) = (number(text, 0)?, number(text, 1)?);
        Some(Complaint::Registers { kernel, callee, limit, needed })
    }),
    ("too much shared", |text| {
        let (used, limit) = (number(text, 0)?, number(text, 1)?);
        Some(Complaint::SharedMemory { kernel: name(text, 0)?, used, limit })
    }),
    ("compiler-generated constants", |text| Some(Complaint::Literals { kernel: name(text, 0)? })),
    ("constant data", |text| {
        Some(Complaint::ConstantMemory { used: number(text, 0)?, limit: number(text, 1)? })
    }),
    ("Multiple definition", |_| Some(Complaint::Plain(codes::DUPLICATE_SYMBOL))),
    ("Prototype doesn't match", |_| Some(Complaint::Plain(codes::SIGNATURE_MISMATCH))),
    ("Size doesn't match", |_| Some(Complaint::Plain(codes::VARIABLE_MISMATCH))),
    ("Memory space doesn't match", |_| Some(Complaint::Plain(codes::VARIABLE_MISMATCH))),
    ("Input file", |_| Some(Complaint::Plain(codes::NEWER_TOOLKIT))),
];

/// The name between the `index`th pair of quotes.
fn name(text: &str, index: usize) -> Option<&str> {
    text.split('\'').nth(2 * index + 1)
}

/// The `index`th of the decimal and hexadecimal numbers that stand as words.
fn number(text: &str, index: usize) -> Option<u64> {
    let read = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    };
    text.split([' ', '(', ')', ',']).filter_map(read).nth(index)
}

fn word_after<'l>(text: &'l str, lead: &str) -> Option<&'l str> {
    text.split_once(lead)?.1.split([' ', '\'', ';']).next()
}

fn specific_arch(text: &str) -> Option<Complaint<'_>> {
    let own: Arch = word_after(text, ".target '")?.parse().ok()?;
    Some(Complaint::NeedsSpecificArch(match own.number() {
        _ if text.contains("'wgmma") => 90,
        _ if own.suffix() == ArchSuffix::Specific => return None,
        number if text.contains("'tcgen05") && !(100..120).contains(&number) => 100,
        number @ 90.. => number,
        _ => return None,
    }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Error,
    Warning,
    /// Information that was asked for, or anything else.
    Other,
}

/// A line such as `ptxas 0.ptx, line 7; error   : text`.
pub struct Message<'l> {
    pub level: Level,
    pub text: &'l str,
    /// The line of the tool's input.
    pub line: Option<usize>,
    pub complaint: Option<Complaint<'l>>,
}

impl<'l> Message<'l> {
    pub fn read(whole: &'l str) -> Self {
        let (head, rest) = whole.split_once(": ").unwrap_or_default();
        let (level, text) = match head.trim_end().rsplit(' ').next() {
            Some("error" | "fatal") => (Level::Error, rest.trim()),
            Some("warning") => (Level::Warning, rest.trim()),
            _ => (Level::Other, whole),
        };
        let mut readers = COMPLAINTS.iter().filter(|(sign, _)| text.contains(sign));
        let line = word_after(head, ", line ").and_then(|line| line.parse().ok());
        Message { level, text, line, complaint: readers.find_map(|(_, read)| read(text)) }
    }

    /// The text, with the quoted names demangled.
    pub fn readable(&self) -> String {
        Log(self.text.into()).readable()
    }
}

/// All that a tool printed.
#[derive(Default, Serialize, Deserialize)]
pub struct Log(pub String);

impl Log {
    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        self.0.lines().map(Message::read)
    }

    pub fn complaints(&self) -> impl Iterator<Item = Complaint<'_>> {
        self.messages().filter_map(|message| message.complaint)
    }

    pub fn has(&self, complaint: Complaint<'_>) -> bool {
        self.complaints().any(|own| own == complaint)
    }

    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let warnings = self.messages().filter(|message| message.level == Level::Warning);
        warnings.map(|message| Diagnostic::warning(codes::ASSEMBLER_WARNING, message.readable()))
    }

    /// The lines that are warnings, each once.
    pub fn only_warnings(&self) -> Log {
        let lines =
            self.0.split_inclusive('\n').filter(|l| Message::read(l).level == Level::Warning);
        Log(lines.unique_by(|line| Message::read(line).text).collect())
    }

    /// The first lines that are more than information, with the quoted names demangled.
    pub fn readable(&self) -> String {
        let is_wanted =
            |line: &&str| !line.contains(" info ") && !line.contains("bytes stack frame");
        let demangled = |line: &str| line.split('\'').map(demangle).join("'");
        self.0.lines().filter(is_wanted).take(12).map(demangled).join("\n")
    }

    /// Which target would take the instruction that ptxas complains of.
    pub fn advice_on_target(&self) -> Option<String> {
        self.complaints().find_map(|complaint| match complaint {
            Complaint::NeedsArch(arch) => Some(format!("it needs `--arch {arch}` or a later one")),
            Complaint::NeedsSpecificArch(number) => Some(format!(
                "use `--arch sm_{number}a`: that target has the features of one generation, and its code runs on no other"
            )),
            _ => None,
        })
    }

    /// The largest stack frame that `ptxas -v` gives for each function, in bytes.
    pub fn frames(&self) -> HashMap<&str, u64> {
        let mut frames = HashMap::default();
        for entry in self.0.split("Function properties for ").skip(1) {
            if let Some((name, size)) = entry.split_whitespace().next().zip(number(entry, 0)) {
                let known: &mut u64 = frames.entry(name).or_default();
                *known = size.max(*known);
            }
        }
        frames
    }

    /// Takes out the lines of nvlink's list of the modules to register.
    pub fn take_registered(&mut self) -> String {
        let is_listing =
            |line: &&str| line.starts_with("DEFINE_REGISTER_FUNC") || line.starts_with("#define");
        let listing;
        (listing, self.0) = self.0.split_inclusive('\n').partition(is_listing);
        listing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_wording_gives_its_complaint() {
        for (line, complaint) in [
            (
                "ptxas 0.ptx, line 9; error   : Feature 'x' requires PTX ISA .version 7.8 or later",
                Complaint::NeedsPtx(Version::new(7, 8)),
            ),
            (
                "ptxas 0.ptx, line 9; error   : Instruction 'wgmma.fence' not supported on .target 'sm_100'",
                Complaint::NeedsSpecificArch(90),
            ),
            ("nvlink error   : Undefined reference to 'f' in '0.o'", Complaint::Undefined("f")),
            (
                "nvlink error   : Entry function 'k' uses too much shared data (0x10000 bytes, 0xc000 max)",
                Complaint::SharedMemory { kernel: "k", used: 65536, limit: 49152 },
            ),
            (
                "program (12, 5): parse expected type",
                Complaint::Unreadable("expected type", Some(12)),
            ),
            ("libnvvm : error: -arch=compute_30 is an unsupported option", Complaint::UnknownArch),
        ] {
            assert_eq!(Message::read(line).complaint, Some(complaint), "{line}");
        }
        assert_eq!(Message::read("ptxas a b.ptx, line 9; fatal   : x").line, Some(9));
    }
}
