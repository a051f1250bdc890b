//! Each of Warplink's own readers, asked for all that it knows. The fuzz targets call these too.

#![allow(dead_code, reason = "each fuzz target uses one")]

use warplink_formats::cubin::{Cubin, Preview};
use warplink_formats::fatbin::{self, Entry, Kind};
use warplink_formats::host::{self, Host, KernelReferences};
use warplink_formats::summary::{Summary, Use};
use warplink_formats::{archive, bitcode, depfile, ir, native, ptx, text, words};
use warplink_target::{Arch, Driver, Gpu, Target, Version};

fn summary(summary: &dyn Summary) {
    for (index, symbol) in summary.symbols().iter().enumerate() {
        let _ = (summary.shape(index), summary.built_for(index), summary.alignment(index));
        let _ = warplink_diagnostic::demangle(&symbol.name);
        if !symbol.binding.is_definition() {
            continue;
        }
        summary.line(index, None);
        for reference in summary.references(index) {
            summary.line(index, reference.site);
            if let Use::Call { symbol, .. } | Use::Address { symbol } = reference.to {
                assert!(symbol < summary.symbols().len());
            }
        }
    }
}

fn module(kind: Kind, bytes: &[u8]) {
    let image = Entry::loose(kind, Arch::SM_75, Version::new(0, 0), bytes);
    if let Ok(module) = native::Module::read(&image, None) {
        summary(&module);
        (0..module.symbols().len()).for_each(|symbol| drop(module.content(symbol)));
    }
}

pub fn archive(bytes: &[u8]) {
    let _ = archive::members(bytes);
}

pub fn bitcode(bytes: &[u8]) {
    let _ = bitcode::identify(bytes).map(|identity| identity.llvm_major());
    let _ = bitcode::Library::read(bytes).map(|library| summary(&library));
}

pub fn ir(bytes: &[u8]) {
    if let Ok(text) = text::decode(bytes) {
        let _ = (ir::is_ir(&text), ir::upgrade(&text));
        let _ = ir::TextSummary::read(&text).map(|module| summary(&module));
    }
}

pub fn ptx(bytes: &[u8]) {
    let _ = text::decode(bytes).map(|text| ptx::items(&text).map(drop));
    module(Kind::Ptx, bytes);
}

/// The short texts: flags, lists of architectures, and compilers' lists of headers.
pub fn words(bytes: &[u8]) {
    let Ok(text) = text::decode(bytes) else { return };
    let _ = (words::unescape(&text), words::split_words(&text), words::split_escaped(&text));
    let _ = (depfile::make_rule(&text), depfile::nvcc_rule(&text), depfile::include_note(&text));
    let _ = (Target::parse_list(&text), text.parse::<Gpu>(), text.parse::<Driver>());
    let _ = (text.parse::<Version>(), warplink_diagnostic::printable(&text));
}

pub fn cubin(bytes: &[u8]) {
    if let Ok(cubin) = Cubin::parse(bytes) {
        let _ = (cubin.kernels(), cubin.variable_names(), cubin.source_arch());
    }
    let mut preview = Preview::default();
    let _ = preview.is_complete(bytes).then(|| preview.kernel_names(bytes));
    module(Kind::Cubin, bytes);
}

pub fn fatbin(bytes: &[u8]) {
    let fatbins = fatbin::sequence(bytes).unwrap_or_else(|_| fatbin::scan(bytes));
    for entry in fatbins.iter().flat_map(|fatbin| &fatbin.entries) {
        let _ = (entry.check_size(), entry.contents());
    }
}

pub fn host(bytes: &[u8]) {
    let _ = (host::is_host(bytes), host::may_be_coff(bytes), host::loader_cache(bytes));
    let Ok(host) = Host::parse(bytes) else { return };
    let _ = (host.fatbins(), host.relocatable_fatbins(), host.offloaded_images(), host.symbols());
    let _ = (host.linked_modules(), host.has_static_runtime(), host.device_input());
    if let Some([kernels, _]) = host.device_references() {
        KernelReferences::new(kernels.into_iter()).has("_Z6kernelPi");
    }
    let Ok(dynamic) = host.dynamic() else { return };
    let calls = host::Calls::new(&host, &dynamic).ok().flatten();
    for symbol in dynamic.symbols.iter().take(50) {
        let _ =
            (host.contents(symbol), calls.as_ref().map(|calls| calls.references(symbol.address)));
    }
}
