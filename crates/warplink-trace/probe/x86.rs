//! Moving the first instructions of a function elsewhere. Only the common integer and SSE
//! instructions are known; a function that starts with any other is left alone.

/// A jump is five bytes.
pub const JUMP: usize = 5;
/// The most that `relocate` writes.
pub const MOST: usize = 40;

struct Instruction {
    size: usize,
    /// Where in it a distance from the next instruction is, and that distance's size.
    relative: Option<(usize, usize)>,
}

fn decode(code: &[u8]) -> Option<Instruction> {
    let mut at = code.iter().position(|byte| !matches!(byte, 0x64 | 0x66 | 0xf2 | 0xf3))?;
    let word = if code[..at].contains(&0x66) { 2 } else { 4 };
    let is_wide = code[at] & 0xf8 == 0x48;
    at += usize::from(code[at] & 0xf0 == 0x40);
    let word = if is_wide { 4 } else { word };
    let mut opcode = usize::from(*code.get(at)?);
    if opcode == 0x0f {
        at += 1;
        opcode = 0xf00 | usize::from(*code.get(at)?);
    }
    at += 1;
    let plain = |immediate| Some(Instruction { size: at + immediate, relative: None });
    let branch = |size| Some(Instruction { size: at + size, relative: Some((at, size)) });
    let immediate = match opcode {
        0x50..=0x5f | 0x90 | 0x98 => return plain(0),
        0x6a => return plain(1),
        0xb8..=0xbf => return plain(if is_wide { 8 } else { word }),
        0x70..=0x7f | 0xeb => return branch(1),
        0xe8 | 0xe9 | 0xf80..=0xf8f => return branch(4),
        0x00..=0x3b if opcode & 7 < 4 => 0,
        0x63 | 0x84..=0x8b | 0x8d | 0xff => 0,
        0xf10 | 0xf11 | 0xf1e | 0xf1f | 0xf28 | 0xf29 | 0xf57 | 0xf6e | 0xf6f | 0xf7e | 0xf7f => 0,
        0xfb6 | 0xfb7 | 0xfbe | 0xfbf | 0xfd6 | 0xfef => 0,
        0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => 1,
        0x81 | 0xc7 => word,
        _ => return None,
    };
    let operand = *code.get(at)?;
    let (mode, register) = (operand >> 6, operand & 7);
    let has_index = mode != 3 && register == 4;
    let relative = (mode == 0 && register == 5).then_some((at + 1, 4));
    let displacement = match mode {
        0 if relative.is_some() || (has_index && code.get(at + 1)? & 7 == 5) => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    Some(Instruction { size: at + 1 + usize::from(has_index) + displacement + immediate, relative })
}

fn distance(from_end: usize, to: usize) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from_end) as isize).ok().map(i32::to_le_bytes)
}

/// A jump to `to`, for the address `from`.
pub fn jump(from: usize, to: usize) -> Option<[u8; JUMP]> {
    let [a, b, c, d] = distance(from + JUMP, to)?;
    Some([0xe9, a, b, c, d])
}

/// Code for the address `to` that does what `function` does, without using its first [`JUMP`]
/// bytes, which are at `from`.
pub fn relocate(function: &[u8], from: usize, to: usize) -> Option<[u8; MOST]> {
    let (mut out, mut read, mut written) = ([0xcc; MOST], 0, 0);
    let mut put = |bytes: &[u8], written: &mut usize| {
        out.get_mut(*written..*written + bytes.len())?.copy_from_slice(bytes);
        *written += bytes.len();
        Some(())
    };
    while read < JUMP {
        let Instruction { size, relative } = decode(function.get(read..)?)?;
        let bytes = function.get(read..read + size)?;
        read += size;
        let Some((at, width)) = relative else {
            put(bytes, &mut written)?;
            continue;
        };
        let offset = match bytes[at..at + width] {
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]) as isize,
            _ => bytes[at] as i8 as isize,
        };
        let target = (from + read).wrapping_add_signed(offset);
        if (from..from + JUMP).contains(&target) {
            return None;
        }
        // A short branch becomes a long one.
        match (width, bytes[at - 1]) {
            (4, _) => put(&bytes[..at], &mut written)?,
            (_, 0xeb) => put(&[0xe9], &mut written)?,
            (_, condition) => put(&[0x0f, condition + 0x10], &mut written)?,
        }
        let rest = &bytes[at + width..];
        put(&distance(to + written + 4 + rest.len(), target)?, &mut written)?;
        put(rest, &mut written)?;
    }
    put(&jump(to + written, from + read)?, &mut written)?;
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(function: &[u8], expected: &[u8]) {
        assert_eq!(&relocate(function, 0x2000, 0x1000).unwrap()[..expected.len()], expected);
    }

    #[test]
    fn whole_instructions_move_and_a_jump_leads_back() {
        // push rbp; mov rbp, rsp; sub rsp, 0x100
        let start = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x81, 0xec, 0, 1, 0, 0];
        moved(&start, &[&start[..], &[0xe9, 0xfb, 0x0f, 0, 0]].concat());
        // endbr64; mov rax, [rsp + 8]
        let start = [0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8b, 0x44, 0x24, 8];
        moved(&start, &[&start[..], &[0xe9, 0xfb, 0x0f, 0, 0]].concat());
    }

    #[test]
    fn distances_still_lead_to_the_same_place() {
        // cmp dword ptr [rip + 0x10], 1
        moved(&[0x83, 0x3d, 0x10, 0, 0, 0, 1], &[0x83, 0x3d, 0x10, 0x10, 0, 0, 1]);
        // test rdi, rdi; je +0x20
        moved(&[0x48, 0x85, 0xff, 0x74, 0x20], &[0x48, 0x85, 0xff, 0x0f, 0x84, 0x1c, 0x10, 0, 0]);
        // jmp +0x100
        moved(&[0xe9, 0, 1, 0, 0], &[0xe9, 0, 0x11, 0, 0]);
    }

    #[test]
    fn what_cannot_move_is_refused() {
        let too_short = [0x31, 0xc0, 0xc3, 0xcc, 0xcc];
        let (looping, unknown) = ([0x90, 0x90, 0x90, 0x75, 0xfc], [0xc5, 0xf8, 0x77, 0x90, 0x90]);
        for function in [too_short, looping, unknown] {
            assert_eq!(relocate(&function, 0x2000, 0x1000), None);
        }
        assert_eq!(relocate(&[0xe9, 0, 1, 0, 0], 1 << 40, 0x1000), None);
    }
}
