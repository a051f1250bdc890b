//! Seeded Rust programs for the differential tester. Each has defined behaviour, and compiles both
//! for the GPU and for the CPU, where it prints the results that the GPU has to give.

mod expression;
mod program;

use std::fmt::Write;
use std::ops::Range;

const HEADER: &str =
    "#![cfg_attr(target_arch = \"nvptx64\", no_std, feature(abi_ptx, stdarch_nvptx))]
#![allow(warnings, arithmetic_overflow, unconditional_panic, overflowing_literals)]
";
const PRELUDE: &str = include_str!("../../../../gpu/differ/prelude.rs");
const LIBRARY: &str = include_str!("../../../../gpu/differ/library.rs");

/// The source of two crates. The main one knows the other as `tables`.
pub struct Sources {
    pub main: String,
    pub tables: String,
}

impl Sources {
    /// One generated program for each seed. A program depends on its own seed alone.
    pub fn generated(seeds: Range<u64>) -> Sources {
        let mut sources = Sources::starting_with("");
        let mut plays = String::new();
        for seed in seeds {
            let program = program::generate(seed);
            let _ = writeln!(sources.main, "mod p{seed} {{\nuse super::*;\n{}}}", program.code);
            let _ = writeln!(sources.tables, "pub mod p{seed} {{\n{}}}", program.tables);
            let _ = writeln!(plays, "p{seed}::main();");
        }
        let _ = writeln!(
            sources.main,
            "#[cfg(not(target_arch = \"nvptx64\"))]\nfn main() {{\n{plays}}}"
        );
        sources
    }

    /// Fixed kernels that drive the standard library. On the CPU, the arguments are seeds for their data.
    pub fn library() -> Sources {
        Sources::starting_with(LIBRARY)
    }

    fn starting_with(code: &str) -> Sources {
        Sources { main: [HEADER, PRELUDE, code].concat(), tables: "#![no_std]\n".into() }
    }
}
