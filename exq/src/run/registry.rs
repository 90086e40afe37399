//! The jobs that are linked into this program.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::LazyLock;

use super::JobContext;
use super::failure::Quoting;
use crate::job::{ArgsError, ArgsReader, Failure, Fits, Spec, fits};
use crate::wire::canonical_class;
#[cfg(feature = "cli")]
use crate::{Client, Enqueue, job::Typed};
use crate::{Error, Job, Outcome, Result};

/// One run of a job's function.
pub type JobFuture = Pin<Box<dyn Future<Output = Result<Outcome, Failure>> + Send>>;

/// A job whose function can be called. `#[exq::job]` implements it.
pub trait Perform: Job {
    /// Its `#[state]` parameters.
    const STATE: &'static [StateNeed];

    /// Calls the function.
    fn perform(self, context: &JobContext) -> Result<JobFuture, Failure>;
}

/// A `#[state]` parameter.
#[derive(Debug)]
pub struct StateNeed {
    param: &'static str,
    id: TypeId,
    type_name: fn() -> &'static str,
}

impl StateNeed {
    /// Describes the parameter `param` of type `T`.
    pub const fn of<T: 'static>(param: &'static str) -> Self {
        Self { param, id: TypeId::of::<T>(), type_name: type_name::<T> }
    }
}

/// A job, with its type erased.
#[derive(Debug)]
pub struct Registration {
    pub(crate) spec: &'static Spec,
    state: &'static [StateNeed],
    start: fn(&mut ArgsReader<'_>, &JobContext) -> Result<JobFuture, Failure>,
    fits: Fits,
    #[cfg(feature = "cli")]
    enqueue: fn(&mut ArgsReader<'_>, Client) -> Result<Enqueue, ArgsError>,
}

inventory::collect!(Registration);

impl Registration {
    /// Describes the job `J`.
    pub const fn of<J: Perform>() -> Self {
        Self {
            spec: J::SPEC,
            state: J::STATE,
            start: start::<J>,
            fits: fits::<J>,
            #[cfg(feature = "cli")]
            enqueue: enqueue::<J>,
        }
    }

    /// Decodes the arguments, and calls the function.
    pub(super) fn start(&self, args: &str, context: &JobContext) -> Result<JobFuture, Failure> {
        let args = ArgsReader::open(self.spec, args);
        (self.start)(&mut args.map_err(|error| misfit(self.spec.name, &error))?, context)
    }

    /// Only decodes the arguments.
    pub(crate) fn fits(&self, args: &str) -> Result<(), ArgsError> {
        (self.fits)(&mut ArgsReader::open(self.spec, args)?)
    }

    /// Decodes the arguments, and prepares to enqueue the job.
    #[cfg(feature = "cli")]
    pub(crate) fn enqueue(&self, client: &Client, args: &str) -> Result<Enqueue, ArgsError> {
        (self.enqueue)(&mut ArgsReader::open(self.spec, args)?, client.clone())
    }

    pub(crate) fn place(&self) -> String {
        format!("`{}` at {}:{}", self.spec.name, self.spec.file, self.spec.line)
    }
}

fn start<J: Perform>(
    args: &mut ArgsReader<'_>,
    context: &JobContext,
) -> Result<JobFuture, Failure> {
    match J::decode(args) {
        Ok(job) => job.perform(context),
        Err(error) => Err(misfit(J::NAME, &error)),
    }
}

#[cfg(feature = "cli")]
fn enqueue<J: Job>(args: &mut ArgsReader<'_>, client: Client) -> Result<Enqueue, ArgsError> {
    Ok(client.into_enqueue(&Typed::of(&J::decode(args)?)))
}

fn misfit(class: &str, error: &ArgsError) -> Failure {
    let sentence = |cause: &dyn Display| format!("the arguments don't fit {class}: {cause}");
    let error = Quoting { message: sentence(error), redacted: sentence(&error.summary()) };
    Failure { class: "exq::InvalidArguments".to_owned(), error: error.into() }
}

/// Every registered job, by each of its names.
#[derive(Debug)]
pub(crate) struct Registry {
    jobs: Vec<&'static Registration>,
    by_class: BTreeMap<String, &'static Registration>,
}

impl Registry {
    /// This program's jobs, unless two of them share a name.
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: LazyLock<Result<Registry>> =
            LazyLock::new(|| Registry::new(inventory::iter::<Registration>.into_iter().collect()));
        GLOBAL.as_ref().map_err(Error::clone)
    }

    fn new(mut jobs: Vec<&'static Registration>) -> Result<Self> {
        jobs.sort_by_key(|job| (job.spec.name, job.spec.file, job.spec.line));
        let mut by_class = BTreeMap::new();
        for &job in &jobs {
            for name in [job.spec.name].iter().chain(job.spec.aliases) {
                if let Some(first) = by_class.insert(canonical_class(name).into_owned(), job)
                    && !std::ptr::eq(first, job)
                {
                    return Err(Error::boot(format!(
                        "two jobs answer to the name `{name}`: {} and {}; \
                         give one another `name`, or drop the alias",
                        first.place(),
                        job.place(),
                    )));
                }
            }
        }
        Ok(Self { jobs, by_class })
    }

    /// The jobs, by name.
    pub fn jobs(&self) -> &[&'static Registration] {
        &self.jobs
    }

    pub fn find(&self, class: &str) -> Option<&'static Registration> {
        self.by_class.get(class).or_else(|| self.by_class.get(&*canonical_class(class))).copied()
    }

    /// The attribute of this program's job with this name, if it has one.
    pub fn spec_of(class: &str) -> Option<&'static Spec> {
        Some(Self::global().ok()?.find(class)?.spec)
    }

    /// Checks that the jobs of a queue have the state that they ask for.
    pub fn check_state(&self, queue: &str, provided: &[TypeId]) -> Result<()> {
        let jobs = self.jobs.iter().filter(|job| job.spec.queue == queue);
        let mut needs = jobs.flat_map(|job| job.state.iter().map(move |need| (job, need)));
        match needs.find(|(_, need)| !provided.contains(&need.id)) {
            None => Ok(()),
            Some((job, need)) => Err(Error::boot(format!(
                "the job {} takes `#[state] {}: {}`, and no value of that type was provided; \
                 add one with `app.state(..)`",
                job.place(),
                need.param,
                (need.type_name)(),
            ))),
        }
    }
}
