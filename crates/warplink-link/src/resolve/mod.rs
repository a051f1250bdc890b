//! Resolve: finds what is live, binds each name to one definition, and yields the edits that make
//! the modules one program. It works on summaries alone.

mod assembly;
mod check;
mod errors;
mod host;
mod known;
mod names;
mod plan;
mod table;
mod targets;
mod unusable;
mod walk;
mod weak;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use warplink_diagnostic::{Diagnostics, Place};
use warplink_formats::summary::{
    Binding, DebugLevel, Frontend, Kind, Operation, Shape, Site, Symbol,
};
use warplink_formats::types::Space;
use warplink_target::{Arch, Target, Version};

pub use check::undefined;
pub use errors::Trail;
pub use host::may_be_launched;
pub use known::{is_from_driver, is_reflection};
pub use names::legal_spelling;
pub use plan::{Plan, PtxInput, plans};
pub use targets::choose_targets;
pub use unusable::Unusable;
pub use walk::Walk;
use walk::walk;

use crate::input::{Objects, Origin};
use crate::lower;
use crate::model::{LiveSymbol, Options, Root};
use crate::request::DebugInfo;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId {
    pub object: usize,
    pub symbol: usize,
}

impl Objects<'_> {
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.summary(id.object).symbols()[id.symbol]
    }

    pub fn shape(&self, id: SymbolId) -> Shape {
        self.summary(id.object).shape(id.symbol)
    }

    pub fn defined_at(&self, id: SymbolId) -> Place {
        self.place(id.object, id.symbol, None)
    }
}

/// A position in a live definition.
#[derive(Clone, Copy, Debug)]
pub struct User {
    pub definition: usize,
    pub site: Option<Site>,
}

/// A live definition.
pub struct Definition {
    pub id: SymbolId,
    /// Legal in PTX, and unique in the program.
    pub name: String,
    pub kind: Kind,
    pub binding: Binding,
    pub frontend: Frontend,
    pub root: Option<Root>,
    /// The first reference found, which is on a shortest path from a root.
    pub user: Option<User>,
}

impl Definition {
    /// Whether it can be found by name from outside.
    pub fn is_visible(&self) -> bool {
        self.root.is_some_and(|root| root == Root::Kernel || !self.binding.is_local())
    }
}

/// What becomes of a symbol of a module. Symbols with no edit are dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Drop,
    /// Keep the definition, under this name.
    Define(String),
    /// Refer to this name, which another module, the driver or a later link defines.
    Import(String),
    /// An optional symbol that nothing defines.
    Null,
}

#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub action: Action,
    /// Where calls go instead: a kernel may have the name of a routine that its module calls.
    pub calls: Option<String>,
    /// The address space of an imported variable, where its declaration names none.
    pub space: Option<Space>,
}

/// A shim that stands in for an operation.
pub struct Replacement {
    pub shim: String,
    /// Functions that keep the operation, because the shim reaches them.
    pub except_in: Vec<String>,
}

#[derive(Default)]
pub struct Program {
    pub definitions: Vec<Definition>,
    pub by_name: HashMap<String, usize>,
    /// By object, then by symbol.
    pub edits: BTreeMap<usize, BTreeMap<usize, Edit>>,
    /// Names that stay undefined on purpose.
    pub imports: Vec<String>,
    pub replacements: HashMap<Operation, Replacement>,
    /// Every operation in live code, with its first use.
    pub operations: BTreeMap<Operation, Option<User>>,
    pub targets: Vec<Target>,
    /// The oldest PTX version that the inputs ask for and their code needs.
    pub ptx_version: Option<Version>,
    pub debug: DebugLevel,
    /// Whether an input has module-level assembly.
    pub has_assembly: bool,
    /// Each distinct piece of inline assembly, with its first use.
    pub assembly: BTreeMap<String, User>,
    /// The definitions that assembly uses by name.
    pub named_in_assembly: BTreeSet<usize>,
    /// Pairs of a variable and one that its initializer names, which closes a cycle.
    pub cycles: Vec<(usize, usize)>,
    pub warnings: Diagnostics,
}

impl Program {
    pub fn definition(&self, name: &str) -> Option<&Definition> {
        self.by_name.get(name).map(|index| &self.definitions[*index])
    }

    pub fn has_rust(&self) -> bool {
        self.definitions.iter().any(|definition| definition.frontend == Frontend::Rust)
    }
}

/// What is known of the parts of a link that a walk does not see.
#[derive(Default)]
pub struct Boundary {
    /// Names that IR defines and native code needs.
    pub exports: BTreeSet<String>,
    /// Names that native code defines.
    pub imports: HashSet<String>,
    /// Whether some native code hides its symbols, and may need or define any.
    pub is_open: bool,
    /// Archive members that another architecture needs.
    pub members: Vec<usize>,
}

/// Resolves IR and native code as one program, to find what the IR alone has to provide and can
/// count on. Gives the live definitions of both too.
pub fn boundary(
    objects: &mut Objects<'_>,
    options: &Options,
) -> Result<(Boundary, Vec<Definition>), Diagnostics> {
    let mut walk = walk(objects, options, &[], &Boundary::default())?;
    let is_native = |id: SymbolId| objects.native(id.object).is_some();
    let is_open = (0..objects.all.len()).any(|object| objects.is_opaque(object));
    // nvlink judges what native code leaves undefined, since it may drop that code.
    let is_ours = |user: &(User, bool)| !is_native(walk.definitions[user.0.definition].id);
    walk.undefined.retain(|_, users| !is_open && users.iter().any(is_ours));
    let mut problems = std::mem::take(&mut walk.problems);
    problems.extend(undefined(objects, &walk));
    problems.checkpoint()?;
    let chosen = walk.table.chosen.into_iter();
    let imports =
        chosen.filter(|(_, choice)| choice.other.or(choice.kernel).is_some_and(is_native));
    let imports = imports.map(|(name, _)| name).collect();
    Ok((
        Boundary { exports: walk.for_native, imports, is_open, members: Vec::new() },
        walk.definitions,
    ))
}

/// `late` lists operations that optimization brought in, on an earlier try.
pub fn resolve(
    objects: &mut Objects<'_>,
    options: &Options,
    late: &[Operation],
    boundary: &Boundary,
) -> Result<Program, Diagnostics> {
    let mut walk = walk(objects, options, late, boundary)?;
    let mut problems = std::mem::take(&mut walk.problems);
    problems.extend(check::undefined(objects, &walk));
    let cycles = check::cyclic_initializers(objects, &mut walk, options, &mut problems);
    let targets = targets(objects, options, &walk.definitions);
    problems.extend(check::operations(objects, &walk, &targets, options.abilities));
    problems.checkpoint()?;

    let debug = debug_level(objects, options.debug_info, &walk.definitions);
    let asked = walk.definitions.iter().filter(|definition| definition.root.is_some());
    let asked = asked.map(|root| objects.summary(root.id.object).built_for(root.id.symbol).ptx);
    let needed = walk.operations.keys().map(lower::ptx_for_operation);
    let ptx_version =
        asked.chain(needed).chain([options.ptx_version, walk.assembly_needs]).max().flatten();
    let named = names::assign(objects, walk, &mut problems);
    problems.checkpoint()?;
    Ok(Program { targets, ptx_version, debug, cycles, warnings: problems, ..named })
}

fn targets(objects: &Objects<'_>, options: &Options, definitions: &[Definition]) -> Vec<Target> {
    if !options.targets.is_empty() {
        return options.targets.clone();
    }
    // Code for the newest architecture named may use what the older ones lack.
    let own = definitions
        .iter()
        .filter(|definition| objects.origin(definition.id.object) == Origin::User);
    let own = own.filter_map(|definition| {
        objects.summary(definition.id.object).built_for(definition.id.symbol).arch
    });
    // sm_30 is what rustc writes when nobody chose.
    let newest =
        own.filter(|arch| arch.number() > 30).max_by_key(|arch| (arch.number(), arch.first_ptx()));
    vec![newest.or(options.fallback_arch).unwrap_or(Arch::SM_75).into()]
}

fn debug_level(objects: &Objects<'_>, wanted: DebugInfo, definitions: &[Definition]) -> DebugLevel {
    let carried = |counts: &dyn Fn(Origin) -> bool| {
        let objects_seen = definitions.iter().map(|definition| definition.id.object);
        let levels = objects_seen.filter(|object| counts(objects.origin(*object)));
        levels.map(|object| objects.summary(object).header().debug).max().unwrap_or_default()
    };
    let has_line =
        |root: &Definition| objects.summary(root.id.object).line(root.id.symbol, None).is_some();
    match wanted {
        DebugInfo::Strip => DebugLevel::None,
        DebugInfo::Kernels if !definitions.iter().any(|d| d.root.is_some() && has_line(d)) => {
            DebugLevel::None
        }
        DebugInfo::Inputs | DebugInfo::Kernels => carried(&|origin| origin == Origin::User),
        DebugInfo::Lines => carried(&|_| true).min(DebugLevel::Lines),
        DebugInfo::Full => carried(&|_| true),
    }
}

pub fn live_symbols(objects: &Objects<'_>, definitions: &[Definition]) -> Vec<LiveSymbol> {
    let trail = Trail::new(objects, definitions);
    let each = definitions.iter().enumerate();
    each.map(|(index, definition)| {
        let symbol = objects.symbol(definition.id);
        let user = if definition.root.is_none() { definition.user } else { None };
        LiveSymbol {
            name: definition.name.clone(),
            original: symbol.name.clone(),
            kind: definition.kind,
            visible: definition.is_visible()
                && !(symbol.alias && definition.kind == Kind::Variable),
            place: trail.place(index),
            root: definition.root,
            used_by: user.map(|user| user.definition),
        }
    })
    .collect()
}
