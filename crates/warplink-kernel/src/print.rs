//! What `println!` expands to. The format is put together at compile time, once the types of the
//! values are known, and each value is passed as one 64-bit word.

/// What decides a value's conversion.
pub enum Kind {
    Signed,
    Unsigned,
    Single,
    Double,
    Text,
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot print `{Self}`",
    note = "it prints integers of up to 64 bits, floats, `bool`, `char` and `&str`"
)]
pub trait Print {
    const KIND: Kind;
    /// What has to stay in memory while the value is printed.
    type Held;
    fn hold(&self) -> Self::Held;
    fn word(held: &Self::Held, is_hexadecimal: bool) -> u64;
}

impl<T: Print + ?Sized> Print for &T {
    const KIND: Kind = T::KIND;
    type Held = T::Held;

    #[inline(always)]
    fn hold(&self) -> T::Held {
        T::hold(self)
    }

    #[inline(always)]
    fn word(held: &T::Held, is_hexadecimal: bool) -> u64 {
        T::word(held, is_hexadecimal)
    }
}

macro_rules! print_as {
    ($kind:ident, $held:ty, $hold:expr, $word:expr; $($ty:ty)*) => {$(
        impl Print for $ty {
            const KIND: Kind = Kind::$kind;
            type Held = $held;

            #[inline(always)]
            fn hold(&self) -> $held {
                $hold(self)
            }

            #[inline(always)]
            fn word(held: &$held, is_hexadecimal: bool) -> u64 {
                $word(held, is_hexadecimal)
            }
        }
    )*};
}
print_as!(Unsigned, Self, Clone::clone, |&x, _| x as _; u8 u16 u32 u64 usize);
// In hexadecimal a negative number shows only its own bits.
print_as!(Signed, Self, Clone::clone, |&x, is_hexadecimal| {
    if is_hexadecimal { x as u64 & u64::MAX >> (64 - Self::BITS) } else { x as u64 }
}; i8 i16 i32 i64 isize);
print_as!(Single, Self, Clone::clone, |&x, _| f64::from(x).to_bits(); f32);
print_as!(Double, Self, Clone::clone, |&x, _| f64::to_bits(x); f64);
print_as!(Text, [u8; 6], |&x| if x { *b"true\0\0" } else { *b"false\0" }, address; bool);
print_as!(Text, [u8; 5], |x: &char| terminated(x.encode_utf8(&mut [0; 4])), address; char);
print_as!(Text, [u8; 256], terminated, address; str);

#[inline(always)]
fn address<const N: usize>(text: &[u8; N], _: bool) -> u64 {
    text.as_ptr().expose_provenance() as u64
}

/// A copy that ends in a zero byte, as `%s` needs.
#[inline]
fn terminated<const N: usize>(text: &str) -> [u8; N] {
    let mut copy = [0; N];
    copy[..N - 1].iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte);
    if text.len() >= N {
        copy[N - 4..N - 1].fill(b'.');
    }
    copy
}

/// Chooses among a placeholder's conversions, which are in the order of [`Kind`].
pub const fn conversion<T: Print + ?Sized>(choices: [&'static str; 5]) -> &'static str {
    let chosen = choices[T::KIND as usize];
    assert!(!chosen.is_empty(), "`x` and `X` are for integers, and a precision is for floats");
    chosen
}

/// The parts, followed by zeros.
pub const fn concatenate<const N: usize>(mut parts: &[&str]) -> [u8; N] {
    let mut all = [0; N];
    let mut free: &mut [u8] = &mut all;
    while let [part, later @ ..] = parts {
        let (filled, rest) = free.split_at_mut(part.len());
        filled.copy_from_slice(part.as_bytes());
        (free, parts) = (rest, later);
    }
    all
}

/// Prints on the GPU, and does nothing on the host.
///
/// # Safety
///
/// `format` must end in a zero byte, and `words` must suit its conversions.
#[inline(always)]
pub unsafe fn printf(_format: &'static [u8], _words: &[u64]) {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: the caller's promise.
    unsafe {
        crate::device::vprintf(_format.as_ptr(), _words.as_ptr());
    }
}

/// Prints through `std`, so that a test's output is captured.
#[cfg(not(target_arch = "nvptx64"))]
pub fn on_the_cpu(line: core::fmt::Arguments<'_>) {
    std::println!("{line}");
}
