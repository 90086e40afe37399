//! What an invalid job expands to: its error, and a stand-in for the code that enqueues it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Error;

use super::params::{Param, Params};
use super::struct_ident;
use crate::function::Function;
use crate::options::Options;

pub fn job(function: &Function, options: &Options, params: &Params, error: Error) -> TokenStream {
    let error = error.into_compile_error();
    let Function { vis, sig, .. } = function;
    // A method is inside an `impl`, where no struct can be defined.
    let (None, Ok(ident), Ok(exq)) =
        (sig.receiver(), struct_ident(function, options), options.exq())
    else {
        return error;
    };

    // A parameter's type that exq refuses is still valid in a signature, but a struct's field needs
    // a stand-in for it.
    let (generics, bounds) = (&sig.generics, &sig.generics.where_clause);
    let (mut inputs, mut fields, mut unknowns) = (Vec::new(), Vec::new(), Vec::new());
    for param @ Param { ident, ty, .. } in params.arguments() {
        inputs.push(quote!(_: #ty));
        if generics.params.is_empty() && param.check_type().is_ok() {
            fields.push(quote!(#vis #ident: #ty));
        } else {
            let unknown = format_ident!("Unknown{}", unknowns.len());
            fields.push(quote!(#vis #ident: #unknown));
            unknowns.push(unknown);
        }
    }
    let body = if fields.is_empty() { quote!(;) } else { quote!({ #(#fields),* }) };
    let private = quote!(#exq::__private);
    let never = quote!({ ::core::unreachable!() });
    let enqueue = quote!(-> #exq::Enqueue #bounds #never);
    quote! {
        #error

        #vis struct #ident<#(#unknowns = ()),*> #body

        impl #ident {
            #vis fn enqueue #generics (#(#inputs),*) #enqueue
            #vis fn enqueue_in #generics (_: ::core::time::Duration, #(#inputs),*) #enqueue
            #vis fn enqueue_at #generics (_: impl ::core::marker::Sized, #(#inputs),*) #enqueue
        }

        impl<#(#unknowns: ::core::marker::Send + 'static),*> #exq::Job for #ident<#(#unknowns),*> {
            const NAME: &'static ::core::primitive::str = "";
            const QUEUE: &'static ::core::primitive::str = "";
            type Output = ();
            // The compiler prints identical errors once.
            const SPEC: &'static #private::Spec = #error;

            fn encode(
                &self,
                _: &mut #private::ArgsWriter<'_>,
            ) -> ::core::result::Result<(), #private::ArgsError> #never

            fn decode(
                _: &mut #private::ArgsReader<'_>,
            ) -> ::core::result::Result<Self, #private::ArgsError> #never
        }

        impl<#(#unknowns: ::core::marker::Send + 'static),*> #exq::KeepsResult for #ident<#(#unknowns),*> {}

        impl<Any, #(#unknowns: ::core::marker::Send + 'static),*> #private::Takes<Any> for #ident<#(#unknowns),*> {}
    }
}
