//! Says where figures were taken, and puts them in the manual.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::child::output;
use crate::report::Row;
use crate::scenarios::Scenario;
use crate::subjects::{DBOS, Kind, Subject};
use crate::{ROOT, chart};

/// The hardware, the versions and the options of a run.
pub fn conditions(rows: &[Row], rounds: u32, scale: f64) -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo").context("the benchmark needs Linux")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let cores = thread::available_parallelism()?;

    let redis =
        exq_harness::Redis::start().info("redis_version").context("Redis has no version")?;
    let rust = output(Command::new("rustc").arg("--version"))?;
    let mut versions = vec![format!("Redis {redis}"), rust.split(" (").take(1).collect()];
    for row in rows {
        versions.extend(version(row.case.subject)?);
    }
    versions.dedup();

    let rounds = if rows.iter().all(|row| row.rounds.len() == 1) { 1 } else { rounds };
    let once = rows.iter().filter(|row| row.rounds.len() == 1 && rounds > 1);
    let once: String = once.map(|row| format!(" Measured once: {}.", row.case.name())).collect();
    let scale = if scale == 1.0 { String::new() } else { format!(" Scaled by {scale}.") };
    let build = if cfg!(debug_assertions) { " **exq is not optimised.**" } else { "" };
    let versions = versions.join(", ");
    Ok(format!("Rounds: {rounds}.{once}{scale}{build} {cores} cores of {model}. {versions}."))
}

fn version(subject: &Subject) -> Result<Option<String>> {
    Ok(match subject.kind {
        Kind::Loop | Kind::Released => None,
        Kind::Exq | Kind::Crate => Some(format!("{} {}", subject.name, locked(subject.name)?)),
        Kind::Node => {
            let name = if subject.name == DBOS.name { "@dbos-inc/dbos-sdk" } else { subject.name };
            let script = format!(
                "`{name} ${{require('./node_modules/{name}/package.json').version}} on Node.js ${{process.versions.node}}`"
            );
            let mut node = Command::new("node");
            Some(
                output(node.args(["-p", &script]).current_dir(format!("{ROOT}/peers/node")))?
                    .trim()
                    .into(),
            )
        }
        Kind::Sidekiq => {
            let script = r##"print "Sidekiq #{Sidekiq::VERSION} on Ruby #{RUBY_VERSION}""##;
            Some(output(Command::new("ruby").args(["-rsidekiq/version", "-e", script]))?)
        }
    })
}

/// The version of a crate in the lock file.
pub fn locked(name: &str) -> Result<String> {
    let lock = fs::read_to_string(Path::new(ROOT).join("Cargo.lock"))?;
    let entry = format!("name = \"{name}\"");
    let line = lock.lines().skip_while(|line| *line != entry).nth(1);
    let version = line.and_then(|line| line.split('"').nth(1));
    Ok(version.with_context(|| format!("{name} is not in Cargo.lock"))?.into())
}

/// Replaces the scenario's part of the page, and its chart if it compares subjects.
pub fn write(scenario: &Scenario, rows: &[Row], text: &str) -> Result<()> {
    let (docs, name) = (Path::new(ROOT).join("../docs"), scenario.name);
    let path = docs.join("performance.md");
    let page = fs::read_to_string(&path)?;
    let (open, close) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
    let parts = page.split_once(&open).zip(page.split_once(&close));
    let Some(((before, _), (_, after))) = parts else {
        eprintln!("{name} is only printed, since the page has no {open}");
        return Ok(());
    };

    let mut image = String::new();
    if rows.iter().any(|row| row.case.subject != rows[0].case.subject) {
        fs::create_dir_all(docs.join("charts"))?;
        fs::write(docs.join(format!("charts/{name}.svg")), chart::draw(scenario.columns[0], rows))?;
        image = format!("![{}](charts/{name}.svg)\n\n", scenario.title);
    }
    Ok(fs::write(path, format!("{before}{open}\n{image}{text}\n{close}{after}"))?)
}
