//! What an image says about launching each of its kernels: the parameters, and whether it can end.

use object::LittleEndian as Le;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use crate::Result;
use crate::cubin::{Attribute, attributes};
use crate::ptx::{Item, Tokens};

/// A kernel that prints a message and traps takes a few hundred bytes. A longer one with no exit
/// is taken to be a loop that serves until its program ends.
const LARGEST_TRAP: u64 = 1024;

/// The place of one parameter in a kernel's buffer of arguments, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[non_exhaustive]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub parameters: Vec<Parameter>,
    /// Whether every launch ends in a trap.
    pub only_traps: bool,
}

/// The launch of each function of a cubin, by its name. Only those of kernels mean anything.
pub fn of_cubin(bytes: &[u8]) -> Result<foldhash::HashMap<&[u8], Launch>> {
    let sections = FileHeader64::<Le>::parse(bytes)?.sections(Le, bytes)?;
    let mut launches = foldhash::HashMap::default();
    for section in sections.iter() {
        let Some(name) = sections.section_name(Le, section)?.strip_prefix(b".nv.info.") else {
            continue;
        };
        let code = sections.section(object::SectionIndex(section.sh_info(Le) as usize));
        let only_traps = code.is_ok_and(|code| (1..=LARGEST_TRAP).contains(&code.sh_size(Le)));
        let mut launch = Launch { parameters: Vec::new(), only_traps };
        for attribute in attributes(section.data(Le, bytes)?) {
            match (attribute.name, attribute.words()) {
                (Attribute::EXIT_OFFSETS, _) => launch.only_traps = false,
                (Attribute::PARAMETER | Attribute::LARGE_PARAMETER, &[_, place, size]) => {
                    let [place, size] = [place.get(), size.get()];
                    let size = if attribute.name == Attribute::PARAMETER {
                        size >> 18
                    } else {
                        size & 0xffff
                    };
                    launch.parameters.push(Parameter { offset: place >> 16, size });
                }
                _ => {}
            }
        }
        launch.parameters.sort_unstable();
        launches.insert(name, launch);
    }
    Ok(launches)
}

/// The launch of a kernel of a PTX module.
pub fn of_ptx(kernel: &Item<'_>) -> Launch {
    let body = &kernel.text[kernel.body.unwrap_or(kernel.text.len())..];
    // What comes before the first branch, return or condition runs in every launch.
    let decides = |word: &&str| {
        matches!(word.split('.').next(), Some("trap" | "@" | "bra" | "brx" | "ret" | "exit"))
    };
    let only_traps = words(body).find(decides) == Some("trap");
    Launch { parameters: ptx_parameters(kernel.head()), only_traps }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    Tokens::new(text).map(|token| &text[token])
}

fn ptx_parameters(head: &str) -> Vec<Parameter> {
    let list: Vec<&str> =
        words(head).skip_while(|word| *word != "(").take_while(|word| *word != ")").collect();
    let (mut parameters, mut end) = (Vec::new(), 0u32);
    for declaration in list.split(|word| *word == ",") {
        let parts: Vec<&str> = declaration.iter().flat_map(|word| word.split('.')).collect();
        let after = |word: &str| {
            parts.windows(2).find(|pair| pair[0] == word).and_then(|pair| pair[1].parse().ok())
        };
        let bits = |part: &&str| part.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u32>().ok();
        let Some(element) = parts.iter().find_map(bits).map(|bits| bits / 8) else { continue };
        // After `.ptr`, an alignment is that of the memory that the parameter points to.
        let own_alignment = if parts.contains(&"ptr") { None } else { after("align") };
        let offset = end.checked_next_multiple_of(own_alignment.unwrap_or(element)).unwrap_or(end);
        let size = element.saturating_mul(after("[").unwrap_or(1));
        parameters.push(Parameter { offset, size });
        end = offset.saturating_add(size);
    }
    parameters
}
