//! The chaos run, at a size for every commit.

use std::process::Command;

#[test]
fn no_job_is_lost_through_every_kind_of_fault() {
    let run = Command::new(env!("CARGO_BIN_EXE_exq-chaos"))
        .args(["--jobs", "20000", "--faults", "30"])
        .output()
        .unwrap();
    let [report, errors] = [&run.stdout, &run.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(run.status.success(), "{report}{errors}");

    let count = |name: &str| -> u64 {
        let figure = report.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        figure.unwrap_or_else(|| panic!("no count of {name}:\n{report}"))
    };
    assert_eq!((count("faults"), count("violations")), (30, 0), "{report}");
    assert!(count("  that fired") > 20, "{report}");
    assert!(count("jobs accepted") >= 20_000 && count("runs") > 20_000, "{report}");
    assert!(count("  most memory, MiB") > 0 && count("  most connections") > 0, "{report}");
    assert!(count("jobs with a partition") > 2000 && count("jobs in sequences") > 1000, "{report}");
    assert!(
        count("jobs committed to the outbox") > 100 && count("  PostgreSQL kills") > 0,
        "{report}"
    );
    assert!(count("promises to callers") > 20, "{report}");
    assert!(count("ticks") > 0, "{report}");
}
