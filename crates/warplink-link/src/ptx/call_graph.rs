//! Which functions of a PTX module call which, and what each kernel reaches.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use warplink_formats::ptx::{self, Item, Kind, Mention, Role};

/// A call of the function at this index.
#[derive(Clone, Copy)]
pub struct Call {
    pub callee: usize,
    /// The call goes through a pointer, and the callee is one function that it may reach.
    pub is_indirect: bool,
}

/// The definitions of a module, in its order.
pub struct CallGraph<'m, 'a> {
    pub items: Vec<&'m Item<'a>>,
    pub mentions: Vec<Vec<Mention<'a>>>,
    pub calls: Vec<Vec<Call>>,
    by_name: HashMap<&'a str, usize>,
}

/// What has to agree between a pointer's prototype and a function that it points to.
fn sizes(head: &str) -> Option<Vec<Option<u64>>> {
    let sizes = ptx::signature(head)?.passed_sizes().into_iter();
    Some(sizes.map(|size| size.map(|size| size.next_multiple_of(4))).collect())
}

impl<'m, 'a> CallGraph<'m, 'a> {
    pub fn new(module: &'m ptx::Module<'a>) -> Self {
        let items: Vec<_> = module.items.iter().filter(|item| item.is_definition()).collect();
        let mut by_name: HashMap<&str, usize> =
            items.iter().map(|item| item.name).zip(0..).collect();
        for (alias, target) in module.items.iter().filter_map(Item::alias) {
            by_name.extend(by_name.get(target).map(|index| (alias, *index)));
        }
        let mentions: Vec<_> = items.iter().map(|item| item.mentions()).collect();
        let addresses = mentions.iter().flatten().filter(|mention| mention.role == Role::Address);
        let named = addresses.filter_map(|mention| by_name.get(mention.word).copied());
        let pointees = named.filter(|index| items[*index].kind == Kind::Function).sorted().dedup();
        let pointees: Vec<_> = pointees.map(|index| (index, sizes(items[index].head()))).collect();

        let calls_of = |mentions: &Vec<Mention<'a>>| {
            let (mut calls, mut prototypes) = (Vec::new(), HashSet::default());
            for mention in mentions {
                match mention.role {
                    Role::Callee => {
                        let callee = by_name.get(mention.word);
                        calls.extend(callee.map(|&callee| Call { callee, is_indirect: false }));
                    }
                    Role::Pointer { prototype } if prototypes.insert(prototype) => {
                        let wanted = prototype.and_then(sizes);
                        let fitting = pointees
                            .iter()
                            .filter(|(_, own)| wanted.is_none() || own.is_none() || *own == wanted);
                        calls
                            .extend(fitting.map(|&(callee, _)| Call { callee, is_indirect: true }));
                    }
                    _ => {}
                }
            }
            calls
        };
        let calls = mentions.iter().map(calls_of).collect();
        CallGraph { items, mentions, calls, by_name }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn kernels(&self) -> impl Iterator<Item = usize> {
        (0..self.items.len()).filter(|index| self.items[*index].kind == Kind::Kernel)
    }

    /// The functions that `start` calls, nearest first, each with its caller on a shortest chain.
    /// `start` itself is among them only if it is recursive.
    pub fn reached_from(&self, start: usize) -> Vec<(Call, usize)> {
        let (mut reached, mut seen, mut pending) =
            (Vec::new(), HashSet::default(), VecDeque::from([start]));
        while let Some(caller) = pending.pop_front() {
            for call in self.calls[caller].iter().filter(|call| seen.insert(call.callee)) {
                reached.push((*call, caller));
                pending.push_back(call.callee);
            }
        }
        reached
    }

    /// A shortest chain of calls from `start` to `end`, which may be `start` again.
    pub fn chain(&self, start: usize, end: usize) -> Option<Vec<Call>> {
        let steps: HashMap<usize, (Call, usize)> =
            self.reached_from(start).into_iter().map(|step| (step.0.callee, step)).collect();
        let mut chain = vec![*steps.get(&end)?];
        while let Some(&(_, caller)) = chain.last().filter(|(_, caller)| *caller != start) {
            chain.push(steps[&caller]);
        }
        Some(chain.into_iter().rev().map(|(call, _)| call).collect())
    }

    /// The sets of functions that can all reach one another. Each comes after all that it calls.
    pub fn components(&self) -> Vec<Vec<usize>> {
        let mut graph = petgraph::Graph::<(), ()>::new();
        let nodes: Vec<_> = self.items.iter().map(|_| graph.add_node(())).collect();
        for (caller, calls) in self.calls.iter().enumerate() {
            graph.extend_with_edges(calls.iter().map(|call| (nodes[caller], nodes[call.callee])));
        }
        let components = petgraph::algo::kosaraju_scc(&graph).into_iter();
        components.map(|nodes| nodes.into_iter().map(|node| node.index()).collect()).collect()
    }
}
