//! What a valid job expands to.
//!
//! Each of the user's types meets its bound exactly once, as a generic argument made of the user's
//! own tokens, so that the compiler gives one error and underlines the signature.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt as _;
use syn::spanned::Spanned as _;
use syn::{Attribute, FnArg, MetaList};

use super::params::{Kind, Param};
use super::spec::Spec;
use super::{Job, derives};
use crate::function::{local, tidy};
use crate::value::option_tokens;

pub fn job(job: &Job) -> TokenStream {
    let Job { exq, ident, .. } = job;
    let definition = definition(job);
    let impls = [enqueue_methods(job), impl_job(job), impl_perform(job), derives::all(job)];
    let schedule = job.cron.as_ref().map(|cron| cron.expand(job));
    let allows = allows(job);
    let deprecated = attrs_named(job, &["deprecated"]).next().map(|_| quote!(#[allow(deprecated)]));
    quote! {
        #definition

        #[allow(clippy::duplicated_attributes)]
        #(#allows)*
        #deprecated
        const _: () = {
            #(#impls)*

            #exq::__private::inventory::submit! {
                #exq::__private::Registration::of::<#ident>()
            }
            #schedule
        };
    }
}

fn attrs_named<'a>(job: &'a Job, names: &'a [&str]) -> impl Iterator<Item = &'a Attribute> {
    job.function.attrs.iter().filter(|attr| names.iter().any(|name| attr.path().is_ident(name)))
}

/// The generated items repeat the user's names and types, and so their lints. An `expect` becomes an
/// `allow`, since not every item fulfils it.
fn allows(job: &Job) -> impl Iterator<Item = TokenStream> {
    let of_params = job.function.sig.inputs.iter().flat_map(|input| match input {
        FnArg::Typed(input) => &input.attrs,
        FnArg::Receiver(receiver) => &receiver.attrs,
    });
    let lists =
        job.function.attrs.iter().chain(of_params).filter_map(|it| it.meta.require_list().ok());
    let lints = lists.filter(|list| list.path.is_ident("allow") || list.path.is_ident("expect"));
    lints.map(|MetaList { tokens, .. }| quote!(#[allow(#tokens)]))
}

fn definition(job: &Job) -> TokenStream {
    let Job { ident, function, .. } = job;
    let vis = &function.vis;
    let attrs = attrs_named(job, &["doc", "deprecated"]);
    let allows = allows(job);
    let origin = format!(" The job that runs `{}`.", function.sig.ident.unraw());
    let fields: Vec<_> = (job.params.arguments())
        .map(|param @ Param { ident, ty, docs, .. }| {
            let doc = docs.is_empty().then(|| format!(" The `{}` argument.", param.name()));
            let doc = doc.iter();
            quote!(#(#docs)* #(#[doc = #doc])* #vis #ident: #ty)
        })
        .collect();
    let body = if fields.is_empty() { quote!(;) } else { quote!({ #(#fields,)* }) };
    quote! {
        #(#attrs)*
        #[doc = ""]
        #[doc = #origin]
        #[allow(clippy::duplicated_attributes)]
        #(#allows)*
        #[allow(clippy::pub_underscore_fields, clippy::struct_field_names)]
        #vis struct #ident #body
    }
}

fn enqueue_methods(job: &Job) -> TokenStream {
    let Job { exq, ident, function, .. } = job;
    let vis = &function.vis;
    let (names, types): (Vec<_>, Vec<_>) =
        job.params.arguments().map(|param| (&param.ident, &param.ty)).unzip();
    let params = quote!(#(#names: #types),*);
    let enqueue = quote!(#exq::__private::enqueue_job(Self { #(#names),* }));
    let (delay, when) = (local("delay"), local("when"));
    quote! {
        #[allow(clippy::too_many_arguments, clippy::used_underscore_binding)]
        impl #ident {
            /// Enqueues the job, to run as soon as a worker is free. Await the result to store it.
            #vis fn enqueue(#params) -> #exq::Enqueue {
                #enqueue
            }

            /// Enqueues the job, to run after a delay. Await the result to store it.
            #vis fn enqueue_in(#delay: ::core::time::Duration, #params) -> #exq::Enqueue {
                #enqueue.delay(#delay)
            }

            /// Enqueues the job, to run at a given time. Await the result to store it.
            #vis fn enqueue_at(
                #when: impl ::core::convert::TryInto<::std::time::SystemTime>,
                #params
            ) -> #exq::Enqueue {
                #enqueue.at(#when)
            }
        }
    }
}

fn impl_job(job: &Job) -> TokenStream {
    let Job { exq, ident, spec: Spec { name, queue, .. }, .. } = job;
    let private = quote!(#exq::__private);
    let spec = spec(job);
    let args = local("args");
    let writes = job.params.arguments().map(
        |Param { ident, ty, .. }| quote!(#private::argument::<#ty>().write(#args, &self.#ident)?;),
    );
    let reads = job.params.arguments().map(|param @ Param { ident, ty, .. }| {
        let read = if param.has_default() {
            quote!(read_or(#args, #private::default_argument::<#ty>))
        } else {
            quote!(read(#args))
        };
        quote!(#ident: #private::argument::<#ty>().#read?)
    });
    let (output, keeps) = match shape(job) {
        Some(shape) => {
            let (output, span) = (job.function.output(), job.function.output().span());
            let keeps = quote!(#[automatically_derived] impl #exq::KeepsResult for #ident {});
            (quote_spanned!(span=> <#output as #private::Returns<#shape>>::Value), Some(keeps))
        }
        None => (quote!(()), None),
    };
    let arguments = arguments(job);
    quote! {
        #keeps

        #[automatically_derived]
        impl #private::Takes<#arguments> for #ident {}

        #[automatically_derived]
        impl #exq::Job for #ident {
            type Output = #output;

            const NAME: &'static ::core::primitive::str = #name;
            const QUEUE: &'static ::core::primitive::str = #queue;
            const SPEC: &'static #private::Spec = &#spec;

            fn encode(
                &self,
                #args: &mut #private::ArgsWriter<'_>,
            ) -> ::core::result::Result<(), #private::ArgsError> {
                #(#writes)*
                ::core::result::Result::Ok(())
            }

            fn decode(
                #args: &mut #private::ArgsReader<'_>,
            ) -> ::core::result::Result<Self, #private::ArgsError> {
                ::core::result::Result::Ok(Self { #(#reads),* })
            }
        }
    }
}

/// The types of the stored arguments, as a tuple.
fn arguments(job: &Job) -> TokenStream {
    let types = job.params.arguments().map(|param| &param.ty);
    quote!((#(#types,)*))
}

/// For a job with `keep_result`, the constants that say whether its function returns a `Result`, and whether
/// it returns an `Outcome`.
fn shape(Job { exq, function, spec, .. }: &Job) -> Option<TokenStream> {
    let output = function.output();
    let constants = [quote!(IS_RESULT), quote!(IS_OUTCOME)];
    spec.keep_result.as_ref().map(|_| {
        quote!(#({
            #[allow(unused_imports)]
            use #exq::__private::OtherShape as _;
            #exq::__private::Shape::<#output>::#constants
        }),*)
    })
}

fn spec(job: &Job) -> TokenStream {
    let Job { exq, spec, .. } = job;
    let Spec { name, aliases, queue, unique_until, .. } = spec;
    let Spec { partition_by, ordered_by, hold_when_dead, priority, .. } = spec;
    let max_retries = option_tokens(spec.max_retries.as_ref());
    let backoff =
        option_tokens(spec.backoff.as_ref().map(|path| quote!(#exq::__private::backoff(#path))));
    let timeout = option_tokens(spec.timeout.as_ref());
    let unique_for = option_tokens(spec.unique_for.as_ref());
    let keep_result = option_tokens(spec.keep_result.as_ref());
    let debounce = option_tokens(spec.debounce.as_ref());
    let debounce_max = option_tokens(
        spec.debounce_max
            .as_ref()
            .zip(spec.debounce.as_ref())
            .map(|(max, quiet)| quote!(#exq::__private::debounce_max(#max, #quiet))),
    );
    let arguments = arguments(job);
    let on_dead = option_tokens(
        spec.on_dead.as_ref().map(|hook| quote!(#exq::__private::on_dead::<#hook, #arguments>)),
    );
    let unique_by = option_tokens(spec.unique_by.as_ref().map(|by| quote!(&[#(#by),*])));
    let params = job.params.arguments().map(|param| {
        let (name, type_name, has_default) = (param.name(), tidy(&param.ty), param.has_default());
        quote! {
            #exq::__private::Param { name: #name, type_name: #type_name, has_default: #has_default }
        }
    });
    quote! {
        #exq::__private::Spec {
            name: #name,
            aliases: &[#(#aliases),*],
            queue: #queue,
            max_retries: #max_retries,
            backoff: #backoff,
            timeout: #timeout,
            unique_for: #unique_for,
            unique_until: #unique_until,
            unique_by: #unique_by,
            debounce: #debounce,
            debounce_max: #debounce_max,
            on_dead: #on_dead,
            partition_by: &[#(#partition_by),*],
            ordered_by: &[#(#ordered_by),*],
            hold_when_dead: #hold_when_dead,
            priority: #priority,
            keep_result: #keep_result,
            params: &[#(#params),*],
            file: ::core::file!(),
            line: ::core::line!(),
        }
    }
}

fn impl_perform(job: &Job) -> TokenStream {
    let Job { exq, ident, function, .. } = job;
    let private = quote!(#exq::__private);
    let context = local("context");
    let needs = job.params.all().filter(|param| param.kind == Kind::State).map(|param| {
        let (Param { ty, cfgs, .. }, name) = (param, param.name());
        quote!(#(#cfgs)* #private::StateNeed::of::<#ty>(#name))
    });
    let values = job.params.all().map(|Param { ident, ty, kind, cfgs, .. }| match kind {
        Kind::Argument { .. } => quote!(self.#ident),
        Kind::State => quote!(#(#cfgs)* #private::state::<#ty>(#context)?),
        Kind::Context => quote!(#(#cfgs)* #private::context::<#ty>(#context)),
    });
    // A future that isn't `Send` is reported at this call, so it is placed on the function's name.
    let callee = &function.sig.ident;
    let call = quote_spanned!(callee.span()=> #callee(#(#values),*));
    let output = function.output();
    let keep = shape(job).map(|shape| quote!(#private::keep::<Self, #output, #shape>(#context)));
    let blocking = |call| quote!(move |#context| ::core::result::Result::Ok(#call));
    let run = match (function.sig.asyncness, keep) {
        (Some(_), None) => quote!(#private::job_future::<#output>(#call)),
        (Some(_), Some(keep)) => quote!(#private::kept_job(#call, #keep)),
        (None, None) => {
            let call = blocking(call);
            quote!(#private::blocking_job::<#output>(#context, #call))
        }
        (None, Some(keep)) => {
            let call = blocking(quote!(#keep(#call)));
            quote!(#private::blocking_job(#context, #call))
        }
    };
    quote! {
        #[automatically_derived]
        impl #private::Perform for #ident {
            const STATE: &'static [#private::StateNeed] = &[#(#needs),*];

            fn perform(
                self,
                #context: &#exq::JobContext,
            ) -> ::core::result::Result<#private::JobFuture, #private::Failure> {
                ::core::result::Result::Ok(#run)
            }
        }
    }
}
