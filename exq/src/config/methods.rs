//! One method for each setting.

use std::path::PathBuf;
use std::time::Duration;

use super::value::{Show, Value};
use super::{Concurrency, Config, LogFormat, Mode, Origin, Pool, QueueConfig, UniqueTokens, queue};

impl Config {
    /// Where Redis is. The default is `redis://127.0.0.1:6379`.
    ///
    /// Also `rediss://` for TLS, `unix:///path`, `redis+sentinel://host:port,host:port/NAME[/DB]`,
    /// `redis+cluster://host:port,host:port`, and `memory://` for a store inside this process.
    pub fn url(self, url: impl Into<String>) -> Self {
        self.with("url", url.into())
    }

    /// The prefix of every key. The default is `exq`; Sidekiq 7 and 8 need it empty.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.with("namespace", namespace.into())
    }

    /// What this process does. The default is everything.
    pub fn mode(self, mode: Mode) -> Self {
        self.with("mode", mode.to_string())
    }

    /// Replaces the list of queues to serve. The default is those that the registered jobs name.
    ///
    /// ```
    /// # use exq::Config;
    /// let by_name = Config::default().queues(["mail", "default"]);
    /// let with_limits = Config::default().queues([("mail", 10), ("default", 100)]);
    /// ```
    pub fn queues(self, queues: impl IntoIterator<Item = impl Into<QueueConfig>>) -> Self {
        let items = queues.into_iter().map(|queue| queue.into().into_value());
        self.with("queues", Value::List(items.collect()))
    }

    /// Adds one queue to the list of [`queues`](Self::queues). Once there is a list, only the
    /// queues on it are served.
    pub fn queue(self, name: impl Into<String>, concurrency: impl Into<Concurrency>) -> Self {
        let listed = self.given.get("queues").map(|(value, _)| queue::items(value));
        let mut items = listed.unwrap_or_default();
        items.push(QueueConfig::from((name, concurrency)).into_value());
        self.with("queues", Value::List(items))
    }

    /// How many jobs run at once in each queue that has no limit of its own. The default is 100.
    pub fn concurrency(self, limit: impl Into<Concurrency>) -> Self {
        self.with("concurrency", limit.into().to_string())
    }

    /// The pools of this process, in place of any that [`App::pool`](crate::App::pool) adds.
    pub fn pools(self, pools: impl IntoIterator<Item = Pool>) -> Self {
        self.with("pools", Value::List(pools.into_iter().map(Pool::into_value).collect()))
    }

    /// How often a failed job is retried, unless it has a limit of its own. The default is 25.
    pub fn max_retries(self, retries: u32) -> Self {
        self.with("max_retries", retries.to_string())
    }

    /// How many jobs the dead set keeps. The default is 10,000, and 0 turns the dead set off.
    /// Unless it is 0, the largest among the live workers binds.
    pub fn dead_max_jobs(self, jobs: u64) -> Self {
        self.with("dead_max_jobs", jobs.to_string())
    }

    /// How long the dead set keeps a job. The default is 180 days. The longest among the live
    /// workers binds.
    pub fn dead_timeout(self, timeout: Duration) -> Self {
        self.with("dead_timeout", timeout.show())
    }

    /// How long a batch is kept once none of its members is pending. The default is 7 days. The
    /// longest among the live workers binds.
    pub fn batch_retention(self, period: Duration) -> Self {
        self.with("batch_retention", period.show())
    }

    /// Whether this process moves due scheduled jobs and retries to their queues. It does by
    /// default, and at least one process must.
    pub fn scheduler_enable(self, enable: bool) -> Self {
        self.with("scheduler_enable", enable.to_string())
    }

    /// Whether to connect on first use, so that a web process can start while Redis is down. By
    /// default [`init`](crate::init), [`Client::connect`](crate::Client::connect) and an app without
    /// workers connect at once, and fail if they can't.
    pub fn lazy_connect(self, is_lazy: bool) -> Self {
        self.with("lazy_connect", is_lazy.to_string())
    }

    /// How often the scheduler looks for due jobs. The default is every second.
    pub fn scheduler_poll_interval(self, interval: Duration) -> Self {
        self.with("scheduler_poll_interval", interval.show())
    }

    /// How old the latest missed tick of a [`Schedule`](crate::Schedule) may be after downtime, and
    /// still run. The default is an hour. With zero, no missed tick runs.
    pub fn cron_catch_up(self, window: Duration) -> Self {
        self.with("cron_catch_up", window.show())
    }

    /// How long running jobs get to finish at shutdown. The default is 25 seconds. Those still
    /// running then go back to the front of their queue, with no attempt counted.
    pub fn shutdown_timeout(self, timeout: Duration) -> Self {
        self.with("shutdown_timeout", timeout.show())
    }

    /// Whether a second SIGTERM or Ctrl-C ends a process under `#[exq::main]` at once. It does by
    /// default. Turn it off on a platform that repeats its signal.
    pub fn exit_on_second_signal(self, exit: bool) -> Self {
        self.with("exit_on_second_signal", exit.to_string())
    }

    /// This node's name, by which it finds its unfinished jobs after a restart. The default is the
    /// host name.
    pub fn node_id(self, id: impl Into<String>) -> Self {
        self.with("node_id", id.into())
    }

    /// Whether nodes use heartbeats to recover the jobs of a node that died. They do by default.
    pub fn heartbeat_enable(self, enable: bool) -> Self {
        self.with("heartbeat_enable", enable.to_string())
    }

    /// How often this node reports that it is alive. The default is every 3 seconds.
    pub fn heartbeat_interval(self, interval: Duration) -> Self {
        self.with("heartbeat_interval", interval.show())
    }

    /// How many heartbeats this node may miss before others take its jobs back. The default is 5.
    pub fn missed_heartbeats_allowed(self, heartbeats: u32) -> Self {
        self.with("missed_heartbeats_allowed", heartbeats.to_string())
    }

    /// How many crashes of its process a job may cause before it goes to the dead set. The default
    /// is 3.
    pub fn max_crashes(self, crashes: u32) -> Self {
        self.with("max_crashes", crashes.to_string())
    }

    /// The largest payload that a job may have. The default is 16 MiB, and the most is 256 MiB.
    pub fn max_job_size(self, bytes: usize) -> Self {
        self.with("max_job_size", bytes.to_string())
    }

    /// How many bytes of payloads this process holds, over all its queues, before it stops fetching.
    /// The default is 64 MiB.
    pub fn max_held_size(self, bytes: usize) -> Self {
        self.with("max_held_size", bytes.to_string())
    }

    /// How many bytes of jobs the running jobs of all workers may add to a Redis that is at its
    /// `maxmemory`, beyond those that finish. The default is 16 MiB.
    pub fn maxmemory_allowance(self, bytes: usize) -> Self {
        self.with("maxmemory_allowance", bytes.to_string())
    }

    /// How the tokens of unique jobs are made. The default is SHA-256 of the whole job; the others
    /// are for sharing locks with Elixir's Exq.
    pub fn unique_tokens(self, tokens: UniqueTokens) -> Self {
        self.with("unique_tokens", tokens.to_string())
    }

    /// The queues that are shared with Resque, whose lists run the other way. The default is none.
    pub fn resque_queues(self, queues: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = queues.into_iter().map(|name| Value::from(name.into()));
        self.with("resque_queues", Value::List(names.collect()))
    }

    /// How long a call to Redis may take, retries included. The default is 5 seconds.
    pub fn redis_timeout(self, timeout: Duration) -> Self {
        self.with("redis_timeout", timeout.show())
    }

    /// How many replicas must have a job before its enqueue, or its batch, succeeds. The default
    /// is 0, and the memory store ignores this.
    ///
    /// If too few have it within [`redis_timeout`](Self::redis_timeout), the call fails with
    /// [`Error::Unconfirmed`](crate::Error::Unconfirmed), and the job may still run. With a count
    /// that covers every replica, a failover loses no job whose enqueue succeeded.
    pub fn wait_for_replicas(self, replicas: u32) -> Self {
        self.with("wait_for_replicas", replicas.show())
    }

    /// A file that holds the password for Redis. It is read again like
    /// [`credentials`](Self::credentials), and the URL gives the user, as in `rediss://user@host`.
    pub fn password_file(self, path: impl Into<PathBuf>) -> Self {
        self.with("password_file", path.into())
    }

    /// How often [`password_file`](Self::password_file) is read, or
    /// [`credentials`](Self::credentials) is called. The default is every minute.
    pub fn credentials_refresh(self, interval: Duration) -> Self {
        self.with("credentials_refresh", interval.show())
    }

    /// Whether the server's certificate is verified. By default it is, unless the URL says
    /// otherwise. Without that, whoever can intercept the connection can read the password and the
    /// jobs, so turning it off is logged.
    pub fn tls_verify(self, verify: bool) -> Self {
        self.with("tls_verify", verify.to_string())
    }

    /// A PEM file of the certificate authorities to trust for TLS. The default is the system's. If
    /// it holds the server's own certificate, that is trusted whatever its names and dates.
    pub fn tls_ca_file(self, path: impl Into<PathBuf>) -> Self {
        self.with("tls_ca_file", path.into())
    }

    /// A PEM file with the client's certificate, for mutual TLS. It needs
    /// [`tls_key_file`](Self::tls_key_file).
    pub fn tls_cert_file(self, path: impl Into<PathBuf>) -> Self {
        self.with("tls_cert_file", path.into())
    }

    /// A PEM file with the private key of [`tls_cert_file`](Self::tls_cert_file).
    pub fn tls_key_file(self, path: impl Into<PathBuf>) -> Self {
        self.with("tls_key_file", path.into())
    }

    /// The user name for the sentinels themselves. The one in the URL is for Redis.
    pub fn sentinel_username(self, username: impl Into<String>) -> Self {
        self.with("sentinel_username", username.into())
    }

    /// The password for the sentinels themselves. The one in the URL is for Redis.
    pub fn sentinel_password(self, password: impl Into<String>) -> Self {
        self.with("sentinel_password", password.into())
    }

    /// How `#[exq::main]` writes logs. The default is text.
    pub fn log_format(self, format: LogFormat) -> Self {
        self.with("log_format", format.to_string())
    }

    /// Where an [`App`](crate::App) answers `GET /live` and `/ready`, such as `0.0.0.0:8081`.
    /// By default it doesn't.
    pub fn probe_listen(self, address: impl Into<String>) -> Self {
        self.with("probe_listen", address.into())
    }

    fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.given.insert(name, (value.into(), Origin::Code));
        self
    }
}
