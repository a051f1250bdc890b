//! Repro archives: a tar file of a link's request and inputs. `docs/linking.md` has the format.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warplink_cache::output;
use warplink_diagnostic::{Diagnostic, Place, error};
use warplink_formats::archive;

use crate::input::{self, File, REPRO_MANIFEST as MANIFEST};
use crate::model::damaged;
use crate::nvidia::nvlink::DEVICE_RUNTIME;
use crate::request::{DropIn, HostInfo, Input, LinkRequest};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// The version that wrote it, for the reader of a bug report.
    warplink: String,
    /// Its inputs are paths in the archive.
    request: LinkRequest,
}

/// An archive without Rust's metadata, which is most of an rlib, and with a thin one's members in it.
fn self_contained(file: &File) -> Option<Vec<u8>> {
    // nvlink is given libcudadevrt as it is, and reads no other kind of member name.
    let is_runtime = DEVICE_RUNTIME.iter().any(|name| file.path.ends_with(name));
    let mut bytes = (!is_runtime).then(|| b"!<arch>\n".to_vec())?;
    for (member, data) in archive::is_archive(&file.bytes).then(|| file.members())?.ok()? {
        let (name, size) = (format!("#1/{}", member.name.len()), member.name.len() + data.len());
        writeln!(bytes, "{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`", 0, 644).ok()?;
        bytes.extend([member.name.as_bytes(), data, &b"\n"[..size % 2]].concat());
    }
    Some(bytes)
}

/// Writes an archive that replays `request` on another machine. No tool or library goes into it.
pub fn write_repro(request: &LinkRequest, path: &Path) -> Result<(), Diagnostic> {
    let files: Vec<File> = request.inputs.iter().map(File::open).collect::<Result<_, _>>()?;
    let (mut numbers, mut entries, mut inputs) = (HashMap::new(), Vec::new(), Vec::new());
    for (input, file) in request.inputs.iter().zip(&files) {
        let count = numbers.len();
        let number = *numbers.entry(input::identity(input)).or_insert(count);
        // The file keeps its name, which tells a runtime library and breaks ties.
        let name = file.path.file_name().unwrap_or("input".as_ref()).to_string_lossy();
        let path = PathBuf::from(format!("inputs/{number}/{name}"));
        inputs.push(Input { whole_archive: input.whole_archive, ..Input::new(&path) });
        entries.extend((number == count).then_some((path, file)));
    }
    let request = LinkRequest { inputs, save_temps: None, ..request.clone() };
    let manifest = Manifest { format: FORMAT, warplink: env!("CARGO_PKG_VERSION").into(), request };
    output::write_with(path, |out| {
        let mut tar = tar::Builder::new(io::BufWriter::new(out));
        let mut add = |name: &Path, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, name, bytes)
        };
        add(MANIFEST.as_ref(), &serde_json::to_vec_pretty(&manifest)?)?;
        for (name, file) in entries {
            add(&name, self_contained(file).as_deref().unwrap_or(&file.bytes))?;
        }
        tar.into_inner()?.flush()
    })
}

/// Warplink 0.1.0 stored among nvlink's options some that now have fields of their own.
fn type_options(drop_in: &mut DropIn) {
    for option in std::mem::take(&mut drop_in.options) {
        match option.split_once('=').unwrap_or((&option, "")) {
            ("--use-host-info", _) => drop_in.host_info = Some(HostInfo::Use),
            ("--ignore-host-info", _) => drop_in.host_info = Some(HostInfo::Ignore),
            ("--kernels-used", names) => drop_in.kernels_used.push(names.into()),
            ("--variables-used", names) => drop_in.variables_used.push(names.into()),
            ("--keep-system-libraries", _) => drop_in.keeps_runtime = true,
            ("--cpu-arch", name) => drop_in.cpu_arch = Some(name.into()),
            ("--nvvmpath", folder) => drop_in.nvvm_folder = Some(folder.into()),
            _ => drop_in.options.push(option),
        }
    }
}

/// The request that a repro archive holds, with its inputs in memory.
pub fn read_repro(path: &Path) -> Result<LinkRequest, Diagnostic> {
    let bad = |message: String| damaged(Place::file(path), &warplink_formats::Error::new(message));
    let file = std::fs::File::open(path).map_err(|error| Diagnostic::io("read", path, &error))?;
    let mut files = HashMap::new();
    let unpack = || {
        for entry in tar::Archive::new(io::BufReader::new(file)).entries()? {
            let (mut entry, mut bytes) = (entry?, Vec::new());
            if entry.header().entry_type().is_file() {
                if entry.read_to_end(&mut bytes)? as u64 != entry.size() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                files.insert(entry.path()?.into_owned(), Arc::new(bytes.into()));
            }
        }
        Ok(())
    };
    unpack()
        .map_err(|error: io::Error| bad(format!("it is not a whole repro archive ({error})")))?;
    let manifest: Arc<ByteBuf> = files.remove(Path::new(MANIFEST)).unwrap_or_default();
    let format = serde_json::from_slice::<serde_json::Value>(&manifest)
        .ok()
        .and_then(|json| json["format"].as_u64());
    if let Some(newer) = format.filter(|format| *format > u64::from(FORMAT)) {
        return Err(error!(
            UNSUPPORTED_INPUT,
            "`{}` is a repro archive of format {newer}, and this Warplink reads up to {FORMAT}",
            path.display()
        )
        .at(Place::file(path))
        .help("update Warplink"));
    }
    let manifest: Manifest = serde_json::from_slice(&manifest)
        .map_err(|error| bad(format!("it has no valid {MANIFEST} ({error})")))?;
    let mut request = LinkRequest { save_temps: None, ..manifest.request };
    // nvlink's options can name files to write and libraries to load.
    if let Some(drop_in) = &mut request.drop_in {
        drop_in.has_side_effects = false;
        type_options(drop_in);
        drop_in.nvvm_folder = None;
        let names_a_file = |option: &&String| {
            ["/", "\\", "..", "optf", "options-file", "nvvmpath"]
                .iter()
                .any(|part| option.contains(part))
        };
        if let Some(option) = drop_in.options.iter().find(names_a_file) {
            return Err(bad(format!(
                "it has the option `{option}`, which may name a file outside it"
            )));
        }
    }
    for input in &mut request.inputs {
        let outside = || bad(format!("it names `{}`, which is outside it", input.path.display()));
        input.bytes = Some(files.get(&input.path).ok_or_else(outside)?.clone());
        input.path = path.join(&input.path);
    }
    Ok(request)
}
