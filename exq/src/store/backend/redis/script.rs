//! Lua scripts: how each is joined from its libraries and its own file, and how it is called.

use std::sync::OnceLock;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, RedisWrite, ToRedisArgs};
use tokio::time::Instant;

use super::connection::{Link, Replicas};
use super::packing::within_limit;
use super::server::{Server, try_thrice};
use crate::store::{Backoff, Owner};
use crate::{Error, Result};

static KEYS: Library = Library::new(include_str!("keys.lib.lua"), &[]);
static PRELUDE: Library = Library::new(include_str!("prelude.lib.lua"), &[&KEYS]);
/// Left out where a script writes only the peers' keys, or lets a worker end its work.
pub(crate) static FORMAT: Library = Library::new(include_str!("format.lib.lua"), &[]);
pub(crate) static UPGRADE: Library = Library::new(include_str!("upgrade.lib.lua"), &[]);
pub(crate) static COUNTS: Library = Library::new(include_str!("counts.lib.lua"), &[]);
pub(crate) static PAGES: Library = Library::new(include_str!("pages.lib.lua"), &[]);

/// A `.lib.lua` file. Its locals are in scope in each script or library that needs it. The
/// prelude's locals are in scope in all of them.
pub(crate) struct Library {
    text: &'static str,
    needs: &'static [&'static Library],
}

impl Library {
    pub const fn new(text: &'static str, needs: &'static [&'static Self]) -> Self {
        Self { text, needs }
    }

    /// Lists this library once, after those that it needs.
    fn list(&'static self, listed: &mut Vec<&'static Self>) {
        if !listed.iter().any(|other| std::ptr::eq(*other, self)) {
            self.needs.iter().for_each(|library| library.list(listed));
            listed.push(self);
        }
    }
}

pub(crate) struct Script {
    flags: &'static str,
    text: &'static str,
    /// `None` for a script without libraries, not even the prelude.
    needs: Option<&'static [&'static Library]>,
    on_demand: Option<&'static Library>,
    source: OnceLock<ScriptText>,
    #[cfg(test)]
    on_replaced_clock: OnceLock<ScriptText>,
}

/// A script's whole text, and the SHA-1 by which Redis knows it.
struct ScriptText {
    text: String,
    hash: String,
}

impl Script {
    /// A script that stores new jobs. At `maxmemory` Redis refuses it before it starts.
    pub const fn adding(text: &'static str, needs: &'static [&'static Library]) -> Self {
        Self::new("", text, Some(needs))
    }

    /// The same without the prelude, for a script whose every instruction counts.
    pub const fn adding_bare(text: &'static str) -> Self {
        Self::new("", text, None)
    }

    /// A script that drains or keeps the stored jobs, which must go on at `maxmemory`.
    pub const fn writing(text: &'static str, needs: &'static [&'static Library]) -> Self {
        Self::new("allow-oom", text, Some(needs))
    }

    /// The same script, but one that Redis starts at `maxmemory` too.
    pub const fn even_when_full(&self) -> Self {
        Self::new("allow-oom", self.text, self.needs)
    }

    pub const fn reading(text: &'static str, needs: &'static [&'static Library]) -> Self {
        Self::new("no-writes", text, Some(needs))
    }

    /// The same as `writing`, with a function `on_demand()`. Its body is `rest`, after the libraries
    /// that only `rest` needs. Lua makes a library's functions anew in each call of a script, so a
    /// call that does without them is much cheaper.
    pub const fn writing_in_parts(
        text: &'static str,
        needs: &'static [&'static Library],
        rest: &'static Library,
    ) -> Self {
        let mut script = Self::writing(text, needs);
        script.on_demand = Some(rest);
        script
    }

    const fn new(
        flags: &'static str,
        text: &'static str,
        needs: Option<&'static [&'static Library]>,
    ) -> Self {
        Self {
            flags,
            text,
            needs,
            on_demand: None,
            source: OnceLock::new(),
            #[cfg(test)]
            on_replaced_clock: OnceLock::new(),
        }
    }

    fn join(&self, preamble: &str) -> ScriptText {
        let mut libraries = Vec::new();
        if let Some(needs) = self.needs {
            [&PRELUDE].iter().chain(needs).for_each(|library| library.list(&mut libraries));
        }
        let mut text = format!("#!lua flags={}\n{preamble}", self.flags);
        text.extend(libraries.iter().map(|library| library.text));
        if let Some(rest) = self.on_demand {
            let loaded = libraries.len();
            rest.list(&mut libraries);
            let body: String = libraries[loaded..].iter().map(|library| library.text).collect();
            text += &format!("local function on_demand()\n{body}end\n");
        }
        text += self.text;
        ScriptText { hash: redis::Script::new(&text).get_hash().to_owned(), text }
    }
}

/// One call of a script, to which `ARGV` is added in order.
pub(crate) struct Call<'a> {
    pub server: &'a Server,
    source: &'static ScriptText,
    command: Cmd,
    /// How many of its words come before what the prelude reads.
    head: usize,
}

impl<'a> Call<'a> {
    /// `keys` follow the anchor in `KEYS`.
    pub fn new(server: &'a Server, script: &'static Script, keys: &[String]) -> Self {
        #[cfg(test)]
        if server.clock.is_replaced() {
            let join = || script.join(include_str!("../../tests/clock.lib.lua"));
            let mut call = Self::of(server, script.on_replaced_clock.get_or_init(join), keys);
            call.arg(server.clock.now().to_string()).head += 1;
            return call;
        }
        Self::of(server, script.source.get_or_init(|| script.join("")), keys)
    }

    fn of(server: &'a Server, source: &'static ScriptText, keys: &[String]) -> Self {
        let mut command = Cmd::with_capacity(16, 512);
        command.arg("EVALSHA").arg(&source.hash).arg(1 + keys.len()).arg(&server.anchor).arg(keys);
        let head = command.args_iter().len();
        Self { server, source, command, head }
    }

    pub fn arg(&mut self, value: impl ToRedisArgs) -> &mut Self {
        self.command.arg(value);
        self
    }

    /// Adds many long values, for which the command grows only once.
    pub fn all<'v>(&mut self, values: impl Iterator<Item = &'v [u8]> + Clone) -> &mut Self {
        self.command.reserve_space_for_args(values.clone().map(<[u8]>::len));
        values.for_each(|value| self.command.write_arg(value));
        self
    }

    /// Adds what `next_range` reads.
    pub fn range(&mut self, values: impl ToRedisArgs) -> &mut Self {
        self.arg(values.num_of_args()).arg(values)
    }

    /// Runs the script at most once.
    pub async fn run<T: FromRedisValue>(&self) -> Result<T> {
        let Server { link, timeout, .. } = self.server;
        try_thrice(*timeout, || self.attempt(link, *timeout)).await
    }

    /// The same for an owner's proof of life, which has a connection and a timeout of its own.
    pub async fn run_as_beat<T: FromRedisValue>(&self, owner: &Owner) -> Result<T> {
        let timeout = owner.beat_timeout(self.server.timeout);
        try_thrice(timeout, || self.attempt(&self.server.beats, timeout)).await
    }

    /// Sends a call that is safe to repeat, until Redis answers or time is up.
    ///
    /// This is for new jobs, so it heeds `wait_for_replicas`. The script must write something even
    /// when it is a repeat, since `WAIT` covers only the writes of its own connection.
    pub async fn run_until_answered<T: FromRedisValue>(&self, deadline: Instant) -> Result<T> {
        let (mut backoff, mut unconfirmed) = (Backoff::default(), None);
        loop {
            // Half, so that a silent socket leaves time to try a new one.
            let patience = (deadline - Instant::now()).min(self.server.timeout / 2);
            let error = match self.attempt_to_store(patience, deadline).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if matches!(error, Error::Unconfirmed { .. }) {
                unconfirmed = Some(error.clone());
            }
            let pause = backoff.next_pause();
            let is_outage = matches!(error, Error::Unavailable { .. } | Error::Unconfirmed { .. });
            if !is_outage || Instant::now() + pause * 2 >= deadline {
                // Once a try may have been stored, no later refusal can prove otherwise.
                return Err(unconfirmed.unwrap_or(error));
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn attempt_to_store<T: FromRedisValue>(
        &self,
        timeout: Duration,
        deadline: Instant,
    ) -> Result<T> {
        let (server, count) = (self.server, self.server.wait_for_replicas);
        if count == 0 {
            return self.attempt(&server.link, timeout).await;
        }
        let (source, replicas) = (&self.source.text, Replicas { count, deadline });
        let command = within_limit(&self.command, self.head);
        server.decode(server.replicated.eval_replicated(source, &command, timeout, replicas).await?)
    }

    async fn attempt<T: FromRedisValue>(&self, link: &Link, timeout: Duration) -> Result<T> {
        let command = within_limit(&self.command, self.head);
        self.server.decode(link.eval(&self.source.text, &command, timeout).await?)
    }
}
