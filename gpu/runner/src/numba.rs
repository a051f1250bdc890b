//! Both back ends agree on Numba's kernels.

use std::path::Path;

use anyhow::{bail, ensure, Context, Result};

use crate::compare::{expect, Random};
use crate::driver::{Buffer, Grid, Module};

/// The rows and columns of an array of two dimensions; one of one has as many elements.
const SIDE: u64 = 32;

fn element_size(element: &str) -> Result<u64> {
    Ok(match element {
        "i8" => 1,
        "i32" | "float" => 4,
        "double" => 8,
        "[32 x i8]" => 32,
        _ => bail!("no data for arrays of {element}"),
    })
}

/// Launches the kernel of this IR, and gives its arrays.
fn launch(module: &Module, ir: &str) -> Result<Vec<Buffer<u8>>> {
    let header =
        ir.lines().find_map(|line| line.strip_prefix("define void @\"")).context("no kernel")?;
    let (name, parameters) = header.split_once("\"(").context("no parameters")?;
    let types: Vec<&str> =
        parameters.split(", ").filter_map(|parameter| parameter.split(" %").next()).collect();
    let (mut random, mut arguments, mut arrays, mut rest) =
        (Random(9), Vec::new(), Vec::new(), &types[..]);
    loop {
        rest = match rest {
            // An array is its owner, its parent, its length, its item size, its data, its shape and its strides.
            ["i8*", "i8*", "i64", "i64", data, after @ ..] => {
                let element = data.trim_end_matches('*');
                let (size, count) = (element_size(element)?, SIDE * SIDE);
                let mut item = || match element {
                    "float" => (0.5 + random.unit()).to_le_bytes().to_vec(),
                    "[32 x i8]" => {
                        (0..8).flat_map(|_| (0.5 + random.unit()).to_le_bytes()).collect()
                    }
                    "double" => f64::from(0.5 + random.unit()).to_le_bytes().to_vec(),
                    _ => (0..size)
                        .map(|byte| if byte % 4 == 0 { 1 + random.word() as u8 % 100 } else { 0 })
                        .collect(),
                };
                // The stencil reads past the last row.
                let bytes = Buffer::new((0..2 * count).flat_map(|_| item()).collect())?;
                let layout: &[u64] = if after.starts_with(&["i64"; 4]) {
                    &[SIDE, SIDE, SIDE * size, size]
                } else {
                    &[count, size]
                };
                arguments.extend([0, 0, count, size, bytes.address].iter().chain(layout));
                arrays.push(bytes);
                &after[layout.len()..]
            }
            [scalar, after @ ..] => {
                arguments.push(if *scalar == "float" { 1.5f32.to_bits().into() } else { 50 });
                after
            }
            [] => break,
        };
    }
    let is_square = header.contains("Li2E");
    let grid = match (is_square, ir.contains("sreg.tid.y")) {
        // It adds to and takes the maximum of one place, so the order of threads would matter.
        _ if ir.contains("atomic_double_max") => Grid::of(1),
        (true, true) => Grid { blocks: [2, 2], threads: [16, 16], shared: 0 },
        (true, false) => Grid::of(SIDE as usize),
        (false, _) => Grid { shared: 4096, ..Grid::of((SIDE * SIDE) as usize) },
    };
    module.kernel(name)?.launch(grid, &arguments).map(|()| arrays)
}

pub fn agree(folder: &Path) -> Result<String> {
    let ir = std::fs::read_to_string(folder.join("kernel.ll"))?;
    let [llvm, nvvm] = ["llvm", "nvvm"]
        .map(|backend| launch(&Module::load(&folder.join(format!("{backend}.cubin")))?, &ir));
    let mut changed = false;
    for (llvm, nvvm) in llvm?.iter().zip(&nvvm?) {
        let got = llvm.download()?;
        changed |= got != llvm.host;
        expect("bytes", &got, &nvvm.download()?, |a, b| a == b)?;
    }
    ensure!(changed, "the kernel wrote nothing");
    Ok("the same bits".into())
}
