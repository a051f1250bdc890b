//! Machine code: NVIDIA's tools make it, and these passes decide what they get and check what comes back.

mod assemble;
mod combine;
mod explain;
mod limits;
mod parts;

use foldhash::HashSet;
use warplink_diagnostic::Diagnostics;
use warplink_formats::cubin::Cubin;

pub use assemble::Assembler;
pub use combine::{Combined, combine};
pub use explain::explain_log;
pub use parts::assemble_ptx;

use crate::model::{Image, lost, malformed};
use crate::resolve::Plan;

/// Proves that each cubin has the kernels that it should. Gives the kernels of the output.
pub fn verify(plans: &[Plan<'_>], images: &[Image]) -> Result<Vec<String>, Diagnostics> {
    let (mut kernels, mut seen) = (Vec::new(), HashSet::default());
    for (plan, image) in plans.iter().zip(images) {
        let mut names: Vec<&str> = plan.kernels.iter().map(|(name, _)| &**name).collect();
        if let Some(cubin) = &image.cubin {
            let own =
                Cubin::parse(cubin).and_then(|cubin| cubin.kernel_names()).map_err(malformed)?;
            let present: HashSet<&str> = own.iter().copied().collect();
            let missing = plan.kernels.iter().filter(|(name, _)| !present.contains(&**name));
            let problems = missing.map(|(name, place)| lost("kernel", name, "cubin", place));
            Diagnostics::from_iter(problems).checkpoint()?;
            names.extend(own);
        }
        kernels.extend(names.into_iter().filter(|name| seen.insert(*name)).map(String::from));
    }
    if plans[0].options.has_native_code {
        kernels.sort();
    }
    Ok(kernels)
}
