//! The options of `#[exq::job]`, and the rules between them.

use std::collections::BTreeSet;

use heck::ToUpperCamelCase as _;
use proc_macro2::TokenStream;
use quote::{ToTokens as _, format_ident, quote};
use syn::ext::IdentExt as _;
use syn::{Error, Ident, Path, Result};

use super::params::Params;
use crate::options::{Known, Options, quoted_list};
use crate::value::{Value, duration_tokens};

pub const OPTIONS: &[&Known] = &[
    &Known::new("queue", r#" = "mail""#).or(&["queue_as", "queue_name"]),
    &Known::new("name", r#" = "Billing::InvoiceJob""#).or(&["class", "rename", "kind"]),
    &Known::new("aliases", r#" = ["OldName"]"#).or(&["alias"]),
    &Known::new("struct_name", " = SyncAccount").or(&["struct"]),
    &Known::new("max_retries", " = 5").or(&["retry", "retries", "attempts", "max_attempts"]),
    &Known::new("backoff", " = my_backoff").or(&["retry_in", "retry_delay"]),
    &Known::new("timeout", r#" = "10m""#).or(&["time_limit", "deadline"]),
    &Known::new("unique_for", r#" = "10m""#).or(&["unique"]),
    &Known::new("unique_until", r#" = "start""#),
    &Known::new("unique_by", " = [user_id]").or(&["unique_on", "unique_args", "unique_token"]),
    &Known::new("debounce", r#" = "5s""#).or(&["debounce_for", "coalesce"]),
    &Known::new("debounce_max", r#" = "1m""#).or(&["max_wait", "max_debounce"]),
    &Known::new("on_dead", " = MarkFailed").or(&["on_death", "on_failure", "retries_exhausted"]),
    &Known::new("partition_by", " = [tenant]").or(&["partition", "group_by", "group", "tenant"]),
    &Known::new("ordered_by", " = [account]").or(&["order_by", "ordered", "sequence", "fifo"]),
    &Known::new("hold_when_dead", " = true").or(&["hold", "halt"]),
    &Known::new("priority", r#" = "high""#),
    &Known::new("keep_result", r#" = "1h""#).or(&[
        "result",
        "results",
        "result_ttl",
        "store_result",
    ]),
    &Known::new("cron", r#" = "0 9 * * MON-FRI""#).or(&["schedule", "every", "periodic"]),
    &Known::new("timezone", r#" = "Europe/Paris""#).or(&["tz", "zone", "time_zone"]),
    &Known::CRATE,
];

/// Mirrors `exq::__private::Spec`. Tokens are a literal, or the user's constant.
pub struct Spec {
    pub name: TokenStream,
    pub aliases: Vec<TokenStream>,
    pub queue: TokenStream,
    pub max_retries: Option<TokenStream>,
    pub backoff: Option<Path>,
    pub timeout: Option<TokenStream>,
    pub unique_for: Option<TokenStream>,
    pub unique_until: TokenStream,
    /// Their order in the attribute must not change the token.
    pub unique_by: Option<BTreeSet<usize>>,
    pub debounce: Option<TokenStream>,
    pub debounce_max: Option<TokenStream>,
    pub on_dead: Option<Path>,
    pub partition_by: Vec<usize>,
    pub ordered_by: Vec<usize>,
    pub hold_when_dead: bool,
    pub priority: TokenStream,
    pub keep_result: Option<TokenStream>,
}

impl Spec {
    pub fn new(options: &Options, ident: &Ident, params: &Params) -> Result<Self> {
        let exq = options.exq()?;
        let read_name =
            |value: &Value| value.or_checked_constant(Value::name, &quote!(#exq::__private::name));
        let read_period = |value: &Value| {
            let read = |value: &Value| value.seconds_or_duration().map(duration_tokens);
            value.or_checked_constant(read, &quote!(#exq::__private::period))
        };
        let read_until = |value: &Value| {
            let until =
                value.choice(&["success", "start", "expiry", "serial"])?.to_upper_camel_case();
            let until = format_ident!("{until}");
            Ok(quote!(#exq::UniqueUntil::#until))
        };
        let read_priority = |value: &Value| {
            let priority = value.choice(&["high", "normal", "low"])?.to_upper_camel_case();
            let priority = format_ident!("{priority}");
            Ok(quote!(#exq::Priority::#priority))
        };
        let by = |option, purpose| options.map(option, |value| positions(value, params, purpose));
        let name = options.map("name", read_name)?;
        let name = name.unwrap_or_else(|| ident.unraw().to_string().into_token_stream());
        let spec = Self {
            aliases: options
                .map("aliases", |value| aliases(value, &name, read_name))?
                .unwrap_or_default(),
            name,
            queue: options.map("queue", read_name)?.unwrap_or_else(|| quote!("default")),
            max_retries: options
                .map("max_retries", |value| value.or_constant(|it| it.number(&(0..=u32::MAX))))?,
            backoff: options.map("backoff", |value| value.function("a `fn(u32) -> Duration`"))?,
            timeout: options.map("timeout", read_period)?,
            unique_for: options.map("unique_for", read_period)?,
            unique_until: (options.map("unique_until", |value| value.or_constant(read_until))?)
                .unwrap_or_else(|| quote!(#exq::UniqueUntil::Success)),
            unique_by: by("unique_by", "make it unique")?.map(BTreeSet::from_iter),
            debounce: options.map("debounce", read_period)?,
            debounce_max: options.map("debounce_max", read_period)?,
            on_dead: options.map("on_dead", |value| value.maybe_quoted("the struct of a job"))?,
            partition_by: by("partition_by", "name its partition")?.unwrap_or_default(),
            ordered_by: by("ordered_by", "name its sequence")?.unwrap_or_default(),
            hold_when_dead: options.map("hold_when_dead", Value::bool)?.unwrap_or_default(),
            priority: (options.map("priority", |value| value.or_constant(read_priority))?)
                .unwrap_or_else(|| quote!(#exq::Priority::Normal)),
            keep_result: options.map("keep_result", read_period)?,
        };

        check_debounce(options)?;
        let refinement = options.get("unique_until").or_else(|| options.get("unique_by"));
        if let (Some(Value { name, .. }), None, None) =
            (refinement, &spec.unique_for, &spec.debounce)
        {
            let message = format!(
                "`{name}` needs `unique_for`, the longest time that duplicates are refused; \
                 add one, such as `unique_for = \"10m\"`"
            );
            return Err(Error::new_spanned(name, message));
        }
        if let (Some(Value { name, .. }), []) = (options.get("hold_when_dead"), &*spec.ordered_by) {
            let message = "`hold_when_dead` needs `ordered_by`, which names the sequence to hold; \
                           add one, such as `ordered_by = [account]`";
            return Err(Error::new_spanned(name, message));
        }
        Ok(spec)
    }
}

fn check_debounce(options: &Options) -> Result<()> {
    let Some(quiet) = options.get("debounce") else {
        let message = "`debounce_max` needs `debounce`, the time for which the calls must have \
                       stopped; add one, such as `debounce = \"5s\"`";
        let max = options.get("debounce_max");
        return max.map_or(Ok(()), |max| Err(Error::new_spanned(&max.name, message)));
    };
    if let Some(Value { name, .. }) = options.get("unique_for").or(options.get("unique_until")) {
        let message = format!(
            "`{name}` keeps the first of two equal jobs, and `debounce` keeps the last; remove \
             `{name}`, and say with `unique_by` which calls are equal"
        );
        return Err(Error::new_spanned(name, message));
    }
    let literal = |value: &Value| value.seconds_or_duration().ok();
    match options.get("debounce_max") {
        Some(max) if literal(max).zip(literal(quiet)).is_some_and(|(max, quiet)| max < quiet) => {
            Err(max.error("`debounce_max` is shorter than `debounce`; give a longer time"))
        }
        _ => Ok(()),
    }
}

fn aliases(
    value: &Value,
    name: &TokenStream,
    read: impl Fn(&Value) -> Result<TokenStream>,
) -> Result<Vec<TokenStream>> {
    let mut aliases = Vec::new();
    for item in value.list() {
        let alias = read(&item)?;
        if aliases.iter().chain([name]).any(|other| other.to_string() == alias.to_string()) {
            return Err(item.error(format!("the job already has the name {alias}; remove this")));
        }
        aliases.push(alias);
    }
    Ok(aliases)
}

/// Where the listed parameters are among the stored arguments.
fn positions(value: &Value, params: &Params, purpose: &str) -> Result<Vec<usize>> {
    let option = value.option.name;
    let arguments: Vec<_> = params.arguments().map(|param| param.name()).collect();
    let choices = if arguments.is_empty() {
        format!("this job has no arguments, so remove `{option}`")
    } else {
        format!("choose from {}", quoted_list(&arguments))
    };

    let mut positions = Vec::new();
    for item in value.list() {
        let name = item.word()?;
        let problem = match arguments.iter().position(|argument| *argument == name) {
            Some(position) if !positions.contains(&position) => {
                positions.push(position);
                continue;
            }
            Some(_) => format!("`{name}` is listed twice; remove one"),
            None if params.all().any(|param| param.name() == name) => {
                format!("`{name}` isn't stored with the job, so it can't {purpose}; {choices}")
            }
            None => format!("the job has no parameter `{name}`; {choices}"),
        };
        return Err(item.error(problem));
    }
    if positions.is_empty() {
        return Err(value.error(format!("`{option}` names no parameter; {choices}")));
    }
    Ok(positions)
}
