//! The procedural macros of `warplink-kernel`, which documents them.

mod kernel;
mod plain;
mod print;

use proc_macro::TokenStream;

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    finish(kernel::expand(options.into(), function.into()))
}

#[proc_macro_derive(Plain)]
pub fn plain(structure: TokenStream) -> TokenStream {
    finish(syn::parse(structure).and_then(plain::expand))
}

#[proc_macro]
pub fn println(arguments: TokenStream) -> TokenStream {
    finish(syn::parse(arguments).and_then(print::expand))
}
