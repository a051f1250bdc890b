use warplink::build::{CrateRequest, embed_crate};

fn main() {
    warplink::init();
    embed_crate(&CrateRequest::new("kernels"));
}
