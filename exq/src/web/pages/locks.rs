//! The unique locks that are held.

use askama::Template;

use crate::api::UniqueLock;
use crate::web::error_page::Answer;
use crate::web::frame::{Done, Frame, Visit, render};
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

pub(super) async fn release(visit: Visit, form: Params) -> Answer {
    form.only(&["release"])?;
    let count = visit.api.release_lock(form.require("release")?).await?.into();
    Ok(Done { what: "release", count, missed: 0 }.redirect(with("locks", "q", search(&visit)?)))
}

fn search(visit: &Visit) -> Answer<&str> {
    Ok(visit.query.get("q")?.unwrap_or_default().trim())
}
