//! A queue's partitions, and one partition with its sequences.

use askama::Template;

use super::queues::{self, QueueRow};
use crate::Limit;
use crate::api::{PartitionOrder, PartitionStatus, SequenceStatus, Wait};
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, misfit, with};
use crate::web::scope::{QUEUE, Scope, partition_link, partitions_link};
use crate::web::text;
use crate::words::{parse_limits, partition_name, why_resting};

const ROWS: usize = 50;
/// Each with its value of `by`, and its label.
const ORDERS: [(PartitionOrder, &str, &str); 3] = [
    (PartitionOrder::Largest, "size", "Largest"),
    (PartitionOrder::LongestWaiting, "latency", "Longest waiting"),
    (PartitionOrder::Adjusted, "adjusted", "Paused or limited"),
];

#[derive(Template)]
#[template(path = "partitions.html")]
struct List<'a> {
    frame: Frame,
    name: &'a str,
    queue: QueueRow,
    /// Each order's label and link, and whether it is the one shown.
    orders: Vec<(&'static str, String, bool)>,
    partitions: Vec<PartitionStatus>,
}

#[derive(Template)]
#[template(path = "partition.html")]
struct One<'a> {
    frame: Frame,
    name: &'a str,
    queue: QueueRow,
    jobs: Scope,
    partition: PartitionStatus,
    sequences: Vec<SequenceStatus>,
    is_paused: bool,
    own_limits: String,
}

pub(super) async fn list(visit: Visit) -> Answer {
    let (name, by) = (visit.query.require("name")?, visit.query.get("by")?.unwrap_or("size"));
    let found = ORDERS.into_iter().find(|(_, word, _)| word.eq_ignore_ascii_case(by.trim()));
    let (order, ..) = found.ok_or_else(|| misfit("by", by, "size, latency or adjusted"))?;
    let link =
        |(other, word, label)| (label, with(partitions_link(name), "by", word), other == order);
    render(&List {
        frame: visit.frame("queues", "Partitions").await?,
        name,
        queue: queues::row(&visit.api, name).await?,
        orders: ORDERS.into_iter().map(link).collect(),
        partitions: visit.api.partitions(name, order, ROWS).await?,
    })
}

pub(super) async fn show(visit: Visit) -> Answer {
    let (name, own) = (visit.query.require("name")?, visit.query.require("partition")?);
    let handle = visit.api.partition(name, own);
    let partition = handle.status().await?;
    render(&One {
        frame: visit.frame("queues", &text::name(partition_name(own))).await?,
        name,
        queue: queues::row(&visit.api, name).await?,
        jobs: Scope { partition: Some(own.to_owned()), ..Scope::whole(&QUEUE, Some(name)) },
        sequences: handle.sequences(ROWS).await?,
        is_paused: matches!(partition.waits_for, Some(Wait::Resume | Wait::PauseEnd { .. })),
        own_limits: Vec::from_iter(partition.own_limits.iter().map(Limit::to_string)).join(", "),
        partition,
    })
}

pub(super) async fn steer(visit: Visit, form: Params) -> Answer<Done> {
    form.only(&["action", "limits"])?;
    let (name, own) = (visit.query.require("name")?, visit.query.require("partition")?);
    let (partition, back) = (visit.api.partition(name, own), partition_link(name, own));
    let (what, changed, words) = match form.require("action")? {
        "pause" => (
            "pause-partition",
            partition.pause().await?,
            "is paused. Jobs that are running will finish.",
        ),
        "resume" => ("resume-partition", partition.resume().await?, "is no longer paused."),
        "limit" => {
            let typed = form.require("limits")?;
            let limits = if typed.trim().is_empty() { Ok(Vec::new()) } else { parse_limits(typed) };
            let refuse = |why| {
                let why = format!("The limits were not changed: {why}.");
                ErrorPage::bad_request(why).way_out("Back to the partition", back.clone())
            };
            ("limit", partition.set_limits(limits.map_err(refuse)?).await?, "has its limits saved.")
        }
        other => return Err(misfit("action", other, "pause, resume or limit")),
    };
    // The peers see only the jobs that have no partition.
    let is_shared = what == "pause-partition"
        && own.is_empty()
        && queues::row(&visit.api, name).await?.queue.peer_workers > 0;
    let warning =
        is_shared.then(|| "Sidekiq and Exq ignore a pause, and still take these jobs.".into());
    let sentence = format!(
        "The partition “{}” of “{}” {words}",
        text::name(partition_name(own)),
        text::name(name)
    );
    Ok(Done::new(what, changed.into(), 0, back, sentence).but(warning))
}

/// The style sheet's colour for a partition's state.
fn tone(partition: &PartitionStatus) -> &'static str {
    match partition.waits_for {
        Some(Wait::Resume | Wait::PauseEnd { .. }) => "warn",
        Some(Wait::Turn) => "good",
        Some(_) => "accent",
        None => "",
    }
}
