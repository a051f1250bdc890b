//! The import and export tables of PE files. Delay-loaded DLLs are optional, so they are left out.

use object::LittleEndian as Le;
use object::pe::ImageNtHeaders64;
use object::read::pe::{Import, PeFile64};

use super::{Binding, Dynamic, Symbol, SymbolKind, damaged};
use crate::{Error, Result};

pub fn dynamic<'a>(file: &PeFile64<'a>) -> Result<Dynamic<'a>> {
    let mut dynamic = Dynamic::default();
    if let Some(table) = file.import_table().map_err(damaged)? {
        let mut descriptors = table.descriptors().map_err(damaged)?;
        // Each import takes 8 bytes of the file, unless lists are damaged so as to overlap.
        let mut room = file.data().len() / 8;
        while let Some(descriptor) = descriptors.next().map_err(damaged)? {
            let library = table.name(descriptor.name.get(Le)).map_err(damaged)?;
            dynamic.needed.push(library);
            let names = Some(descriptor.original_first_thunk.get(Le)).filter(|names| *names != 0);
            let names = names.unwrap_or(descriptor.first_thunk.get(Le));
            let mut thunks = table.thunks(names).map_err(damaged)?;
            while let Some(thunk) = thunks.next::<ImageNtHeaders64>().map_err(damaged)? {
                room = room.checked_sub(1).ok_or_else(|| Error::new("its imports overlap"))?;
                if let Import::Name(_, name) =
                    table.import::<ImageNtHeaders64>(thunk).map_err(damaged)?
                {
                    dynamic.symbols.push(symbol(name, Some(library)));
                }
            }
        }
    }
    if let Some(table) = file.export_table().map_err(damaged)? {
        for pointer in table.name_pointers() {
            let name = table.name_from_pointer(pointer.get(Le)).map_err(damaged)?;
            dynamic.symbols.push(symbol(name, None));
        }
    }
    Ok(dynamic)
}

fn symbol<'a>(name: &'a [u8], library: Option<&'a [u8]>) -> Symbol<'a> {
    Symbol {
        name,
        kind: SymbolKind::Function,
        binding: Binding::Global,
        defined: library.is_none(),
        // Every import names its DLL, so nothing is ever interposed.
        protected: library.is_none(),
        relocated: library.is_some(),
        copied: false,
        version: None,
        version_hidden: false,
        library,
        address: 0,
        size: 0,
        visibility_offset: 0,
    }
}
