//! The walk from the roots over everything that they reach.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use warplink_codegen::llvm::Release;
use warplink_diagnostic::Diagnostics;
use warplink_formats::summary::{Binding, Frontend, Kind, Operation, Reference, Shape, Use};
use warplink_formats::types::{Signature, Space, Type};
use warplink_target::Version;

use super::host::HostLink;
use super::table::{Choice, Table};
use super::{Boundary, Definition, SymbolId, Trail, User, check, errors, known};
use crate::input::{Objects, Origin};
use crate::lower::{self, Lowering, Provider};
use crate::model::{Options, Root, is_exported};

/// What a module's symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Definition(usize),
    /// Defined by the driver, module-level assembly or a later link.
    Import,
    Null,
    Undefined,
}

#[derive(Default)]
pub struct Walk<'a> {
    pub table: Table<'a>,
    pub definitions: Vec<Definition>,
    /// The definitions that each one refers to.
    pub edges: Vec<Vec<usize>>,
    /// By symbol, and whether it is being called.
    pub bound: BTreeMap<(SymbolId, bool), Target>,
    pub operations: BTreeMap<Operation, Option<User>>,
    pub shims: HashMap<Operation, usize>,
    /// Operations that nothing can stand in for, and why.
    pub impossible: Vec<(Operation, String)>,
    pub undefined: BTreeMap<String, Vec<(User, bool)>>,
    pub assembly_needs: Option<Version>,
    /// Each distinct piece of inline assembly, with its first use.
    pub assembly: BTreeMap<String, User>,
    pub named_in_assembly: BTreeSet<usize>,
    pub included: Vec<usize>,
    /// Included members that only host code outside the link could want.
    pub in_case: HashSet<usize>,
    /// The names that IR defines and that native code mentions.
    pub for_native: BTreeSet<String>,
    pub problems: Diagnostics,
}

pub(super) struct Walker<'w, 'a> {
    pub walk: Walk<'a>,
    pub objects: &'w mut Objects<'a>,
    options: &'w Options,
    boundary: &'w Boundary,
    live: HashMap<SymbolId, usize>,
    is_included: HashSet<usize>,
    checked: HashSet<(SymbolId, Option<Signature>)>,
}

pub fn walk<'a>(
    objects: &mut Objects<'a>,
    options: &Options,
    late: &[Operation],
    boundary: &Boundary,
) -> Result<Walk<'a>, Diagnostics> {
    let mut table = Table::new(objects);
    table.unreadable.checkpoint()?;
    let walk = Walk { table, ..Walk::default() };
    let (live, is_included, checked) = Default::default();
    let mut walker = Walker { walk, objects, options, boundary, live, is_included, checked };
    walker.run(late);
    let mut walk = walker.walk;
    std::mem::take(&mut walk.table.unreadable).deduplicated().checkpoint()?;
    let duplicates = std::mem::take(&mut walk.table.duplicates);
    walk.problems =
        duplicates.into_iter().chain(walk.problems).collect::<Diagnostics>().deduplicated();
    Ok(walk)
}

impl<'a> Walker<'_, 'a> {
    fn run(&mut self, late: &[Operation]) {
        for object in 0..self.objects.all.len() {
            let takes_part = self.objects.want.is_some() || self.objects.native(object).is_none();
            if takes_part && !self.objects.all[object].source.lazy {
                self.include(object);
            }
        }
        self.boundary.members.iter().for_each(|object| self.include(*object));
        let (mut rooted, mut scanned, mut completed) = (0, 0, 0);
        let mut host = HostLink::new(self.objects);
        let mut exports: Vec<&String> = self.options.exports.iter().flatten().collect();
        exports.retain(|name| !self.boundary.imports.contains(*name));
        exports.extend(&self.boundary.exports);
        exports.sort();
        exports.into_iter().for_each(|name| self.export(name));
        late.iter().for_each(|operation| self.operation(operation.clone(), None));
        loop {
            if let Some(&object) = self.walk.included.get(rooted) {
                self.add_roots(object);
                rooted += 1;
            } else if scanned < self.walk.definitions.len() {
                self.scan(scanned);
                scanned += 1;
            } else if let Some(&object) = self.walk.included.get(completed) {
                self.complete(object, &mut host);
                completed += 1;
            } else if let Some(members) =
                host.in_case(self.objects, self.options, &self.is_included)
            {
                self.walk.in_case.extend(&members);
                members.into_iter().for_each(|member| self.include(member));
            } else {
                return;
            }
        }
    }

    /// Takes in what else a native object needs. It is linked whole, dead code and host code too.
    fn complete(&mut self, object: usize, host: &mut HostLink<'a>) {
        if self.objects.native(object).is_none() || !self.walk.table.read(self.objects, object) {
            return;
        }
        let before = self.walk.included.len();
        for index in 0..self.objects.summary(object).symbols().len() {
            let symbol = self.objects.symbol(SymbolId { object, symbol: index });
            if symbol.binding.is_local() {
                continue;
            }
            let name = symbol.name.clone();
            let choice = self.choose(&name);
            let Some(winner) = choice.other.or(choice.kernel) else { continue };
            self.include(winner.object);
            if self.objects.native(winner.object).is_none() {
                self.mark(winner, None);
                self.walk.for_native.insert(name);
            }
        }
        host.needs(self.objects, object).into_iter().for_each(|member| self.include(member));
        if self.walk.in_case.contains(&object) {
            self.walk.in_case.extend(&self.walk.included[before..]);
        }
    }

    /// No native member is extracted for a template that the link already has.
    pub fn choose(&mut self, name: &str) -> Choice {
        let choice = self.walk.table.choose(self.objects, name);
        let is_weak = |objects: &Objects<'_>, id: &SymbolId| {
            objects.native(id.object).is_some() && objects.symbol(*id).binding == Binding::Weak
        };
        let Some(winner) = choice.other.or(choice.kernel) else { return choice };
        if !is_weak(self.objects, &winner) || self.is_included.contains(&winner.object) {
            return choice;
        }
        let mut all = self.walk.table.definitions(self.objects, name).into_iter();
        let held =
            all.find(|id| is_weak(self.objects, id) && self.is_included.contains(&id.object));
        let swap = |id: SymbolId| if id == winner { held.unwrap_or(id) } else { id };
        let choice = Choice { kernel: choice.kernel.map(swap), other: choice.other.map(swap) };
        self.walk.table.chosen.insert(name.to_owned(), choice);
        choice
    }

    fn include(&mut self, object: usize) {
        if self.is_included.insert(object) {
            self.walk.included.push(object);
        }
    }

    pub fn mark(&mut self, id: SymbolId, user: Option<User>) -> usize {
        if let Some(index) = self.live.get(&id) {
            return *index;
        }
        let (symbol, index) = (self.objects.symbol(id), self.walk.definitions.len());
        let (name, kind, binding) = (symbol.name.clone(), symbol.kind, symbol.binding);
        // The host may write to a variable that it can find, so that must not be folded away.
        let is_visible =
            kind == Kind::Variable && (self.stays_visible(id) || self.is_for_the_host(id));
        let (root, frontend) = (is_visible.then_some(Root::Visible), self.frontend(id.object));
        self.walk.definitions.push(Definition { id, name, kind, binding, frontend, root, user });
        self.walk.edges.push(Vec::new());
        self.live.insert(id, index);
        self.include(id.object);
        index
    }

    fn root(&mut self, id: SymbolId, why: Root) {
        let index = self.mark(id, None);
        let definition = &mut self.walk.definitions[index];
        definition.root = match definition.root {
            _ if definition.kind == Kind::Kernel => Some(Root::Kernel),
            Some(Root::Export) => Some(Root::Export),
            _ => Some(why),
        };
    }

    fn stays_visible(&self, id: SymbolId) -> bool {
        let symbol = self.objects.symbol(id);
        let is_public = !symbol.binding.is_local() && symbol.binding != Binding::Copy;
        let is_shared = || {
            matches!(
                self.objects.shape(id),
                Shape::Variable { space: Space::Shared | Space::Local, .. }
            )
        };
        // rustc shares literals between its codegen units as hidden constants.
        let is_literal = symbol.hidden && symbol.constant;
        is_public
            && self.objects.origin(id.object) == Origin::User
            && (self.options.relocatable
                || (self.options.exports.is_none()
                    && symbol.kind == Kind::Variable
                    && !is_literal
                    && !is_shared()))
    }

    fn frontend(&self, object: usize) -> Frontend {
        self.objects.summary(object).header().frontend
    }

    /// Whether a variable that is in use is there for the host to fill, whatever the export list says.
    /// Hidden, it would be folded to its initializer. rustc's list knows only of Rust's own symbols.
    fn is_for_the_host(&self, id: SymbolId) -> bool {
        let symbol = self.objects.symbol(id);
        let is_public =
            !symbol.binding.is_local() && symbol.binding != Binding::Copy && !symbol.alias;
        if !is_public
            || self.objects.origin(id.object) != Origin::User
            || self.objects.native(id.object).is_some()
        {
            return false;
        }
        let has_rust =
            || self.walk.definitions.iter().any(|other| other.frontend == Frontend::Rust);
        match self.objects.shape(id) {
            Shape::Variable { space: Space::Constant, .. } => !(symbol.hidden && symbol.constant),
            Shape::Variable { space: Space::Generic | Space::Global, .. } => {
                !symbol.constant && self.frontend(id.object) != Frontend::Rust && has_rust()
            }
            _ => false,
        }
    }

    fn export(&mut self, name: &str) {
        let choice = self.choose(name);
        match choice.kernel.or(choice.other) {
            Some(id) => {
                self.walk.problems.extend(check::export(self.objects, &mut self.walk.table, id));
                self.root(id, Root::Export);
            }
            None if self.walk.table.in_assembly.contains(name) => {}
            None => self.walk.problems.push(errors::missing_export(
                self.objects,
                &self.walk.table,
                name,
            )),
        }
    }

    fn matches_a_pattern(&self, id: SymbolId) -> bool {
        let symbol = self.objects.symbol(id);
        !symbol.binding.is_local()
            && !symbol.hidden
            && self.objects.origin(id.object) == Origin::User
            && is_exported(&self.options.export_patterns, &symbol.name)
    }

    fn add_roots(&mut self, object: usize) {
        if self.objects.origin(object).is_runtime() || !self.walk.table.read(self.objects, object) {
            return;
        }
        self.module_assembly(object);
        for index in 0..self.objects.summary(object).symbols().len() {
            let id = SymbolId { object, symbol: index };
            let symbol = self.objects.symbol(id);
            let is_declared_kernel = symbol.kind == Kind::Kernel && !symbol.binding.is_definition();
            let why = match symbol {
                _ if is_declared_kernel => Root::Kernel,
                _ if !symbol.binding.is_definition() || symbol.binding == Binding::Copy => continue,
                _ if symbol.constructors => {
                    self.walk.problems.extend(errors::constructors(self.objects, id));
                    continue;
                }
                _ if symbol.kind == Kind::Kernel => Root::Kernel,
                _ if self.matches_a_pattern(id) => Root::Export,
                _ if symbol.used => Root::Used,
                _ if symbol.discardable && self.options.drop_linkonce => continue,
                _ if (self.options.relocatable || !symbol.discardable)
                    && self.stays_visible(id) =>
                {
                    Root::Visible
                }
                _ => continue,
            };
            if symbol.binding.is_local() {
                self.root(id, why);
                continue;
            }
            let name = symbol.name.clone();
            if self.boundary.imports.contains(&name) {
                continue;
            }
            let choice = self.choose(&name);
            match (why, choice.kernel, choice.other) {
                (Root::Kernel, None, Some(_))
                    if self.objects.symbol(id).binding == Binding::Strong => {}
                (Root::Kernel, None, Some(winner)) => {
                    self.walk.problems.push(errors::kernel_replaced(self.objects, id, winner));
                }
                _ if is_declared_kernel => {}
                (Root::Kernel, Some(winner), _) | (_, _, Some(winner)) | (_, Some(winner), _) => {
                    self.root(winner, why)
                }
                (_, None, None) => {}
            }
        }
    }

    fn scan(&mut self, definition: usize) {
        let id = self.walk.definitions[definition].id;
        if self.objects.symbol(id).thread_local {
            let trail = Trail::new(self.objects, &self.walk.definitions);
            self.walk.problems.push(errors::thread_local(&trail, definition));
        }
        self.objects.announce(id.object);
        let summary = self.objects.summary(id.object);
        for Reference { to, site } in summary.references(id.symbol) {
            let user = User { definition, site };
            match to {
                Use::Call { symbol, signature } => {
                    self.refer(SymbolId { symbol, ..id }, Some(signature), user)
                }
                Use::Address { symbol } => self.refer(SymbolId { symbol, ..id }, None, user),
                Use::Operation(operation) => self.operation(operation, Some(user)),
                Use::UnknownIntrinsic(operation) => {
                    let is_new = !self.walk.operations.contains_key(&operation);
                    self.operation(operation.clone(), Some(user));
                    if is_new
                        && !self.walk.shims.contains_key(&operation)
                        && !self.options.abilities.has_nvidia_intrinsics
                    {
                        let why = "this LLVM has no such intrinsic; if it is one of NVIDIA's, try `--backend nvvm`";
                        self.walk.impossible.push((operation, why.into()));
                    }
                }
                Use::Assembly(text) => self.inline_assembly(text, user),
            }
        }
    }

    /// Numba spells `void` as a pointer, and so takes one from `__nv_sincos`, which it never reads.
    fn as_meant(&self, call: Signature, target: Target, user: User) -> Signature {
        let (Target::Definition(index), Some(site)) = (target, user.site) else { return call };
        let [callee, caller] = [index, user.definition].map(|at| self.walk.definitions[at].id);
        let is_idle = matches!(call.result, Type::Pointer(_))
            && self.objects.origin(callee.object) == Origin::Libdevice
            && self.objects.summary(caller.object).discards_result(caller.symbol, site);
        if is_idle { Signature { result: Type::Void, ..call } } else { call }
    }

    /// A use of the symbol `id`: a call when it has a `signature`.
    fn refer(&mut self, id: SymbolId, signature: Option<Signature>, user: User) {
        let is_call = signature.is_some();
        let target = match self.walk.bound.get(&(id, is_call)) {
            Some(target) => *target,
            None => self.bind(id, is_call, user),
        };
        self.walk.bound.insert((id, is_call), target);
        match target {
            Target::Definition(index) => self.walk.edges[user.definition].push(index),
            Target::Undefined => {
                self.walk
                    .undefined
                    .entry(self.objects.symbol(id).name.clone())
                    .or_default()
                    .push((user, is_call));
            }
            Target::Import | Target::Null => {}
        }
        let signature = signature.map(|signature| self.as_meant(signature, target, user));
        if self.checked.insert((id, signature.clone())) {
            let trail = Trail::new(self.objects, &self.walk.definitions);
            self.walk.problems.extend(check::agreement(
                &trail,
                id,
                signature.as_ref(),
                target,
                user,
            ));
        }
    }

    fn bind(&mut self, id: SymbolId, is_call: bool, user: User) -> Target {
        let symbol = self.objects.symbol(id).clone();
        if symbol.binding.is_local() {
            return Target::Definition(self.mark(id, Some(user)));
        }
        if self.boundary.imports.contains(&symbol.name) {
            return Target::Import;
        }
        if let Some(function) = self.in_libdevice(id) {
            return Target::Definition(self.mark(function, Some(user)));
        }
        let choice = self.choose(&symbol.name);
        let winner = if symbol.kind == Kind::Kernel && !is_call {
            choice.kernel.or(choice.other)
        } else {
            choice.other.or(choice.kernel)
        };
        // Every copy is equivalent to the definition that is missing, unless it can be written.
        let is_usable_copy =
            symbol.binding == Binding::Copy && (symbol.kind != Kind::Variable || symbol.constant);
        if let Some(winner) = winner.or(is_usable_copy.then_some(id)) {
            return Target::Definition(self.mark(winner, Some(user)));
        }
        let is_dynamic_shared = self.walk.table.dynamic_shared.contains(&symbol.name);
        let is_supplied = symbol.kind == Kind::Function
            && (known::is_from_driver(&symbol.name) || known::is_reflection(&symbol.name));
        // A later link cannot supply libdevice, which is IR.
        let may_come_later = self.options.relocatable
            && !symbol.name.starts_with("__nv_")
            && self.objects.origin(id.object) != Origin::Generated;
        if may_come_later
            && symbol.binding == Binding::Optional
            && !is_call
            && self.objects.native(id.object).is_none()
        {
            let trail = Trail::new(self.objects, &self.walk.definitions);
            self.walk.problems.push(errors::optional_in_relocatable(&trail, &symbol.name, user));
        }
        if is_supplied
            || is_dynamic_shared
            || may_come_later
            || self.walk.table.in_assembly.contains(&symbol.name)
        {
            Target::Import
        } else if symbol.binding == Binding::Optional {
            Target::Null
        } else {
            Target::Undefined
        }
    }

    /// libdevice's version of a C math function that would otherwise be the software one of
    /// compiler_builtins, which is written for processors that lack the GPU's instructions.
    fn in_libdevice(&mut self, id: SymbolId) -> Option<SymbolId> {
        let symbol = self.objects.symbol(id);
        let is_wanted = symbol.kind == Kind::Function
            && self.objects.native(id.object).is_none()
            && !self.objects.origin(id.object).is_runtime()
            && known::is_in_libdevice(&symbol.name);
        if !is_wanted {
            return None;
        }
        let name = symbol.name.clone();
        if self.origin_of(&name) != Some(Origin::Builtins) {
            return None;
        }
        self.choose(&format!("__nv_{name}")).other
    }

    fn operation(&mut self, operation: Operation, user: Option<User>) {
        if !self.walk.operations.contains_key(&operation) {
            self.walk.operations.insert(operation.clone(), user);
            let options = self.options;
            match lower::lower(&operation, options, self) {
                Lowering::Native => {}
                Lowering::Impossible(why) => self.walk.impossible.push((operation.clone(), why)),
                Lowering::Shim(text) => {
                    let object = self.objects.generate(text);
                    if self.walk.table.read(self.objects, object) {
                        let shim = self.mark(SymbolId { object, symbol: 0 }, user);
                        self.walk.shims.insert(operation.clone(), shim);
                    }
                }
            }
        }
        if let Some((shim, user)) = self.walk.shims.get(&operation).zip(user) {
            self.walk.edges[user.definition].push(*shim);
        }
    }
}

impl Provider for Walker<'_, '_> {
    fn llvm(&self) -> Option<Release> {
        self.objects.release()
    }

    fn origin_of(&mut self, function: &str) -> Option<Origin> {
        // Asking must not report duplicates, since the name may stay dead.
        let all = self.walk.table.definitions(self.objects, function).into_iter();
        let functions = all.filter(|id| self.objects.symbol(*id).kind == Kind::Function);
        functions.map(|id| self.objects.origin(id.object)).min()
    }
}
