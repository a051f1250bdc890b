//! Types, as far as linking needs them: what a call passes and how large a variable is.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Float {
    Half,
    BFloat,
    Single,
    Double,
    Quad,
    X87,
    DoubleDouble,
}

impl Float {
    const ALL: [(Float, &'static str, u32); 7] = [
        (Float::Half, "half", 16),
        (Float::BFloat, "bfloat", 16),
        (Float::Single, "float", 32),
        (Float::Double, "double", 64),
        (Float::Quad, "fp128", 128),
        (Float::X87, "x86_fp80", 80),
        (Float::DoubleDouble, "ppc_fp128", 128),
    ];

    pub fn from_keyword(word: &str) -> Option<Float> {
        Self::ALL.iter().find(|entry| entry.1 == word).map(|entry| entry.0)
    }

    pub fn bits(self) -> u32 {
        Self::ALL[self as usize].2
    }
}

/// The memory that a variable is in, or that a pointer points into.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Space {
    /// A generic pointer can point anywhere. A variable of this space is put in global memory.
    #[default]
    Generic,
    Global,
    Shared,
    Constant,
    Local,
    Other(u32),
}

impl Space {
    const NUMBERS: [(Space, u32); 5] = [
        (Space::Generic, 0),
        (Space::Global, 1),
        (Space::Shared, 3),
        (Space::Constant, 4),
        (Space::Local, 5),
    ];

    pub fn from_number(number: u32) -> Space {
        let known = Self::NUMBERS.iter().find(|entry| entry.1 == number);
        known.map_or(Space::Other(number), |entry| entry.0)
    }

    /// What IR writes in `addrspace(...)`.
    pub fn number(self) -> u32 {
        let Space::Other(number) = self else {
            return Self::NUMBERS.iter().find(|entry| entry.0 == self).map_or(0, |entry| entry.1);
        };
        number
    }
}

/// LLVM's spelling, such as `addrspace(3)`.
impl Display for Space {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "addrspace({})", self.number())
    }
}

/// Structures are compared by layout, and pointers by address space alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Type {
    Void,
    Int(u32),
    Float(Float),
    Pointer(Space),
    Vector(u32, Box<Type>),
    Array(u64, Box<Type>),
    Struct {
        fields: Vec<Type>,
        packed: bool,
    },
    /// A parameter of this many bytes that is copied to the callee.
    ByValue(u64),
    /// Anything with no size: an opaque structure, a function, metadata.
    Opaque,
}

impl Type {
    pub const POINTER: Type = Type::Pointer(Space::Generic);

    /// A vector's element, or the type itself.
    pub fn scalar(&self) -> &Type {
        if let Type::Vector(_, element) = self { element } else { self }
    }

    /// Bytes taken in memory on nvptx64.
    pub fn size(&self) -> Option<u64> {
        self.layout(32).map(|(size, _)| size)
    }

    /// The size and the alignment. Integers are aligned to at most `widest` bytes, which is 32 from
    /// LLVM 22 on and 16 before.
    pub fn layout(&self, widest: u64) -> Option<(u64, u64)> {
        let natural = |bits: u64, most: u64| {
            let align = bits.div_ceil(8).checked_next_power_of_two()?.min(most);
            Some((bits.div_ceil(8).checked_next_multiple_of(align)?, align))
        };
        match self {
            Type::Int(bits) => natural(u64::from(*bits), widest),
            Type::Float(float) => natural(u64::from(float.bits()), 16),
            Type::Pointer(_) => Some((8, 8)),
            Type::Vector(count, element) => {
                let bits = match **element {
                    Type::Int(bits) => u64::from(bits),
                    _ => element.size()?.checked_mul(8)?,
                };
                natural(bits.checked_mul(u64::from(*count))?, u64::MAX)
            }
            Type::Array(count, element) => {
                let (size, align) = element.layout(widest)?;
                Some((size.checked_mul(*count)?, align))
            }
            Type::Struct { fields, packed } => {
                let (mut end, mut most) = (0u64, 1);
                for field in fields {
                    let (size, align) = field.layout(widest)?;
                    let align = if *packed { 1 } else { align };
                    end = end.checked_next_multiple_of(align)?.checked_add(size)?;
                    most = most.max(align);
                }
                Some((end.checked_next_multiple_of(most)?, most))
            }
            Type::Void | Type::ByValue(_) | Type::Opaque => None,
        }
    }
}

fn list(types: &[Type]) -> impl Display {
    types.iter().format(", ")
}

/// LLVM's spelling.
impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Type::Void => f.write_str("void"),
            Type::Int(bits) => write!(f, "i{bits}"),
            Type::Float(float) => f.write_str(Float::ALL[*float as usize].1),
            Type::Pointer(Space::Generic) => f.write_str("ptr"),
            Type::Pointer(space) => write!(f, "ptr {space}"),
            Type::Vector(count, element) => write!(f, "<{count} x {element}>"),
            Type::Array(count, element) => write!(f, "[{count} x {element}]"),
            Type::Struct { fields, packed: false } => write!(f, "{{ {} }}", list(fields)),
            Type::Struct { fields, packed: true } => write!(f, "<{{ {} }}>", list(fields)),
            Type::ByValue(size) => write!(f, "byval([{size} x i8])"),
            Type::Opaque => f.write_str("opaque"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Signature {
    pub result: Type,
    pub parameters: Vec<Type>,
    pub variadic: bool,
}

impl Signature {
    pub fn new(result: Type, parameters: Vec<Type>) -> Self {
        Signature { result, parameters, variadic: false }
    }

    /// The bytes that PTX's calling convention passes the result and each parameter in. That is all
    /// that PTX and cubins keep of a signature.
    pub fn passed_sizes(&self) -> Vec<Option<u64>> {
        let size = |ty: &Type| match ty {
            Type::Void => Some(0),
            Type::Int(..=32) => Some(4),
            Type::ByValue(size) => Some(*size),
            _ => ty.size(),
        };
        // Variable arguments go in a buffer, whose address comes last.
        self.types().map(size).chain(self.variadic.then_some(Some(8))).collect()
    }

    /// The result, then the parameters.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        std::iter::once(&self.result).chain(&self.parameters)
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let more = match (self.variadic, self.parameters.is_empty()) {
            (false, _) => "",
            (true, true) => "...",
            (true, false) => ", ...",
        };
        write!(f, "({}{more}) -> {}", list(&self.parameters), self.result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_include_padding() {
        let fields = vec![Type::Int(8), Type::Float(Float::Double), Type::Int(1)];
        assert_eq!(Type::Struct { fields: fields.clone(), packed: false }.size(), Some(24));
        assert_eq!(Type::Struct { fields, packed: true }.size(), Some(10));
        assert_eq!(Type::Vector(3, Box::new(Type::Int(32))).size(), Some(16));
        assert_eq!(Type::Array(u64::MAX, Box::new(Type::Int(32))).size(), None);
    }
}
