//! The symbols of a relocatable cubin, and what each refers to.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as Le, SectionIndex, elf};

use super::{Code, Facts, Mention, Module};
use crate::cubin::{Cubin, Relocation, STO_ENTRY, Section, relocations};
use crate::summary::{Binding, DebugLevel, Kind, Shape, Symbol, name_from_bytes};
use crate::types::{Signature, Space, Type};
use crate::{Error, Result};

/// The bits of `st_other` that give a variable's memory.
const STO_SPACE: u8 = 0xe0;
const STO_SHARED: u8 = 0x40;
const STO_LOCAL: u8 = 0x60;
const STO_CONSTANT: u8 = 0x80;

pub fn read(bytes: Cow<'_, [u8]>) -> Result<Module<'_>> {
    let cubin = Cubin::parse(&bytes)?;
    let mut module = Module { toolkit: cubin.toolkit, arch: Some(cubin.arch), ..Module::default() };
    module.options = String::from_utf8_lossy(cubin.section(".note.nv.tkinfo")).into();
    module.header.debug = match [".debug_info", ".debug_line"].map(|s| cubin.section(s).len()) {
        [0, 0] => DebugLevel::None,
        [0, _] => DebugLevel::Lines,
        _ => DebugLevel::Full,
    };
    let prototypes: HashMap<usize, usize> = pairs(cubin.section(".nv.prototype")).collect();
    let (mut numbers, mut owners) = (HashMap::default(), Vec::new());
    for (index, entry) in cubin.symbols.enumerate() {
        let Some(symbol) = symbol(&cubin, entry)? else { continue };
        let section = cubin.symbols.symbol_section(Le, entry, index)?;
        let prototype = prototypes.get(&index.0).and_then(|at| signature(&cubin, *at));
        let facts = facts(&cubin, entry, section, symbol.kind, prototype)?;
        let start = if symbol.kind == Kind::Variable { entry.st_value(Le) } else { 0 };
        owners.extend(section.map(|section| ((section.0, start), module.symbols.len())));
        numbers.insert(index.0, module.symbols.len());
        module.symbols.push(symbol);
        module.facts.push(facts);
    }
    owners.sort_unstable();

    // The call graph's first part lists direct calls. Each part starts with a pair `(0, -n)`.
    let graph = pairs(cubin.section(".nv.callgraph")).skip(1);
    let calls: HashSet<(usize, usize)> = graph
        .take_while(|pair| pair.0 != 0)
        .filter_map(|(from, to)| Some((*numbers.get(&from)?, *numbers.get(&to)?)))
        .collect();
    for section in cubin.sections.iter() {
        let mut target = section.sh_info(Le) as usize;
        let mut relocations = relocations(&cubin, section)?;
        // A function's own constants name its code's section in turn.
        let header = cubin.sections.section(SectionIndex(target)).ok();
        let is_code = header.is_some_and(|h| h.sh_flags(Le) & u64::from(elf::SHF_EXECINSTR) != 0);
        let owner = header.filter(|h| !is_code && h.has_info_link(Le)).map(|h| h.sh_info(Le));
        target = owner.map_or(target, |owner| owner as usize);
        relocations.sort_unstable_by_key(|relocation| relocation.offset);
        for Relocation { offset, symbol: used, .. } in relocations {
            let before = owners.partition_point(|(start, _)| *start <= (target, offset));
            let user = owners[..before].last().filter(|((section, _), _)| *section == target);
            let Some((&(_, user), &symbol)) = user.zip(numbers.get(&used)) else { continue };
            let facts = &mut module.facts[user];
            // A return address is a reference of a function to itself.
            if symbol != user && facts.uses.last().is_none_or(|last| last.symbol != symbol) {
                let address = is_code.then(|| facts.address.wrapping_add(offset as usize));
                let is_call = calls.contains(&(user, symbol));
                facts.uses.push(Mention { symbol, is_call, address });
            }
        }
    }
    Ok(Module { code: Code::Cubin(bytes), ..module })
}

/// ptxas puts a function's literals in a section of constant bank 2 that is named after the function.
pub fn compiler_constants(bytes: &[u8]) -> Result<HashMap<String, u64>> {
    let cubin = Cubin::parse(bytes)?;
    let sizes = cubin.sections.iter().filter_map(|section| {
        let owner =
            cubin.sections.section_name(Le, section).ok()?.strip_prefix(b".nv.constant2.")?;
        Some((name_from_bytes(owner).to_string(), section.sh_size(Le)))
    });
    Ok(sizes.collect())
}

fn pairs(bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let words = bytes.as_chunks::<4>().0.as_chunks::<2>().0.iter();
    words.map(|pair| pair.map(|word| u32::from_le_bytes(word) as usize).into())
}

/// `None` for what is no function or variable of the program.
fn symbol(cubin: &Cubin<'_>, entry: &elf::Sym64<Le>) -> Result<Option<Symbol>> {
    let name = cubin.symbols.symbol_name(Le, entry)?;
    let is_linkers = [&b".nv."[..], b"__UFT", b"__UDT"].iter().any(|own| name.starts_with(own));
    let kind = match entry.st_type() {
        _ if name.is_empty() || is_linkers => return Ok(None),
        elf::STT_FUNC if entry.st_other() & STO_ENTRY != 0 => Kind::Kernel,
        elf::STT_FUNC => Kind::Function,
        // NVIDIA's types are for textures, samplers, surfaces and plain variables.
        elf::STT_OBJECT | elf::STT_LOOS.. => Kind::Variable,
        _ => return Ok(None),
    };
    let binding = match (entry.st_bind(), entry.is_undefined(Le)) {
        (elf::STB_WEAK, true) => Binding::Optional,
        (_, true) => Binding::Undefined,
        (elf::STB_LOCAL, _) => Binding::Local,
        _ if entry.is_common(Le) => Binding::Common,
        (elf::STB_WEAK, _) => Binding::Weak,
        _ => Binding::Strong,
    };
    let symbol = Symbol::new(name_from_bytes(name), kind, binding);
    Ok(Some(Symbol { discardable: binding == Binding::Weak, ..symbol }))
}

fn facts(
    cubin: &Cubin<'_>,
    entry: &elf::Sym64<Le>,
    section: Option<SectionIndex>,
    kind: Kind,
    prototype: Option<Signature>,
) -> Result<Facts> {
    let header = section.map(|index| cubin.sections.section(index)).transpose()?;
    let (value, size) = (entry.st_value(Le), entry.st_size(Le));
    let stored = header.filter(|header| Section::has_data(header));
    let start = stored.map(|header| header.sh_offset(Le).saturating_add(value));
    let content = start.map_or(0..0, |start| start..start.saturating_add(size));
    if content.end > cubin.bytes.len() as u64 {
        return Err(Error::new("the cubin is truncated or damaged: a symbol ends past its end"));
    }
    let space = match entry.st_other() & STO_SPACE {
        STO_SHARED => Space::Shared,
        STO_CONSTANT => Space::Constant,
        STO_LOCAL => Space::Local,
        _ => Space::Global,
    };
    // Shared memory has no layout yet, and the value is the alignment.
    let alignment = header.map(|header| match space {
        Space::Shared => value,
        _ => 1 << (value | header.sh_addralign(Le).max(1)).trailing_zeros(),
    });
    Ok(Facts {
        shape: match kind {
            Kind::Variable => Shape::Variable { size: Some(size), space },
            _ => prototype.map_or(Shape::Unknown, Shape::Function),
        },
        alignment: if kind == Kind::Variable { alignment } else { None },
        address: content.start as usize,
        content: content.start as usize..content.end as usize,
        uses: Vec::new(),
    })
}

/// Reads a prototype such as `#ilb16`: the result and then each parameter, as void, 32 bits, 64
/// bits or a number of bytes. What follows a `|` describes the use of registers.
fn signature(cubin: &Cubin<'_>, at: usize) -> Option<Signature> {
    let text = cubin.symbols.strings().get(u32::try_from(at).ok()?).ok()?;
    let mut rest = str::from_utf8(text).ok()?.split('|').next()?.strip_prefix('#')?;
    let mut types = Vec::new();
    while let Some((letter, after)) = rest.split_at_checked(1) {
        rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        types.push(match (letter, &after[..after.len() - rest.len()]) {
            ("v", "") => Type::Void,
            ("i", "") => Type::Int(32),
            ("l", "") => Type::Int(64),
            ("b", size) => Type::ByValue(size.parse().ok()?),
            _ => return None,
        });
    }
    let (result, parameters) = types.split_first()?;
    let parameters = parameters.iter().filter(|ty| **ty != Type::Void).cloned().collect();
    Some(Signature::new(result.clone(), parameters))
}
