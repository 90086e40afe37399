//! Waits for a change that takes long.

use askama::Template;
use axum::http::header::REFRESH;
use axum::response::IntoResponse;

use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Stage;
use crate::web::text;

#[derive(Template)]
#[template(path = "outcome.html")]
struct Page {
    frame: Frame,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let id = visit.query.require("change")?;
    match Stage::read(&visit.api, id).await? {
        Some(Stage::Done(done)) => Ok(done.redirect(id)),
        Some(Stage::Failed(error)) => Err(error),
        Some(Stage::UnderWay) => {
            let page = render(&Page { frame: visit.frame("", "Still working").await? })?;
            Ok(([(REFRESH, "2")], page).into_response())
        }
        None => Err(ErrorPage::not_found(
            "Nothing is known of this change. It ended over 10 minutes ago, or its process stopped \
             part of the way. Look at the jobs before you try again.",
        )),
    }
}
