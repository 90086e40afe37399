//! exq's benchmarks. `docs/performance.md` describes the method.

mod build_cost;
mod chart;
mod child;
#[cfg(feature = "current")]
mod intake;
mod measure;
mod page;
mod proxy;
mod release;
mod report;
mod scenarios;
#[cfg(feature = "current")]
mod sizing;
mod subjects;

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use pico_args::Arguments;

use crate::report::Row;
use crate::scenarios::{Case, Scenario};
use crate::subjects::Kind;

/// The benchmarks' directory.
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const USAGE: &str = "\
usage: exq-bench [SCENARIO]... [OPTION]...

  --peers      build and measure the peers too
  --released   pair each of exq's rows with exq 0.1, built from the git history
  --only TEXT  measure only the rows whose name begins with TEXT; may be repeated
  --rounds N   take the median of N rounds (3)
  --scale X    multiply job counts and durations by X (1)
  --write      update the tables that docs/performance.md has

Scenarios, of which those in brackets run only when named:";

struct Options {
    peers: bool,
    released: bool,
    only: Vec<String>,
    rounds: NonZeroU32,
    scale: f64,
    write: bool,
}

fn main() -> Result<ExitCode> {
    match env::args().nth(1).as_deref() {
        Some(child::AS_EXQ) => Ok(subjects::worker::main()),
        Some(child::AS_LOOP) => subjects::bare::main().map(|()| ExitCode::SUCCESS),
        _ => benchmark(Arguments::from_env()).map(|()| ExitCode::SUCCESS),
    }
}

fn benchmark(mut args: Arguments) -> Result<()> {
    if args.contains(["-h", "--help"]) {
        println!("{}", usage());
        return Ok(());
    }
    let options = Options {
        peers: args.contains("--peers"),
        released: args.contains("--released"),
        write: args.contains("--write"),
        only: args.values_from_str("--only")?,
        rounds: args.opt_value_from_str("--rounds")?.map_or(3.try_into(), Ok)?,
        scale: args.opt_value_from_str("--scale")?.unwrap_or(1.0),
    };
    ensure!(options.scale > 0.0 && options.scale <= 100.0, "--scale must be above 0, up to 100");
    ensure!(
        !(options.released && options.write),
        "the page has no rows for --released; drop --write"
    );
    let mut scenarios = choose(args)?;
    if options.released {
        release::build()?;
        scenarios.iter_mut().for_each(Scenario::pair_with_release);
    }
    let needs = |kind| {
        options.peers && scenarios.iter().flat_map(|it| &it.cases).any(|it| it.subject.kind == kind)
    };
    if needs(Kind::Crate) {
        child::build_peers()?;
    }
    if needs(Kind::Node) {
        child::install_node_peers()?;
    }

    let (start, mut failed) = (Instant::now(), Vec::new());
    for scenario in &scenarios {
        let rows = run(scenario, &options);
        if rows.is_empty() {
            eprintln!("{}: no row is chosen; see --peers and --only", scenario.name);
            continue;
        }
        let conditions = page::conditions(&rows, options.rounds.get(), options.scale)?;
        let text = report::render(scenario, &rows) + "\n" + &conditions;
        println!("## {}\n\n{text}\n", scenario.title);
        if rows.iter().any(|row| row.failed) {
            failed.push(scenario.name);
        } else if options.write {
            page::write(scenario, &rows, &(report::figures(scenario, &rows) + "\n" + &conditions))?;
        }
    }
    eprintln!("finished in {:.0} s", start.elapsed().as_secs_f64());
    ensure!(failed.is_empty(), "a measurement failed in: {}", failed.join(", "));
    Ok(())
}

fn choose(args: Arguments) -> Result<Vec<Scenario>> {
    let (names, mut all) = (args.finish(), scenarios::all());
    if let Some(unknown) = names.iter().find(|&name| all.iter().all(|known| name != known.name)) {
        bail!("{unknown:?} is neither a scenario nor an option\n\n{}", usage());
    }
    all.retain(|scenario| match names.as_slice() {
        [] => !scenario.on_request,
        names => names.iter().any(|name| name == scenario.name),
    });
    Ok(all)
}

fn usage() -> String {
    let line = |Scenario { name, title, on_request, .. }| {
        format!("\n  {:<18}{title}", if on_request { format!("[{name}]") } else { name.into() })
    };
    USAGE.to_owned() + &scenarios::all().into_iter().map(line).collect::<String>()
}

fn run<'a>(scenario: &'a Scenario, options: &Options) -> Vec<Row<'a>> {
    let chosen = |case: &&Case| {
        let named = |text: &String| case.name().starts_with(text);
        (options.peers || !case.subject.is_peer())
            && (options.only.is_empty() || options.only.iter().any(named))
    };
    let mut rows: Vec<_> = scenario.cases.iter().filter(chosen).map(Row::new).collect();
    let measure = |row: &mut Row| {
        let (name, start) = (format!("{}: {}", scenario.name, row.case.name()), Instant::now());
        match measure::run(row.case, options.scale).context(name.clone()) {
            Ok(figures) => {
                eprintln!("{name} ({:.1} s)", start.elapsed().as_secs_f64());
                row.rounds.push(figures);
            }
            Err(error) => {
                eprintln!("error: {error:#}");
                row.failed = true;
            }
        }
    };
    // Taking turns spreads a noisy moment over all the subjects.
    for round in 0..options.rounds.get() {
        let due = rows.iter_mut().filter(|row| !row.failed && (round == 0 || !row.case.once));
        if scenario.side_by_side {
            thread::scope(|scope| due.for_each(|row| _ = scope.spawn(|| measure(row))));
        } else {
            due.for_each(measure);
        }
    }
    rows
}
