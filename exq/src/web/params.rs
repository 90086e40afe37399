//! Reads query strings and forms, and writes links.

use std::fmt::{Display, Write};
use std::str::FromStr;

use axum::body::to_bytes;
use axum::extract::{FromRequest, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use serde::Serialize;

use super::error_page::{Answer, ErrorPage};
use super::text;

const LARGEST_FORM: usize = 64 * 1024;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The fields of a query string or, as an extractor, of a posted form.
#[derive(Serialize)]
pub(super) struct Params(Vec<(String, String)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Answer<Self> {
        if percent_decode(encoded).decode_utf8().is_err() {
            return Err(ErrorPage::bad_request("The link or form holds text that is not UTF-8."));
        }
        Ok(Self(form_urlencoded::parse(encoded).into_owned().collect()))
    }

    /// Refuses other fields. For a change, a mistyped filter must not come to mean "all jobs".
    pub fn only(&self, known: &[&str]) -> Answer<()> {
        let Some((name, _)) = self.0.iter().find(|(name, _)| !known.contains(&&**name)) else {
            return Ok(());
        };
        let (name, known) = (text::line(name, 60), known.join(", "));
        Err(ErrorPage::bad_request(format!("There is no field “{name}”. The fields are: {known}.")))
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &'static str) -> Answer<Option<&str>> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(ErrorPage::bad_request(format!("“{name}” is given more than once."))),
        }
    }

    /// Removes a field, and gives its value.
    pub fn take(&mut self, name: &'static str) -> Option<String> {
        self.0.extract_if(.., |(own, _)| own == name).last().map(|(_, value)| value)
    }

    pub fn require(&self, name: &'static str) -> Answer<&str> {
        self.get(name)?.ok_or_else(|| ErrorPage::bad_request(format!("“{name}” is missing.")))
    }

    /// `expected` completes the sentence "It must be …".
    pub fn parsed<T: FromStr>(&self, name: &'static str, expected: &str) -> Answer<Option<T>> {
        let parse = |value: &str| value.trim().parse().map_err(|_| misfit(name, value, expected));
        self.get(name)?.map(parse).transpose()
    }
}

pub(super) fn misfit(name: &str, value: &str, expected: &str) -> ErrorPage {
    ErrorPage::bad_request(format!(
        "“{name}” is “{}”. It must be {expected}.",
        text::line(value, 60)
    ))
}

impl<S: Sync> FromRequest<S> for Params {
    type Rejection = ErrorPage;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let unread = |_| ErrorPage::bad_request("The form is cut short, or larger than 64 KiB.");
        Self::parse(&to_bytes(request.into_body(), LARGEST_FORM).await.map_err(unread)?)
    }
}

/// A relative link. Names go in its query, since a browser would resolve `..` in a path.
pub(super) fn with(link: impl Into<String>, name: &str, value: impl Display) -> String {
    let mut link = link.into();
    let separator = if link.contains('?') { '&' } else { '?' };
    _ = write!(link, "{separator}{name}={}", utf8_percent_encode(&value.to_string(), ESCAPED));
    link
}
