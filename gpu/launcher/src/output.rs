//! What kernels print. The driver writes it to the process's own stdout, so each runs in a child.

use std::process::{Child, Command, Stdio};

use kernels::features;
use warplink_kernel::host::{Cpu, Grid};

use crate::{Result, load};

const SOURCE: &str = include_str!("../../kernels/src/features.rs");

pub fn print(device: &str) -> Result<()> {
    if device == "cpu" {
        return Ok(features::print(&Cpu::new(), Grid::new(1, 1), 1.25, -42)?);
    }
    let gpu = load(device)?.device;
    features::print(&gpu, Grid::new(1, 1), 1.25, -42)?;
    Ok(gpu.stream().synchronize()?)
}

pub fn panic(module: &str, how: &str) -> Result<()> {
    let on = load(module)?;
    let (values, mut out) = (on.up(&[0; 4]), on.up(&[0; 2]));
    if how == "all" {
        let (a, mut out) = (on.up(&[0.0]), on.up(&vec![0.0; 1 << 20]));
        kernels::typical::hash(&on.device, Grid::covering(1 << 20, 256), &a, &mut out)?;
    } else {
        features::fail(&on.device, Grid::new(2, 64), how.parse()?, 7, &values, &mut out)?;
    }
    Ok(on.device.stream().context().synchronize()?)
}

fn start(arguments: &[&str]) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    Ok(command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?)
}

/// What the child printed, and its error if it failed.
fn finish(child: Child) -> Result<(String, Option<String>)> {
    let output = child.wait_with_output()?;
    let [printed, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok((printed, (!output.status.success()).then_some(error)))
}

/// Compares `println!` with the CPU's, and each panic's report with the comment on its line.
pub fn check(module: &str) -> Result<()> {
    let mut panics = Vec::new();
    for (line, text) in (1..).zip(SOURCE.lines()) {
        let comment = text.split_once("// ").map_or("", |(_, comment)| comment);
        if comment.starts_with(|first: char| first.is_ascii_digit()) {
            let (how, message) = comment.split_at(1);
            panics.push((line, message, start(&["panic", module, how])?));
        }
    }
    let [on_gpu, on_cpu] = [start(&["print", module])?, start(&["print", "cpu"])?];
    let crowd = start(&["panic", module, "all"])?;

    let mut failures = 0;
    let mut judge = |is_right: bool, (printed, error): &(String, Option<String>)| {
        let lines: Vec<&str> = printed.lines().take(6).collect();
        println!("{} {}", if is_right { "right:" } else { "WRONG:" }, lines.join("\n       "));
        error.iter().filter(|_| !is_right).for_each(|error| print!("       {error}"));
        failures += usize::from(!is_right);
    };
    let (on_gpu, on_cpu) = (finish(on_gpu)?, finish(on_cpu)?);
    judge(on_gpu == on_cpu && on_cpu.0.lines().count() == 4, &on_gpu);
    for (line, message, child) in panics {
        let place = format!(
            "block (1, 0, 0), thread (5, 0, 0) panicked at kernels/src/features.rs:{line}:"
        );
        let report = finish(child)?;
        let rest =
            report.0.strip_prefix(&place).map(|rest| rest.trim_start_matches(char::is_numeric));
        judge(report.1.is_some() && rest.is_some_and(|rest| rest.trim_end() == message), &report);
    }
    // A million threads panic, and one of them reports.
    let report = finish(crowd)?;
    judge(report.1.is_some() && report.0.matches("the len is 1 but").count() == 1, &report);
    if failures == 0 { Ok(()) } else { Err(format!("{failures} are wrong").into()) }
}
