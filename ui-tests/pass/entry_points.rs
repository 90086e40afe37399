//! The forms of `#[exq::main]`. They are compiled and not run, since each would own the process.

use std::process::ExitCode;

use exq::{App, Config};

#[exq::main]
async fn bare() {}

/// Is documented.
#[exq::main(config = load, log = false, cli = false, concurrency = "unlimited", namespace = "")]
async fn with_app(app: &mut App) -> exq::JobResult {
    let port: u16 = "8080".parse()?;
    if port == 0 {
        return Err("no port".into());
    }
    let _app = app.state(port);
    Ok(())
}

async fn load() -> Config {
    Config::default()
}

async fn try_load() -> exq::Result<Config> {
    Config::from_env()
}

#[exq::main(
    config = try_load,
    crate = ::exq,
    url = "memory://",
    namespace = "shop",
    mode = "enqueuer, API",
    queues(mail = 10, "default" = 100, low, big = "unlimited", "a,b=c", r#type),
    concurrency = 1_000_000,
    pools = [exq::Pool::strict(10, ["a", "b"]), exq::Pool::weighted(4, [("c", 2)])],
    max_retries = 4_294_967_295,
    dead_max_jobs = 0,
    dead_timeout = "30d",
    lazy_connect = true,
    scheduler_enable = false,
    scheduler_poll_interval = "100ms",
    cron_catch_up = "0s",
    shutdown_timeout = "0s",
    exit_on_second_signal = false,
    node_id = "worker-1",
    heartbeat_enable = true,
    heartbeat_interval = "1s",
    missed_heartbeats_allowed = 2,
    max_crashes = 1,
    max_job_size = "512 KiB",
    max_held_size = "1 GiB",
    maxmemory_allowance = "4 MiB",
    batch_retention = "1d",
    unique_tokens = "elixir-atoms",
    resque_queues(mail, "eu:billing"),
    redis_timeout = "1m",
    wait_for_replicas = 1,
    password_file = "password",
    credentials_refresh = "5m",
    tls_verify = true,
    tls_ca_file = "ca.pem",
    tls_cert_file = "client.pem",
    tls_key_file = "client.key",
    sentinel_username = "exq",
    sentinel_password = "secret",
    log_format = "json",
    probe_listen = "127.0.0.1:0",
)]
async fn with_every_setting(_: &mut App) -> std::io::Result<()> {
    Ok(())
}

const _: [fn() -> ExitCode; 3] = [bare, with_app, with_every_setting];

#[test]
fn the_attribute_takes_every_setting_of_config() {
    let listing = format!("{:#?}", Config::default());
    let settings: Vec<_> = listing.lines().filter_map(|line| line.split_once(": ")).collect();
    assert!(settings.len() > 20, "{listing}");
    for (indented_name, _) in settings {
        let used =
            |next| include_str!("entry_points.rs").contains(&format!("{indented_name}{next}"));
        assert!(used(" = ") || used("("), "add `{}` to the macro, and above", indented_name.trim());
    }
}
