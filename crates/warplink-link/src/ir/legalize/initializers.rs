//! Gives every variable a type whose bytes the back ends write as the data layout has them.
//!
//! Both leave out the padding of `<3 x i32>`, give each element of `<8 x i1>` a byte, and write
//! `.u24` or a `half` with a `double`'s bits. A type with such a part becomes a packed structure of
//! plain parts and explicit padding.

use std::collections::HashMap;

use itertools::Itertools;
use warplink_formats::ir::{
    ItemKind, Lexer, Module, Node, Patch, TokenKind, Variable, split_commas, split_type,
};
use warplink_formats::types::{Float, Type};

/// A variable whose initializer no PTX can express, and the part of it that is the cause.
pub struct Inexpressible {
    pub variable: String,
    pub part: String,
}

/// With `typed_pointers`, each use of a changed variable is cast back to the type that it had.
pub fn flatten<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    typed_pointers: bool,
) -> Result<(), Inexpressible> {
    let has_wide_integers =
        module.of_kind(ItemKind::Target).any(|item| item.text.contains("i256:256"));
    let writer = Writer { widest: if has_wide_integers { 32 } else { 16 } };
    let mut retyped = HashMap::new();
    for item in module.of_kind(ItemKind::Variable) {
        let Some(variable) = Variable::parse(item.text).filter(|v| !v.is_alias()) else { continue };
        let refuse = |part: &str| Inexpressible {
            variable: item.name.to_string(),
            part: part.chars().take(200).collect(),
        };
        if let Some(part) = variable.value.and_then(arithmetic_on_addresses) {
            return Err(refuse(part));
        }
        let Some(ty) = module.ty(variable.ty).filter(is_misprinted) else { continue };
        let Some((_, alignment)) = ty.layout(writer.widest) else { continue };
        let value = variable.value.unwrap_or("undef");
        let (new_type, new_value) = writer
            .packed(vec![(variable.ty, value)], &[(0, &ty)], &ty)
            .ok_or_else(|| refuse(value))?;
        patch.replace(variable.ty, &new_type);
        variable.value.into_iter().for_each(|old| patch.replace(old, &new_value));
        if variable.clause("align").is_none() {
            let last = variable.value.unwrap_or(variable.ty);
            patch.insert_after(last, format!(", align {alignment}"));
        }
        let pointers = [&*new_type, variable.ty].map(|ty| format!("{ty} {}*", variable.space));
        retyped.insert(&*item.name, pointers);
    }
    if typed_pointers && !retyped.is_empty() {
        cast_uses(module, patch, &retyped)?;
    }
    Ok(())
}

/// Whether a variable of this type needs [`flatten`]. The small and wide floats are right inside an
/// aggregate.
pub fn is_misprinted(ty: &Type) -> bool {
    matches!(ty, Type::Float(Float::Half | Float::BFloat | Float::Quad)) || !is_plain(ty)
}

/// Whether each bit of the type is where a back end would write it.
fn is_plain(ty: &Type) -> bool {
    match ty {
        Type::Int(bits) => *bits >= 8 && bits.is_power_of_two(),
        Type::Vector(count, element) => count.is_power_of_two() && is_plain(element),
        Type::Array(_, element) => is_plain(element),
        Type::Struct { fields, .. } => fields.iter().all(is_plain),
        _ => true,
    }
}

/// PTX can hold an address with an offset, in 64 bits. Given anything else, a back end writes the
/// bare address, and over the next field if it does not fit.
fn arithmetic_on_addresses(value: &str) -> Option<&str> {
    let mut lexer = Lexer::new(value.contains("ptrtoint").then_some(value)?);
    while let Some(token) = lexer.next() {
        let mut after = lexer.clone();
        while matches!(after.peek_text(), "nuw" | "nsw") {
            after.next();
        }
        let is_wrong = match token.text {
            "ptrtoint" => !after.group()?.trim_end().ends_with("i64"),
            "add" | "sub" | "mul" | "shl" | "lshr" | "and" | "or" | "xor" | "trunc" => {
                after.group().is_some()
            }
            _ => false,
        };
        if is_wrong {
            return Some(&value[token.start..after.offset()]);
        }
    }
    None
}

struct Writer {
    widest: u64,
}

/// A type and a value, as text.
type Typed = (String, String);

impl Writer {
    fn size(&self, ty: &Type) -> Option<u64> {
        Some(ty.layout(self.widest)?.0)
    }

    fn constant(&self, ty: &Type, (ty_text, value): (&str, &str)) -> Option<Typed> {
        if is_plain(ty) {
            return Some((ty_text.into(), value.into()));
        }
        if matches!(value, "zeroinitializer" | "undef" | "poison") {
            return Some((format!("[{} x i8]", self.size(ty)?), value.into()));
        }
        match ty {
            Type::Int(bits) => self.bit_fields(&[value], *bits, ty),
            Type::Vector(count, element) => {
                let elements = elements(value, *count as usize)?;
                match **element {
                    Type::Int(bits) if !is_plain(element) => {
                        self.bit_fields(&Vec::from_iter(elements.iter().map(|e| e.1)), bits, ty)
                    }
                    _ => self.sequence(elements, element, ty),
                }
            }
            Type::Array(count, element) => {
                self.sequence(elements(value, *count as usize)?, element, ty)
            }
            Type::Struct { fields, packed } => {
                let (mut end, mut placed) = (0u64, Vec::new());
                for field in fields {
                    let (size, alignment) = field.layout(self.widest)?;
                    let offset = if *packed { end } else { end.next_multiple_of(alignment) };
                    placed.push((offset, field));
                    end = offset + size;
                }
                self.packed(elements(value, fields.len())?, &placed, ty)
            }
            _ => None,
        }
    }

    fn sequence(&self, values: Vec<(&str, &str)>, element: &Type, whole: &Type) -> Option<Typed> {
        let stride = self.size(element)?;
        let placed: Vec<_> =
            (0..values.len() as u64).map(|index| (index * stride, element)).collect();
        self.packed(values, &placed, whole)
    }

    /// A packed structure as large as `whole`, with each value at its offset.
    fn packed(
        &self,
        values: Vec<(&str, &str)>,
        placed: &[(u64, &Type)],
        whole: &Type,
    ) -> Option<Typed> {
        let (mut parts, mut end) = (Vec::new(), 0);
        // Shared memory may have no initializer but `undef`, which a structure of only that is too.
        let padding =
            |size: u64| (size > 0).then(|| (format!("[{size} x i8]"), "undef".to_owned()));
        for (value, (offset, ty)) in values.into_iter().zip(placed) {
            parts.extend(padding(offset - end));
            parts.push(self.constant(ty, value)?);
            end = offset + self.size(ty)?;
        }
        parts.extend(padding(self.size(whole)? - end));
        let types = parts.iter().map(|(ty, _)| ty).join(", ");
        let values = parts.iter().map(|(ty, value)| format!("{ty} {value}")).join(", ");
        Some((format!("<{{ {types} }}>"), format!("<{{ {values} }}>")))
    }

    /// Integers of `bits` each with no gap between them, the first in the lowest bits.
    fn bit_fields(&self, values: &[&str], bits: u32, whole: &Type) -> Option<Typed> {
        let (mut bytes, bits) =
            (vec![0u8; usize::try_from(self.size(whole)?).ok()?], bits as usize);
        for (index, value) in values.iter().enumerate() {
            let number = little_endian(value, bits.div_ceil(8))?;
            for bit in (0..bits).filter(|bit| number[bit / 8] >> (bit % 8) & 1 == 1) {
                let position = index * bits + bit;
                bytes[position / 8] |= 1 << (position % 8);
            }
        }
        let escaped: String = bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
        Some((format!("[{} x i8]", bytes.len()), format!("c\"{escaped}\"")))
    }
}

/// The typed elements of an aggregate or a vector.
fn elements(value: &str, count: usize) -> Option<Vec<(&str, &str)>> {
    let mut lexer = Lexer::new(value);
    if lexer.eat("splat") {
        return Some(vec![split_type(lexer.group()?)?; count]);
    }
    let is_packed = value.strip_prefix('<').is_some_and(|rest| rest.trim_start().starts_with('{'));
    let list = lexer.group()?;
    let list = if is_packed { Lexer::new(list).group()? } else { list };
    let elements: Vec<_> = split_commas(list).into_iter().map(split_type).collect::<Option<_>>()?;
    (elements.len() == count).then_some(elements)
}

/// An integer constant of any width, in two's complement.
fn little_endian(value: &str, length: usize) -> Option<Vec<u8>> {
    let digits = match value {
        "true" => "1",
        "false" | "undef" | "poison" | "zeroinitializer" => "0",
        _ => value.strip_prefix('-').unwrap_or(value),
    };
    // A negative number is accumulated downwards from zero.
    let (mut bytes, sign) = (vec![0u8; length], if value.starts_with('-') { -1 } else { 1 });
    for digit in digits.chars() {
        let mut carry = sign * digit.to_digit(10)? as i32;
        for byte in &mut bytes {
            let sum = i32::from(*byte) * 10 + carry;
            (*byte, carry) = (sum as u8, sum >> 8);
        }
    }
    Some(bytes)
}

/// `retyped` has the new and the old type of each variable's address.
fn cast_uses<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    retyped: &HashMap<&str, [String; 2]>,
) -> Result<(), Inexpressible> {
    for item in module.items.iter().filter(|item| item.is_symbol()) {
        for (token, _) in Lexer::globals(item.text).skip(1) {
            let Some([new, old]) = retyped.get(&*token.name()) else { continue };
            if retyped.contains_key(&*item.name) {
                return Err(Inexpressible {
                    variable: item.name.to_string(),
                    part: token.text.into(),
                });
            }
            patch.replace(token.text, format!("bitcast ({new} {} to {old})", token.text));
        }
    }
    // An annotation has to name the variable itself.
    let nodes = module.of_kind(ItemKind::Node).filter_map(|item| Node::parse(item.value()));
    for (ty, value) in nodes.flat_map(|node| node.elements).filter_map(split_type) {
        let name = Lexer::new(value).next().filter(|token| token.kind == TokenKind::Global);
        if let Some([new, _]) = name.and_then(|token| retyped.get(&*token.name())) {
            patch.replace(ty, new);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flattened(text: &str) -> Result<String, String> {
        let mut patch = Patch::new(text);
        flatten(&Module::parse(text).unwrap(), &mut patch, false)
            .map_err(|refusal| refusal.part)?;
        Ok(patch.apply().unwrap().into_owned())
    }

    #[test]
    fn integers_of_any_width_become_bytes() {
        assert_eq!(little_endian("-2", 3).unwrap(), [0xfe, 0xff, 0xff]);
        assert_eq!(little_endian("18446744073709551617", 9).unwrap(), [1, 0, 0, 0, 0, 0, 0, 0, 1]);
        let new = flattened("@v = global <3 x i5> <i5 -1, i5 0, i5 3>").unwrap();
        assert!(new.ends_with("<{ [2 x i8] c\"\\1F\\0C\" }>, align 2"), "{new}");
    }

    #[test]
    fn plain_types_stay_and_narrow_addresses_are_refused() {
        let plain = "@v = global { i8, <2 x half>, i64 } { i8 1, <2 x half> undef, i64 ptrtoint (ptr @w to i64) }";
        assert_eq!(flattened(plain).unwrap(), plain);
        assert_eq!(
            flattened("@v = global i32 ptrtoint (ptr @w to i32)").unwrap_err(),
            "ptrtoint (ptr @w to i32)"
        );
    }
}
