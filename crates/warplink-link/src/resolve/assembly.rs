//! Inline and module-level assembly, which uses symbols by name where the IR shows no use.

use warplink_formats::ptx::{self, Linkage};
use warplink_formats::summary::Kind;

use super::walk::{Target, Walker};
use super::{SymbolId, User};
use crate::input::Origin;
use crate::lower;
use crate::model::Root;

impl Walker<'_, '_> {
    pub(super) fn inline_assembly(&mut self, text: String, user: User) {
        self.walk.assembly_needs = self.walk.assembly_needs.max(lower::ptx_for_assembly(&text));
        let object = self.walk.definitions[user.definition].id.object;
        if text.trim().is_empty() || self.objects.origin(object) == Origin::Libdevice {
            return;
        }
        for mention in ptx::mentions_in(&text).iter().filter(|mention| mention.role.is_symbol()) {
            self.keep_by_name(object, mention.word, Some(user));
        }
        self.walk.assembly.entry(text).or_insert(user);
    }

    pub(super) fn module_assembly(&mut self, object: usize) {
        let text = self.objects.summary(object).header().assembly.clone();
        self.walk.assembly_needs = self.walk.assembly_needs.max(lower::ptx_for_assembly(&text));
        for item in ptx::items(&text).unwrap_or_default() {
            if item.linkage == Linkage::Extern || item.is_definition() {
                for mention in item.mentions().iter().filter(|mention| mention.role.is_symbol()) {
                    self.keep_by_name(object, mention.word, None);
                }
            }
        }
    }

    /// Keeps what `name` means in `object`, if it means anything. ptxas judges the other words.
    fn keep_by_name(&mut self, object: usize, name: &str, user: Option<User>) {
        // `$0` is an operand.
        if name.starts_with('$') || self.walk.table.in_assembly.contains(name) {
            return;
        }
        let mut symbols = self.objects.summary(object).symbols().iter();
        let own = symbols.position(|symbol| symbol.name == name && symbol.binding.is_local());
        let id = own.map(|symbol| SymbolId { object, symbol }).or_else(|| self.choose(name).other);
        let Some(id) = id.filter(|id| self.objects.symbol(*id).kind != Kind::Kernel) else {
            return;
        };
        if self.objects.native(id.object).is_none() {
            let index = self.mark(id, user);
            self.walk.definitions[index].root.get_or_insert(Root::Used);
            self.walk.bound.entry((id, false)).or_insert(Target::Definition(index));
            self.walk.named_in_assembly.insert(index);
        }
    }
}
