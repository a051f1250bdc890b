//! The few instructions of a registration object, for each host's calling convention.

use object::write::{Relocation, SymbolId};
use object::{RelocationFlags, elf, pe};

use crate::host::{Machine, System};

#[derive(Clone, Copy)]
pub enum Value {
    Number(u16),
    AddressOf(SymbolId),
    /// The 64 bits at a symbol.
    At(SymbolId),
}

pub struct Code {
    system: System,
    is_arm: bool,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// Holds a result: `rax` or `x0`.
const RAX: u8 = 0;

impl Code {
    pub fn new(system: System, machine: Machine) -> Self {
        let is_arm = machine == Machine::Aarch64;
        Code { system, is_arm, bytes: Vec::new(), relocations: Vec::new() }
    }

    fn emit(&mut self, x86: &[u8], arm: &[u32]) {
        if self.is_arm {
            self.bytes.extend(arm.iter().flat_map(|word| word.to_le_bytes()))
        } else {
            self.bytes.extend(x86)
        }
    }

    /// Relocates the last four bytes.
    fn relocate(&mut self, symbol: SymbolId, x86: u32, arm: u32) {
        let (flags, addend) = match self.system {
            System::Windows => (RelocationFlags::Coff { typ: pe::IMAGE_REL_AMD64_REL32 }, -4),
            _ if self.is_arm => (RelocationFlags::Elf { r_type: arm }, 0),
            _ => (RelocationFlags::Elf { r_type: x86 }, -4),
        };
        let offset = self.bytes.len() as u64 - 4;
        self.relocations.push(Relocation { offset, symbol, addend, flags });
    }

    /// The register of an argument.
    fn argument(&self, index: usize) -> u8 {
        match self.system {
            _ if self.is_arm => index as u8,
            System::Linux => [7, 6, 2][index],
            System::Windows => [1, 2, 8][index],
        }
    }

    fn load(&mut self, register: u8, value: Value) {
        let (high, low, arm) = (register >> 3, register & 7, u32::from(register));
        match value {
            Value::Number(number) => {
                let [first, second] = number.to_le_bytes();
                let movz = 0xd280_0000 | u32::from(number) << 5 | arm;
                self.emit(&[0x40 | high, 0xb8 | low, first, second, 0, 0], &[movz]);
            }
            Value::AddressOf(symbol) => {
                // lea, or adrp and add
                self.emit(
                    &[0x48 | high << 2, 0x8d, low << 3 | 5, 0, 0, 0, 0],
                    &[0x9000_0000 | arm],
                );
                self.relocate(symbol, elf::R_X86_64_PC32, elf::R_AARCH64_ADR_PREL_PG_HI21);
                if self.is_arm {
                    self.emit(&[], &[0x9100_0000 | arm << 5 | arm]);
                    self.relocate(symbol, 0, elf::R_AARCH64_ADD_ABS_LO12_NC);
                }
            }
            Value::At(symbol) => {
                self.load(register, Value::AddressOf(symbol));
                let ldr = 0xf940_0000 | arm << 5 | arm;
                self.emit(&[0x48 | high << 2 | high, 0x8b, low << 3 | low], &[ldr]);
            }
        }
    }

    /// Starts a function, as a target that an indirect branch may take, and gives its offset.
    pub fn enter(&mut self) -> u64 {
        let start = self.bytes.len() as u64;
        // endbr64; sub rsp, 40 (with Windows' home space). bti c; stp x29, x30, [sp, -16]!; mov x29, sp
        self.emit(b"\xf3\x0f\x1e\xfa\x48\x83\xec\x28", &[0xd503_245f, 0xa9bf_7bfd, 0x9100_03fd]);
        start
    }

    pub fn leave(&mut self) {
        // add rsp, 40; ret. ldp x29, x30, [sp], 16; ret
        self.emit(b"\x48\x83\xc4\x28\xc3", &[0xa8c1_7bfd, 0xd65f_03c0]);
    }

    fn pass(&mut self, arguments: &[Value]) {
        for (index, value) in arguments.iter().enumerate() {
            self.load(self.argument(index), *value);
        }
    }

    pub fn call(&mut self, function: SymbolId, arguments: &[Value]) {
        self.pass(arguments);
        self.emit(&[0xe8, 0, 0, 0, 0], &[0x9400_0000]);
        self.relocate(function, elf::R_X86_64_PLT32, elf::R_AARCH64_CALL26);
    }

    /// Calls the function whose address is stored at `pointer`.
    pub fn call_through(&mut self, pointer: SymbolId, arguments: &[Value]) {
        self.pass(arguments);
        self.load(if self.is_arm { 9 } else { RAX }, Value::At(pointer));
        // call rax. blr x9
        self.emit(b"\xff\xd0", &[0xd63f_0120]);
    }

    /// Stores the result of the last call.
    pub fn store_result(&mut self, to: SymbolId) {
        self.load(if self.is_arm { 9 } else { 1 }, Value::AddressOf(to));
        // mov [rcx], rax. str x0, [x9]
        self.emit(b"\x48\x89\x01", &[0xf900_0120]);
    }

    /// Stores the function's first argument.
    pub fn store_argument(&mut self, to: SymbolId) {
        self.load(if self.is_arm { 9 } else { RAX }, Value::AddressOf(to));
        // mov [rax], argument. str x0, [x9]
        self.emit(&[0x48, 0x89, self.argument(0) << 3], &[0xf900_0120]);
    }

    /// Copies the second 64 bits at `from`.
    pub fn copy_second_word(&mut self, from: SymbolId, to: SymbolId) {
        self.load(RAX, Value::AddressOf(from));
        // mov rax, [rax + 8]. ldr x0, [x0, 8]
        self.emit(b"\x48\x8b\x40\x08", &[0xf940_0400]);
        self.store_result(to);
    }

    /// Counts `counter` down, and calls `function` when it reaches zero.
    pub fn call_on_zero(&mut self, counter: SymbolId, function: SymbolId) {
        self.load(if self.is_arm { 9 } else { RAX }, Value::AddressOf(counter));
        // dec qword [rax]; jnz past the call. ldr x10, [x9]; sub x10, x10, 1; str x10, [x9]; cbnz x10, past it
        self.emit(b"\x48\xff\x08\x75\x05", &[0xf940_012a, 0xd100_054a, 0xf900_012a, 0xb500_004a]);
        self.call(function, &[]);
    }
}
