//! The page with the treemap. It is one file, and loads nothing.
//!
//! The names reach the page only as compressed JSON in Base64, and its script sets them as text,
//! so no name can become markup.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;
use warplink_diagnostic::printable;

use super::{FRAMING, Sizes, names};

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("treemap.js");
const LIBRARY: &str = include_str!("d3-hierarchy/d3-hierarchy.min.js");
const LICENCE: &str = include_str!("d3-hierarchy/LICENSE");
/// In characters. Some kernels have names of 25,000.
const LONGEST_NAME: usize = 2000;

/// The indices of a cell's file, object, architecture, template and kernel among the names, and its
/// stored size.
type Cell = ([Option<usize>; 5], u64);

impl Sizes {
    /// Writes a web page with a treemap of the stored bytes.
    pub fn write_html(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        write!(out, "{PAGE}<script type=\"text/plain\" id=\"data\">")?;
        let encoder =
            GzEncoder::new(EncoderWriter::new(&mut out, &STANDARD), Compression::default());
        let mut data = BufWriter::new(encoder);
        self.write_data(&mut data)?;
        data.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.finish()?;
        write!(out, "</script>\n<script>\n/* d3-hierarchy\n\n{LICENCE}*/\n{LIBRARY}</script>\n")?;
        write!(out, "<script>\n{SCRIPT}</script>\n")?;
        out.flush()
    }

    /// The names of the kernels come first in the list of names, in the order of their symbols.
    fn write_data(&self, out: &mut impl Write) -> io::Result<()> {
        let mut order: Vec<usize> = (0..self.symbols.len()).collect();
        order.sort_by_key(|symbol| &self.symbols[*symbol]);
        let mut positions = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, symbol)| positions[*symbol] = position);
        let (cells, labels) = self.cells(&positions);

        out.write_all(b"{\"cells\":")?;
        serde_json::to_writer(&mut *out, &cells)?;
        out.write_all(b",\"names\":[")?;
        let mut write_name = |name: &str| {
            let name: String = printable(name).chars().take(LONGEST_NAME).collect();
            serde_json::to_writer(&mut *out, &name)?;
            out.write_all(b",")
        };
        for batch in order.chunks(1024) {
            let names: Vec<_> =
                batch.par_iter().map(|one| names::kernel(&self.symbols[*one])).collect();
            names.iter().try_for_each(|name| write_name(name))?;
        }
        labels.iter().try_for_each(|label| write_name(label))?;
        out.write_all(b"\"\"]}")
    }

    /// The cells, and the names that follow those of the kernels.
    fn cells(&self, positions: &[usize]) -> (Vec<Cell>, Vec<String>) {
        let (mut numbers, mut labels) = (HashMap::new(), Vec::new());
        let mut label = |name: &str| {
            let number = numbers.entry(name.to_owned()).or_insert_with(|| {
                labels.push(name.to_owned());
                positions.len() + labels.len() - 1
            });
            Some(*number)
        };
        let templates: Vec<_> = self.symbols.par_iter().map(|one| names::template(one)).collect();
        let mut cells = vec![(
            [label("(other files, and the wheel's headers)"), None, None, None, None],
            self.other,
        )];
        for file in &self.files {
            let (name, host) = (label(&file.shown), label("(host code)"));
            cells.push(([name, host, host, host, None], file.host()));
            for object in &file.objects {
                let (source, framing) = (label(&object.name), label(FRAMING));
                cells.push(([name, source, framing, framing, None], object.framing.stored));
                for image in &object.images {
                    let arch = label(&image.label);
                    for (what, bytes) in image.remainders() {
                        cells.push(([name, source, arch, label(what), None], bytes.stored));
                    }
                    for kernel in &image.kernels {
                        let symbol = kernel.symbol as usize;
                        let path = [
                            name,
                            source,
                            arch,
                            label(&templates[symbol]),
                            Some(positions[symbol]),
                        ];
                        cells.push((path, kernel.bytes.stored));
                    }
                }
            }
        }
        cells.retain(|(_, stored)| *stored > 0);
        (cells, labels)
    }
}
