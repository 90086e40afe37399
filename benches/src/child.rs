//! Starts the subjects' processes, and talks to them.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{self, ChildStdout, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use exq_bench_subject::{ORDER_VARIABLE, Order, Report, Role};
use tempfile::NamedTempFile;

use crate::subjects::{Kind, Subject};
use crate::{ROOT, release};

pub const AS_EXQ: &str = "--as-exq";
pub const AS_LOOP: &str = "--as-loop";

/// The unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Build scripts watch these, so the values from `cargo run` would rebuild them each time.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn build_peers() -> Result<()> {
    let mut build = cargo();
    build.current_dir(ROOT).args(["build", "--release", "--package", "exq-bench-peers"]);
    let status = build.arg("--target-dir").arg(target_dir()?).status().context("running cargo")?;
    ensure!(status.success(), "the peers didn't build");
    Ok(())
}

pub fn install_node_peers() -> Result<()> {
    output(Command::new("npm").arg("ci").current_dir(format!("{ROOT}/peers/node"))).map(drop)
}

pub fn target_dir() -> Result<PathBuf> {
    let program = env::current_exe()?;
    Ok(program.ancestors().nth(2).context("this program is not in a target directory")?.into())
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("can't run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A subject's process, which ends when this is dropped.
pub struct Child {
    process: process::Child,
    output: BufReader<ChildStdout>,
    log: NamedTempFile,
}

impl Child {
    pub fn spawn(subject: &Subject, order: &Order) -> Result<Self> {
        let mut command = command(subject, order)?;
        // No setting of the user's may reach a subject, least of all another server's address.
        let kept = ["PATH", "HOME", "GEM_HOME", "GEM_PATH"];
        command.env_clear().envs(env::vars_os().filter(|(name, _)| kept.iter().any(|k| name == k)));
        command.env(ORDER_VARIABLE, serde_json::to_string(order)?).env("REDIS_URL", &order.url);
        let log = NamedTempFile::new()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen()?);
        let mut process = command.spawn().with_context(|| format!("starting {}", subject.name))?;
        let output = BufReader::new(process.stdout.take().context("no pipe")?);
        Ok(Self { process, output, log })
    }

    /// Asks a worker for a report.
    pub fn ask(&mut self) -> Result<Report> {
        // If it has gone, the read says so.
        _ = self.process.stdin.as_mut().context("no pipe")?.write_all(b"\n");
        self.read()
    }

    pub fn read(&mut self) -> Result<Report> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? == 0 {
            bail!("it ended with {}\n{}", self.process.wait()?, self.last_logs()?);
        }
        serde_json::from_str(&line).with_context(|| format!("{line:?} is not a report"))
    }

    pub fn last_logs(&self) -> Result<String> {
        let log = fs::read(&self.log)?;
        Ok(String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]).into_owned())
    }

    /// The most resident memory that it has had.
    pub fn peak_megabytes(&self) -> Result<f64> {
        let status = self.proc("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("no VmHWM")?.trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.proc("stat")?;
        let (_, fields) = stat.rsplit_once(')').context("no name in stat")?;
        let user_and_system = fields.split_whitespace().skip(11).take(2);
        Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    fn proc(&self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.process.id());
        fs::read_to_string(&path).with_context(|| format!("reading {path}, which needs Linux"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn command(subject: &Subject, order: &Order) -> Result<Command> {
    let script = format!("{ROOT}/peers/sidekiq.rb");
    let module = format!("{ROOT}/peers/node/{}.mjs", subject.name);
    let (program, args): (PathBuf, &[&str]) = match (subject.kind, order.role) {
        (Kind::Exq, _) => (env::current_exe()?, &[AS_EXQ]),
        (Kind::Released, _) => (release::program()?, &[AS_EXQ]),
        (Kind::Loop, _) => (env::current_exe()?, &[AS_LOOP]),
        (Kind::Crate, _) => (target_dir()?.join("release").join(subject.name), &[]),
        (Kind::Node, _) => ("node".into(), &[&module]),
        (Kind::Sidekiq, Role::Produce(_)) => ("ruby".into(), &[&script]),
        (Kind::Sidekiq, Role::Work) => ("sidekiq".into(), &["--require", &script]),
    };
    let mut command = Command::new(program);
    command.args(args);
    Ok(command)
}
