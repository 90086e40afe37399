//! The dashboard. Start at [`Dashboard`].

mod assets;
mod bookmark;
mod chart;
mod error_page;
mod failures;
mod frame;
mod guard;
mod once;
mod pages;
mod params;
mod pattern;
mod scope;
mod search;
mod server;
mod text;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
pub use server::Server;

use crate::Api;

/// Web pages to inspect and manage jobs.
///
/// Serve them on their own with [`listen`](Self::listen), or mount the [`router`](Self::router).
///
/// ```
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # let client = exq::Client::connect(exq::Config::default().url("memory://")).await?;
/// let dashboard = exq::web::Dashboard::new(client.api()).credentials("ops", "a long secret");
/// let routes: axum::Router = axum::Router::new().nest_service("/jobs", dashboard.router());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dashboard {
    api: Api,
    read_only: bool,
    access: guard::Access,
}

impl Dashboard {
    /// A dashboard that can change jobs, asks for no password, and answers only to `localhost` and
    /// loopback addresses.
    pub fn new(api: Api) -> Self {
        Self { api, read_only: false, access: guard::Access::default() }
    }

    /// Hides every button that changes something, and refuses every change.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Asks for this user and password, by HTTP Basic authentication, which needs TLS to be secret.
    /// An empty password lets nobody in.
    ///
    /// The dashboard then answers to any host name, unless some are [listed](Self::allow_host).
    pub fn credentials(mut self, user: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.access.credentials = Some(guard::Credentials::new(user.as_ref(), password.as_ref()));
        self
    }

    /// Also answers to this host name, such as `admin.example.com`, on any port.
    ///
    /// Other names are refused because any web page can point its own name at a private address,
    /// and so reach a dashboard that has no password.
    pub fn allow_host(mut self, host: impl AsRef<str>) -> Self {
        self.access.hosts.push(guard::host_name(host.as_ref()));
        self
    }

    /// Answers to every host name. Use it only behind authentication of your own.
    pub fn allow_any_host(mut self) -> Self {
        self.access.any_host = true;
        self
    }

    /// The pages, as an axum 0.8 router. All links are relative, so any prefix works.
    ///
    /// With `nest_service`, the first page answers both with and without a trailing slash. With
    /// `nest`, axum gives it only the prefix as it was spelled.
    pub fn router(self) -> Router {
        self.guarded(Router::new())
    }

    fn guarded(self, others: Router<Arc<Self>>) -> Router {
        let dashboard = Arc::new(self);
        others
            .merge(pages::routes())
            .merge(assets::routes())
            .layer(from_fn_with_state(dashboard.clone(), error_page::explain))
            .layer(from_fn_with_state(dashboard.clone(), guard::guard))
            .with_state(dashboard)
    }
}
