//! `#[derive(Plain)]`

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, Meta, Result, Token, parse_quote};

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(structure) = &input.data else {
        let why = "only a struct can be `Plain`: the GPU may give a value any bits";
        return Err(Error::new_spanned(&input.ident, why));
    };
    let mut has_fixed_layout = false;
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        let words = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
        has_fixed_layout |= words
            .iter()
            .any(|word| word.path().is_ident("C") || word.path().is_ident("transparent"));
    }
    if !has_fixed_layout {
        let why = "add `#[repr(C)]`, so that the host and the GPU agree on where the fields are";
        return Err(Error::new_spanned(&input.ident, why));
    }
    let fields: Vec<_> = structure.fields.iter().map(|field| &field.ty).collect();
    for field in &fields {
        input
            .generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(#field: ::warplink_kernel::Plain));
    }
    let (name, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        unsafe impl #parameters ::warplink_kernel::Plain for #name #arguments #bounds {
            const LAYOUT: u64 = ::warplink_kernel::__private::mix(&[
                ::core::mem::size_of::<Self>() as u64,
                ::core::mem::align_of::<Self>() as u64,
                #(<#fields as ::warplink_kernel::Plain>::LAYOUT),*
            ]);
        }
        ::warplink_kernel::__for_cudarc!([#parameters] [#name #arguments #bounds]);
    })
}
