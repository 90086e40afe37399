//! The span and the metrics of one call that stores jobs. Without the `metrics` and `opentelemetry`
//! features, this does nothing.

#![cfg_attr(not(all(feature = "metrics", feature = "opentelemetry")), allow(unused_variables))]

use crate::store::{NewJob, Stored};
use crate::{Error, Outgoing};

pub(crate) struct EnqueueWatch {
    #[cfg(feature = "metrics")]
    meter: Option<super::metrics::EnqueueMeter>,
    #[cfg(feature = "opentelemetry")]
    producer: Option<super::otel::Producer>,
}

impl EnqueueWatch {
    pub fn begin() -> Self {
        Self {
            #[cfg(feature = "metrics")]
            meter: super::metrics::EnqueueMeter::start(),
            #[cfg(feature = "opentelemetry")]
            producer: super::otel::Producer::start(),
        }
    }

    /// For jobs that are written already, and have had their span.
    pub fn resume(jobs: &[NewJob]) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            meter: super::metrics::EnqueueMeter::resume(jobs),
            #[cfg(feature = "opentelemetry")]
            producer: None,
        }
    }

    /// Is shown each job, in order, before it is stored.
    pub fn add(&mut self, job: &mut Outgoing<'_>) {
        #[cfg(feature = "metrics")]
        if let Some(meter) = &mut self.meter {
            meter.add(job);
        }
        #[cfg(feature = "opentelemetry")]
        if let Some(producer) = &mut self.producer {
            producer.add(job);
        }
    }

    pub fn failed(&self, error: &Error) {
        #[cfg(feature = "opentelemetry")]
        if let Some(producer) = &self.producer {
            producer.failed(error);
        }
    }

    pub fn end(self, stored: &[Stored]) {
        #[cfg(feature = "metrics")]
        if let Some(meter) = self.meter {
            meter.stop(stored);
        }
        #[cfg(feature = "opentelemetry")]
        if let Some(producer) = self.producer {
            producer.end(stored);
        }
    }
}
