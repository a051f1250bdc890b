//! Decides which kernels are compiled together, for LLVM's units and for ptxas's parts alike.
//!
//! Apart, kernels are compiled on several cores and an edit costs little. But each group pays for starting
//! the compiler, and for what its kernels share with those of other groups. So the kernels are halved by
//! the bits of a hash for as long as that adds little work. Adding, removing or editing a kernel then
//! changes its own group and, rarely, that group's neighbour.

use foldhash::HashMap;
use warplink_cache::Digest;

/// A set of kernels is halved if its work is this many times that of starting the compiler,
const TIMES_START: usize = 12;
/// plus this many times the shared work that both halves would then do.
const TIMES_SHARED: usize = 5;

/// A kernel. Work is counted in bytes of text.
pub struct Member<'a> {
    pub name: &'a str,
    /// The work that it causes in whatever group it is.
    pub own: usize,
    /// The names of what is compiled once for a whole group, each with its work.
    pub shared: Vec<(&'a str, usize)>,
}

/// The groups, as sorted indices of `members`. `start` is the work of starting the compiler.
pub fn group(members: &[Member<'_>], start: usize) -> Vec<Vec<usize>> {
    let is_worth_it =
        |work: usize, repeated: usize| work > TIMES_START * start + TIMES_SHARED * repeated;
    let shared_work = |set: &[(u64, usize)]| {
        let all = set.iter().flat_map(|(_, index)| &members[*index].shared);
        all.copied().collect::<HashMap<_, _>>().into_values().fold(0, usize::saturating_add)
    };
    let (mut groups, mut small) = (Vec::new(), Vec::new());
    for (index, member) in members.iter().enumerate() {
        if is_worth_it(member.own.saturating_mul(2), shared_work(&[(0, index)])) {
            groups.push(vec![index]);
        } else {
            small.push((place(member), index));
        }
    }
    small.sort_unstable();
    let mut pending = vec![&small[..]];
    while let Some(set) = pending.pop() {
        let (Some(first), Some(last)) = (set.first(), set.last()) else { continue };
        let highest_other_bit = (first.0 ^ last.0).checked_ilog2();
        if let Some(bit) = highest_other_bit {
            let (low, high) = set.split_at(set.partition_point(|(place, _)| place >> bit & 1 == 0));
            let (own, shared) =
                (set.iter().map(|(_, index)| members[*index].own).sum::<usize>(), shared_work(set));
            if is_worth_it(own + shared, shared_work(low) + shared_work(high) - shared) {
                pending.extend([low, high]);
                continue;
            }
        }
        let mut group: Vec<usize> = set.iter().map(|(_, index)| *index).collect();
        group.sort_unstable();
        groups.push(group);
    }
    groups.sort_unstable();
    groups
}

/// Kernels whose largest shared thing is the same have the same high bits, so they are parted last.
fn place(member: &Member<'_>) -> u64 {
    let hash =
        |name: &str| u64::from_str_radix(&format!("{:.8}", Digest::of(name)), 16).unwrap_or(0);
    let largest = member
        .shared
        .iter()
        .filter(|(_, work)| *work > member.own)
        .max_by_key(|(name, work)| (work, name));
    largest.map_or(0, |(name, _)| hash(name) << 32) | hash(member.name)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn grouped<'a>(
        names: &'a [String],
        own: usize,
        shared: impl Fn(&str) -> Vec<(&'a str, usize)>,
    ) -> BTreeSet<Vec<&'a str>> {
        let members: Vec<_> =
            names.iter().map(|name| Member { name, own, shared: shared(name) }).collect();
        group(&members, 100)
            .iter()
            .map(|group| group.iter().map(|index| &*names[*index]).collect())
            .collect()
    }

    fn names(count: usize) -> Vec<String> {
        (0..count).map(|number| format!("k{number}")).collect()
    }

    #[test]
    fn large_kernels_stand_alone_and_small_ones_share_a_start() {
        let names = names(1000);
        assert_eq!(grouped(&names, 700, |_| vec![]).len(), 1000);
        let small = grouped(&names, 20, |_| vec![]);
        assert!((17..=40).contains(&small.len()), "{}", small.len());
        assert_eq!(small.iter().flatten().collect::<BTreeSet<_>>().len(), 1000);
    }

    #[test]
    fn what_is_shared_is_compiled_few_times() {
        let (names, family) =
            (names(200), |name: &str| if name.ends_with(['0', '1']) { "f" } else { "g" });
        let groups = grouped(&names, 20, |name| vec![(family(name), 5000)]);
        assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [40, 160]);
    }

    #[test]
    fn a_new_kernel_changes_one_group() {
        let names = names(400);
        for count in 300..400 {
            let [before, after] =
                [count, count + 1].map(|count| grouped(&names[..count], 100, |_| vec![]));
            assert!(
                before.difference(&after).count() <= 1 && after.difference(&before).count() <= 3
            );
        }
    }
}
