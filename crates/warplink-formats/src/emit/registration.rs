//! The object that a device link adds to the host link, to register its fatbin at start-up.
//!
//! Each relocatable object's initializer calls `__cudaRegisterLinkedBinary<id>` with a callback
//! that registers its kernels and variables. Once all have called, the fatbin is registered with
//! the CUDA runtime, and each callback is given the handle.

use object::write::{Relocation, SectionId, StandardSection, SymbolId};
use object::{RelocationEncoding, RelocationFlags, RelocationKind};
use object::{SectionKind, SymbolKind, SymbolScope};

use super::Writer;
use super::code::{Code, Value};
use crate::host::{LINKED_WRAPPER, Machine, REGISTER_PREFIX, System, WRAPPER_PREFIX};
use crate::{Error, Result};

/// Relocatable objects, by the identifiers in their symbols' names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    pub linked: Vec<String>,
    /// Archive members that were left out, and that the host link may still take. Each has what to
    /// print at start-up if that matters.
    pub left_out: Vec<(String, Option<String>)>,
}

fn named(prefix: &[u8], id: &str) -> String {
    format!("{}{id}", String::from_utf8_lossy(prefix))
}

impl Registration {
    /// What nvlink's `--register-link-binaries` writes, which nvcc compiles inside `link.stub`.
    pub fn source(&self, system: System) -> String {
        let mut text = format!("#define NUM_PRELINKED_OBJECTS {}\n", self.linked.len());
        let mut hidden = Vec::new();
        for id in &self.linked {
            text += &format!("DEFINE_REGISTER_FUNC({id})\n");
            hidden.extend([named(REGISTER_PREFIX, id), named(WRAPPER_PREFIX, id)]);
        }
        if self.left_out.iter().any(|(_, message)| message.is_some()) {
            text += "long __warplink_write(int, const char *, size_t) __asm__(\"write\");\n";
        }
        for (id, message) in &self.left_out {
            let print = message.as_ref().map(|message| {
                let escaped: String = message.bytes().map(|byte| format!("\\{byte:03o}")).collect();
                format!(" __warplink_write(2, \"{escaped}\", {}); ", message.len())
            });
            let function = named(REGISTER_PREFIX, id);
            text += &format!("void {function}(void) {{{}}}\n", print.unwrap_or_default());
            hidden.push(function);
        }
        if system == System::Linux {
            text.extend(hidden.iter().map(|name| format!("__asm__(\".hidden {name}\");\n")));
        }
        text
    }
}

/// All its symbols are hidden, so that no other shared library can stand in for them.
pub fn registration(
    system: System,
    machine: Machine,
    fatbin: &[u8],
    modules: &Registration,
) -> Result<Vec<u8>> {
    let mut writer = Writer::new(system, machine)?;
    let text = writer.object.section_id(StandardSection::Text);
    let mut builder = Builder { code: Code::new(system, machine), writer, text };
    if !modules.linked.is_empty() {
        builder.linked(fatbin, &modules.linked)?;
    }
    for (id, message) in &modules.left_out {
        builder.left_out(id, message.as_deref());
    }
    let Builder { mut writer, code, .. } = builder;
    writer.object.append_section_data(text, &code.bytes, 16);
    for relocation in code.relocations {
        writer.object.add_relocation(text, relocation).map_err(|e| Error::new(e.to_string()))?;
    }
    writer.finish()
}

struct Builder<'a> {
    writer: Writer<'a>,
    code: Code,
    text: SectionId,
}

impl Builder<'_> {
    fn function(
        &mut self,
        name: &str,
        scope: SymbolScope,
        body: impl FnOnce(&mut Code),
    ) -> SymbolId {
        let start = self.code.enter();
        body(&mut self.code);
        self.code.leave();
        let symbol = self.writer.symbol(name, SymbolKind::Text, scope);
        let size = self.code.bytes.len() as u64 - start;
        self.writer.object.set_symbol_data(symbol, self.text, start, size);
        symbol
    }

    fn import(&mut self, name: &str) -> SymbolId {
        self.writer.symbol(name, SymbolKind::Text, SymbolScope::Dynamic)
    }

    fn variable(&mut self, name: &str, bytes: &[u8]) -> SymbolId {
        let data = self.writer.object.section_id(StandardSection::Data);
        self.writer.define(name, SymbolScope::Compilation, data, bytes).0
    }

    fn point(&mut self, section: SectionId, offset: u64, symbol: SymbolId) -> Result<()> {
        let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
        let flags = RelocationFlags::Generic { kind, encoding, size: 64 };
        let relocation = Relocation { offset, symbol, addend: 0, flags };
        self.writer
            .object
            .add_relocation(section, relocation)
            .map_err(|e| Error::new(e.to_string()))
    }

    fn linked(&mut self, fatbin: &[u8], ids: &[String]) -> Result<()> {
        const LOCAL: SymbolScope = SymbolScope::Compilation;
        let section = self.writer.section(".nv_fatbin", SectionKind::ReadOnlyData);
        let (fatbin, _) = self.writer.define("fatbin", LOCAL, section, fatbin);
        // A later device link knows by these that the objects have been linked.
        let section = self.writer.section("__nv_module_id", SectionKind::ReadOnlyData);
        let list: String = ids.iter().map(|id| format!("def {id}\0")).collect();
        self.writer.object.append_section_data(section, list.as_bytes(), 1);

        // The runtime links the objects' own fatbins when the GPU can use no image of the linked one.
        // Naming their wrappers also makes the host link take each from its archive.
        let mut slots = Vec::new();
        for (number, id) in ids.iter().enumerate() {
            let name = named(WRAPPER_PREFIX, id);
            let wrapper = self.writer.symbol(&name, SymbolKind::Data, SymbolScope::Linkage);
            slots.push((wrapper, self.variable(&format!("callback{number}"), &[0; 8])));
        }
        let parts: Vec<SymbolId> = (0..=ids.len())
            .map(|number| self.variable(&format!("part{number}"), &[0; 8]))
            .collect();
        let section = self.writer.section(".nvFatBinSegment", SectionKind::Data);
        let fields = [LINKED_WRAPPER, [0; 8], [0; 8]].concat();
        let (wrapper, _) = self.writer.define("wrapper", LOCAL, section, &fields);
        self.point(section, 8, fatbin)?;
        self.point(section, 16, parts[0])?;

        let handle = self.variable("handle", &[0; 8]);
        let waiting = self.variable("waiting", &(ids.len() as u64).to_le_bytes());
        let [begin, end, unregister, at_exit] = [
            "__cudaRegisterFatBinary",
            "__cudaRegisterFatBinaryEnd",
            "__cudaUnregisterFatBinary",
            "atexit",
        ]
        .map(|name| self.import(name));
        let on_exit =
            self.function("unregister", LOCAL, |code| code.call(unregister, &[Value::At(handle)]));
        let register = self.function("register", LOCAL, |code| {
            code.call(begin, &[Value::AddressOf(wrapper)]);
            code.store_result(handle);
            code.call(at_exit, &[Value::AddressOf(on_exit)]);
            slots.iter().for_each(|slot| code.call_through(slot.1, &[Value::At(handle)]));
            code.call(end, &[Value::At(handle)]);
        });
        for ((id, (wrapper, callback)), part) in ids.iter().zip(&slots).zip(parts) {
            self.function(&named(REGISTER_PREFIX, id), SymbolScope::Linkage, |code| {
                code.store_argument(*callback);
                code.copy_second_word(*wrapper, part);
                code.call_on_zero(waiting, register);
            });
        }
        Ok(())
    }

    fn left_out(&mut self, id: &str, message: Option<&str>) {
        let print = message.map(|message| {
            let write =
                self.writer.object.symbol_id(b"write").unwrap_or_else(|| self.import("write"));
            let text = self.variable(&format!("message{id}"), message.as_bytes());
            let length = u16::try_from(message.len()).unwrap_or(u16::MAX);
            (write, [Value::Number(2), Value::AddressOf(text), Value::Number(length)])
        });
        self.function(&named(REGISTER_PREFIX, id), SymbolScope::Linkage, |code| {
            print.iter().for_each(|(write, arguments)| code.call(*write, arguments));
        });
    }
}
