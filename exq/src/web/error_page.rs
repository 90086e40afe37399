//! What a page answers with when it can't do what was asked.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use serde::{Deserialize, Serialize};

use super::frame::{self, Frame};
use super::{Dashboard, text};
use crate::Error;

pub(super) type Answer<T = Response> = Result<T, ErrorPage>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ErrorPage {
    status: u16,
    title: String,
    pub sentence: String,
    /// A label and a link.
    way_out: Option<(String, String)>,
}

impl ErrorPage {
    fn new(status: StatusCode, title: &'static str, sentence: impl AsRef<str>) -> Self {
        let sentence = text::line(sentence.as_ref(), 1000);
        Self { status: status.as_u16(), title: title.to_owned(), sentence, way_out: None }
    }

    pub fn bad_request(sentence: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That request doesn't work", sentence)
    }

    pub fn not_found(sentence: impl AsRef<str>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", sentence)
    }

    pub fn wrong_method() -> Self {
        let sentence =
            "This page doesn't take that method. Read with GET, and send forms with POST.";
        Self { status: StatusCode::METHOD_NOT_ALLOWED.as_u16(), ..Self::bad_request(sentence) }
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong", cause.to_string())
    }

    pub fn way_out(self, label: &'static str, link: String) -> Self {
        Self { way_out: Some((label.to_owned(), link)), ..self }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        let down = |sentence| Self::new(StatusCode::SERVICE_UNAVAILABLE, "Redis is down", sentence);
        match error {
            Error::Unavailable { address, cause, .. } => {
                down(format!("Redis at {address} can't be reached: {cause}"))
            }
            Error::Unconfirmed { address, cause } => {
                down(format!("Redis at {address} did not answer: {cause}"))
            }
            Error::InvalidInput { problem } => Self::bad_request(problem),
            other => Self::internal(other),
        }
    }
}

/// Leaves the page to [`explain`], which knows where the dashboard is mounted.
impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        (self.status(), Extension(self)).into_response()
    }
}

#[derive(Template)]
#[template(path = "error.html")]
struct Page {
    frame: Frame,
    error: ErrorPage,
    was_change: bool,
}

pub(super) async fn explain(
    State(dashboard): State<Arc<Dashboard>>,
    request: Request,
    next: Next,
) -> Response {
    let base = frame::base(request.uri(), request.extensions());
    let was_change = !request.method().is_safe();
    let mut response = next.run(request).await;
    let Some(error) = response.extensions_mut().remove::<ErrorPage>() else { return response };
    let page = Page { frame: Frame::bare(&dashboard, base, &error.title), error, was_change };
    match page.render() {
        Ok(html) => (page.error.status(), Html(html)).into_response(),
        Err(_) => (page.error.status(), page.error.sentence).into_response(),
    }
}
