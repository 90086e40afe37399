// The one list of settings. A new one needs an entry here, a method of `Config` and a row in
// docs/settings.md. An entry is:
//
//     /// The help of its flag, in one line.
//     name: Type = default,
//         kind(limits), "what follows the name in an attribute", ["other libraries' names for it"];
//
// A kind is a function in exq's `config/parse.rs`, and a method of `Argument` in this crate.
//
// The upper limits keep sums and products of these values clear of overflow, in an `Instant` and
// in the doubles of Lua.
settings! {
    /// Where Redis is.
    url: Secret = Secret::url("redis://127.0.0.1:6379"),
        url(), r#" = "redis://host:6379""#, ["redis", "redis_url", "host"];
    /// The prefix of every key; empty for Sidekiq 7 and 8.
    namespace: String = "exq".into(),
        namespace(), r#" = "shop""#, ["prefix"];
    /// What this process does: default, enqueuer, api, or api,enqueuer.
    mode: Mode = Mode::Default,
        mode(), r#" = "enqueuer""#;
    /// The queues to serve, such as mail=10,default; if unset, those that the jobs name.
    queues: Option<Vec<QueueConfig>> = None,
        queues(), r#"(mail = 10, "default" = 100, low)"#;
    /// How many jobs run at once in each queue that has no limit of its own.
    concurrency: Concurrency = 100.into(),
        concurrency(), " = 10", ["workers", "threads"];
    /// Concurrency that queues share, such as strict 10: reset,news; weighted 20: a=3,b=1.
    pools: Option<Vec<Pool>> = None,
        pools(), r#" = [Pool::strict(10, ["reset", "news"])]"#, ["pool", "capsules", "weights"];
    /// How often a failed job is retried, unless it has a limit of its own.
    max_retries: u32 = 25,
        number(0..=u32::MAX), " = 5", ["retry", "retries", "max_attempts"];
    /// How many jobs the dead set keeps; 0 turns it off.
    dead_max_jobs: u64 = 10_000,
        number(0..=u32::MAX), " = 10_000";
    /// How long the dead set keeps a job.
    dead_timeout: Duration = 180 * DAY,
        duration(MILLISECOND..=100 * YEAR), r#" = "30d""#;
    /// How long a batch is kept once none of its members is pending.
    batch_retention: Duration = 7 * DAY,
        duration(Duration::from_secs(1)..=100 * YEAR), r#" = "1d""#;
    /// Whether this process moves due scheduled jobs and retries to their queues.
    scheduler_enable: bool = true,
        switch(), " = false";
    /// How often the scheduler looks for due jobs.
    scheduler_poll_interval: Duration = Duration::from_secs(1),
        duration(INTERVAL), r#" = "500ms""#;
    /// How old the latest missed tick of a cron schedule may be, and still run.
    cron_catch_up: Duration = Duration::from_hours(1),
        duration(Duration::ZERO..=30 * DAY), r#" = "10m""#;
    /// How long running jobs get to finish at shutdown, before they are put back.
    shutdown_timeout: Duration = Duration::from_secs(25),
        duration(Duration::ZERO..=YEAR), r#" = "25s""#;
    /// Whether a second SIGTERM or Ctrl-C ends the process at once, with no wait for its jobs.
    exit_on_second_signal: bool = true,
        switch(), " = false";
    /// This node's name, by which it finds its unfinished jobs after a restart.
    node_id: String = host_name(),
        name(), r#" = "worker-1""#;
    /// Whether nodes use heartbeats to recover the jobs of a node that died.
    heartbeat_enable: bool = true,
        switch(), " = false";
    /// How often this node reports that it is alive.
    heartbeat_interval: Duration = Duration::from_secs(3),
        duration(INTERVAL), r#" = "3s""#;
    /// How many heartbeats this node may miss before others take its jobs back.
    missed_heartbeats_allowed: u32 = 5,
        number(1..=1_000_000), " = 5";
    /// How many crashes of its process a job may cause before it goes to the dead set.
    max_crashes: u32 = 3,
        number(1..=1_000_000), " = 3";
    /// The largest payload that a job may have.
    max_job_size: usize = 16 * MIB,
        size(256 * MIB), r#" = "512 KiB""#;
    /// How many bytes of payloads a process holds before it stops fetching.
    max_held_size: usize = 64 * MIB,
        size(MIB.saturating_mul(MIB)), r#" = "256 MiB""#;
    /// How much running jobs may add to a Redis that is at its `maxmemory`.
    maxmemory_allowance: usize = 16 * MIB,
        size(1024 * MIB), r#" = "32 MiB""#;
    /// How the tokens of unique jobs are made: sha256, elixir or elixir-atoms.
    unique_tokens: UniqueTokens = UniqueTokens::Sha256,
        unique_tokens(), r#" = "elixir""#;
    /// The queues that are shared with Resque, such as mail,default.
    resque_queues: Vec<String> = Vec::new(),
        names(), r#"(mail, "default")"#;
    /// How long a call to Redis may take, retries included.
    redis_timeout: Duration = Duration::from_secs(5),
        duration(INTERVAL), r#" = "5s""#;
    /// Whether a process that runs no jobs starts without Redis, and connects on first use.
    lazy_connect: bool = false,
        switch(), " = true", ["lazy", "connect_lazy", "lazy_connection"];
    /// How many replicas must have a job, within redis_timeout, before its enqueue succeeds.
    wait_for_replicas: u32 = 0,
        number(0..=1000), " = 1";
    /// A file that holds the password for Redis, and is read again while the process runs.
    password_file: Option<PathBuf> = None,
        path(), r#" = "/run/secrets/redis""#;
    /// How often password_file is read, or the function for credentials is called.
    credentials_refresh: Duration = Duration::from_mins(1),
        duration(INTERVAL), r#" = "5m""#;
    /// Whether the server's TLS certificate is verified.
    tls_verify: Option<bool> = None,
        optional_switch(), " = false", ["ssl_verify", "verify_mode", "insecure"];
    /// A PEM file of the certificate authorities to trust for TLS.
    tls_ca_file: Option<PathBuf> = None,
        path(), r#" = "ca.pem""#;
    /// A PEM file with the client's certificate, for mutual TLS.
    tls_cert_file: Option<PathBuf> = None,
        path(), r#" = "client.pem""#;
    /// A PEM file with the private key of the client's certificate.
    tls_key_file: Option<PathBuf> = None,
        path(), r#" = "client.key""#;
    /// The user name for the sentinels themselves.
    sentinel_username: Option<String> = None,
        text(), r#" = "exq""#;
    /// The password for the sentinels themselves.
    sentinel_password: Option<Secret> = None,
        password(), r#" = "secret""#;
    /// How logs are written: text or json.
    log_format: LogFormat = LogFormat::Text,
        log_format(), r#" = "json""#;
    /// Where to answer GET /live and /ready, such as 0.0.0.0:8081.
    probe_listen: Option<SocketAddr> = None,
        address(), r#" = "0.0.0.0:8081""#;
}
