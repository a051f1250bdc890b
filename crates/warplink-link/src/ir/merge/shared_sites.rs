//! Gives each `shared![T; N]` of the `warplink-kernel` crate its memory.
//!
//! A Rust static cannot depend on a generic parameter, so the macro cannot declare the memory. It
//! declares a one-byte static, the *site*, and takes the address of a constant *request* that holds
//! the site's address, a size and an alignment. Here each request becomes the memory that it asks
//! for. Equal requests get the same memory, however often rustc has copied them.

use std::collections::HashMap;

use warplink_codegen::llvm::{Module, Value, ValueKind};

const SITE_SECTION: &str = ".warplink.site";
/// With this much, four neighbouring words can be read by one instruction.
const LEAST_ALIGNMENT: u32 = 16;

pub fn allocate(module: &Module<'_>) {
    let is_site =
        |value: &Value<'_>| value.kind() == ValueKind::Variable && value.section() == SITE_SECTION;
    let mut memories = HashMap::new();
    for site in module.symbols().filter(is_site).collect::<Vec<_>>() {
        for request in site.users().flat_map(Value::users).collect::<Vec<_>>() {
            let Some((_, [a, b, c, d, e, f, g, h])) = request.as_address_and_bytes() else {
                continue;
            };
            let (size, alignment) =
                (u32::from_le_bytes([a, b, c, d]), u32::from_le_bytes([e, f, g, h]));
            let name = format!("{}${size}_{alignment}", site.name());
            let memory = *memories.entry(name).or_insert_with_key(|name| {
                module.add_shared(name, size.max(1).into(), alignment.max(LEAST_ALIGNMENT))
            });
            request.replace_uses_with(memory);
        }
    }
}
