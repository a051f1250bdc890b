// Kernels that drive `core` and `alloc` with random data. They follow `prelude.rs`.

use alloc::collections::{BTreeMap, BinaryHeap, VecDeque};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

fn values(random: &mut Random, most: usize) -> Vec<i64> {
    (0..random.below(most)).map(|_| random.value()).collect()
}

fn mix_all(hash: u64, values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(hash, mix)
}

fn mix_text(hash: u64, text: &str) -> u64 {
    mix_all(hash, text.bytes().map(u64::from))
}

fn stable_sort(hash: u64, random: &mut Random) -> u64 {
    let mut pairs: Vec<(i8, u32)> =
        values(random, 300).into_iter().map(|v| v as i8).zip(0..).collect();
    pairs.sort_by_key(|pair| pair.0);
    let mut words = values(random, 300);
    words.sort();
    let hash = mix_all(hash, pairs.iter().map(|pair| pair.1.into()));
    mix_all(hash, words.iter().map(|word| *word as u64))
}

fn unstable_sort(hash: u64, random: &mut Random) -> u64 {
    let mut words: Vec<u32> = values(random, 1000).into_iter().map(|v| v as u32).collect();
    words.push(7);
    let position = random.below(words.len());
    let hash = mix(hash, (*words.select_nth_unstable(position).1).into());
    words.sort_unstable();
    words.dedup();
    let found = words.binary_search(&(random.value() as u32)).unwrap_or_else(|at| !at);
    mix_all(mix(hash, found as u64), words.iter().map(|word| (*word).into()))
}

fn integer_text(hash: u64, random: &mut Random) -> u64 {
    let (small, width) = (random.value(), random.below(30));
    let wide = i128::from(random.value()) * i128::from(random.value());
    let text = format!(
        "{small:>width$}|{wide}|{:#x}|{:+08}|{:?}",
        small,
        small as i16,
        Some([small as u8; 2])
    );
    let parsed =
        text.split('|').map(|part| part.trim().parse::<i128>().map_or(1, |v| (v >> 9) as u64));
    mix_all(mix_text(hash, &text), parsed)
}

fn float_text(hash: u64, random: &mut Random) -> u64 {
    let (double, digits) = (f64::from_bits(random.word()), random.below(20));
    let single = random.value() as f32 / 1000.0;
    let text = format!("{double:e} {single} {single:.digits$}");
    let parsed = text.split(' ').map(|part| part.parse::<f64>().ok().filter(|v| !v.is_nan()));
    mix_all(mix_text(hash, &text), parsed.map(|value| value.map_or(1, f64::to_bits)))
}

fn strings(hash: u64, random: &mut Random) -> u64 {
    let letters = ['a', 'B', ' ', 'ß', 'é', '→', '𝄞', ','];
    let text: String =
        (0..random.below(80)).map(|_| letters[random.below(letters.len())]).collect();
    let joined = text.split_whitespace().rev().collect::<Vec<_>>().join("--");
    let hash = mix(hash, text.find("aB").unwrap_or(999) as u64);
    mix_text(hash, &joined.replace(',', "; ").to_uppercase())
}

fn tree(mut hash: u64, random: &mut Random) -> u64 {
    let mut map = BTreeMap::new();
    for step in 0..random.below(400) as u64 {
        let key = random.below(200) as u16;
        let old = if random.below(3) == 0 { map.remove(&key) } else { map.insert(key, step) };
        hash = mix(hash, old.unwrap_or(u64::MAX));
    }
    mix_all(
        hash,
        map.range(random.below(100) as u16..).map(|(key, step)| step << 16 | u64::from(*key)),
    )
}

fn queues(mut hash: u64, random: &mut Random) -> u64 {
    let (mut queue, mut heap) = (VecDeque::new(), BinaryHeap::new());
    for value in values(random, 300) {
        match random.below(5) {
            0 => queue.push_front(value),
            1 | 2 => queue.push_back(value),
            3 => heap.extend(queue.pop_front()),
            _ => hash = mix(hash, heap.pop().unwrap_or(0) as u64),
        }
    }
    queue.rotate_left(queue.len() / 3);
    queue.make_contiguous().reverse();
    mix_all(hash, queue.into_iter().chain(heap.into_sorted_vec()).map(|value| value as u64))
}

/// Folds an operation on `x` and `y` into the hash, once for each way of reading its result. ptxas holds
/// a narrow number in a wide register, and each of these needs something else in the bits above it.
macro_rules! read_each_way {
    ($hash:ident, $ty:ty, $pair:ident, |$x:ident, $y:ident| $operation:expr) => {{
        let result = || {
            #[allow(unused_variables)]
            let ($x, $y) = core::hint::black_box($pair);
            $operation as $ty
        };
        let readings = [
            result() as u64,
            result() as u16 as u64,
            (result() < $pair.1) as u64,
            (result() == $pair.0) as u64,
            (result() >> 3) as u64,
            (result() as f32).to_bits().into(),
            result().wrapping_mul(3) as u64,
        ];
        $hash = mix_all($hash, readings);
    }};
}

/// Defines a driver that tries one operation on every pair of a type's extreme values.
macro_rules! extremes {
    ($($function:ident: $ty:ty),*) => {$(
        fn $function(mut hash: u64, random: &mut Random) -> u64 {
            let (least, most, middle) = (<$ty>::MIN, <$ty>::MAX, 1 << (<$ty>::BITS - 1));
            let all: [$ty; 9] = [least, least + 1, most - 1, most, middle, !0, 0, 1, 7];
            let operation = random.below(18);
            for pair in all.into_iter().flat_map(|x| all.map(|y| (x, y))) {
                macro_rules! each {
                    ($x:ident, $y:ident: $e:expr) => { read_each_way!(hash, $ty, pair, |$x, $y| $e) };
                }
                match operation {
                    0 => each!(x, y: x.wrapping_neg()),
                    1 => each!(x, y: x.abs_diff(0)),
                    2 => each!(x, y: x.abs_diff(y)),
                    3 => each!(x, y: x.wrapping_add(y)),
                    4 => each!(x, y: x.wrapping_sub(y)),
                    5 => each!(x, y: x.wrapping_mul(y)),
                    6 => each!(x, y: x.saturating_add(y)),
                    7 => each!(x, y: x.saturating_sub(y)),
                    8 => each!(x, y: x.saturating_mul(y)),
                    9 => each!(x, y: x.min(y)),
                    10 => each!(x, y: x.max(y)),
                    11 => each!(x, y: x.checked_div(y).unwrap_or(3)),
                    12 => each!(x, y: x.checked_rem(y).unwrap_or(3)),
                    13 => each!(x, y: x.wrapping_shl(y as u32)),
                    14 => each!(x, y: x.wrapping_shr(y as u32)),
                    15 => each!(x, y: x.rotate_left(y as u32).swap_bytes()),
                    16 => each!(x, y: !x ^ (y / 7)),
                    _ => each!(x, y: x as f32 / y as f32),
                }
            }
            hash
        }
    )*};
}

extremes!(bytes: i8, unsigned_bytes: u8, shorts: i16, unsigned_shorts: u16, words: i32, longs: i64);

macro_rules! drivers {
    ($($kernel:ident: $function:ident),*) => {
        $(kernel!($kernel(hash, random, _thread) { hash = $function(hash, &mut random) });)*

        #[cfg(not(target_arch = "nvptx64"))]
        fn main() {
            for seed in std::env::args().skip(1) {
                let seed = seed.parse().expect("a seed is a number");
                $(play(&format!("{} {seed}", stringify!($function)), &[(stringify!($kernel), $kernel)], seed);)*
            }
        }
    };
}

drivers!(
    k_stable_sort: stable_sort,
    k_unstable_sort: unstable_sort,
    k_integer_text: integer_text,
    k_float_text: float_text,
    k_strings: strings,
    k_tree: tree,
    k_queues: queues,
    k_bytes: bytes,
    k_unsigned_bytes: unsigned_bytes,
    k_shorts: shorts,
    k_unsigned_shorts: unsigned_shorts,
    k_words: words,
    k_longs: longs
);
