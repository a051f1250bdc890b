//! The modules of a link, each read when the resolver first needs it.

use std::cell::Cell;

use warplink_codegen::llvm::{Context, ModuleSummary, Release};
use warplink_diagnostic::{Diagnostic, Place, SourceLine, codes, error};
use warplink_formats::bitcode::{self, Library};
use warplink_formats::host::Host;
use warplink_formats::ir::{TextSummary, upgrade};
use warplink_formats::summary::{Site, Summary};
use warplink_formats::{fatbin, native};

use super::{Content, Native, Origin, Source, check_triple};
use crate::model::{Abilities, Event, LoadedLlvm, Want, damaged, title, unreadable_by_nvvm};

pub enum Reader<'a> {
    Llvm(ModuleSummary<'a>),
    Text(TextSummary<'a>),
    /// libdevice, when libNVVM links it by itself.
    Library(Library),
    Native(Box<native::Module<'a>>),
}

pub struct Object<'a> {
    pub source: &'a Source<'a>,
    pub reader: Option<Reader<'a>>,
}

pub struct Objects<'a> {
    pub all: Vec<Object<'a>>,
    /// With no LLVM, text is read by Warplink's own reader.
    llvm: Option<(&'a LoadedLlvm, &'a Context)>,
    backend: Abilities,
    /// With `None`, only the IR takes part.
    pub want: Option<Want>,
    announced: Cell<Option<usize>>,
}

impl<'a> Objects<'a> {
    pub fn new(
        sources: &'a [Source<'a>],
        llvm: Option<(&'a LoadedLlvm, &'a Context)>,
        backend: Abilities,
    ) -> Self {
        Objects { llvm, backend, ..Objects::without_llvm(sources, None) }
    }

    pub fn without_llvm(
        sources: impl IntoIterator<Item = &'a Source<'a>>,
        want: Option<Want>,
    ) -> Self {
        let all = sources.into_iter().map(|source| Object { source, reader: None }).collect();
        Objects { all, llvm: None, backend: Abilities::default(), want, announced: Cell::new(None) }
    }

    /// The release of the LLVM that is the back end, if one is.
    pub fn release(&self) -> Option<Release> {
        if self.backend.is_llvm { Some(self.llvm?.0.llvm.release()) } else { None }
    }

    pub fn native(&self, object: usize) -> Option<&'a Native<'a>> {
        self.all[object].source.native()
    }

    pub fn host(&self, object: usize) -> Option<&'a Host<'a>> {
        self.native(object)?.host.as_ref()
    }

    /// What was read of a native object.
    pub fn module(&self, object: usize) -> Option<&native::Module<'a>> {
        let Reader::Native(module) = self.all[object].reader.as_ref()? else { return None };
        Some(module)
    }

    pub fn is_opaque(&self, object: usize) -> bool {
        self.native(object).zip(self.want).is_some_and(|(native, want)| native.is_opaque(want))
    }

    /// Adds a module of Warplink's own IR, and gives its index.
    pub fn generate(&mut self, text: String) -> usize {
        // These are few and small, and the worker ends with the link.
        let source = Source::generated("<warplink>", Content::Text(text.into()), Origin::Generated);
        let source = Box::leak(Box::new(source));
        self.all.push(Object { source, reader: None });
        self.all.len() - 1
    }

    /// Tells the parent which input to blame if LLVM now takes the worker down.
    pub fn announce(&self, object: usize) {
        if self.native(object).is_none() && self.announced.replace(Some(object)) != Some(object) {
            Event::Reading(self.all[object].source.place.clone()).send();
        }
    }

    pub fn read(&mut self, object: usize) -> Result<(), Diagnostic> {
        self.announce(object);
        let Source { place, content, origin, .. } = self.all[object].source;
        let cut = |error| damaged(place.clone(), &error);
        let reader = match (content, self.llvm) {
            (Content::Native(native), _) => {
                let read = |want: Want| {
                    let source = native.image(fatbin::Kind::Ptx, want.arch);
                    Some(native::Module::read(native.readable(want)?, source))
                };
                let module = self.want.and_then(read).transpose().map_err(cut)?;
                Reader::Native(module.unwrap_or_default().into())
            }
            (Content::Bitcode(bytes), _)
                if *origin == Origin::Libdevice && self.backend.links_libdevice =>
            {
                Reader::Library(Library::read(bytes).map_err(cut)?)
            }
            (Content::Bitcode(bytes), Some((llvm, context))) => {
                check_age(place, bytes, llvm)?;
                let module = context.lazy_module(bytes);
                Reader::Llvm(ModuleSummary::new(
                    module.map_err(|e| cut(warplink_formats::Error::new(e)))?,
                ))
            }
            (Content::Bitcode(_), None) => {
                return Err(unreadable_by_nvvm("it is bitcode").at(place.clone()));
            }
            (Content::Text(text), Some((llvm, context))) if *origin != Origin::Generated => {
                let module = context
                    .parse(&upgrade(text))
                    .map_err(|log| invalid(place, text, &log, llvm))?;
                module.verify().map_err(|log| invalid(place, text, &log, llvm))?;
                Reader::Llvm(ModuleSummary::new(module))
            }
            (Content::Text(text), _) => Reader::Text(TextSummary::read(text).map_err(cut)?),
        };
        self.all[object].reader = Some(reader);
        check_triple(place, &self.summary(object).header().triple)
    }

    /// # Panics
    ///
    /// Unless the object has been read.
    pub fn summary(&self, object: usize) -> &dyn Summary {
        match self.all[object].reader.as_ref().expect("symbols come from objects that were read") {
            Reader::Llvm(summary) => summary,
            Reader::Text(summary) => summary,
            Reader::Library(summary) => summary,
            Reader::Native(summary) => &**summary,
        }
    }

    pub fn origin(&self, object: usize) -> Origin {
        self.all[object].source.origin
    }

    /// The line of textual IR that holds this inline assembly.
    pub fn line_of_assembly(&self, object: usize, assembly: &str) -> Option<SourceLine> {
        let Source { content: Content::Text(text), place, .. } = self.all[object].source else {
            return None;
        };
        let start = assembly.split(['\n', '\t', '"', '\\']).max_by_key(|part| part.len())?;
        let index = text.lines().position(|line| line.contains("asm") && line.contains(start))?;
        Some(SourceLine::new(&place.file, index as u32 + 1))
    }

    /// Where a definition is, or one of its references.
    pub fn place(&self, object: usize, symbol: usize, site: Option<Site>) -> Place {
        let line =
            self.summary(object).line(symbol, site).map(|at| SourceLine::new(at.file, at.line));
        self.all[object].source.place.clone().source(line)
    }
}

fn check_age(place: &Place, bytes: &[u8], llvm: &LoadedLlvm) -> Result<(), Diagnostic> {
    let identity = bitcode::identify(bytes).unwrap_or_default();
    let Some(major) = identity.llvm_major().filter(|major| *major > llvm.version.major) else {
        return Ok(());
    };
    let headline = format!(
        "{} is bitcode from LLVM {major}, newer than the LLVM {} in use",
        title(place),
        llvm.version
    );
    Err(Diagnostic::error(codes::NEWER_BITCODE, headline)
        .at(place.clone().label(format!("written by {}", identity.producer)))
        .note(llvm.in_use())
        .help(format!("set WARPLINK_LLVM to LLVM {major} or later, such as the sysroot of the rustc that wrote it"))
        .help(format!("to install one, {}", warplink_toolchain::install_llvm(major))))
}

/// LLVM's complaint about textual IR.
fn invalid(place: &Place, text: &str, log: &str, llvm: &LoadedLlvm) -> Diagnostic {
    if let Err(error) = warplink_formats::ir::Module::parse(text)
        && error.is_truncated
    {
        return damaged(place.clone(), &error);
    }
    let (first, detail) = log.split_once('\n').unwrap_or((log, ""));
    let (position, message) = first.split_once(" error: ").unwrap_or(("", first));
    let line = position.split(':').find_map(|number| number.parse().ok());
    let detail: Vec<&str> = detail.lines().filter(|line| line.len() < 200).take(6).collect();
    error!(INVALID_IR, "{} is not valid IR: {message}", title(place))
        .at(place.clone().source(line.map(|line| SourceLine::new(&place.file, line))))
        .note(detail.join("\n"))
        .help(format!(
            "LLVM {} read it; a cut file, or IR from a newer LLVM, also ends here",
            llvm.version
        ))
}
