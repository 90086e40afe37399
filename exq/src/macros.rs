//! The attribute macros, documented here so that their examples are compiled against exq.

/// Makes a function a job.
///
/// ```
/// use exq::{JobContext, JobResult};
/// # #[derive(Clone)] pub struct Mailer;
/// # impl Mailer { async fn send(&self, _: u64, _: &str) -> std::io::Result<()> { Ok(()) } }
///
/// /// Greets a new user.
/// #[exq::job(queue = "mail", max_retries = 5, unique_for = 60, unique_until = "start")]
/// pub async fn send_welcome(
///     user_id: u64,
///     locale: String,
///     #[state] mailer: Mailer,
///     #[context] job: JobContext,
/// ) -> JobResult {
///     println!("attempt {} of job {}", job.attempt(), job.jid());
///     mailer.send(user_id, &locale).await?;
///     Ok(())
/// }
///
/// async fn sign_up(user_id: u64) -> exq::Result<()> {
///     SendWelcome::enqueue(user_id, "en".into()).await?;
///     Ok(())
/// }
/// ```
///
/// The function stays as it is, so a unit test can call it. Beside it, with the same visibility and
/// docs, comes a struct that has a field for each argument: here
/// `SendWelcome { user_id, locale }`. It implements [`Job`](crate::Job), and `Debug`, `Clone` and
/// `PartialEq` where its fields do. Its three functions each return an [`Enqueue`](crate::Enqueue):
///
/// | Function | The job runs |
/// |---|---|
/// | `enqueue(arguments…)` | as soon as a worker is free |
/// | `enqueue_in(delay, arguments…)` | after a `Duration` |
/// | `enqueue_at(when, arguments…)` | at any time that converts into a `SystemTime` |
///
/// Workers find the job by themselves, in any module or crate. Rust links a crate only if the
/// binary names it, so a crate that holds nothing but jobs needs `use my_jobs as _;`.
///
/// # Parameters
///
/// | Parameter | Its value | Its type |
/// |---|---|---|
/// | `id: T` | An argument, stored in the payload | `Serialize + DeserializeOwned + Send` |
/// | `#[default] id: T` | The same, or `T::default()` if the payload ends before it | The same, and `Default` |
/// | `#[state] db: T` | A clone of what [`App::state`](crate::App::state) was given | `Clone + Send + Sync` |
/// | `#[context] job: JobContext` | A description of this run | [`JobContext`](crate::JobContext) |
///
/// Arguments are stored as a JSON array, by position, so renaming one is safe and reordering is
/// not. To add one while older jobs are waiting, put it last and make it an `Option` or
/// `#[default]`. A payload with too many arguments fails, and is retried like any other failure.
///
/// Enqueuing refuses arguments that couldn't be read back: NaN or infinity, a map whose keys aren't
/// text or numbers, a job nested more than 100 levels deep, or one past `max_job_size`.
///
/// A parameter's doc comment goes to its field. The field for a pattern such as `_` is named
/// after its position, from `arg0`.
///
/// # Results
///
/// A job returns `()`, an [`Outcome`](crate::Outcome), or a `Result` of either whose error converts
/// into a [`BoxError`](crate::BoxError), as those of anyhow, eyre and thiserror do. An error, a
/// panic or a timeout is retried, and the job goes to the dead set when it has no retries left.
/// A [`JobError`](crate::JobError) chooses otherwise. With `keep_result`, a job returns any
/// [`JobValue`](crate::JobValue), or a `Result` of one.
///
/// ```
/// use std::time::Duration;
///
/// use exq::{JobResult, Outcome};
/// # async fn export_is_ready(_: u64) -> std::io::Result<Option<bool>> { Ok(None) }
///
/// #[exq::job]
/// async fn poll_export(id: u64) -> JobResult<Outcome> {
///     Ok(match export_is_ready(id).await? {
///         Some(true) => Outcome::Done,
///         Some(false) => Outcome::Snooze(Duration::from_secs(10)),
///         None => Outcome::discard("the export was deleted"),
///     })
/// }
/// ```
///
/// # Blocking jobs
///
/// A function that isn't `async` runs on a thread where it may block. Nothing can stop a thread, so
/// after a timeout or a cancel the job counts as running until the function returns, and what it
/// returns is ignored. It learns of that from [`is_cancelled`](crate::JobContext::is_cancelled).
///
/// ```
/// # fn render(_: u64, _: u32) {}
/// #[exq::job(timeout = "10m")]
/// fn render_book(book: u64, pages: u32, #[context] job: exq::JobContext) {
///     for page in (0..pages).take_while(|_| !job.is_cancelled()) {
///         render(book, page);
///     }
/// }
/// ```
///
/// # Options
///
/// All are checked at compile time. A duration is a number of seconds, or text with a unit such as
/// `"500ms"`, `"10m"` or `"1h 30m"`.
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `queue = "mail"` | `"default"` | The queue that the job goes to. |
/// | `name = "Billing::InvoiceJob"` | the struct's name | The `class` in the payload. It is unique in a program, and doesn't depend on the module. |
/// | `aliases = ["OldName"]` | none | Other names that the job answers to, such as the one before a renaming. |
/// | `struct_name = SyncAccount` | the function's name in `CamelCase` | For when that name is taken: `fn sync` would shadow `Sync`. |
/// | `max_retries = 5` | the `max_retries` setting | How many runs may follow the first. |
/// | `backoff = path` | n⁴ + 15 seconds + jitter, after n retries | A `fn(u32) -> Duration`, from the number of the attempt that failed (1 for the first) to the delay before the next. |
/// | `timeout = "30s"` | none | Fails a run that takes longer. An async job is stopped at its next `.await`. |
/// | `keep_result = "1h"` | none | Lets the job return a value, which [`track`](crate::track) gives until this long after the job has ended. |
/// | `unique_for = "10m"` | not unique | Refuses duplicates, at most until this long after the job is due. |
/// | `unique_until = "start"` | `"success"` | When duplicates are accepted again: `"success"`, `"start"`, `"expiry"` or `"serial"`. See [`UniqueUntil`](crate::UniqueUntil). |
/// | `unique_by = [user_id]` | every argument | The arguments that make two jobs duplicates. |
/// | `debounce = "5s"` | none | Runs once duplicates have stopped coming for this long, with the last one's arguments. One that comes during a run gets a run after it. |
/// | `debounce_max = "1m"` | none | Runs at the latest this long after the first of those. |
/// | `on_dead = MarkFailed` | none | A job with the same arguments, enqueued when this one [dies](crate::JobContext::death). |
/// | `partition_by = [tenant]` | none | The arguments that name the job's [partition](crate::Enqueue::partition). |
/// | `ordered_by = [account]` | none | The arguments that name its [sequence](crate::Enqueue::ordered_by). |
/// | `hold_when_dead = true` | `false` | If the job dies, its sequence waits until an operator retries or deletes it. |
/// | `priority = "high"` | `"normal"` | Its [`Priority`](crate::Priority) within its partition. |
/// | `cron = "0 9 * * MON-FRI"` | none | Enqueues the job at these times, once for the whole fleet. Each argument must be an `Option` or `#[default]`. See [`Schedule`](crate::Schedule). |
/// | `timezone = "Europe/Paris"` | `"UTC"` | The IANA zone in which `cron` is read. |
/// | `crate = my_exq` | `::exq` | The path to exq, if it is renamed or re-exported. |
///
/// Duplicates have the same queue, name and arguments. The order of a map's keys doesn't count, but
/// a `HashSet` is stored as a list, whose order does: use a `BTreeSet`.
///
/// ```
/// use std::time::Duration;
///
/// fn linear(attempt: u32) -> Duration {
///     Duration::from_secs(30) * attempt
/// }
///
/// #[exq::job(
///     name = "Accounts::SyncJob",
///     aliases = ["SyncJob"],
///     struct_name = SyncAccount,
///     backoff = linear,
///     timeout = "5m",
///     unique_for = "1h",
///     unique_by = [account_id],
/// )]
/// async fn sync(account_id: u64, requested_by: String, #[default] full: bool) {}
///
/// assert_eq!(<SyncAccount as exq::Job>::NAME, "Accounts::SyncJob");
/// ```
#[doc(inline)]
pub use exq_macros::job;
/// Makes an async function the entry point of a worker process.
///
/// ```no_run
/// #[exq::job]
/// async fn greet(name: String) {
///     println!("hello, {name}");
/// }
///
/// #[exq::main]
/// async fn main() {}
/// ```
///
/// It builds a Tokio runtime, sets up logging, installs the process's client and runs the body.
/// Then it serves every queue that a job names, until SIGTERM or Ctrl-C. With `mode = "enqueuer"`
/// there are no workers, so the process ends with the body and its services.
///
/// Rust links a crate only if the binary names it, so a crate that holds nothing but jobs needs
/// `use my_jobs as _;`.
///
/// The function takes nothing or an [`&mut App`](crate::App). It returns `()`, or a `Result<(), E>`
/// whose error converts into a [`BoxError`](crate::BoxError) and ends the process with a failure.
///
/// ```no_run
/// # #[derive(Clone)] struct Db;
/// # impl Db { async fn connect() -> std::io::Result<Self> { Ok(Self) } }
/// #[exq::main(namespace = "shop", queues(mail = 10, "default" = 100))]
/// async fn main(app: &mut exq::App) -> anyhow::Result<()> {
///     app.state(Db::connect().await?);
///     Ok(()) // Workers start only now.
/// }
/// ```
///
/// An application that owns its runtime, logs and signals starts the same workers by hand:
///
/// ```no_run
/// # #[derive(Clone)] struct Db;
/// # impl Db { async fn connect() -> std::io::Result<Self> { Ok(Self) } }
/// #[tokio::main]
/// async fn main() -> anyhow::Result<()> {
///     let config = exq::Config::from_env()?.namespace("shop");
///     let mut app = exq::App::new(config.queues([("mail", 10), ("default", 100)]));
///     app.state(Db::connect().await?);
///     let supervisor = app.start().await?;
///     tokio::signal::ctrl_c().await?;
///     supervisor.shutdown().await?;
///     Ok(())
/// }
/// ```
///
/// # Options
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `config = load` | `Config::default()` | An `async fn` that gives a [`Config`](crate::Config), or a `Result` of one, for values known only at run time. |
/// | `log = false` | `true` | Leaves installing a `tracing` subscriber to the body. |
/// | `cli = false` | `true` | Leaves the command line's arguments to the application. |
/// | `crate = my_exq` | `::exq` | The path to exq, if it is renamed or re-exported. |
///
/// # Settings
///
/// Every setting of [`Config`](crate::Config) is an option of the same name, checked at compile
/// time. It overrides what the `config` function gave. A `--config` file overrides both, the
/// environment (`EXQ_NAMESPACE` and so on) overrides that, and flags override everything. The
/// program's `--help` lists the flags, and the subcommands that make it the operator's tool.
///
/// | Kind of setting | Written as |
/// |---|---|
/// | Text, numbers and switches | `namespace = "shop"`, `max_retries = 5`, `scheduler_enable = false` |
/// | Durations, always with a unit | `shutdown_timeout = "25s"` |
/// | Sizes | `max_job_size = 4096` or `"512 KiB"` |
/// | Keywords | `mode = "api,enqueuer"`, `log_format = "json"`, `unique_tokens = "elixir"` |
/// | Concurrency | `concurrency = 10` or `"unlimited"` |
/// | Queues, each with or without a concurrency | `queues(mail = 10, "eu:billing" = "unlimited", low)` |
/// | Names | `resque_queues(mail, "eu:billing")` |
///
/// ```no_run
/// async fn load() -> std::io::Result<exq::Config> {
///     let url = std::fs::read_to_string("/run/secrets/redis_url")?;
///     Ok(exq::Config::default().url(url))
/// }
///
/// #[exq::main(config = load, shutdown_timeout = "1m")]
/// async fn main() {}
/// ```
#[doc(inline)]
pub use exq_macros::main;
/// Makes an async function a test, with a runtime, a store and a current client of its own.
///
/// ```test_harness
/// #[exq::job]
/// async fn send_welcome(user_id: u64) {}
///
/// #[exq::test]
/// async fn signing_up_sends_a_welcome() -> exq::Result<()> {
///     SendWelcome::enqueue(42).await?;
///     assert_eq!(exq::testing::jobs::<SendWelcome>()[0].user_id, 42);
///     Ok(())
/// }
/// ```
///
/// As under `#[test]`, the function may return a `Result`, and `#[should_panic]` and `#[ignore]`
/// apply. The crate needs no dependency on Tokio. It is short for a `#[tokio::test]` that begins
/// with [`set_mode`](crate::testing::set_mode); see [`testing`](crate::testing) for the rest.
///
/// # Options
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `mode = "inline"` | `"fake"` | What happens to enqueued jobs: `"fake"`, `"inline"` or `"redis"`. See [`TestMode`](crate::testing::TestMode). |
/// | `worker_threads = 2` | the test's own thread | Runs the test on a multi-thread runtime. |
/// | `crate = my_exq` | `::exq` | The path to exq, if it is renamed or re-exported. |
#[doc(inline)]
pub use exq_macros::test;
