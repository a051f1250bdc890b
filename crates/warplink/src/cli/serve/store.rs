//! Whole results of Numba's tasks in the cache, so that a hit loads none of NVIDIA's libraries.

use serde::Serialize;
use serde_json::json;
use warplink::Diagnostics;
use warplink_cache::{Cache, Key, KeyBuilder};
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
        Store { cache: warplink_link::default_cache(), key }
    }

    pub fn get_or(
        &self,
        task: &impl Serialize,
        inputs: &[Vec<u8>],
        make: impl FnOnce() -> Result<Product, Diagnostics>,
    ) -> Result<Product, Diagnostics> {
        let Some(cache) = &self.cache else { return make() };
        let key = self.key.clone().part(json!(task).to_string());
        let key = inputs.iter().fold(key, KeyBuilder::part).finish();
        let stored = cache.get(&key).and_then(|entry| {
            let mut parts = entry.splitn(2, |byte| *byte == b'\n');
            let product = serde_json::from_slice(parts.next()?).ok()?;
            Some(Product { code: parts.next()?.to_vec(), was_cached: true, ..product })
        });
        if let Some(product) = stored {
            return Ok(product);
        }
        let product = make()?;
        cache.put(&key, &[json!(product).to_string().as_bytes(), b"\n", &product.code].concat());
        Ok(product)
    }
}
