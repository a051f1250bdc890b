// Checks every kernel against plain loops on the host. This file is included once for each device,
// beside a type `Machine` with a field `device` and the methods `up` and `down`.
//
// The inputs are multiples of 1/256, so that sums are exact in any order.

use warplink_kernel::host::{Device, Grid};

type Check = fn(&mut Machine);

/// Each check, by name.
pub const CHECKS: [(&str, Check); 17] = [
    ("stream", stream),
    ("reduction", reduction),
    ("stencil", stencil),
    ("matmul", matmul),
    ("nbody", nbody),
    ("hash", hash),
    ("histogram", histogram),
    ("scan", scan),
    ("greatest", greatest),
    ("positions", positions),
    ("by_value", by_value),
    ("lanes", lanes),
    ("atomics", atomics),
    ("constant", constant),
    ("dynamic_shared", dynamic_shared),
    ("math", math),
    ("allocate", allocate),
];

fn words(seed: u64, count: usize) -> impl Iterator<Item = u64> {
    let next = |word: &u64| Some(word.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
    std::iter::successors(Some(seed), next).skip(2).map(|word| word ^ word >> 32).take(count)
}

fn fractions(seed: u64, count: usize) -> Vec<f32> {
    words(seed, count).map(|word| (word % 256) as f32 / 256.0).collect()
}

#[track_caller]
fn same<T: PartialEq + std::fmt::Debug>(found: Vec<T>, wanted: impl IntoIterator<Item = T>) {
    let wanted: Vec<T> = wanted.into_iter().collect();
    assert_eq!(found.len(), wanted.len());
    for (index, (found, wanted)) in found.iter().zip(&wanted).enumerate() {
        assert_eq!(found, wanted, "at {index}");
    }
}

/// The values that a block of 256 threads sees in a loop over a grid of `blocks`.
fn seen_by<T>(values: &[T], block: usize, blocks: usize) -> impl Iterator<Item = &T> {
    values.chunks(256).skip(block).step_by(blocks).flatten()
}

fn stream(on: &mut Machine) {
    let (a, b, mut out) = (fractions(1, 1000), fractions(2, 1000), on.up(&[0.0; 1000]));
    let grid = Grid::covering(1000, 256);
    typical::stream(&on.device, grid, &on.up(&a), &on.up(&b), &mut out).unwrap();
    same(on.down(&out), a.iter().zip(&b).map(|(a, b)| a + 3.0 * b));
}

fn reduction(on: &mut Machine) {
    let (a, mut out) = (fractions(3, 5000), on.up(&[0.0; 3]));
    // SAFETY: the blocks have 256 threads.
    unsafe { typical::reduction(&on.device, Grid::new(3, 256), &on.up(&a), &mut out) }.unwrap();
    same(on.down(&out), (0..3).map(|block| seen_by(&a, block, 3).sum()));
}

fn stencil(on: &mut Machine) {
    let (a, mut out) = (fractions(4, 9000), on.up(&[-1.0; 9000]));
    typical::stencil(&on.device, Grid::covering(9000, 256), &on.up(&a), &mut out).unwrap();
    let wanted = |i: usize| match i {
        4096..4904 => a[i] / 2.0 + (a[i - 1] + a[i + 1] + a[i - 4096] + a[i + 4096]) / 8.0,
        _ => -1.0,
    };
    same(on.down(&out), (0..9000).map(wanted));
}

fn matmul(on: &mut Machine) {
    const N: usize = 48;
    let (a, b, mut out) = (fractions(5, N * N), fractions(6, N * N), on.up(&[0.0; N * N]));
    let grid = Grid::covering(N * N, 256);
    // SAFETY: the blocks have 256 threads.
    unsafe { typical::matmul(&on.device, grid, &on.up(&a), &on.up(&b), &mut out, N) }.unwrap();
    let wanted = |i: usize| (0..N).map(|k| a[i / N * N + k] * b[k * N + i % N]).sum();
    same(on.down(&out), (0..N * N).map(wanted));
}

fn nbody(on: &mut Machine) {
    let body = |v: &[f32]| typical::Body { position: [v[0], v[1], v[2]], mass: v[3] };
    let bodies: Vec<_> = fractions(7, 400).chunks(4).map(body).collect();
    let mut out = on.up(&[[0.0; 3]; 100]);
    typical::nbody(&on.device, Grid::covering(100, 64), &on.up(&bodies), &mut out).unwrap();
    let force = |me: &typical::Body, axis: usize| {
        let pull = |other: &typical::Body| {
            let d = [0, 1, 2].map(|k| other.position[k] - me.position[k]);
            let square = d.iter().map(|d| d * d).sum::<f32>() + 0.01;
            d[axis] * (other.mass / (square * square.sqrt()))
        };
        bodies.iter().map(pull).sum()
    };
    same(on.down(&out), bodies.iter().map(|me| [0, 1, 2].map(|axis| force(me, axis))));
}

fn hash(on: &mut Machine) {
    let (a, mut out) = (fractions(8, 300), on.up(&[0.0; 300]));
    typical::hash(&on.device, Grid::covering(300, 256), &on.up(&a), &mut out).unwrap();
    let round = |h: u32, round: u32| {
        let h = (h ^ round).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        h ^ h >> 13
    };
    same(on.down(&out), a.iter().map(|a| ((0..256).fold(a.to_bits(), round) >> 8) as f32));
}

fn histogram(on: &mut Machine) {
    let (a, mut bins) = (fractions(9, 5000), on.up(&[0_u32; 256]));
    // SAFETY: the blocks have 256 threads.
    unsafe { typical::histogram(&on.device, Grid::new(3, 256), &on.up(&a), &mut bins) }.unwrap();
    let count = |bin: u16| a.iter().filter(|a| **a * 256.0 == f32::from(bin)).count() as u32;
    same(on.down(&bins), (0..256).map(count));
}

fn scan(on: &mut Machine) {
    let (a, mut out) = (fractions(10, 768), on.up(&[0.0; 768]));
    // SAFETY: the blocks have 256 threads.
    unsafe { typical::scan(&on.device, Grid::new(3, 256), &on.up(&a), &mut out) }.unwrap();
    same(on.down(&out), (0..768).map(|i| a[i / 256 * 256..=i].iter().sum()));
}

fn greatest(on: &mut Machine) {
    let mut integers: Vec<i64> = words(11, 2000).map(|word| word as i64).collect();
    integers[0] = i64::MIN;
    let floats: Vec<f32> = integers.iter().map(|value| *value as f32).collect();
    let (grid, mut of_floats, mut of_integers) =
        (Grid::new(3, 256), on.up(&[0.0; 3]), on.up(&[0; 3]));
    // SAFETY: the blocks have 256 threads.
    unsafe {
        typical::greatest_f32(&on.device, grid, &on.up(&floats), &mut of_floats).unwrap();
        typical::greatest_i64(&on.device, grid, &on.up(&integers), &mut of_integers).unwrap();
    }
    let wanted = [0, 1, 2].map(|block| *seen_by(&integers, block, 3).max().unwrap());
    same(on.down(&of_integers), wanted);
    same(on.down(&of_floats), wanted.map(|value| value as f32));
}

fn positions(on: &mut Machine) {
    let mut out = on.up(&[[0; 12]; 8 * 9 * 10]);
    features::positions(&on.device, Grid::new((2, 3, 5), (4, 3, 2)), &mut out).unwrap();
    let wanted = |i: u32| {
        let (x, y, z) = (i % 8, i / 8 % 9, i / 72);
        [x % 4, y % 3, z % 2, x / 4, y / 3, z / 2, 4, 3, 2, 2, 3, 5]
    };
    same(on.down(&out), (0..720).map(wanted));
}

fn by_value(on: &mut Machine) {
    let mixed = features::Mixed { small: 200, wide: 0.1, pair: [-3, 4] };
    let (none, mut out) = (on.up::<u64>(&[]), on.up(&[[0.0; 7]]));
    features::by_value(&on.device, Grid::new(1, 1), -5, mixed, &none, [7, 8, 9], &mut out).unwrap();
    same(on.down(&out), [[-5.0, 200.0, 0.1, -3.0, 4.0, 0.0, 9.0]]);
}

fn lanes(on: &mut Machine) {
    let values: Vec<i64> = words(12, 192).map(|word| word as i64 >> 16).collect();
    let mut out = on.up(&[[0; 11]; 192]);
    features::lanes(&on.device, Grid::new(2, 96), &on.up(&values), &mut out).unwrap();
    let wanted = |i: usize| {
        let (warp, block, lane) =
            (&values[i / 32 * 32..][..32], &values[i / 96 * 96..][..96], i % 32);
        [
            warp[lane * 7 % 32],
            warp[lane.checked_sub(3).unwrap_or(lane)],
            *warp.get(lane + 5).unwrap_or(&warp[lane]),
            (warp[lane ^ 9] as i32).into(),
            (0..32).map(|lane| i64::from(warp[lane] < 0) << lane).sum(),
            warp.iter().any(|value| value % 40 == 0).into(),
            warp.iter().all(|value| value % 40 != 1).into(),
            warp.iter().sum(),
            *warp.iter().min().unwrap(),
            *warp.iter().max().unwrap(),
            block.iter().filter(|value| **value < 0).count() as i64,
        ]
    };
    same(on.down(&out), (0..192).map(wanted));
}

fn atomics(on: &mut Machine) {
    let grid = Grid::new(3, 64);
    macro_rules! update {
        ($kernel:ident, $ty:ty, $values:expr) => {
            let values: Vec<$ty> = $values.collect();
            let mut out = on.up(&[0 as $ty, <$ty>::MAX, <$ty>::MIN]);
            features::$kernel(&on.device, grid, &on.up(&values), &mut out).unwrap();
            let mut sorted = values.clone();
            sorted.sort_by(|a, b| a.partial_cmp(b).unwrap());
            same(on.down(&out), [values.iter().sum(), sorted[0], sorted[191]]);
        };
    }
    update!(update_f32, f32, fractions(13, 192).iter().map(|x| x - 0.5));
    update!(update_f64, f64, words(14, 192).map(|word| f64::from(word as i32)));
    update!(update_u32, u32, words(15, 191).map(|word| word as u32 >> 12).chain([1 << 31]));
    update!(update_i64, i64, words(16, 192).map(|word| word as i64 >> 10));

    macro_rules! update_bits {
        ($kernel:ident, $ty:ty) => {
            let values: Vec<$ty> =
                words(17, 192).map(|word| (word | 0x50) as $ty & !0x300).collect();
            let start: [$ty; 6] = [0, !0, 0, 0, <$ty>::MAX, <$ty>::MIN];
            let mut out = on.up(&start);
            features::$kernel(&on.device, grid, &on.up(&values), &mut out).unwrap();
            let step = |[a, b, c, d, e, f]: [$ty; 6], &x: &$ty| {
                [a.wrapping_sub(x), b & x, c | x, d ^ x, e.min(x), f.max(x)]
            };
            same(on.down(&out), values.iter().fold(start, step));
        };
    }
    update_bits!(update_bits_i32, i32);
    update_bits!(update_bits_u64, u64);

    let (mut lock, mut count) = (on.up(&[0_u32; 2]), on.up(&[0]));
    features::locked(&on.device, grid, &mut lock, &mut count).unwrap();
    same([on.down(&lock), on.down(&count)].concat(), [0, 1, 192]);
}

fn constant(on: &mut Machine) {
    let mut out = on.up(&[0.0; 5]);
    features::weigh(&on.device, Grid::new(1, 5), &mut out).unwrap();
    same(on.down(&out), [1.0, 2.0, 3.0, 4.0, 1.0]);
    on.device.set(&features::WEIGHTS, &[9.0, 8.0, 7.0, 6.0]).unwrap();
    features::weigh(&on.device, Grid::new(1, 5), &mut out).unwrap();
    same(on.down(&out), [9.0, 8.0, 7.0, 6.0, 9.0]);
}

/// 56,000 bytes, which is more than a block gets without asking.
fn dynamic_shared(on: &mut Machine) {
    let values: Vec<u64> = words(18, 7000).collect();
    let mut out = on.up(&values);
    // SAFETY: there is one block.
    unsafe { features::reverse(&on.device, Grid::new(1, 64).shared_bytes(56_000), &mut out) }
        .unwrap();
    same(on.down(&out), values.into_iter().rev());
}

/// NVIDIA documents at most 4 units in the last place for these, and the host has its own error.
fn math(on: &mut Machine) {
    let x: Vec<f32> = (1..64_u8).map(|step| f32::from(step) / 64.0).collect();
    let (mut single, mut double) = (on.up(&[[0.0; 34]; 63]), on.up(&[[0.0; 34]; 63]));
    features::math(&on.device, Grid::new(1, 63), &on.up(&x), &mut single, &mut double).unwrap();
    for ((x, single), double) in x.iter().zip(on.down(&single)).zip(on.down(&double)) {
        let (singles, doubles) = (every_method!(*x), every_method!(f64::from(*x)));
        for method in 0..34 {
            let apart = [
                single[method].to_bits().abs_diff(singles[method].to_bits()).into(),
                double[method].to_bits().abs_diff(doubles[method].to_bits()),
            ];
            let bound = if method < features::EXACT { 0 } else { 6 };
            assert!(apart.iter().all(|units| *units <= bound), "method {method} at {x}: {apart:?}");
        }
    }
}

fn allocate(on: &mut Machine) {
    let mut out = on.up(&[[1; 2]; 40]);
    features::allocate(&on.device, Grid::new(2, 20), 10, &mut out).unwrap();
    same(on.down(&out), (0..40).map(|thread| [45 + 10 * thread, 0]));
}
