//! Random sets of modules, against a simple model of resolution.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warplink_formats::ir::quote;
use warplink_testkit::need;

use crate::support::{Sandbox, kernel};

const NAMES: [&str; 6] = ["plain", "a.b", "a$2eb", "σ <x>", "1\"st", "trap"];
const LINKAGES: [&str; 8] = [
    "",
    "weak",
    "weak_odr",
    "linkonce",
    "linkonce_odr",
    "linkonce_odr",
    "internal",
    "available_externally",
];

#[derive(Clone, Debug)]
struct Function {
    linkage: &'static str,
    calls: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Module {
    /// By the index of the name.
    functions: BTreeMap<usize, Function>,
    /// What its kernel calls.
    kernel: Option<Vec<usize>>,
    in_archive: bool,
}

fn modules() -> impl Strategy<Value = Vec<Module>> {
    let calls = || prop::collection::vec(0..NAMES.len(), 0..3);
    let function = (prop::sample::select(&LINKAGES[..]), calls())
        .prop_map(|(linkage, calls)| Function { linkage, calls });
    let functions = prop::collection::btree_map(0..NAMES.len(), function, 2..6);
    let module = (functions, prop::option::of(calls()), any::<bool>());
    prop::collection::vec(
        module.prop_map(|(functions, kernel, in_archive)| Module { functions, kernel, in_archive }),
        2..5,
    )
}

/// Each definition stores a number of its own, by which it is known in the output.
fn mark(module: usize, name: usize) -> usize {
    770_000 + module * 10 + name
}

fn text(number: usize, module: &Module) -> String {
    let calls = |names: &[usize]| {
        names
            .iter()
            .map(|name| format!("call void @{}(i32* %p)\n", quote(NAMES[*name])))
            .collect::<String>()
    };
    let function = |name: usize| match module.functions.get(&name) {
        Some(Function { linkage, calls: callees }) => format!(
            "define {linkage} void @{}(i32* %p) noinline {{\nstore volatile i32 {}, i32* %p\n{}ret void\n}}\n",
            quote(NAMES[name]),
            mark(number, name),
            calls(callees)
        ),
        None => format!("declare void @{}(i32*)\n", quote(NAMES[name])),
    };
    let entry =
        module.kernel.iter().map(|callees| kernel(&format!("k{number}"), 0, &calls(callees)));
    (0..NAMES.len()).map(function).chain(entry).collect()
}

#[derive(Debug, Default)]
struct Expected {
    marks: BTreeSet<usize>,
    kernels: BTreeSet<String>,
    errors: BTreeSet<&'static str>,
}

fn model(modules: &[Module]) -> Expected {
    let (mut expected, mut included) = (Expected::default(), BTreeSet::new());
    let mut joining: Vec<usize> =
        (0..modules.len()).filter(|number| !modules[*number].in_archive).collect();
    let mut calls: Vec<(usize, usize)> = Vec::new();
    loop {
        for number in
            std::mem::take(&mut joining).into_iter().filter(|number| included.insert(*number))
        {
            expected.kernels.extend(modules[number].kernel.as_ref().map(|_| format!("k{number}")));
            calls.extend(modules[number].kernel.iter().flatten().map(|name| (number, *name)));
        }
        let Some((caller, name)) = calls.pop() else { return expected };
        let linkage =
            |number: usize| modules[number].functions.get(&name).map(|function| function.linkage);
        let mut candidates: Vec<usize> = (0..modules.len())
            .filter(|n| !matches!(linkage(*n), None | Some("internal" | "available_externally")))
            .collect();
        candidates.sort_by_key(|number| {
            (linkage(*number) != Some(""), modules[*number].in_archive, *number)
        });
        let winner = match (linkage(caller), &candidates[..]) {
            (Some("internal"), _) | (Some("available_externally"), []) => caller,
            (_, []) => {
                expected.errors.insert("undefined-symbol");
                continue;
            }
            (_, [first, rest @ ..]) => {
                expected.errors.extend(
                    rest.first()
                        .filter(|second| linkage(**second) == Some(""))
                        .map(|_| "duplicate-symbol"),
                );
                *first
            }
        };
        if expected.marks.insert(mark(winner, name)) {
            joining.push(winner);
            calls.extend(
                modules[winner].functions[&name].calls.iter().map(|callee| (winner, *callee)),
            );
        }
    }
}

#[test]
fn resolution_follows_the_model_and_ptxas_accepts_the_output() {
    need!(Cuda13);
    let config = Config {
        cases: 120,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    };
    let outcomes = std::cell::RefCell::new(BTreeMap::<bool, u32>::new());
    let settings =
        prop::sample::select(&["-O0", "-O3", "-O3 --no-split", "-O0 --backend nvvm"][..]);
    let order = Just((0..4).collect::<Vec<usize>>()).prop_shuffle();
    let test = |(modules, settings, order): (Vec<Module>, &str, Vec<usize>)| {
        let (sandbox, expected, mut inputs) = (Sandbox::new(), model(&modules), String::new());
        for number in order.into_iter().filter(|number| *number < modules.len()) {
            let (name, text) = (
                format!("{number}.{}", if modules[number].in_archive { "a" } else { "ll" }),
                text(number, &modules[number]),
            );
            if modules[number].in_archive {
                sandbox.archive(&name, &[("m.ll", &text)])
            } else {
                sandbox.write(&name, text)
            };
            inputs += &format!("{name} ");
        }
        let ran = sandbox
            .run(&format!("link {inputs} {settings} --no-cache --message-format json -o out.ptx"));
        let records = ran.records();
        let errors = records
            .iter()
            .filter(|record| record["severity"] == "error")
            .map(|record| record["code"].as_str().unwrap());
        prop_assert_eq!(errors.collect::<BTreeSet<_>>(), expected.errors.clone(), "{}", ran.stdout);
        *outcomes.borrow_mut().entry(expected.errors.is_empty()).or_default() += 1;
        if expected.errors.is_empty() {
            let ptx = sandbox.text("out.ptx");
            let numbers = ptx.split([' ', ';']).filter_map(|word| word.parse().ok());
            let marks: BTreeSet<usize> = numbers.filter(|number| number / 1000 == 770).collect();
            // What follows a call that never returns may be optimized away.
            prop_assert!(
                marks == expected.marks
                    || (settings.contains("-O3") && marks.is_subset(&expected.marks)),
                "{:?}\n{}",
                expected,
                ptx
            );
            let module = warplink_formats::ptx::Module::parse(&ptx).unwrap();
            prop_assert_eq!(
                module.kernels().map(|kernel| kernel.name.to_owned()).collect::<BTreeSet<_>>(),
                expected.kernels
            );
            sandbox.assemble("out.ptx", "");
        }
        Ok(())
    };
    TestRunner::new(config).run(&(modules(), settings, order), test).unwrap();
    assert!(outcomes.borrow().values().filter(|count| **count >= 15).count() == 2, "{outcomes:?}");
}
