//! The resolver's view of an LLVM module.

use std::collections::{HashMap, HashSet};

use warplink_formats::ir::Opcode as Ir;
use warplink_formats::summary::{
    Binding, BuiltFor, DebugLevel, Frontend, Header, Kind, Line, Operation, Reference, Shape, Site,
    Summary, Symbol, Use,
};
use warplink_formats::types::Type;

use super::api::Ref;
use super::value::ComdatKind;
use super::{Linkage, Module, Opcode, Value, ValueKind};

pub struct ModuleSummary<'c> {
    module: Module<'c>,
    header: Header,
    symbols: Vec<Symbol>,
    values: Vec<Ref>,
    indices: HashMap<Ref, usize>,
}

impl<'c> ModuleSummary<'c> {
    pub fn new(module: Module<'c>) -> Self {
        let units = module.named_metadata(c"llvm.dbg.cu");
        let debug =
            units.iter().map(|unit| DebugLevel::of_unit(&unit.print())).max().unwrap_or_default();
        let idents = module.named_metadata(c"llvm.ident").into_iter();
        let frontend = Frontend::of(
            idents.filter_map(Value::first_string),
            !module.named_metadata(c"nvvmir.version").is_empty(),
        );
        let header =
            Header { triple: module.triple(), debug, assembly: module.assembly(), frontend };
        // Reading a body may replace an old intrinsic, so intrinsics are not held on to.
        let all: Vec<Value<'_>> =
            module.symbols().filter(|value| !is_llvm_function(*value)).collect();
        let values: Vec<Ref> = all.iter().map(|value| value.raw()).collect();
        let indices: HashMap<Ref, usize> = values.iter().copied().zip(0..).collect();
        let mut symbols: Vec<Symbol> = all.iter().map(|value| symbol(*value)).collect();
        let index_of = |value: Value<'_>| indices.get(&value.raw()).copied();
        let annotations = module.named_metadata(c"nvvm.annotations");
        for kernel in annotations.iter().filter_map(|node| index_of(node.annotated_kernel()?)) {
            symbols[kernel].kind = Kind::Kernel;
        }
        for (index, value) in all.iter().enumerate() {
            if Symbol::lists_used(&symbols[index].name) {
                for used in value.operands().flat_map(symbols_in).filter_map(index_of) {
                    symbols[used].used = true;
                }
            }
            if let Some(target) = index_of(aliasee(*value)) {
                symbols[index].kind = symbols[target].kind;
            }
        }
        ModuleSummary { module, header, symbols, values, indices }
    }

    pub fn module(&self) -> &Module<'c> {
        &self.module
    }

    pub fn into_module(self) -> Module<'c> {
        self.module
    }

    pub fn value(&self, symbol: usize) -> Value<'_> {
        // SAFETY: a symbol of the module, which no shared borrow can delete.
        unsafe { Value::new(self.values[symbol]) }.expect("symbols are not null")
    }

    fn addresses(&self, constant: Value<'_>, site: Option<Site>, found: &mut Vec<Reference>) {
        if constant.is_symbol() || constant.kind() == ValueKind::Composite {
            let symbols =
                symbols_in(constant).into_iter().filter_map(|value| self.indices.get(&value.raw()));
            found.extend(symbols.map(|&symbol| Reference { to: Use::Address { symbol }, site }));
        }
    }
}

fn is_llvm_function(value: Value<'_>) -> bool {
    value.kind() == ValueKind::Function
        && (value.is_intrinsic() || value.name().starts_with("llvm."))
}

/// The symbols that a constant is, or is made of.
fn symbols_in(constant: Value<'_>) -> Vec<Value<'_>> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![constant], HashSet::new());
    while let Some(value) = pending.pop() {
        if value.is_symbol() {
            found.push(value);
        } else if value.kind() == ValueKind::Composite && seen.insert(value) {
            pending.extend(value.operands());
        }
    }
    found
}

/// The end of a chain of aliases.
fn aliasee(mut value: Value<'_>) -> Value<'_> {
    let mut seen = HashSet::new();
    while value.kind() == ValueKind::Alias && seen.insert(value) {
        value = value.operands().flat_map(symbols_in).next().unwrap_or(value);
    }
    value
}

fn symbol(value: Value<'_>) -> Symbol {
    let kind = match value.kind() {
        ValueKind::Function if value.is_kernel() => Kind::Kernel,
        ValueKind::Function if Symbol::is_kernel_section(&value.section()) => Kind::Kernel,
        ValueKind::Function => Kind::Function,
        _ => Kind::Variable,
    };
    let linkage = value.linkage();
    let binding = match (linkage, value.comdat_kind()) {
        (Linkage::ExternalWeak, _) => Binding::Optional,
        _ if value.is_declaration() => Binding::Undefined,
        (Linkage::Private, _) => Binding::Private,
        (Linkage::Internal | Linkage::Appending, _) => Binding::Local,
        (Linkage::Common, _) | (_, Some(ComdatKind::Largest)) => Binding::Common,
        (_, Some(ComdatKind::Any)) => Binding::Mergeable,
        (Linkage::AvailableExternally, _) => Binding::Copy,
        (Linkage::LinkOnce | Linkage::Weak, _) => Binding::Weak,
        (Linkage::LinkOnceOdr | Linkage::WeakOdr, _) => Binding::Mergeable,
        (Linkage::External, _) => Binding::Strong,
    };
    let name = value.name();
    Symbol {
        alias: value.kind() == ValueKind::Alias,
        hidden: value.is_hidden(),
        constant: value.is_constant_variable(),
        any_address: value.has_any_address(),
        discardable: matches!(linkage, Linkage::LinkOnce | Linkage::LinkOnceOdr),
        constructors: kind == Kind::Variable && Symbol::lists_constructors(&name, &value.section()),
        thread_local: value.is_thread_local(),
        ..Symbol::new(name, kind, binding)
    }
}

/// What an instruction does, when a GPU may lack it.
pub fn operation(instruction: Value<'_>) -> Option<Operation> {
    let operand = |index| Some(instruction.operands().nth(index)?.ty());
    let atomic = |opcode, ty| Some(Operation::new(opcode, instruction.ordering()?, ty, Vec::new()));
    let bare = |opcode| Some(Operation::new(opcode, "", Type::Void, Vec::new()));
    match instruction.opcode()? {
        Opcode::Call => {
            let detail = instruction.callee().filter(|callee| is_llvm_function(*callee))?.name();
            Some(Operation { opcode: Ir::Call, detail, signature: instruction.signature()? })
        }
        Opcode::Float(opcode) => {
            let predicate = if opcode == Ir::FCmp { instruction.float_predicate() } else { "" };
            let operands = instruction.operands().map(Value::ty).collect();
            Operation::arithmetic(opcode, predicate, instruction.ty(), operands)
        }
        Opcode::Load if instruction.ordering().is_some() => atomic(Ir::Load, instruction.ty()),
        Opcode::Store if instruction.ordering().is_some() => atomic(Ir::Store, operand(0)?),
        Opcode::Effect(opcode @ (Ir::AtomicRmw | Ir::CmpXchg)) => atomic(opcode, operand(1)?),
        Opcode::Effect(Ir::VaArg) => {
            Some(Operation::new(Ir::VaArg, "", instruction.ty(), vec![operand(0)?]))
        }
        Opcode::Alloca if instruction.operands().next()?.kind() != ValueKind::Integer => {
            bare(Ir::Alloca)
        }
        Opcode::Effect(opcode) if opcode != Ir::Other => bare(opcode),
        _ => None,
    }
}

impl Summary for ModuleSummary<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn alignment(&self, symbol: usize) -> Option<u64> {
        Some(u64::from(self.value(symbol).alignment())).filter(|alignment| *alignment > 0)
    }

    fn shape(&self, symbol: usize) -> Shape {
        let (value, target) = (self.value(symbol), aliasee(self.value(symbol)));
        match (target.signature(), target.ty()) {
            (Some(signature), _) => Shape::Function(signature),
            (None, Type::Pointer(space)) => {
                let space = Symbol::space_of_section(&target.section()).unwrap_or(space);
                Shape::Variable { size: value.content_type().size(), space }
            }
            _ => Shape::Unknown,
        }
    }

    fn references(&self, symbol: usize) -> Vec<Reference> {
        let (value, mut found) = (self.value(symbol), Vec::new());
        if value.kind() == ValueKind::Function {
            self.module.materialize(value);
        }
        value.operands().for_each(|operand| self.addresses(operand, None, &mut found));
        for (index, instruction) in value.instructions().enumerate() {
            let (site, callee) = (Some(Site(index)), instruction.callee());
            let mut add = |to| found.push(Reference { to, site });
            match operation(instruction) {
                Some(call) if call.is_intrinsic() && !callee.is_some_and(Value::is_intrinsic) => {
                    add(Use::UnknownIntrinsic(call));
                }
                other => other.into_iter().for_each(|operation| add(Use::Operation(operation))),
            }
            if let Some(text) = callee.and_then(Value::assembly_text) {
                add(Use::Assembly(text));
            }
            let called = callee.and_then(|callee| self.indices.get(&callee.raw()));
            let call = called.and_then(|&symbol| Some((symbol, instruction.signature()?)));
            if let Some((symbol, signature)) = call {
                add(Use::Call { symbol, signature });
                instruction.arguments().for_each(|value| self.addresses(value, site, &mut found));
            } else {
                instruction.operands().for_each(|value| self.addresses(value, site, &mut found));
            }
        }
        found
    }

    fn line(&self, symbol: usize, site: Option<Site>) -> Option<Line> {
        let value = self.value(symbol);
        if value.kind() == ValueKind::Function {
            self.module.materialize(value);
        }
        let at_site = site.and_then(|site| value.instructions().nth(site.0)?.source_line());
        at_site.or_else(|| value.source_line())
    }

    fn discards_result(&self, symbol: usize, site: Site) -> bool {
        let call = self.value(symbol).instructions().nth(site.0);
        call.is_some_and(|call| call.users().next().is_none())
    }

    fn built_for(&self, symbol: usize) -> BuiltFor {
        let [cpu, features] =
            ["target-cpu", "target-features"].map(|key| self.value(symbol).string_attribute(key));
        BuiltFor::from_attributes(&cpu, &features)
    }
}
