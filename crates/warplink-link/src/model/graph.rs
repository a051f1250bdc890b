//! The one walk over whatever refers to other things: symbols, items of PTX, blocks.

use std::hash::Hash;

use foldhash::HashSet;

/// `roots`, and then all that `next` leads to from them, nearest first and each once.
pub fn reach<T: Copy + Eq + Hash, I: IntoIterator<Item = T>>(
    roots: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> I,
) -> Vec<T> {
    let (mut reached, mut done) = (Vec::from_iter(roots), 0);
    let mut seen: HashSet<T> = reached.iter().copied().collect();
    while let Some(&item) = reached.get(done) {
        reached.extend(next(item).into_iter().filter(|other| seen.insert(*other)));
        done += 1;
    }
    reached
}
