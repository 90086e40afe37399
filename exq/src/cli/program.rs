//! `jobs` and `settings`, which describe this program and need no Redis.

use std::time::Duration;

use serde_json::{Value, json};

use super::table::Column::Text;
use super::table::Table;
use super::{Context, Result};
use crate::Priority;
use crate::config::Origin;
use crate::cron::{CronRegistration, Definition};
use crate::job::{Param, Spec};
use crate::run::Registry;

pub(super) fn jobs(cx: &mut Context) -> Result {
    let columns = ["JOB", "QUEUE", "ARGUMENTS", "OPTIONS"];
    let mut table = Table::new(columns.map(|heading| Text(heading, usize::MAX)));
    let mut records = Vec::new();
    for spec in Registry::global()?.jobs().iter().map(|job| job.spec) {
        let params: Vec<_> = spec.params.iter().map(signature).collect();
        table.row([spec.name, spec.queue, &params.join(", "), &options(spec).join(", ")]);
        records.push(record(spec));
    }
    let none = "This program has no jobs of its own.";
    cx.out.report(&records, &if records.is_empty() { none.into() } else { table.take() })
}

fn signature(Param { name, type_name, has_default }: &Param) -> String {
    format!("{}{name}: {type_name}", if *has_default { "#[default] " } else { "" })
}

/// The names of the parameters that an option lists, if it is given.
fn listed(spec: &Spec, indexes: &[usize]) -> Option<Vec<&'static str>> {
    let params = indexes.iter().filter_map(|&index| spec.params.get(index));
    (!indexes.is_empty()).then(|| params.map(|param| param.name).collect())
}

fn schedule(spec: &Spec) -> (Option<String>, Option<String>) {
    CronRegistration::of(spec.name).map(|Definition { cron, timezone }| (cron, timezone)).unzip()
}

fn options(spec: &Spec) -> Vec<String> {
    let duration = |duration| humantime::format_duration(duration).to_string();
    let (cron, timezone) = schedule(spec);
    let joined = |indexes| listed(spec, indexes).map(|names| names.join("+"));
    let options = [
        ("aliases", (!spec.aliases.is_empty()).then(|| spec.aliases.join("|"))),
        ("max_retries", spec.max_retries.map(|limit| limit.to_string())),
        ("backoff", spec.backoff.map(|_| "custom".into())),
        ("timeout", spec.timeout.map(duration)),
        ("keep_result", spec.keep_result.map(duration)),
        ("unique_for", spec.unique_for.map(duration)),
        ("unique_until", spec.unique_for.map(|_| spec.unique_until.to_string())),
        ("unique_by", joined(spec.unique_by.unwrap_or_default())),
        ("debounce", spec.debounce.map(duration)),
        ("debounce_max", spec.debounce_max.map(duration)),
        ("on_dead", spec.hook().map(|hook| hook.class)),
        ("partition_by", joined(spec.partition_by)),
        ("ordered_by", joined(spec.ordered_by)),
        ("hold_when_dead", spec.hold_when_dead.then(|| "true".into())),
        ("priority", (spec.priority != Priority::Normal).then(|| spec.priority.to_string())),
        ("cron", cron),
        ("timezone", timezone),
    ];
    options.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect()
}

fn record(spec: &Spec) -> Value {
    let param = |Param { name, type_name, has_default }: &Param| json!({ "has_default": has_default, "name": name, "type": type_name });
    let (cron, timezone) = schedule(spec);
    json!({
        "aliases": spec.aliases,
        "arguments": spec.params.iter().map(param).collect::<Vec<_>>(),
        "cron": cron,
        "custom_backoff": spec.backoff.is_some(),
        "debounce": spec.debounce.as_ref().map(Duration::as_secs_f64),
        "debounce_max": spec.debounce_max.as_ref().map(Duration::as_secs_f64),
        "hold_when_dead": spec.hold_when_dead,
        "keep_result": spec.keep_result.as_ref().map(Duration::as_secs_f64),
        "max_retries": spec.max_retries,
        "name": spec.name,
        "on_dead": spec.hook().map(|hook| hook.class),
        "ordered_by": listed(spec, spec.ordered_by),
        "partition_by": listed(spec, spec.partition_by),
        "priority": spec.priority.as_str(),
        "queue": spec.queue,
        "source": format!("{}:{}", spec.file, spec.line),
        "timeout": spec.timeout.as_ref().map(Duration::as_secs_f64),
        "timezone": timezone,
        "unique_by": listed(spec, spec.unique_by.unwrap_or_default()),
        "unique_for": spec.unique_for.as_ref().map(Duration::as_secs_f64),
        "unique_until": spec.unique_for.map(|_| spec.unique_until.as_str()),
    })
}

pub(super) fn settings(cx: &mut Context) -> Result {
    let columns = ["SETTING", "VALUE", "FROM"];
    let mut table = Table::new(columns.map(|heading| Text(heading, usize::MAX)));
    let mut records = Vec::new();
    for (setting, value, origin) in cx.config.in_force() {
        table.row([setting.name, &value, &origin.to_string()]);
        let (origin, variable) = match origin {
            Origin::Environment(variable) => ("environment".to_owned(), Some(variable)),
            origin => (origin.to_string(), None),
        };
        records.push(json!({
            "name": setting.name, "origin": origin, "value": value, "variable": variable,
        }));
    }
    cx.out.report(&records, &table.take())?;
    // The settings are checked only after they are listed, since the list helps to find a mistake.
    Ok(crate::client::Backend::open(&cx.config).map(drop)?)
}
