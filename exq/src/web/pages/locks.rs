//! The unique locks that are held.

use askama::Template;

use crate::api::UniqueLock;
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, with};
use crate::web::text;

const ROWS: usize = 100;

#[derive(Template)]
#[template(path = "locks.html")]
struct Page<'a> {
    frame: Frame,
    search: &'a str,
    locks: Vec<UniqueLock>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let (frame, search) = (visit.frame("locks", "Locks").await?, search(&visit)?);
    render(&Page { frame, search, locks: visit.api.locks(search, ROWS).await? })
}

pub(super) async fn release(visit: Visit, form: Params) -> Answer<Done> {
    form.only(&["release"])?;
    let (token, back) = (form.require("release")?, with("locks", "q", search(&visit)?));
    let (was_held, token) = (visit.api.release_lock(token).await?, text::name(token));
    let sentence = if was_held {
        format!("Released the lock “{token}”.")
    } else {
        format!("The lock “{token}” was no longer held.")
    };
    Ok(Done::new("release", was_held.into(), 0, back, sentence))
}

fn search(visit: &Visit) -> Answer<&str> {
    Ok(visit.query.get("q")?.unwrap_or_default().trim())
}
