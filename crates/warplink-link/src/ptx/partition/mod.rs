//! Partition: cuts a PTX module into *parts* that ptxas can assemble apart, each as a whole program.
//!
//! A part is a kernel, or a group of small ones, with the functions that it calls. The *base* has the data,
//! and the kernels that cannot be apart from it. Machine code refers to a variable by a number, so a part
//! declares what it takes for ptxas to give the base's numbers. It has nothing else of the module, and so it
//! changes only when its own kernels do, or the variables before theirs.

mod program;
mod write;

use std::num::NonZeroUsize;

use warplink_formats::ptx::{Kind, Module};
use warplink_session::jobs;

use crate::model::{Member, group};
use program::Program;

/// The work of starting ptxas, of one more kernel and of declaring one more variable, in bytes of PTX.
/// The first is put at half of what it is, since a smaller part makes an edit quicker.
const START: usize = 2000;
const KERNEL: usize = 600;
const VARIABLE: usize = 4;

pub struct Partition<'m, 'a> {
    pub base: String,
    program: Program<'m, 'a>,
    /// The symbols of each part.
    groups: Vec<Vec<usize>>,
}

impl Partition<'_, '_> {
    /// Whether the parts can be written only once the base is assembled. The order of the driver's functions
    /// among the slots cannot always be foreseen: with function pointers, it follows a hash.
    pub fn needs_slots_of_base(&self) -> bool {
        self.program.from_driver.iter().any(|functions| !functions.is_empty())
    }

    /// `slots` are the names in the base's slots, if they are needed.
    pub fn parts(&self, slots: &[&str], limit: NonZeroUsize) -> Vec<String> {
        let slots: Vec<usize> =
            slots.iter().filter_map(|name| self.program.by_name.get(name).copied()).collect();
        let is_function = |item: &usize| !self.program.slot_of.contains_key(item);
        let (early, rest) =
            slots.split_at(slots.iter().take_while(|item| is_function(item)).count());
        let from_driver = [early.to_vec(), rest.iter().copied().filter(is_function).collect()];
        let part = |symbols: &Vec<usize>| write::part(&self.program, symbols, &from_driver);
        jobs::map(limit, &self.groups, |_| 0, part)
    }
}

/// The error says why the module has to be assembled whole. `None` means that it is too small for parts to
/// pay, or all one kernel.
pub fn partition<'m, 'a>(
    module: &'m Module<'a>,
    is_fine: bool,
    limit: NonZeroUsize,
) -> Result<Option<Partition<'m, 'a>>, String> {
    if module.kernels().nth(usize::from(!is_fine)).is_none() {
        return Ok(None);
    }
    let program = Program::read(module, limit)?;
    let kernels = program.definitions(Kind::Kernel);
    let (tied, free): (Vec<usize>, Vec<usize>) =
        kernels.partition(|kernel| program.is_tied[*kernel]);
    if free.is_empty() && !tied.is_empty() {
        return Err(
            "all its kernels use function pointers, or variables that a function declares".into()
        );
    }
    let reached: Vec<Vec<usize>> =
        free.iter().map(|kernel| program.reach(&[*kernel], false)).collect();
    let groups = if is_fine {
        (0..free.len()).map(|index| vec![index]).collect()
    } else {
        // ptxas compiles a function again for each kernel that calls it, so a group shares only its start.
        let member = |(kernel, items): (&usize, &Vec<usize>)| {
            let items = items.iter().map(|item| &module.items[*item]);
            let functions = items.filter(|item| item.kind != Kind::Variable);
            let own = KERNEL + functions.map(|function| function.text.len()).sum::<usize>();
            Member { name: module.items[*kernel].name, own, shared: Vec::new() }
        };
        let variables = (program.slots.len() + program.constants.len()).next_power_of_two();
        let start = START + if variables > 64 { variables * VARIABLE } else { 0 };
        group(&free.iter().zip(&reached).map(member).collect::<Vec<_>>(), start)
    };
    if !is_fine && groups.len() + usize::from(!tied.is_empty()) < 2 {
        return Ok(None);
    }

    // The base also has the functions that no kernel calls, as the whole module would.
    let mut is_in_a_part = vec![false; module.items.len()];
    reached.iter().flatten().for_each(|item| is_in_a_part[*item] = true);
    let others = program.definitions(Kind::Function).filter(|function| !is_in_a_part[*function]);
    let roots: Vec<usize> = program.definitions(Kind::Variable).chain(others).chain(tied).collect();
    let symbols =
        |group: &Vec<usize>| group.iter().flat_map(|index| &reached[*index]).copied().collect();
    let base = write::base(&program, &program.reach(&roots, true));
    Ok(Some(Partition { base, groups: groups.iter().map(symbols).collect(), program }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(items: &str) -> Result<(String, Vec<String>), String> {
        let text = format!(".version 8.0\n.target sm_90\n.address_size 64\n{items}");
        let module = Module::parse(&text).unwrap();
        let partition = partition(&module, true, NonZeroUsize::MIN)?.unwrap();
        let parts = partition.parts(&[], NonZeroUsize::MIN);
        Ok((partition.base, parts))
    }

    #[test]
    fn a_part_has_its_kernel_and_the_slots_up_to_its_own() {
        let (base, parts) = cut(
            ".global .u32 a = 7; .global .u32 b[2] = {8, 9}; .global .u32 c; .visible .global .u32 first;
             .func f() { ld.global.u32 %r, [b]; } .entry k() { call f; } .entry l() { ret; }",
        )
        .unwrap();
        assert!(
            base.contains("{8, 9}") && !base.contains(".entry k(") && !base.contains(".func"),
            "{base}"
        );
        let declared =
            ".global .b8 $placeholder$0;\n.global .b8 $placeholder$1;\n.global .u32 b[2];\n.func f";
        assert!(parts[0].contains(declared), "{}", parts[0]);
        assert!(!parts[1].contains(".global"), "{}", parts[1]);
    }

    #[test]
    fn a_part_does_not_change_with_its_place_in_the_module() {
        let kernel = |number: u32| {
            format!(
                ".file {number} \"k.cu\"\n.section .debug_str {{ $L__info_string{number}: .b8 102, 0\n }}
                 .entry k() {{ .local .b8 __local_depot{number}[8]; // callseq {number}
                 .loc {number} 1 1, function_name $L__info_string{number}, inlined_at {number} 2 2
                 $L__BB{number}_1: bra $L__BB{number}_1; }}"
            )
        };
        let later = format!(".const .u32 unused; .entry before() {{ ret; }}\n{}", kernel(5));
        assert_eq!(cut(&kernel(1)).unwrap().1[0], cut(&later).unwrap().1[1]);
    }

    #[test]
    fn kernels_that_take_load_or_call_a_pointer_stay_in_the_base() {
        let (base, parts) =
            cut(".func f() { ret; } .global .u64 table = f; .entry takes() { mov.u64 %a, f; }
             .entry loads() { ld.global.u64 %a, [table]; } .entry direct() { call f; } .entry other() { ret; }
             .func g() { p: .callprototype () _ (); call %a, (), p; } .entry calls() { call g; }")
            .unwrap();
        assert!(
            ["takes", "loads", "calls", "direct"].iter().all(|name| base.contains(name))
                && !base.contains("other")
        );
        assert_eq!(parts.len(), 1);
    }

    #[test]
    fn what_is_not_understood_is_a_reason() {
        for (items, reason) in [
            (".global .texref t;", "`t`"),
            (".extern .func f(); .entry l() { call f; }", "`f`"),
            (".section .debug_info { .b8 1 }", "debug info"),
            (".func f() { ret; } .func g(); .alias g, f;", ".alias"),
        ] {
            let refusal = cut(&format!("{items} .entry k() {{ ret; }}")).err().unwrap();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }
}
