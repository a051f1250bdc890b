//! The link. `driver.rs` lists its passes. Each folder holds those for one form that the program takes,
//! and uses only the folders above it here.

mod model;
mod request;

mod nvidia;

mod input;

mod lower;
mod resolve;

mod ptx;

mod ir;

mod machine;

mod output;
mod worker;

mod driver;

pub use driver::{device_link, link};
pub use input::read_stream;
pub use machine::{assemble_ptx, explain_log};
pub use model::{ExportPattern, Linked, LiveSymbol, Root, chain};
pub use nvidia::ptxas::lacks_arch;
pub use nvidia::{Log, Refusal, ToolOutput, nvjitlink};
pub use output::{read_repro, write_repro};
pub use request::{
    Backend, DebugInfo, DropIn, Emit, HostInfo, HostTarget, Input, LinkRequest, OptLevel, Precision,
};
pub use worker::{describe, init};
