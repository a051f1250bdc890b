//! The model, applied to what a traced run showed in place of what is predicted.

use std::path::{Path, PathBuf};

use typed_arena::Arena;
use warplink_diagnostic::{Diagnostic, Place, codes};
use warplink_formats::host::Role;
use warplink_target::{Driver, Gpu};

pub use crate::finding::{count, readable};
pub use crate::gpus::Cause;
pub use crate::hazards::is_compatibility_driver;
pub use crate::input::map;
pub use crate::loader::nvrtc_builtins;

use crate::gpus::{Jit, Subject};
use crate::input::{Contents, Format, Inputs, Scratches, damaged};
use crate::inventory::{Inventory, Registered};
use crate::loader::World;
use crate::symbols::{SymbolClass, is_standard_library};
use crate::{CheckOptions, hazards};

/// A library that was loaded, and which of the symbols in question it registered, if that was seen.
#[derive(Clone, Copy)]
pub struct Library<'a> {
    pub path: &'a Path,
    pub kernels_and_variables: Option<[&'a [&'a str]; 2]>,
}

/// Symbols of one class whose binding to another library can do harm.
pub struct Crossing {
    pub class: SymbolClass,
    pub symbols: Vec<String>,
    pub diagnostic: Diagnostic,
}

/// What it means that `symbols` of `loser` bound to `winner`. Those that it only imports mean nothing.
pub fn crossings(
    loser: Library<'_>,
    winner: Library<'_>,
    symbols: &[&str],
) -> Result<Vec<Crossing>, Diagnostic> {
    let (inputs, maps) = (Inputs::default(), Arena::new());
    let mut world = World::new(&inputs, &CheckOptions::default(), &maps);
    // Reading every image of a large library takes longer than the run that is being explained.
    let names = || symbols.iter().map(|symbol| symbol.as_bytes());
    let needs_images = names().any(SymbolClass::depends_on_images);
    let registered = |library: Library<'_>| match library.kernels_and_variables {
        _ if needs_images => None,
        Some([kernels, variables]) => Some(Registered::named(kernels, variables)),
        None => names().all(is_standard_library).then(Registered::default),
    };
    let loser = world.add_loaded(loser.path, registered(loser))?;
    let winner = world.add_loaded(winner.path, registered(winner))?;
    let found = hazards::between(&world, loser, winner, symbols);
    world.problems.take().into_iter().next().map_or(Ok(found), Err)
}

/// Why kernels of a file or an image fail on a GPU. `fatbin` narrows a file down to the one at that
/// offset.
pub fn causes(
    path: &Path,
    bytes: &[u8],
    fatbin: Option<usize>,
    (gpu, driver, jit): (Gpu, Driver, Jit),
) -> Result<Vec<Cause>, Diagnostic> {
    let place = &Place::file(path);
    let format = Format::of(bytes, "").ok_or_else(|| damaged(place, &"it is no device code"))?;
    let mut groups = Contents::read(format, place, bytes)?.groups;
    if let Some(start) = fatbin.map(|offset| bytes.as_ptr().addr() + offset) {
        let after = groups.iter().enumerate().filter_map(|(index, group)| {
            let distance = group.entries.first()?.stored.as_ptr().addr().checked_sub(start)?;
            Some((distance, index, group.role))
        });
        let Some((_, own, role)) = after.min() else { return Ok(Vec::new()) };
        // The driver may link a device link's inputs again.
        let is_input = |other: Role| role == Role::Linked && other == Role::Relocatable;
        let wanted = groups.into_iter().enumerate().filter(|(i, g)| *i == own || is_input(g.role));
        groups = wanted.map(|(_, group)| group).collect();
    }
    let inventory = &Inventory::read(&groups, &[], &Scratches::default())?;
    let subject = Subject { place, name: "", inventory, runtime: None, optional: false };
    Ok(subject.causes(gpu, driver, jit))
}

/// The `libcuda.so.1` that a program with no rpath would load here, and what is wrong with it.
pub fn driver_library() -> Option<(PathBuf, Option<Diagnostic>)> {
    let (inputs, maps) = (Inputs::default(), Arena::new());
    let mut world = World::new(&inputs, &CheckOptions::default(), &maps);
    let copies = world.driver_libraries();
    let copies: Vec<_> = copies.iter().map(|id| &world.modules[*id]).collect();
    let first = copies.first()?;
    let fault = if first.is_stub() {
        let message = "`libcuda.so.1` resolves to the toolkit's stub, in which every call fails";
        let mut stub = Diagnostic::error(codes::STUB_LIBRARY, message)
            .at(first.place.clone())
            .note("CUDA fails to start with cudaErrorStubLibrary (34)")
            .help("take its folder out of LD_LIBRARY_PATH and `/etc/ld.so.conf.d`");
        let driver = copies.iter().find(|copy| !copy.is_stub());
        stub.places
            .extend(driver.map(|driver| driver.place.clone().label("the driver that it hides")));
        Some(stub)
    } else {
        hazards::driver_shadow(&copies)
    };
    Some((first.location.path().to_owned(), fault))
}
