//! Checks a module against a plan: a text file that says what to launch and what must come out.
//!
//! A line such as `label: fill/64 sum/1 (9) = 1 2 3` launches `fill` with 64 threads and then `sum`
//! with one. Each kernel gets one zeroed array of 64-bit words and the argument 9. The array must
//! then start with 1, 2 and 3.

use std::path::Path;
use std::time::Duration;

use anyhow::{ensure, Context, Result};

use crate::compare::expect;
use crate::driver::{Buffer, Grid, Module};

const WORDS: usize = 1024;
const SHARED_BYTES: u32 = 4096;
const PATIENCE: Duration = Duration::from_secs(60);

pub fn check(module: &Module, plan: &Path) -> Result<String> {
    // Wrong code may never end.
    std::thread::spawn(|| {
        std::thread::sleep(PATIENCE);
        eprintln!("a kernel hangs");
        std::process::abort();
    });
    let (text, mut failures) = (std::fs::read_to_string(plan)?, Vec::new());
    for line in text.lines() {
        let (label, rest) = line.split_once(": ").context("a line of the plan has no label")?;
        match launch(module, rest) {
            Ok((got, wanted)) => failures
                .extend(expect(label, &got, &wanted, |a, b| a == b).err().map(|e| e.to_string())),
            // A fault spoils the context, so nothing can run after it.
            Err(error) => {
                failures.push(format!("{label}: {error}"));
                break;
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(format!("{} programs", text.lines().count()))
}

/// What the GPU gave, and what it should have.
fn launch(module: &Module, line: &str) -> Result<(Vec<u64>, Vec<u64>)> {
    let (kernels, rest) = line.split_once(" (").context("there is no argument")?;
    let (argument, wanted) = rest.split_once(") = ").context("there is no result")?;
    let out = Buffer::new(vec![0u64; WORDS])?;
    for kernel in kernels.split(' ') {
        let (name, threads) = kernel.split_once('/').context("a kernel has no thread count")?;
        let grid = Grid { shared: SHARED_BYTES, ..Grid::of(threads.parse()?) };
        module.kernel(name)?.launch(grid, &[out.address, argument.parse()?])?;
    }
    Ok((out.download()?, wanted.split(' ').map(str::parse).collect::<Result<_, _>>()?))
}
