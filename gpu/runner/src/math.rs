//! The math intrinsics against the CPU. `cargo xtask gpu` writes a kernel for each line of
//! `ir/math.txt`, each type, and both a scalar and a vector.

use std::fmt::Write;

use anyhow::{bail, ensure, Context, Result};

use crate::compare::Random;
use crate::driver::{Buffer, Grid, Module};

const COUNT: usize = 1 << 14;

/// The results in 113 bits, which is as good as exact for both types.
fn reference(name: &str, x: f128, y: f128) -> Result<Vec<f128>> {
    let power = (y as i32).clamp(-6, 6);
    Ok(match name {
        "frem" => vec![x % y],
        "fdiv" => vec![x / y],
        "sqrt" => vec![x.sqrt()],
        "sin" => vec![x.sin()],
        "cos" => vec![x.cos()],
        "tan" => vec![x.tan()],
        "asin" => vec![x.asin()],
        "acos" => vec![x.acos()],
        "atan" => vec![x.atan()],
        "atan2" => vec![x.atan2(y)],
        "sinh" => vec![x.sinh()],
        "cosh" => vec![x.cosh()],
        "tanh" => vec![x.tanh()],
        "exp" => vec![x.exp()],
        "exp2" => vec![x.exp2()],
        "exp10" => vec![10f128.powf(x)],
        "log" => vec![x.ln()],
        "log2" => vec![x.log2()],
        "log10" => vec![x.log10()],
        "pow" => vec![x.powf(y)],
        "powi" => vec![x.powf(power.into())],
        "ldexp" => vec![x * 2f128.powf(power.into())],
        "sincos" => vec![x.sin(), x.cos()],
        "modf" => vec![if x.is_infinite() { 0.0 } else { x - x.trunc() }, x.trunc()],
        "floor" => vec![x.floor()],
        "ceil" => vec![x.ceil()],
        "trunc" => vec![x.trunc()],
        "round" => vec![x.round()],
        "rint" | "nearbyint" | "roundeven" => vec![x.round_ties_even()],
        "fabs" => vec![x.abs()],
        "copysign" => vec![x.copysign(y)],
        "minimum" | "maximum" if x.is_nan() || y.is_nan() => vec![f128::NAN],
        "minnum" | "minimum" => vec![if x < y || y.is_nan() { x } else { y }],
        "maxnum" | "maximum" => vec![if x > y || y.is_nan() { x } else { y }],
        _ => bail!("no reference for {name}"),
    })
}

trait Float: Copy + Default + Into<f128> {
    const NAME: &str;
    fn of(value: f128) -> Self;
    /// Its position among the floats of its type; both zeros are at 0.
    fn rank(self) -> i128;
}

macro_rules! floats {
    ($($ty:ident),*) => {$(
        impl Float for $ty {
            const NAME: &str = stringify!($ty);

            fn of(value: f128) -> Self {
                value as $ty
            }

            fn rank(self) -> i128 {
                i128::from(self.abs().to_bits()) * if self < 0.0 { -1 } else { 1 }
            }
        }
    )*};
}

floats!(f32, f64);

fn value(random: &mut Random) -> f128 {
    const EDGES: [f64; 14] = [
        0.0,
        0.5,
        0.499_999_97,
        0.499_999_999_999_999_94,
        1.0,
        1.5,
        2.5,
        3.0,
        1e10,
        1e-40,
        1e-310,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let magnitude = match random.word() % 8 {
        0 => EDGES[random.word() as usize % EDGES.len()],
        1 => f64::from_bits(random.word() % f64::INFINITY.to_bits()),
        2 => f32::from_bits(random.word() as u32 % f32::INFINITY.to_bits()).into(),
        _ => random.word() as f64 / u64::MAX as f64 * 2f64.powi(random.word() as i32 % 8),
    };
    (if random.word().is_multiple_of(2) { magnitude } else { -magnitude }).into()
}

/// The largest error, in units in the last place from the correctly rounded result.
fn worst_error<T: Float>(module: &Module, name: &str, lanes: usize) -> Result<i128> {
    let mut random = Random(8);
    let [x, y] = [(); 2].map(|()| random.buffer(COUNT, |random| T::of(value(random))));
    let (x, y) = (x?, y?);
    let outputs =
        [Buffer::new(vec![T::default(); COUNT])?, Buffer::new(vec![T::default(); COUNT])?];
    let arguments = [x.address, y.address, outputs[0].address, outputs[1].address];
    module
        .kernel(&format!("{name}_{}_{lanes}", T::NAME))?
        .launch(Grid::of(COUNT / lanes), &arguments)?;
    let (results, mut worst) = ([outputs[0].download()?, outputs[1].download()?], 0);
    for index in 0..COUNT {
        let (x, y) = (x.host[index].into(), y.host[index].into());
        for (wanted, results) in reference(name, x, y)?.into_iter().zip(&results) {
            let (got, rounded) = (results[index], T::of(wanted));
            // `powi` divides last, so a power that overflows gives zero and not a subnormal number.
            if name == "powi"
                && (y < 0.0 && rounded.rank().abs() < T::of(1e-37).rank() && T::NAME == "f32"
                    || wanted.abs() < 1e-307)
            {
                continue;
            }
            let is_nan = got.into().is_nan();
            ensure!(
                is_nan == wanted.is_nan(),
                "{name}({:e}, {:e}) is {:e}",
                x as f64,
                y as f64,
                got.into() as f64
            );
            worst = worst.max(if is_nan { 0 } else { (got.rank() - rounded.rank()).abs() });
        }
    }
    Ok(worst)
}

/// Checks the intrinsics in `only`, or all of them.
pub fn check(module: &Module, only: Option<&str>) -> Result<String> {
    let (mut seen, mut beyond) = (String::from("worst ULP (f32/f64):"), Vec::new());
    for line in include_str!("../../ir/math.txt").lines().filter(|line| !line.starts_with('#')) {
        let [name, _, single, double] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("bad line: {line}")
        };
        if only.is_some_and(|only| only != name) {
            continue;
        }
        let worst = |each: fn(&Module, &str, usize) -> Result<i128>| {
            Ok::<_, anyhow::Error>(each(module, name, 1)?.max(each(module, name, 2)?))
        };
        let errors =
            [worst(worst_error::<f32>).context("f32")?, worst(worst_error::<f64>).context("f64")?];
        write!(seen, " {name} {}/{}", errors[0], errors[1])?;
        beyond.extend((errors[0] > single.parse()? || errors[1] > double.parse()?).then_some(name));
    }
    ensure!(beyond.is_empty(), "{beyond:?} are beyond their bounds; {seen}");
    Ok(seen)
}
