//! A PostgreSQL server of a test's own.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, os};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{Port, Process, Signal};

/// Where Debian puts each version's programs.
const VERSIONS: &str = "/usr/lib/postgresql";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// A server with its default settings, whose user `postgres` needs no password.
#[derive(Debug)]
pub struct Postgres {
    // Before the directory, so that it ends first.
    server: Mutex<Process>,
    port: Port,
    directory: TempDir,
}

impl Postgres {
    /// Starts the server, and waits until it takes connections.
    pub fn start() -> Self {
        let (directory, port) = (TempDir::new().expect("can't make a directory"), Port::reserve());
        let data = directory.path();
        if is_root() {
            os::unix::fs::chown(data, Some(NOBODY), Some(NOBODY))
                .expect("can't give the directory away");
        }
        let init = Process::spawn(program("initdb", data).args([
            "--username=postgres",
            "--auth=trust",
            "--no-sync",
        ]));
        assert!(init.wait().success(), "initdb failed:\n{}", init.output());

        Self { server: Mutex::new(serve(data, &port)), port, directory }
    }

    /// Ends it without a checkpoint, as a crash would. SIGKILL would leave its children and its shared
    /// memory behind.
    pub fn kill(&self) {
        let server = self.server.lock();
        if server.is_running() {
            server.signal(Signal::QUIT);
        }
        server.wait();
    }

    /// Starts it again after a [`kill`](Self::kill), with what it had committed.
    pub fn restart(&self) {
        *self.server.lock() = serve(self.directory.path(), &self.port);
    }

    /// The address of its database `postgres`.
    pub fn url(&self) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port.number())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

fn serve(data: &Path, port: &Port) -> Process {
    let mut command = program("postgres", data);
    command.args(["-h", "127.0.0.1", "-k", "", "-p", &port.number().to_string()]);
    let server = Process::spawn(&mut command);
    server.wait_for_line("ready to accept connections");
    server
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn program(name: &str, data: &Path) -> Command {
    let versions = fs::read_dir(VERSIONS).into_iter().flatten().flatten().map(|entry| entry.path());
    let number = |path: &PathBuf| path.file_name().and_then(OsStr::to_str)?.parse::<u32>().ok();
    let latest = versions.max_by_key(number);
    let mut command = Command::new(latest.map_or(name.into(), |path| path.join("bin").join(name)));
    command.arg("-D").arg(data).current_dir(data).env("LC_ALL", "C");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
