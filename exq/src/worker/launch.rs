//! Starts a process's loops and services.

use std::sync::Arc;

use tokio::runtime;
use tokio::sync::oneshot;

use super::node::Node;
use super::runner::{self, RunnerHandle};
use super::tasks::{Restarter, Tasks};
use super::upkeep::Upkeep;
use super::{App, Handle, Supervisor, cron, health, scheduler};
use crate::cron::Checked;
use crate::run::{Environment, Executor};
use crate::{Error, Result};

pub(super) fn launch(mut app: App, schedules: Vec<Checked>) -> Result<Supervisor> {
    let (handle, probe, services) =
        (app.handle(), app.probe.take(), std::mem::take(&mut app.services));
    let tasks = Tasks::default();
    let (report, finished) = oneshot::channel();
    // Until every task is spawned, this keeps the tracker from looking finished.
    let _launching = tasks.tracker.token();

    let (application, mut upkeep) = (runtime::Handle::current(), Upkeep::new()?);
    let (node, host) = if handle.settings()?.mode.works() {
        let (loops, host) = (upkeep.host_loops()?, upkeep.runtime.handle.clone());
        (Some(start_node(app, schedules, &tasks, &loops, &host)?), host)
    } else {
        // Without workers, the upkeep ends with the last service, while the client may stay in use.
        (None, application.clone())
    };
    health::watch(&handle, node.clone(), probe, &host);
    upkeep.start(handle.clone(), node, tasks.clone(), report)?;

    for service in services {
        let handle = handle.clone();
        tasks.spawn(&application, async move {
            if let Err(error) = service.run(handle.stop().clone()).await {
                handle.fail(Error::Service { source: error.into() });
            }
        });
    }
    Ok(Supervisor { handle, finished })
}

#[cfg(test)]
impl App {
    /// Runs the workers until they have shut down, with no thread of their own. Dropping the future
    /// kills them, though not the jobs that they have started.
    pub(crate) async fn run_on_this_thread(self) -> Result<()> {
        let (schedules, tasks) = (self.check()?, Tasks::default());
        let _kill = tasks.abandon.clone().drop_guard();
        let here = runtime::Handle::current();
        let node = start_node(self, schedules, &tasks, &here, &here)?;
        super::upkeep::keep_up(&node, &tasks).await
    }
}

/// Starts all of a node's loops but those of its upkeep.
fn start_node(
    app: App,
    schedules: Vec<Checked>,
    tasks: &Tasks,
    host: &runtime::Handle,
    watchdog: &runtime::Handle,
) -> Result<Arc<Node>> {
    let App { handle, state, middleware, limits, .. } = app;
    handle.set_state(&state);
    let (settings, (runner, mailbox)) = (handle.settings()?.clone(), RunnerHandle::new());
    let environment =
        Environment::new(handle.client(), state, handle.stop().clone(), Some(runner.holder()));
    let executor = Executor::new(environment, middleware, watchdog.clone())?;
    let declarations = schedules.iter().map(Checked::declaration).chain(limits.declarations());
    let node = Arc::new(Node::new(handle, settings, executor, runner, declarations.collect()));

    // Not tracked, or a shutdown would wait for a blocked runtime to run it.
    node.application.spawn(ShutdownOnDrop(node.handle.clone()).wait());
    tasks.spawn(host, runner::serve(Arc::clone(&node), mailbox, limits.gates));
    for schedule in schedules {
        let node = Arc::clone(&node);
        tasks.spawn(host, async move {
            node.handle.stop().run_until_cancelled(cron::run(&node, &schedule)).await;
        });
    }
    if node.settings.scheduler_enable {
        let node = Arc::clone(&node);
        tasks.spawn(host, async move {
            let scheduler = Restarter::new("scheduler").keep(|| scheduler::run(&node));
            node.handle.stop().run_until_cancelled(scheduler).await;
        });
    }
    Ok(node)
}

/// Stops the node if the application's runtime ends, since no job can run then.
struct ShutdownOnDrop(Handle);

impl ShutdownOnDrop {
    async fn wait(self) {
        self.0.stop().cancelled().await;
    }
}

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}
