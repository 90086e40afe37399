//! The span, the log and the metrics of one run. Arguments are left out, since they may be private.

use std::time::{Duration, Instant};

use tracing::level_filters::LevelFilter;
use tracing::{Span, field};

use crate::clock::Clock;
use crate::run::Problem;
use crate::store::Destination;
use crate::wire::Payload;
use crate::{JobContext, Outcome};

/// Watches a run. One that is dropped before [`end`](Self::end) was interrupted.
pub(crate) struct RunWatch {
    pub span: Span,
    /// How long the run had been due, if its payload says.
    pub waited: Option<Duration>,
    started: Instant,
    #[cfg(feature = "metrics")]
    meter: Option<Box<super::metrics::RunMeter>>,
}

impl RunWatch {
    #[cfg_attr(not(feature = "opentelemetry"), expect(unused_variables))]
    pub fn begin(run: &JobContext, job: &Payload<'_>, clock: &Clock) -> Self {
        let waited = run.enqueued_at().map(|due| clock.now().since(due.into()));
        let span = span(run, waited);
        #[cfg(feature = "opentelemetry")]
        super::otel::continue_trace(&span, run, job);
        Self {
            waited,
            started: Instant::now(),
            span,
            #[cfg(feature = "metrics")]
            meter: super::metrics::RunMeter::start(run, waited),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn end(
        self,
        run: &JobContext,
        took: Duration,
        result: &Result<Outcome, Problem>,
        to: &Destination,
    ) {
        // Most runs end without an event, and entering a span is costly.
        let is_silent =
            matches!(result, Ok(Outcome::Done)) && LevelFilter::current() < LevelFilter::DEBUG;
        let _entered = (!is_silent).then(|| self.span.enter());
        self.span.record("duration_ms", millis(took));
        log(self.span.is_disabled().then_some(run), result, to);
        #[cfg(feature = "opentelemetry")]
        match result {
            Ok(Outcome::Done | Outcome::Snooze(_)) => {}
            Ok(Outcome::Discard(why)) => super::otel::set_error(&self.span, "exq::Discarded", why),
            Err(problem) => super::otel::set_error(&self.span, &problem.class, problem.redacted()),
        }
        #[cfg(feature = "metrics")]
        if let Some(meter) = self.meter {
            meter.stop(result, to);
        }
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

fn span(run: &JobContext, waited: Option<Duration>) -> Span {
    macro_rules! job_span {
        ($($more:tt)*) => {
            tracing::info_span!(
                parent: None,
                "job",
                class = run.class(),
                queue = run.queue(),
                jid = run.jid(),
                attempt = run.attempt(),
                wait_ms = waited.map(millis),
                duration_ms = field::Empty,
                $($more)*
            )
        };
    }
    if cfg!(feature = "opentelemetry") {
        job_span!(otel.name = field::Empty, otel.kind = field::Empty)
    } else {
        job_span!()
    }
}

/// `unspanned` is the run if the log's filter has dropped the span that would name it.
fn log(unspanned: Option<&JobContext>, result: &Result<Outcome, Problem>, to: &Destination) {
    let (class, jid) = unspanned.map(|run| (run.class(), run.jid())).unzip();
    match (result, to) {
        (Ok(Outcome::Done), _) => tracing::debug!(event = "job_done", "job done"),
        (Ok(Outcome::Snooze(_)), Destination::Resting { .. }) => {
            tracing::debug!(event = "job_resting", "job rests")
        }
        (Ok(Outcome::Snooze(delay)), _) => {
            tracing::debug!(event = "job_snoozed", delay_ms = millis(*delay), "job snoozed");
        }
        (Err(problem), Destination::Retry(retry_in)) => {
            let (error, retry_in_ms) = (problem.redacted(), millis(*retry_in));
            tracing::warn!(event = "job_failed", class, jid, error, retry_in_ms, "job failed");
        }
        (Err(problem), _) => {
            let error = problem.redacted();
            tracing::error!(
                event = "job_exhausted",
                class,
                jid,
                error,
                "job failed, with no retries left"
            );
        }
        (Ok(Outcome::Discard(reason)), _) => {
            tracing::warn!(event = "job_discarded", class, jid, reason, "job discarded");
        }
    }
}
