//! PTX programs as items and references: joining them, cutting them into parts, repairing them and judging them. These passes
//! serve the back ends' output and users' PTX alike.

mod call_graph;
mod inputs;
mod join;
mod partition;
mod repair;
pub mod stack;
mod verify;
pub mod vouch;
mod whole;

pub use inputs::join;
pub use join::{Piece, Reached};
pub use partition::partition;
pub use repair::{AHEAD, Repairs, protect_recursion, repair};
pub use verify::verify;
pub use whole::finish_whole;

const BANNER: &str = "// Linked by Warplink\n\n";
