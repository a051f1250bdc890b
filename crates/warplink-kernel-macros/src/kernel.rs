//! `#[kernel]`: one function becomes an entry point on the GPU, and a typed launch on the host.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    AngleBracketedGenericArguments, Error, FnArg, GenericParam, Ident, ItemFn, LitInt, Pat, Result,
    ReturnType, Type,
};

/// No GPU runs a block of more threads.
const MOST_THREADS: u32 = 1024;

#[derive(Default)]
struct Options {
    max_threads: Option<u32>,
    min_blocks: Option<u32>,
    instances: Vec<(Ident, AngleBracketedGenericArguments)>,
}

impl Options {
    fn parse(tokens: TokenStream) -> Result<Options> {
        let mut options = Options::default();
        let parser = syn::meta::parser(|option| {
            let count = |most: u32| {
                let literal: LitInt = option.value()?.parse()?;
                match literal.base10_parse()? {
                    number if (1..=most).contains(&number) => Ok(Some(number)),
                    _ => Err(Error::new(literal.span(), format!("expected 1 to {most}"))),
                }
            };
            if option.path.is_ident("max_threads") {
                options.max_threads = count(MOST_THREADS)?;
            } else if option.path.is_ident("min_blocks") {
                options.min_blocks = count(32)?;
            } else if option.path.is_ident("instances") {
                option.parse_nested_meta(|instance| {
                    let name = instance.path.require_ident()?.clone();
                    options.instances.push((name, instance.value()?.parse()?));
                    Ok(())
                })?;
            } else {
                return Err(option.error("expected `max_threads`, `min_blocks` or `instances`"));
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        if options.min_blocks.is_some() && options.max_threads.is_none() {
            return Err(Error::new(Span::call_site(), "`min_blocks` needs `max_threads`"));
        }
        Ok(options)
    }

    /// The section that tells the linker that a function is a kernel, with these bounds.
    fn section(&self) -> String {
        let bounds = [("maxntidx", self.max_threads), ("minctasm", self.min_blocks)];
        let bounds = bounds.iter().filter_map(|(key, value)| Some(format!(",{key}={}", (*value)?)));
        format!(".warplink.kernel{}", bounds.collect::<String>())
    }
}

pub fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let (options, function) = (Options::parse(options)?, syn::parse2::<ItemFn>(function)?);
    let signature = &function.sig;
    if !matches!(signature.output, ReturnType::Default) {
        let why = "a kernel returns nothing: write results through a parameter";
        return Err(Error::new_spanned(&signature.output, why));
    } else if signature.asyncness.is_some() || signature.abi.is_some() {
        return Err(Error::new_spanned(signature, "a kernel is a plain `fn` or `unsafe fn`"));
    }
    let generics = signature.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let (generics, name): (Vec<&Ident>, _) = (generics.collect(), &signature.ident);
    if options.instances.is_empty() {
        if !generics.is_empty() {
            let why =
                format!("name each instance, as in `#[kernel(instances({name}_f32 = <f32>))]`");
            return Err(Error::new_spanned(&signature.generics, why));
        }
        let ItemFn { sig, block, .. } = &function;
        let body = quote!(#[inline(always)] #sig #block);
        return entry(&function, &options, name, &[], &body, &name.to_token_stream());
    }
    let mut expansion = quote!(#[inline] #function);
    for (instance, arguments) in &options.instances {
        if arguments.args.len() != generics.len() {
            let why = format!("`{name}` takes {} generic arguments", generics.len());
            return Err(Error::new_spanned(arguments, why));
        }
        let given = arguments.args.iter().map(ToTokens::to_token_stream);
        let given: Vec<(&Ident, TokenStream)> = generics.iter().copied().zip(given).collect();
        let (arguments, none) = (&arguments.args, TokenStream::new());
        let callee = quote!(#name::<#arguments>);
        expansion.extend(entry(&function, &options, instance, &given, &none, &callee)?);
    }
    Ok(expansion)
}

/// A parameter's type as it can be written outside the function: with these generic arguments, and
/// with `'static` for every lifetime. The body never sees that lifetime.
fn outside(ty: TokenStream, generics: &[(&Ident, TokenStream)]) -> TokenStream {
    let is = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(p) if p.as_char() == sign);
    let (mut tokens, mut written) = (ty.into_iter().peekable(), TokenStream::new());
    while let Some(token) = tokens.next() {
        let argument = |name: &Ident| generics.iter().find(|generic| generic.0 == name);
        match token {
            _ if is(&token, '\'') => {
                tokens.next();
                written.extend(quote!('static));
            }
            _ if is(&token, '&') && !tokens.peek().is_some_and(|next| is(next, '\'')) => {
                written.extend(quote_spanned!(token.span()=> &'static));
            }
            TokenTree::Group(group) => {
                let mut new = Group::new(group.delimiter(), outside(group.stream(), generics));
                new.set_span(group.span());
                new.to_tokens(&mut written);
            }
            TokenTree::Ident(name) => match argument(&name) {
                Some((_, given)) => {
                    Group::new(Delimiter::None, given.clone()).to_tokens(&mut written)
                }
                None => name.to_tokens(&mut written),
            },
            other => other.to_tokens(&mut written),
        }
    }
    written
}

/// Both forms of one kernel. Each holds the items `body`, and calls `callee` for a thread.
fn entry(
    function: &ItemFn,
    options: &Options,
    name: &Ident,
    generics: &[(&Ident, TokenStream)],
    body: &TokenStream,
    callee: &TokenStream,
) -> Result<TokenStream> {
    let symbol = name.unraw().to_string();
    if !symbol.is_ascii() {
        return Err(Error::new_spanned(name, "a kernel's name must be ASCII, as PTX's names are"));
    }
    // Names with this span cannot clash with the user's.
    let own = |name: &str| Ident::new(name, Span::mixed_site());
    let (mut names, mut types, mut traits, mut passes) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, input) in function.sig.inputs.iter().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel cannot take `self`"));
        };
        if matches!(&*input.ty, Type::Reference(reference) if reference.mutability.is_some()) {
            let why = "every thread gets the same arguments, so none can be `&mut`: \
                take `&PerThread<T>`, `&[Atomic<T>]` or `&View<T>`";
            return Err(Error::new_spanned(&input.ty, why));
        }
        names.push(match &*input.pat {
            Pat::Ident(pattern) if pattern.ident != function.sig.ident => {
                Ident::new_raw(&pattern.ident.unraw().to_string(), Span::mixed_site())
            }
            _ => own(&format!("argument{index}")),
        });
        let ty = outside(input.ty.to_token_stream(), generics);
        traits.push(quote_spanned!(input.ty.span()=> <#ty as ::warplink_kernel::Parameter>));
        // A value keeps its own type, which lets the caller leave that to inference.
        let argument = quote!(::warplink_kernel::host::Argument<__Device, #ty>);
        let is_value = matches!(*input.ty, Type::Path(_) | Type::Array(_));
        types.push(if is_value { ty } else { quote!(impl #argument) });
        passes.push(quote!(<_ as #argument>::pass));
    }
    let lengths: Vec<Ident> =
        (0..names.len()).map(|index| own(&format!("__length{index}"))).collect();
    let [device, grid, scope, run] = ["__device", "__grid", "__scope", "__run"].map(own);
    let (attributes, visibility, unsafety) =
        (&function.attrs, &function.vis, &function.sig.unsafety);
    let (section, max_threads) = (options.section(), options.max_threads.unwrap_or(MOST_THREADS));
    let signature = quote!(::warplink_kernel::__private::mix(&[#(#traits::LAYOUT),*]));
    // The driver refuses a larger block. Knowing that lets LLVM drop checks of a thread's index.
    let bound = options.max_threads.map(|most| {
        quote!(::core::hint::assert_unchecked(::warplink_kernel::thread::index().x < #most);)
    });
    let signature_name = format_ident!("__warplink_signature_{symbol}");
    Ok(quote! {
        #[cfg(target_arch = "nvptx64")]
        #[unsafe(no_mangle)]
        #[allow(non_upper_case_globals)]
        static #signature_name: u64 = #signature;

        #(#attributes)*
        #[cfg(target_arch = "nvptx64")]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = #section)]
        #[allow(improper_ctypes_definitions, clippy::missing_safety_doc, clippy::too_many_arguments)]
        #visibility unsafe extern "C" fn #name(#(#names: #traits::Head, #lengths: #traits::Length),*) {
            #body
            let #scope = ();
            #[allow(unused_unsafe)]
            unsafe { #bound #callee(#(#traits::join(#names, #lengths, &#scope)),*) }
        }

        #(#attributes)*
        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(clippy::too_many_arguments)]
        #visibility #unsafety fn #name<__Device: ::warplink_kernel::host::Device>(
            #device: &__Device,
            #grid: ::warplink_kernel::host::Grid,
            #(mut #names: #types),*
        ) -> ::core::result::Result<(), ::warplink_kernel::host::Error> {
            #body
            let #scope = ();
            #(let #names = #passes(&mut #names, #device)?;)*
            #[allow(unused_unsafe)]
            let #run = || unsafe { #callee(#(#traits::join(#names.head, #names.length, &#scope)),*) };
            unsafe {
                ::warplink_kernel::__private::Launch {
                    name: #symbol,
                    signature: #signature,
                    max_threads: #max_threads,
                    is_along_x: false #(|| #traits::IS_ALONG_X)*,
                    grid: #grid,
                    arguments: &[#(#names.addresses()),*],
                    thread: &#run,
                }
                .on(#device)
            }
        }
    })
}
