//! Checks a setting's value in an attribute, and makes it an argument for a method of `Config`.

use std::ops::RangeInclusive;
use std::time::Duration;

use heck::ToUpperCamelCase as _;
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens as _, format_ident, quote};
use syn::Result;

use crate::function::is_mark;
use crate::setting_syntax::units::{self, CONCURRENCY, DAY, MIB};
use crate::value::{Value, duration_tokens};

/// A value as it was written. It has one method for each kind of setting in the table.
pub struct Argument<'a> {
    pub value: &'a Value,
    /// The path by which the expansion names exq.
    pub exq: &'a TokenStream,
}

impl Argument<'_> {
    pub fn text(&self) -> Result<TokenStream> {
        Ok(self.value.text()?.into_token_stream())
    }

    pub fn password(&self) -> Result<TokenStream> {
        self.text()
    }

    pub fn path(&self) -> Result<TokenStream> {
        self.text()
    }

    pub fn address(&self) -> Result<TokenStream> {
        self.text()
    }

    /// Only a missing scheme is caught here. The store knows which schemes are valid.
    pub fn url(&self) -> Result<TokenStream> {
        let url = self.value.text()?;
        if url.contains(":/") || url.trim_start().starts_with('/') {
            Ok(url.into_token_stream())
        } else {
            Err(self.value.expected("a URL with a scheme (redis://, rediss://, memory://, …)"))
        }
    }

    pub fn name(&self) -> Result<TokenStream> {
        Ok(self.value.name()?.into_token_stream())
    }

    pub fn namespace(&self) -> Result<TokenStream> {
        if self.value.text()?.is_empty() { self.text() } else { self.name() }
    }

    pub fn switch(&self) -> Result<TokenStream> {
        Ok(self.value.bool()?.into_token_stream())
    }

    pub fn optional_switch(&self) -> Result<TokenStream> {
        self.switch()
    }

    pub fn number(&self, range: RangeInclusive<u32>) -> Result<TokenStream> {
        Ok(Literal::u32_unsuffixed(self.value.number(&range)?).into_token_stream())
    }

    pub fn duration(&self, range: RangeInclusive<Duration>) -> Result<TokenStream> {
        let duration = self.value.duration()?;
        if range.contains(&duration) {
            return Ok(duration_tokens(duration));
        }
        let (least, most) = (range.start().as_millis(), range.end().as_secs() / DAY.as_secs());
        Err(self.value.expected(format!("a duration from {least}ms to {most}d")))
    }

    pub fn size(&self, max: usize) -> Result<TokenStream> {
        let bytes = match self.value.integer() {
            Some(bytes) => bytes.try_into().ok(),
            None => self.value.quoted().as_deref().and_then(units::size),
        };
        match bytes.filter(|bytes| (1..=max).contains(bytes)) {
            Some(bytes) => Ok(Literal::usize_unsuffixed(bytes).into_token_stream()),
            None => Err(self.value.expected(format!("a size from 1 byte to {} MiB", max / MIB))),
        }
    }

    pub fn concurrency(&self) -> Result<TokenStream> {
        let Self { value, exq } = self;
        if value.word().is_ok_and(|word| word.eq_ignore_ascii_case("unlimited")) {
            return Ok(quote!(#exq::Concurrency::UNLIMITED));
        }
        value.number(&CONCURRENCY).map(|limit| quote!(#limit)).map_err(|_| {
            let (least, most) = CONCURRENCY.into_inner();
            value.error(format!(
                "a concurrency is a whole number from {least} to {most}, or \"unlimited\""
            ))
        })
    }

    pub fn names(&self) -> Result<TokenStream> {
        let value = self.value;
        // The environment's form, `"mail,low"`, would be taken for one name.
        if value.quoted().is_some_and(|text| text.contains(',')) {
            return Err(value.expected("a list"));
        }
        let names = value.list().into_iter().map(|item| item.or_constant(Value::word));
        let names = names.collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            return Err(value.expected("at least one name"));
        }
        Ok(quote!([#(#names),*]))
    }

    pub fn queues(&self) -> Result<TokenStream> {
        let Self { value, exq } = self;
        // The environment's form, `"mail=10,low"`, would be taken for one queue's name.
        if value.quoted().is_some_and(|text| text.contains([',', '='])) {
            return Err(value.expected("a list"));
        }
        let mut names = Vec::new();
        let mut queues = Vec::new();
        for item in value.list() {
            let tokens: Vec<_> = item.tokens.clone().into_iter().collect();
            let mut parts = (tokens.splitn(2, |token| is_mark(token, '=')))
                .map(|part| item.part(part.iter().cloned().collect()));
            let queue = parts.next().unwrap_or_else(|| item.clone());
            let name = queue.or_constant(Value::word)?;
            if names.contains(&name.to_string()) {
                return Err(queue.error(format!("the queue {name} is listed twice; remove one")));
            }
            let read_limit = |value: &Value| Argument { value, exq }.concurrency();
            let limit = parts.next().map(|limit| limit.or_constant(read_limit));
            queues.push(match limit.transpose()? {
                Some(limit) => quote!((#name, #limit)),
                None => quote!(#name),
            });
            names.push(name.to_string());
        }
        if queues.is_empty() {
            return Err(value.expected("at least one queue"));
        }
        Ok(quote!([#(<#exq::QueueConfig as ::core::convert::From<_>>::from(#queues)),*]))
    }

    /// Each is an expression, whose type the compiler checks.
    pub fn pools(&self) -> Result<TokenStream> {
        let pool = |item: Value| {
            item.or_constant(|it| Err::<TokenStream, _>(it.expected("a list of `exq::Pool`")))
        };
        let pools = self.value.list().into_iter().map(pool).collect::<Result<Vec<_>>>()?;
        Ok(quote!([#(#pools),*]))
    }

    pub fn mode(&self) -> Result<TokenStream> {
        let Self { value, exq } = self;
        let text = value.quoted().unwrap_or_default().to_ascii_lowercase();
        match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["default"] => Ok(quote!(#exq::Mode::Default)),
            ["enqueuer"] => Ok(quote!(#exq::Mode::Enqueuer)),
            ["api"] => Ok(quote!(#exq::Mode::Api)),
            ["api", "enqueuer"] | ["enqueuer", "api"] => Ok(quote!(#exq::Mode::ApiEnqueuer)),
            _ => Err(value.expected(r#"one of "default", "enqueuer", "api", "api,enqueuer""#)),
        }
    }

    pub fn log_format(&self) -> Result<TokenStream> {
        self.variant(quote!(LogFormat), &["text", "json"])
    }

    pub fn unique_tokens(&self) -> Result<TokenStream> {
        self.variant(quote!(UniqueTokens), &["sha256", "elixir", "elixir-atoms"])
    }

    /// The variant of one of exq's enums that has the chosen word as its name.
    fn variant(&self, of: TokenStream, choices: &[&'static str]) -> Result<TokenStream> {
        let Self { value, exq } = self;
        let variant = format_ident!("{}", value.choice(choices)?.to_upper_camel_case());
        Ok(quote!(#exq::#of::#variant))
    }
}
