//! Merging and comparing whole-program cubins. These are pure functions on bytes.
//!
//! ptxas compiles each kernel of a whole program by itself, with private copies of the functions that it
//! calls. So a module can be cut into *parts* that are assembled apart, and their cubins merged without a
//! change to any instruction. One part, the *base*, holds the data.
//!
//! NVIDIA documents none of this. The merge therefore takes only what `known` lists, and refuses the rest.

mod agree;
mod compare;
mod frames;
mod input;
mod known;
mod layout;
mod lines;
mod merge;
mod symbols;

pub use agree::slot_names;
pub use compare::{Difference, compare};
pub use known::knows_release;
pub use merge::merge;

/// The name of a *placeholder* starts with this. A placeholder is a variable or a kernel that is in a
/// part only so that ptxas numbers the real ones as it does in the base. The merge leaves it out.
pub const PLACEHOLDER: &str = "$placeholder$";

/// Returns an error whose message is a reason not to merge.
macro_rules! refuse {
    ($($words:tt)*) => {
        return Err(warplink_formats::Error::new(format!($($words)*)))
    };
}
use refuse;

fn damaged() -> warplink_formats::Error {
    warplink_formats::Error::new("a part's cubin has a table that cannot be read")
}
