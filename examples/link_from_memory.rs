//! Links IR that is held in memory, as a JIT compiler would.

use warplink::{Emit, Input, LinkRequest, Session, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    warplink::init();
    let ir = "define ptx_kernel void @fill(ptr %p) { store i32 7, ptr %p ret void }";
    let mut request = LinkRequest::default();
    request.inputs.push(Input::from_memory("fill.ll", ir));
    request.targets = Target::parse_list("sm_90")?;
    request.emit = Emit::Ptx;
    let linked = warplink::link(&Session::new(), &request)?;
    eprint!("{}", linked.warnings);
    println!("{:?} in {} bytes", linked.kernels, linked.bytes.len());
    Ok(())
}
