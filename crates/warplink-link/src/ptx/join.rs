//! Join: makes one PTX module of the units' PTX.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::ops::Range;

use warplink_cache::Key;
use warplink_formats::ptx::{self, Kind, Linkage, Role};
use warplink_target::{Arch, Version};

use super::BANNER;
use crate::model::reach;
use crate::resolve::Program;

/// What a word in an item's text refers to.
#[derive(Clone, Copy)]
enum Mention {
    Item(usize),
    /// A `.file` of the unit, by its number.
    File(u32),
    /// A label in the unit's debug sections.
    DebugLabel,
}

struct Item {
    kind: Kind,
    linkage: Linkage,
    name: String,
    is_definition: bool,
    text: String,
    /// Where a function's prototype ends.
    head: usize,
    mentions: Vec<(Range<usize>, Mention)>,
    /// Of the text, less the numbers that depend on the function's position in its unit.
    hash: Option<Key>,
}

/// The PTX of one unit.
pub struct Piece {
    pub version: Version,
    pub arch: Arch,
    items: Vec<Item>,
    files: HashMap<u32, String>,
}

impl Piece {
    pub fn read(text: &str) -> warplink_formats::Result<Piece> {
        let module = ptx::Module::parse(text)?;
        let by_name = module.by_name();
        let files = module.items.iter().filter_map(ptx::Item::file);
        Ok(Piece {
            version: module.version,
            arch: module.arch,
            files: files.map(|(number, rest)| (number, rest.trim().into())).collect(),
            items: module.items.iter().map(|item| Item::read(item, &by_name)).collect(),
        })
    }
}

impl Item {
    fn read(item: &ptx::Item<'_>, by_name: &foldhash::HashMap<&str, usize>) -> Item {
        let mention = |mention: ptx::Mention<'_>| {
            let target = match mention.role {
                Role::File(number) => Mention::File(number),
                Role::DebugLabel => Mention::DebugLabel,
                role if role.is_symbol() => Mention::Item(*by_name.get(mention.word)?),
                _ => return None,
            };
            Some((mention.range, target))
        };
        let is_copy = item.linkage == Linkage::Local && item.is_definition();
        Item {
            kind: item.kind,
            linkage: item.linkage,
            name: item.name.to_owned(),
            is_definition: item.is_definition(),
            text: item.text.to_owned(),
            head: item.prototype().len(),
            mentions: item.mentions().into_iter().filter_map(mention).collect(),
            hash: is_copy.then(|| {
                Key::builder("ptx").part(ptx::renumbered(item.text, is_numbered)).finish()
            }),
        }
    }

    fn items_mentioned(&self) -> impl Iterator<Item = usize> {
        self.mentions.iter().filter_map(|(_, mention)| {
            if let Mention::Item(item) = mention { Some(*item) } else { None }
        })
    }
}

fn is_numbered(word: &str) -> bool {
    ["$L__", "__local_depot", "prototype_"].iter().any(|prefix| word.starts_with(prefix))
}

/// An item of a piece.
type At = (usize, usize);

/// What the roots reach in the pieces compiled so far.
pub struct Reached<'p> {
    pieces: &'p [Piece],
    program: &'p Program,
    /// For each name that pieces share: its definition, or else one declaration.
    shared: HashMap<&'p str, At>,
    live: BTreeSet<At>,
}

impl<'p> Reached<'p> {
    pub fn new(pieces: &'p [Piece], program: &'p Program) -> Self {
        let mut shared: HashMap<&str, At> = HashMap::new();
        for (piece, items) in pieces.iter().map(|piece| &piece.items).enumerate() {
            for (index, item) in
                items.iter().enumerate().filter(|(_, item)| item.linkage != Linkage::Local)
            {
                if item.is_definition || !shared.contains_key(item.name.as_str()) {
                    shared.insert(&item.name, (piece, index));
                }
            }
        }
        let roots = program.definitions.iter().filter(|definition| definition.root.is_some());
        let roots: Vec<At> = roots.filter_map(|root| shared.get(&*root.name).copied()).collect();
        let all = Reached { pieces, program, shared, live: BTreeSet::new() };
        let targets = |at: At| all.item(at).items_mentioned().map(move |other| (at.0, other));
        let live = reach(roots, |at| targets(at).map(|other| all.target(other)));
        Reached { live: live.into_iter().collect(), ..all }
    }

    fn item(&self, at: At) -> &'p Item {
        &self.pieces[at.0].items[at.1]
    }

    fn target(&self, at: At) -> At {
        let item = self.item(at);
        match self.shared.get(item.name.as_str()) {
            Some(shared) if item.linkage != Linkage::Local => *shared,
            _ => at,
        }
    }

    /// The names that are needed, and that no piece defines.
    pub fn undefined(&self) -> impl Iterator<Item = &'p str> {
        let items = self.live.iter().map(|at| self.item(*at));
        items.filter(|item| !item.is_definition).map(|item| item.name.as_str())
    }

    /// Equal for two private copies only if they, and all the private items under them, are alike.
    fn identity(&self, at: At) -> Key {
        let (mut order, mut positions) = (vec![at.1], HashMap::from([(at.1, 0usize)]));
        let (mut key, mut next) = (Key::builder("copy"), 0);
        while let Some(&index) = order.get(next) {
            let item = self.item((at.0, index));
            key = key.part(item.hash.map(|hash| hash.to_string()).unwrap_or_default());
            for (_, mention) in &item.mentions {
                key = match *mention {
                    Mention::Item(other) if self.item((at.0, other)).hash.is_some() => {
                        let position = *positions.entry(other).or_insert_with(|| {
                            order.push(other);
                            order.len() - 1
                        });
                        key.part(position.to_le_bytes())
                    }
                    Mention::Item(_) => key.part("shared"),
                    Mention::File(number) => {
                        key.part(self.pieces[at.0].files.get(&number).map_or("", String::as_str))
                    }
                    Mention::DebugLabel => key.part(at.0.to_le_bytes()),
                };
            }
            next += 1;
        }
        key.finish()
    }

    /// The whole program. Copies that came out alike become one again; the others get a suffix.
    pub fn module(&self) -> String {
        let mut taken: HashSet<String> = self.shared.keys().map(|name| name.to_string()).collect();
        let (mut stands_for, mut names, mut first_alike) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        let mut suffixes: HashMap<&str, u32> = HashMap::new();
        for &at in self.live.iter().filter(|at| self.item(**at).hash.is_some()) {
            let first = *first_alike.entry(self.identity(at)).or_insert(at);
            stands_for.insert(at, first);
            let own = self.item(at).name.as_str();
            let mut name = own.to_owned();
            while first == at
                && (taken.contains(&name)
                    || (name != own && self.program.definition(&name).is_some()))
            {
                let suffix = suffixes.entry(own).or_default();
                *suffix += 1;
                name = format!("{own}${suffix}");
            }
            if first == at {
                taken.insert(name.clone());
                names.insert(at, name);
            }
        }
        let target = |at: At| stands_for.get(&at).copied().unwrap_or_else(|| self.target(at));
        let kept: Vec<At> = self.live.iter().copied().filter(|at| target(*at) == *at).collect();
        self.write(&kept, &target, &names)
    }

    fn write(&self, kept: &[At], target: &dyn Fn(At) -> At, names: &HashMap<At, String>) -> String {
        let is_visible = |name: &str| {
            self.program.definition(name).is_some_and(|definition| definition.is_visible())
        };
        let mut files: Vec<&str> = Vec::new();
        let mentions =
            |at: At| self.item(at).items_mentioned().map(move |other| target((at.0, other)));
        let (variables, functions): (Vec<At>, Vec<At>) =
            kept.iter().partition(|at| self.item(**at).kind == Kind::Variable);
        let is_variable = |at: &At| self.item(*at).kind == Kind::Variable;
        // An item's first mention is its own name.
        let (variables, ahead) =
            in_order_of_use(variables, |at| mentions(at).skip(1).filter(is_variable).collect());
        let mut write = |out: &mut String, at: At, end: usize| {
            let item = self.item(at);
            out.push_str(match item.linkage {
                Linkage::Extern => ".extern ",
                _ if ahead.contains(&at) && end == item.head => ".extern ",
                _ if ahead.contains(&at) => ".visible ",
                Linkage::Local => "",
                _ if is_visible(&item.name) => ".visible ",
                _ => "",
            });
            let mut done = 0;
            for (range, mention) in item.mentions.iter().take_while(|(range, _)| range.end <= end) {
                out.push_str(&item.text[done..range.start]);
                done = range.end;
                let word = &item.text[range.clone()];
                let _ = match *mention {
                    Mention::Item(other) => out
                        .write_str(names.get(&target((at.0, other))).map_or(word, String::as_str)),
                    Mention::DebugLabel => write!(out, "{word}_{}", at.0),
                    Mention::File(number) => {
                        let file =
                            self.pieces[at.0].files.get(&number).map_or("\"\"", String::as_str);
                        let position =
                            files.iter().position(|known| *known == file).unwrap_or(files.len());
                        files.extend((position == files.len()).then_some(file));
                        write!(out, "{}", position + 1)
                    }
                };
            }
            out.push_str(&item.text[done..end]);
        };

        let version =
            kept.iter().map(|at| self.pieces[at.0].version).max().unwrap_or(self.pieces[0].version);
        let mut out = format!(
            "{BANNER}.version {version}\n.target {}\n.address_size 64\n\n",
            self.pieces[0].arch
        );
        let referenced: HashSet<At> = kept.iter().flat_map(|at| mentions(*at).skip(1)).collect();
        for &at in functions.iter().filter(|at| referenced.contains(at)).chain(&ahead) {
            write(&mut out, at, self.item(at).head);
            out.push_str(";\n");
        }
        for at in variables {
            write(&mut out, at, self.item(at).text.len());
            out.push('\n');
        }
        let has_labels = |at: &&At| {
            self.item(**at).mentions.iter().any(|mention| matches!(mention.1, Mention::DebugLabel))
        };
        let with_labels: BTreeSet<usize> =
            functions.iter().filter(has_labels).map(|at| at.0).collect();
        let sections = with_labels
            .into_iter()
            .flat_map(|piece| (0..self.pieces[piece].items.len()).map(move |index| (piece, index)));
        let sections = sections.filter(|at| self.item(*at).kind == Kind::Section);
        for at in
            functions.iter().copied().filter(|at| self.item(*at).is_definition).chain(sections)
        {
            out.push('\n');
            write(&mut out, at, self.item(at).text.len());
            out.push('\n');
        }
        out.extend(files.iter().zip(1..).map(|(file, number)| format!(".file {number} {file}\n")));
        out
    }
}

/// An initializer may name only the variables that are declared before it. Gives such an order, and
/// the variables that close a cycle, which need an `.extern` declaration ahead of all.
fn in_order_of_use(
    variables: Vec<At>,
    named_by: impl Fn(At) -> Vec<At>,
) -> (Vec<At>, BTreeSet<At>) {
    let (mut order, mut ahead, mut is_done) = (Vec::new(), BTreeSet::new(), HashMap::new());
    let mut pending: Vec<(At, bool)> = variables.into_iter().rev().map(|at| (at, false)).collect();
    while let Some((at, has_its_parts)) = pending.pop() {
        if has_its_parts {
            is_done.insert(at, true);
            order.push(at);
        } else if let Entry::Vacant(entry) = is_done.entry(at) {
            entry.insert(false);
            pending.push((at, true));
            for other in named_by(at) {
                match is_done.get(&other) {
                    Some(true) => {}
                    Some(false) => drop(ahead.insert(other)),
                    None => pending.push((other, false)),
                }
            }
        }
    }
    (order, ahead)
}
