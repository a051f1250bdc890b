//! Short copies that optimization leaves, such as that of a `float4`. The code generator would load and
//! store each word in turn. With all loads before all stores, its vectorizer makes wide instructions of them.

use std::collections::BTreeSet;

use warplink_codegen::llvm;
use warplink_formats::ir::{Instruction, ItemKind, Lexer, Module, Patch, split_commas};
use warplink_formats::summary::Frontend;

use super::body;
use crate::resolve::Program;

const MEMCPY: &str = "llvm.memcpy.p0.p0.i64";
/// From this length on, the code generator makes a loop, which needs fewer registers.
const LOOP_LENGTH: u32 = 128;

/// CUDA C++ counts on such copies being wide, as nvcc makes them.
fn is_wanted(program: &Program, function: &str) -> bool {
    program.definition(function).is_some_and(|definition| definition.frontend == Frontend::Other)
}

pub fn are_possible(module: &llvm::Module<'_>, program: &Program) -> bool {
    module
        .functions()
        .filter(|function| is_wanted(program, &function.name()))
        .flat_map(|function| function.instructions())
        .filter_map(llvm::operation)
        .any(|operation| operation.detail == MEMCPY)
}

/// A copy of whole, aligned words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    words: u32,
    to_alignment: u32,
    from_alignment: u32,
}

impl Shape {
    /// The shape of a call of `memcpy`, and its callee.
    fn of<'a>(instruction: &Instruction<'a>) -> Option<(Shape, &'a str)> {
        let call = instruction.call()?;
        let callee = call.callee.filter(|callee| callee.name() == MEMCPY)?;
        let [to, from, length, is_volatile] = split_commas(call.arguments)[..] else { return None };
        let last = |argument: &'a str| Some(Lexer::new(argument).last()?.text);
        let alignment = |argument: &str| {
            let mut words = Lexer::new(argument).skip_while(|token| token.text != "align");
            words.nth(1)?.text.parse::<u32>().ok().filter(|alignment| *alignment >= 4)
        };
        let length: u32 = last(length)?.parse().ok()?;
        let shape = Shape {
            words: length / 4,
            to_alignment: alignment(to)?,
            from_alignment: alignment(from)?,
        };
        let is_short = (8..LOOP_LENGTH).contains(&length) && length.is_multiple_of(4);
        (is_short && last(is_volatile)? == "false").then_some((shape, callee.text))
    }

    fn function(&self) -> String {
        format!("@__warplink_copy_{}_{}_{}", self.words, self.to_alignment, self.from_alignment)
    }

    fn definition(&self) -> String {
        let (mut loads, mut stores) = (String::new(), String::new());
        for at in (0..self.words).map(|word| word * 4) {
            let aligned = |start: u32| 1 << (start | at).trailing_zeros();
            let (from, to) = (aligned(self.from_alignment), aligned(self.to_alignment));
            loads += &format!(
                "  %from{at} = getelementptr inbounds i8, ptr %from, i64 {at}\n  \
                 %word{at} = load i32, ptr %from{at}, align {from}\n"
            );
            stores += &format!(
                "  %to{at} = getelementptr inbounds i8, ptr %to, i64 {at}\n  \
                 store i32 %word{at}, ptr %to{at}, align {to}\n"
            );
        }
        let head = format!("define internal void {}(ptr %to, ptr %from, i64, i1)", self.function());
        format!("{head} alwaysinline {{\nentry:\n{loads}{stores}  ret void\n}}")
    }
}

/// Turns each such copy into a call of a function that is to be inlined.
pub fn widen<'a>(module: &Module<'a>, patch: &mut Patch<'a>, program: &Program) {
    let functions = module.of_kind(ItemKind::Define).filter(|item| is_wanted(program, &item.name));
    let mut shapes = BTreeSet::new();
    for (shape, callee) in functions.flat_map(body).filter_map(|call| Shape::of(&call)) {
        patch.replace(callee, shape.function());
        shapes.insert(shape);
    }
    shapes.iter().for_each(|shape| patch.append(&shape.definition()));
}
