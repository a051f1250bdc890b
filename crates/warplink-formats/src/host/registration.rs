//! The kernels that a file's host code registers with the CUDA runtime, for ELF on x86-64.
//!
//! nvcc and clang both register a kernel by a call of `__cudaRegisterFunction`, whose only string
//! argument is the kernel's name, and whose fifth argument is always -1.

use std::collections::BTreeMap;
use std::ffi::CStr;

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind};

use super::embedded::is_data;
use super::{Form, Host, Machine, System, elf};
use crate::ptx;

const REGISTER: &[u8] = b"__cudaRegisterFunction";
/// `mov $-1, %r8d`
const FIFTH_ARGUMENT: &[u8] = b"\x41\xb8\xff\xff\xff\xff";
/// The most bytes that the ten arguments take before and after that instruction, without
/// optimization.
const ARGUMENTS_SIZE: usize = 96;

fn name_at(data: &[u8], offset: u64) -> Option<&str> {
    let name = CStr::from_bytes_until_nul(data.get(usize::try_from(offset).ok()?..)?).ok()?;
    name.to_str().ok().filter(|name| ptx::is_identifier(name))
}

/// Where the 32-bit displacement at `at` leads, in code that starts at `address`.
fn relative(code: &[u8], address: u64, at: usize) -> Option<u64> {
    let offset = i32::from_le_bytes(*code.get(at..)?.first_chunk()?);
    Some(address.wrapping_add(at as u64 + 4).wrapping_add_signed(offset.into()))
}

impl<'a> Host<'a> {
    /// The names that are registered; none for another system or machine. A stripped file does not
    /// name a static runtime's functions, so there the function is known by being given a name for
    /// which `is_kernel` holds.
    pub fn registered_kernels(&self, is_kernel: impl Fn(&str) -> bool) -> Vec<&'a str> {
        match (self.system, self.machine, self.form) {
            (System::Linux, Machine::X86_64, Form::Object) => self.registered_by_relocations(),
            (System::Linux, Machine::X86_64, _) => {
                let calls = self.calls_with_a_name().into_iter();
                let registers = |(callee, names): &(u64, Vec<&str>)| {
                    names.iter().any(|name| is_kernel(name)) || self.is_register_function(*callee)
                };
                calls.filter(registers).flat_map(|(_, names)| names).collect()
            }
            _ => Vec::new(),
        }
    }

    fn registered_by_relocations(&self) -> Vec<&'a str> {
        let mut names = Vec::new();
        for section in self.file.sections().filter(|section| section.kind() == SectionKind::Text) {
            let mut relocations: Vec<_> = section.relocations().collect();
            relocations.sort_by_key(|(offset, _)| *offset);
            let mut last_name = None;
            for (_, relocation) in relocations {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let Ok(symbol) = self.file.symbol_by_index(index) else { continue };
                if symbol.name_bytes() == Ok(REGISTER) {
                    names.extend(last_name.take());
                }
                let home = symbol.section_index().and_then(|i| self.file.section_by_index(i).ok());
                // A displacement counts from the end of its own four bytes.
                let bias = if relocation.kind() == RelocationKind::Relative { 4 } else { 0 };
                let offset = symbol.address().wrapping_add_signed(relocation.addend());
                let data = home.filter(is_data).and_then(|home| home.data().ok());
                last_name =
                    data.and_then(|data| name_at(data, offset.wrapping_add(bias))).or(last_name);
            }
        }
        names
    }

    /// For each function that is called with -1 as its fifth argument, the names that it is given.
    fn calls_with_a_name(&self) -> BTreeMap<u64, Vec<&'a str>> {
        let of_kind = |wanted: fn(SectionKind) -> bool| -> Vec<(u64, &'a [u8])> {
            let sections = self.file.sections().filter(|section| wanted(section.kind()));
            sections.filter_map(|section| Some((section.address(), section.data().ok()?))).collect()
        };
        let texts = of_kind(|kind| kind == SectionKind::Text);
        let constants =
            of_kind(|kind| matches!(kind, SectionKind::ReadOnlyData | SectionKind::ReadOnlyString));
        let is_code = |target: &u64| {
            texts.iter().any(|(start, code)| target.wrapping_sub(*start) < code.len() as u64)
        };
        let name = |target: u64| {
            constants.iter().find_map(|(start, data)| name_at(data, target.checked_sub(*start)?))
        };
        let mut calls: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
        for &(address, code) in &texts {
            let callee = |at: usize| match code.get(at..)? {
                [0xe8, ..] => relative(code, address, at + 1).filter(is_code),
                // With `-fno-plt` the call goes through a slot of the global offset table.
                [0xff, 0x15, ..] => relative(code, address, at + 2),
                _ => None,
            };
            let string = |at: usize| match code.get(at..)? {
                // `lea name(%rip), %register`
                [0x48 | 0x4c, 0x8d, operand, ..] if operand & 0xc7 == 0x05 => {
                    name(relative(code, address, at + 3)?)
                }
                // `mov $name, %ecx` or `%edx`, in a program with fixed addresses.
                [0xb9 | 0xba, rest @ ..] if self.file.kind() == object::ObjectKind::Executable => {
                    name(u32::from_le_bytes(*rest.first_chunk()?).into())
                }
                _ => None,
            };
            for marker in memmem::find_iter(code, FIFTH_ARGUMENT) {
                let mut after = marker + FIFTH_ARGUMENT.len()..marker + ARGUMENTS_SIZE;
                let Some((call, callee)) = after.find_map(|at| Some((at, callee(at)?))) else {
                    continue;
                };
                let before = marker.saturating_sub(ARGUMENTS_SIZE)..call;
                if let Some(name) = before.rev().find_map(string) {
                    calls.entry(callee).or_default().push(name);
                }
            }
        }
        calls
    }

    /// Whether `address` is the function itself, its entry in a linkage table or its slot.
    fn is_register_function(&self, address: u64) -> bool {
        let object::File::Elf64(file) = &self.file else { return false };
        if let Some(own) = self.file.symbols().find(|s| s.name_bytes() == Ok(REGISTER))
            && own.is_definition()
        {
            return own.address() == address;
        }
        let mut imports = self.file.dynamic_symbols();
        let Some(import) = imports.find(|s| s.name_bytes() == Ok(REGISTER)) else { return false };
        // An entry of a linkage table jumps through its slot, perhaps after `endbr64`.
        let entry = self.file.sections().find_map(|s| s.data_range(address, 16).ok().flatten());
        let slot =
            entry.and_then(|code| relative(code, address, memmem::find(code, b"\xff\x25")? + 2));
        elf::relocations(file).into_iter().flatten().any(|relocation| {
            relocation.symbol == import.index().0
                && (relocation.address == address || Some(relocation.address) == slot)
        })
    }
}
