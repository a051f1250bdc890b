//! Random expressions that have a defined value for every input.

use fastrand::Rng;

/// The common widths stand twice, since 128-bit code is slow to compile.
const INTEGERS: [&str; 16] = [
    "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize", "isize", "u32", "i32", "u64",
    "i64", "u128", "i128",
];
/// The length of every array and table.
pub const LENGTH: usize = 8;

/// What an expression may use. Every function has the locals `array`, `record` and `table`.
pub struct Scope<'r> {
    pub random: &'r mut Rng,
    /// Each integer variable, with its type.
    pub variables: Vec<(String, &'static str)>,
    /// The functions `f0` to just below this number may be called.
    pub functions: usize,
}

impl Scope<'_> {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn integer_type(&mut self) -> &'static str {
        self.pick(&INTEGERS)
    }

    pub fn variable(&mut self) -> (String, &'static str) {
        self.variables[self.random.usize(..self.variables.len())].clone()
    }

    pub fn index(&mut self) -> String {
        format!("{} % {LENGTH}", self.integer("usize", 1))
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let ty = self.integer_type();
        let (a, b) = (self.integer(ty, depth), self.integer(ty, depth.saturating_sub(1)));
        match self.random.u8(..8) {
            0 if depth > 0 => {
                let operator = self.pick(&["&", "|", "^", "&&", "||"]);
                format!("({} {operator} !{})", self.condition(depth - 1), self.condition(depth - 1))
            }
            1 => format!("{a}.overflowing_{}({b}).1", self.pick(&["add", "sub", "mul"])),
            2 => format!("({a} & {} == 0)", 1 << self.random.u8(..6)),
            _ => format!("({a} {} {b})", self.pick(&["<", "<=", ">", ">=", "==", "!="])),
        }
    }

    pub fn integer(&mut self, ty: &str, depth: u32) -> String {
        if depth == 0 {
            return self.leaf(ty);
        }
        let a = self.integer(ty, depth - 1);
        let mut other = || self.integer(ty, depth - 1);
        let b = other();
        match self.random.u8(..20) {
            0..=3 => format!("{a}.wrapping_{}({b})", self.pick(&["add", "sub", "mul"])),
            4 | 5 => format!("({a} {} {b})", self.pick(&["&", "|", "^"])),
            6 | 7 => {
                let shifts = ["wrapping_shl", "wrapping_shr", "rotate_left", "rotate_right"];
                format!("{a}.{}({})", self.pick(&shifts), self.leaf("u32"))
            }
            8 => format!("{a}.checked_{}({b}).unwrap_or(3)", self.pick(&["div", "rem", "mul"])),
            9 => format!(
                "{a}.{}({b})",
                self.pick(&["min", "max", "saturating_add", "saturating_sub"])
            ),
            10 => {
                let counts = ["count_ones", "leading_zeros", "trailing_zeros"];
                format!("({a}.{}() as {ty})", self.pick(&counts))
            }
            11 => format!("{a}.{}()", self.pick(&["swap_bytes", "reverse_bits", "wrapping_neg"])),
            12 => format!("(if {} {{ {a} }} else {{ {b} }})", self.condition(depth - 1)),
            13 => {
                format!("core::hint::select_unpredictable({}, {a}, {b})", self.condition(depth - 1))
            }
            14 => format!("(({} as {ty}).wrapping_neg() & {a})", self.condition(depth - 1)),
            15 => {
                let from = self.integer_type();
                format!("({} as {ty})", self.integer(from, depth - 1))
            }
            // These are exact on both sides, and the cast takes every NaN to zero.
            16 => {
                let (float, operator) =
                    (self.pick(&["f32", "f64"]), self.pick(&["+", "-", "*", "/"]));
                format!("(({a} as {float} {operator} {b} as {float}) as {ty})")
            }
            17 => format!("(array[{}] as {ty})", self.index()),
            18 => format!("(table[{}] as {ty})", self.index()),
            _ => format!("({a}.abs_diff({b}) as {ty})"),
        }
    }

    fn leaf(&mut self, ty: &str) -> String {
        match self.random.u8(..12) {
            0 => format!("({}_i64 as {ty})", self.random.i64(-3..40)),
            1 => format!("({}_i64 as {ty})", self.random.i64(..) >> self.random.u8(..64)),
            2 => format!("(record.{} as {ty})", self.pick(&["a", "b", "c[0]", "c[2]", "d"])),
            _ => format!("({} as {ty})", self.variable().0),
        }
    }
}
