//! Settings: given in a [`Config`], listed in [`table`], and checked into [`Settings`].
//!
//! Every source, code included, stores a [`Value`] that goes through the setting's one parser, so
//! no source can accept what another refuses.

mod concurrency;
mod credentials;
mod de;
mod env;
mod keyword;
mod methods;
mod parse;
mod pool;
mod queue;
mod secret;
mod slips;
mod sources;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::fmt;

pub use concurrency::Concurrency;
pub(crate) use credentials::CredentialSource;
pub use credentials::Credentials;
#[cfg(all(feature = "cli", feature = "web"))]
pub(crate) use env::WEB_VARIABLES;
pub use keyword::{LogFormat, Mode, UniqueTokens};
#[cfg(any(feature = "cli", feature = "web"))]
pub(crate) use parse::parse_delay;
pub use pool::Pool;
pub(crate) use pool::check_pools;
pub use queue::QueueConfig;
pub(crate) use queue::check_queue_name;
pub(crate) use secret::Secret;
pub(crate) use sources::Sources;
pub(crate) use table::{SETTINGS, Setting, Settings};
use value::Value;
pub(crate) use value::trim;

use crate::error::{Error, Result};

/// The settings of a client or of workers.
///
/// A setting has one name: as a method here, as a key when a `Config` is deserialized or read from
/// a `--config` file, as the environment variable `EXQ_NAME`, and as the flag `--name`. The methods
/// never fail; a bad value is reported when the config is used.
/// `Debug` shows each value with its origin, and never a password.
///
/// ```
/// use std::time::Duration;
///
/// let config = exq::Config::default()
///     .namespace("shop")
///     .queues([("mail", 10), ("default", 100)])
///     .shutdown_timeout(Duration::from_secs(10));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Config {
    given: BTreeMap<&'static str, (Value, Origin)>,
    credentials: Option<CredentialSource>,
}

impl Config {
    /// Gives `setting` a value from outside the code, and checks it while its source is at hand.
    pub(crate) fn set(
        &mut self,
        setting: &'static Setting,
        value: impl Into<Value>,
        origin: Origin,
    ) -> Result<()> {
        let given = (value.into(), origin);
        apply(setting, &given, &mut Settings::default())?;
        self.given.insert(setting.name, given);
        Ok(())
    }

    /// Checks every value, and fills in the defaults.
    pub(crate) fn resolve(&self) -> Result<Settings> {
        let mut settings =
            Settings { credentials: self.credentials.clone(), ..Settings::default() };
        for setting in SETTINGS {
            if let Some(given) = self.given.get(setting.name) {
                apply(setting, given, &mut settings)?;
            }
        }
        let (present, missing) = match (&settings.tls_cert_file, &settings.tls_key_file) {
            (Some(_), None) => ("tls_cert_file", "tls_key_file"),
            (None, Some(_)) => ("tls_key_file", "tls_cert_file"),
            _ => return Ok(settings),
        };
        Err(Error::config(
            self.origin(present).spell(present),
            format!("a client certificate and its key go together; set `{missing}` too"),
        ))
    }

    /// Every setting with the value in force, fit to print, and where that came from.
    pub(crate) fn in_force(&self) -> impl Iterator<Item = (&'static Setting, String, Origin)> {
        let mut settings = Settings::default();
        SETTINGS.iter().map(move |setting| {
            let given = self.given.get(setting.name);
            let shown = match given.map(|(value, _)| (setting.parse)(value, &mut settings)) {
                Some(Err(problem)) => format!("<{problem}>"),
                _ => (setting.show)(&settings),
            };
            (setting, shown, self.origin(setting.name))
        })
    }

    /// Makes an error name its setting as the user spelled it, such as `REDIS_URL` for `url`.
    pub(crate) fn respell(&self, error: Error) -> Error {
        match error {
            Error::Config { setting, problem } => {
                Error::config(self.origin(&setting).spell(&setting), problem)
            }
            other => other,
        }
    }

    pub(crate) fn origin(&self, name: &str) -> Origin {
        self.given.get(name).map_or(Origin::Default, |(_, origin)| origin.clone())
    }
}

fn apply(setting: &Setting, (value, origin): &(Value, Origin), to: &mut Settings) -> Result<()> {
    (setting.parse)(value, to).map_err(|problem| {
        let slip = slips::find(value, origin).map(|slip| format!("; {slip}")).unwrap_or_default();
        Error::config(origin.spell(setting.name), problem + &slip)
    })
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Config");
        for (setting, value, origin) in self.in_force() {
            fields.field(setting.name, &format_args!("{value:?} ({origin})"));
        }
        fields.finish()
    }
}

/// Where a setting's value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Default,
    Code,
    File,
    /// Holds the variable's name, since `url` has two.
    Environment(String),
    #[cfg_attr(not(any(test, feature = "cli")), expect(dead_code, reason = "only for flags"))]
    Flag,
}

impl Origin {
    /// The setting's name as it is written here.
    fn spell(&self, name: &str) -> String {
        match self {
            Self::Default | Self::Code | Self::File => name.to_owned(),
            Self::Environment(variable) => variable.clone(),
            Self::Flag => format!("--{}", name.replace('_', "-")),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Code => f.write_str("code"),
            Self::File => f.write_str("file"),
            Self::Environment(variable) => write!(f, "environment: {variable}"),
            Self::Flag => f.write_str("flag"),
        }
    }
}
