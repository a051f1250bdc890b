//! `shrink`: removes the images that the named GPUs would never load.

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use rayon::prelude::*;
use serde::Serialize;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, codes, error, warning};
use warplink_formats::fatbin::Kind;
use warplink_formats::host::Role;
use warplink_target::{Driver, Gpu};

use super::edits::{self, Edit};
use super::fatbins::Fatbins;
use super::select::{Service, discount_nvidias, service};
use super::target::Target;
use super::verify::{self, Judged};
use super::{layout, wheel};
use crate::gpus::{FIRST_WITH_ZSTD, Failure, Jit, Machine};
use crate::input::{self, Contents, Format, Group, Inputs, Scratches, Source, damaged, no_room};
use crate::vendor;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShrinkOptions {
    /// The GPUs that must work as before.
    pub gpus: Vec<Gpu>,
    /// Without one, a driver that is new enough.
    pub driver: Option<Driver>,
    /// Also compress the images that stay with zstd, which old drivers cannot read.
    pub compress: bool,
}

/// What `shrink` did. Sizes are in bytes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Shrunk {
    pub old_size: u64,
    pub new_size: u64,
    /// The input itself, or the members of a wheel that have device code.
    pub files: Vec<ShrunkFile>,
    #[serde(skip)]
    pub warnings: Diagnostics,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ShrunkFile {
    /// The member, when the input is a wheel.
    pub member: Option<String>,
    pub old_size: u64,
    pub new_size: u64,
    /// How many freed bytes are still in the file, as zeros or padding.
    pub zeroed: u64,
    /// How many images stay, how many are gone, and how many of those that stay were compressed.
    pub kept: usize,
    pub removed: usize,
    pub compressed: usize,
    /// What was left alone or could only be zeroed, and why.
    pub notes: Vec<String>,
}

impl ShrunkFile {
    pub(super) fn is_changed(&self) -> bool {
        self.removed + self.compressed > 0
    }
}

/// Writes `input` to `output` with only the images that the GPUs use. The two paths may be the
/// same. With no `output` the result is made and checked all the same, and then thrown away.
pub fn shrink(
    input: impl AsRef<Path>,
    output: Option<&Path>,
    options: &ShrinkOptions,
) -> Result<Shrunk, Diagnostics> {
    let path = input.as_ref();
    let machines = machines(options)?;
    let inputs = find(path)?;
    let shrinker =
        Shrinker { machines, compress: options.compress, scratches: Scratches::default() };
    let target = Target { input: path, output };
    if inputs.containers.is_empty() {
        shrinker.file(&inputs, &target)
    } else {
        shrinker.wheel(inputs, &target)
    }
}

fn machines(options: &ShrinkOptions) -> Result<Vec<Machine>, Diagnostic> {
    let mut gpus = options.gpus.clone();
    gpus.sort();
    gpus.dedup();
    if gpus.is_empty() {
        return Err(error!(USAGE, "name the GPUs to keep the code for"));
    }
    let machine = |gpu| Machine::new(gpu, options.driver, Jit::default());
    let machines: Vec<Machine> = gpus.into_iter().map(machine).collect();
    let too_old = machines.iter().find(|one| one.driver < Driver::for_cuda(FIRST_WITH_ZSTD));
    if options.compress
        && let Some(Machine { gpu, driver, .. }) = too_old
    {
        return Err(error!(DRIVER_TOO_OLD, "{}, and {gpu} is to run on {driver}", Failure::Zstd)
            .help("leave out `--compress`"));
    }
    Ok(machines)
}

fn find(path: &Path) -> Result<Inputs, Diagnostics> {
    if path.is_dir() {
        return Err(refuse(path, "it is a folder").help("shrink each of its libraries").into());
    }
    let mut problems = Diagnostics::default();
    let inputs = Inputs::find(&[path], &mut problems);
    problems.checkpoint()?;
    if inputs.containers.iter().any(|container| container.is_thin_archive) {
        let problem =
            refuse(path, "it is a thin archive, which holds only the paths of its members");
        return Err(problem.help("shrink each of its objects").into());
    }
    Ok(inputs)
}

fn refuse(path: &Path, why: &str) -> Diagnostic {
    error!(UNSUPPORTED_INPUT, "cannot shrink `{}`: {why}", path.display()).at(Place::file(path))
}

struct Shrinker {
    machines: Vec<Machine>,
    compress: bool,
    scratches: Scratches,
}

/// What became of a file with device code.
struct Done<'a> {
    source: &'a Source,
    report: ShrunkFile,
    /// One for each GPU.
    services: Vec<Service>,
    standing: Standing,
    has_nvidias: bool,
}

/// Whether a wheel supports a GPU is decided by the files of the highest standing that have kernels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// One of NVIDIA's libraries, which launches only the kernels that fit the GPU.
    Nvidias,
    /// An image or a fatbin, which the program picks from among others.
    Loose,
    Own,
}

impl Shrinker {
    fn file(&self, inputs: &Inputs, target: &Target<'_>) -> Result<Shrunk, Diagnostics> {
        let source = &inputs.sources[0];
        target.publish(|out| {
            let bytes = inputs.open(source)?;
            if matches!(Format::of(&bytes, &source.name), Some(Format::Ptx | Format::Cubin)) {
                return Err(refuse(target.input, "it is one image, with nothing to choose").into());
            }
            let done = self.binary(source, &bytes, out, &|error| target.unwritable(error))?;
            self.report(target.input, done.as_slice())
        })
    }

    fn wheel(&self, inputs: Inputs, target: &Target<'_>) -> Result<Shrunk, Diagnostics> {
        // The closure owns the map of the input, since Windows will not replace a mapped file.
        target.publish(move |out| {
            let member = |source| -> Result<Option<(Done<'_>, Mmap)>, Diagnostics> {
                let (bytes, mut file) = (inputs.open(source)?, input::temporary_file()?);
                let done = self.binary(source, &bytes, &mut file, &no_room)?;
                let new = input::read_only(&file).map_err(|error| no_room(&error))?;
                Ok(done.map(|done| (done, new)))
            };
            let results = Diagnostics::gather(inputs.sources.par_iter().map(member).collect())?;
            let (done, contents): (Vec<_>, Vec<_>) = results.into_iter().flatten().unzip();
            let mut shrunk = self.report(target.input, &done)?;
            let changed = done.iter().zip(&contents).filter(|(done, _)| done.report.is_changed());
            let members: wheel::Members<'_> =
                changed.map(|(done, bytes)| (done.source.member, &bytes[..])).collect();
            if let Some(wheel) = &inputs.containers[0].wheel
                && let Some(first) = shrunk.files.iter_mut().find(|file| file.is_changed())
            {
                let (index, record) = wheel::record(wheel, &members, &Place::file(target.input))?;
                let mut members = members;
                members.insert(index, record.as_bytes());
                wheel::write(wheel, &members, out).map_err(|error| target.unwritable(&error))?;
                if wheel.archive().file_names().any(wheel::is_signature) {
                    first
                        .notes
                        .push("the wheel's signature no longer holds, and is left out".into());
                }
            }
            Ok(shrunk)
        })
    }

    /// Writes the smaller form of one binary to `out`, and checks it. Nothing is written if nothing
    /// changes. Returns `None` for a file with no device code.
    fn binary<'a>(
        &self,
        source: &'a Source,
        bytes: &[u8],
        out: &mut File,
        unwritable: &dyn Fn(&io::Error) -> Diagnostic,
    ) -> Result<Option<Done<'a>>, Diagnostic> {
        let Shrinker { machines, scratches, .. } = self;
        let contents = Contents::of(source, bytes)?.filter(|own| !own.groups.is_empty());
        let Some(contents) = contents else { return Ok(None) };
        let old = Judged::new(bytes, contents, machines, scratches)?;
        let (groups, place) = (&old.contents.groups, &source.place);
        let has_nvidias = old.contents.loadable.as_ref().is_some_and(vendor::has_static_library);
        let services =
            (0..machines.len()).map(|gpu| service(groups, &old.selections, gpu, scratches));
        let mut services = services.collect::<Result<Vec<_>, _>>()?;
        if has_nvidias {
            discount_nvidias(&old.contents, &source.name, machines, &mut services, scratches)?;
        }

        let fatbins = Fatbins::new(groups, &old.selections, self.compress, scratches)?;
        let mut replacements = fatbins.edits(bytes);
        if !edits::arrange(&mut replacements, bytes.len()) {
            return Err(damaged(place, &"its fatbins overlap"));
        }
        let freed: usize = replacements.iter().map(Edit::freed).sum();
        let mut layout = layout::fit(old.contents.format, bytes, replacements);
        if !edits::arrange(&mut layout.edits, bytes.len()) {
            return Err(damaged(place, &"its headers, tables or sections overlap"));
        }
        let shorter: usize = layout.edits.iter().map(Edit::freed).sum();
        let bare = groups.iter().filter(|group| !group.is_fatbin).map(|group| group.entries.len());
        let report = ShrunkFile {
            member: place.member.clone(),
            old_size: bytes.len() as u64,
            new_size: (bytes.len() - shorter) as u64,
            zeroed: freed.saturating_sub(shorter) as u64,
            kept: fatbins.images_kept + bare.sum::<usize>(),
            removed: fatbins.images_removed,
            compressed: fatbins.images_compressed,
            notes: layout.notes.into_iter().chain(left_alone(groups, &fatbins)).collect(),
        };
        if report.is_changed() {
            edits::write(bytes, &layout.edits, &mut *out).map_err(|error| unwritable(&error))?;
            let new = input::read_only(out).map_err(|error| unwritable(&error))?;
            verify::verify(&old, &new, place, machines, scratches)?;
        }
        let standing = match old.contents.format {
            _ if vendor::is_nvidias(&source.name) => Standing::Nvidias,
            Format::Ptx | Format::Cubin | Format::Fatbin => Standing::Loose,
            _ => Standing::Own,
        };
        let has_nvidias = has_nvidias || standing == Standing::Nvidias;
        Ok(Some(Done { source, report, services, standing, has_nvidias }))
    }

    /// Fails if some GPU has no kernel in any of the files. The sizes are left for `publish`.
    fn report(&self, input: &Path, done: &[Done<'_>]) -> Result<Shrunk, Diagnostics> {
        let mut problems = Diagnostics::default();
        for (index, Machine { gpu, .. }) in self.machines.iter().enumerate() {
            let judged =
                || done.iter().filter(|one| !matches!(one.services[index], Service::NoKernels));
            let highest = judged().map(|one| one.standing).max();
            let deciding = || judged().filter(|one| Some(one.standing) == highest);
            let is_served = deciding().any(|one| !matches!(one.services[index], Service::None(_)));
            if is_served && highest != Some(Standing::Own) {
                continue;
            }
            for Done { source, services, .. } in deciding() {
                let name = source.place.member.as_ref().unwrap_or(&source.place.file);
                let (amount, failure) = match services[index] {
                    Service::Partial(failure) => ("some kernels of", failure),
                    Service::None(failure) => ("the kernels of", failure),
                    Service::NoKernels | Service::Full => continue,
                };
                let problem = if is_served {
                    let message = format!("{amount} `{name}` fail on {gpu}, as they did before");
                    Diagnostic::warning(codes::PARTIAL_COVERAGE, message)
                } else {
                    let is_missing = matches!(failure, Failure::NoImage { .. });
                    let code =
                        if is_missing { codes::NO_KERNEL_IMAGE } else { codes::DRIVER_TOO_OLD };
                    Diagnostic::error(code, format!("`{name}` does not support {gpu}"))
                };
                let help = format!("`warplink check {}` shows the GPUs that work", input.display());
                problems
                    .push(problem.at(source.place.clone()).note(failure.to_string()).help(help));
            }
        }
        problems.checkpoint()?;
        for Done { source, .. } in
            done.iter().filter(|one| one.has_nvidias && one.report.is_changed())
        {
            let warning =
                warning!(NVIDIA_LIBRARY, "`{}` has code of NVIDIA's libraries in it", source.name);
            let note = "NVIDIA's licences do not allow its own libraries to be altered";
            problems.push(warning.at(source.place.clone()).note(note));
        }
        let files = done.iter().map(|one| one.report.clone()).collect();
        Ok(Shrunk { old_size: 0, new_size: 0, files, warnings: problems })
    }
}

/// A note for each kind of image that stays whether or not a GPU needs it.
fn left_alone(groups: &[Group<'_>], fatbins: &Fatbins<'_>) -> impl Iterator<Item = String> {
    let bare = |role| {
        let bare = groups.iter().filter(|group| !group.is_fatbin && group.role == role);
        bare.map(|group| group.entries.len()).sum()
    };
    let entries = groups.iter().flat_map(|group| &group.entries);
    let counts: [(usize, _); 5] = [
        (bare(Role::Loose), "that is a file of its own"),
        (bare(Role::Embedded), "among ordinary data, in no fatbin"),
        (bare(Role::Relocatable), "in clang's `.llvm.offloading` section"),
        (entries.filter(|entry| entry.kind == Kind::Other).count(), "of an unknown kind"),
        (fatbins.images_tied, "compressed as one block with an image that is needed"),
    ];
    counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| {
        format!("left alone: {count} image{} {what}", if count == 1 { "" } else { "s" })
    })
}
