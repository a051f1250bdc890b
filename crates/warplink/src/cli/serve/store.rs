//! Whole results of Numba's tasks in the cache, so that a hit loads none of NVIDIA's libraries.

use serde::Serialize;
use serde_json::json;
use warplink::Diagnostics;
use warplink_cache::{Cache, Key, KeyBuilder};
use warplink_session::{Memo, default_cache};
use warplink_toolchain::fingerprint;

use super::{Args, Product};

pub struct Store {
    cache: Option<Cache>,
    /// Of the tools, Warplink among them.
    key: KeyBuilder,
}

impl Store {
    pub fn new(args: &Args) -> Store {
        let own = std::env::current_exe().ok();
        let tools = [&own, &args.libnvvm, &args.libdevice, &args.nvjitlink];
        let tools = tools.map(|path| path.as_deref().map(fingerprint).unwrap_or_default());
        let key = tools.iter().fold(Key::builder("numba"), KeyBuilder::part);
        Store { cache: default_cache(), key }
    }

    pub fn get_or(
        &self,
        task: &impl Serialize,
        inputs: &[Vec<u8>],
        make: impl FnOnce() -> Result<Product, Diagnostics>,
    ) -> Result<Product, Diagnostics> {
        let key = self.key.clone().part(json!(task).to_string());
        let (key, mut was_cached) = (inputs.iter().fold(key, KeyBuilder::part).finish(), true);
        let product = Memo::new(self.cache.as_ref())
            .get_or(&key, || make().inspect(|_| was_cached = false))?;
        Ok(Product { was_cached, ..product })
    }
}
