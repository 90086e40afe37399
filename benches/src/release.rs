//! Builds this program on a released exq, so that one run can compare the two versions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::ROOT;
use crate::child::{cargo, output, target_dir};
use crate::subjects::RELEASED;

/// The commit of [`RELEASED`].
const COMMIT: &str = "fca135eb7b7f7c0839e62506e30c0cde2c23894e";
const PACKAGE: &str = "exq-bench-released";

pub fn program() -> Result<PathBuf> {
    Ok(target_dir()?.join("release").join(PACKAGE))
}

/// The two programs have the same source and the same dependencies, so only exq differs.
pub fn build() -> Result<()> {
    ensure!(!cfg!(debug_assertions), "--released needs `cargo run --release`, to be fair to both");
    let directory = target_dir()?.join("released").join(COMMIT);
    let (source, package) = (directory.join("source"), directory.join("package"));
    unpack(&source)?;
    fs::create_dir_all(&package)?;
    fs::write(package.join("Cargo.toml"), manifest(&source)?)?;
    fs::copy(Path::new(ROOT).join("Cargo.lock"), package.join("Cargo.lock"))?;

    let mut build = cargo();
    build.current_dir(package).args(["build", "--release", "--target-dir"]).arg(target_dir()?);
    let status = build.status().context("running cargo")?;
    ensure!(status.success(), "the benchmark didn't build on {}", RELEASED.name);
    Ok(())
}

fn unpack(source: &Path) -> Result<()> {
    fs::create_dir_all(source)?;
    let archive = source.with_extension("tar");
    let mut git = Command::new("git");
    git.current_dir(Path::new(ROOT).join("..")).args(["archive", COMMIT, "--output"]).arg(&archive);
    output(&mut git).with_context(|| {
        format!(
            "can't read {} from commit {COMMIT}; use a git clone with the whole history",
            RELEASED.name
        )
    })?;
    output(Command::new("tar").current_dir(source).arg("-xf").arg(archive))?;
    Ok(())
}

/// This program's manifest, with exq taken from `source`.
fn manifest(source: &Path) -> Result<String> {
    let own = include_str!("../Cargo.toml").lines().skip_while(|line| *line != "[dependencies]");
    let others: String = own
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("exq ="))
        .map(|line| line.replace("path = \"", &format!("path = \"{ROOT}/")) + "\n")
        .collect();
    let main = serde_json::to_string(&format!("{ROOT}/src/main.rs"))?;
    let exq = serde_json::to_string(&source.join("exq"))?;
    Ok(format!(
        "workspace = {{}}\n\
         package = {{ name = '{PACKAGE}', edition = '2024' }}\n\
         bin = [{{ name = '{PACKAGE}', path = {main} }}]\n\
         features.current = []\n\
         {others}exq.path = {exq}\n"
    ))
}
