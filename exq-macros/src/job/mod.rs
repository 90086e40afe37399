//! `#[exq::job]`.

mod cron;
mod derives;
mod expand;
mod fallback;
mod params;
mod spec;

use heck::ToUpperCamelCase as _;
use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt as _;
use syn::{Error, Ident, Result};

use self::cron::Cron;
use self::params::Params;
use self::spec::Spec;
use crate::function::{Function, flatten, is_mark, is_word};
use crate::options::Options;

/// A job that passed every check that a macro can make.
struct Job<'a> {
    exq: TokenStream,
    function: &'a Function,
    ident: Ident,
    params: &'a Params,
    spec: Spec,
    cron: Option<Cron>,
}

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = match Function::read(item, "#[exq::job]") {
        Ok(function) => function,
        Err(output) => return output,
    };
    let options = Options::read(options, spec::OPTIONS);
    let params = Params::take_from(&mut function.sig);
    let generated = match Job::new(&function, &options, &params) {
        Ok(job) => expand::job(&job),
        Err(error) => fallback::job(&function, &options, &params, error),
    };
    quote!(#function #generated)
}

impl<'a> Job<'a> {
    fn new(function: &'a Function, options: &Options, params: &'a Params) -> Result<Self> {
        options.check()?;
        function.require_plain("a job")?;
        params.check()?;
        let ident = struct_ident(function, options)?;
        let spec = Spec::new(options, &ident, params)?;
        if spec.keep_result.is_some() && function.output().to_string() == "_" {
            let message = "a job with `keep_result` must name the type that it returns, as in \
                           `-> exq::JobResult<String>`";
            return Err(Error::new_spanned(&function.sig.output, message));
        }
        Ok(Self { exq: options.exq()?, function, ident, params, spec, cron: Cron::read(options)? })
    }
}

fn struct_ident(function: &Function, options: &Options) -> Result<Ident> {
    let source = &function.sig.ident;
    let ident = match options.get("struct_name") {
        Some(value) => value.maybe_quoted("a name for the struct")?,
        None => {
            let name = source.unraw().to_string().to_upper_camel_case();
            syn::parse_str::<Ident>(&name).map(|_| Ident::new(&name, source.span())).map_err(
                |_| {
                    let message = format!(
                        "`{source}` gives no valid name for the job's struct; \
                     choose one, as in `struct_name = MyJob`"
                    );
                    Error::new_spanned(source, message)
                },
            )?
        }
    };

    // `fn email(message: Email)` would define a second `Email`.
    let name = ident.to_string();
    let mut types = flatten(&function.sig.output);
    for input in &function.sig.inputs {
        if let syn::FnArg::Typed(input) = input {
            types.extend(flatten(&input.ty));
        }
    }
    let is_qualified = |at: usize| at > 0 && is_mark(&types[at - 1], ':');
    if (0..types.len()).any(|at| is_word(&types[at], &name) && !is_qualified(at)) {
        let message = format!(
            "this job's struct would be named `{name}`, like a type in its signature; \
             choose another name, as in `#[exq::job(struct_name = {name}Job)]`"
        );
        return Err(Error::new_spanned(ident, message));
    }
    Ok(ident)
}
