//! NVIDIA's tools: one file for each, and one that reads what they print.

mod log;
pub mod nvjitlink;
pub mod nvlink;
pub mod ptxas;
mod tool;

pub use log::{Complaint, Level, Log};
pub use tool::{Refusal, ToolInput, ToolOutput, Tools};
