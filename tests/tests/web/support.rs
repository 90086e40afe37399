//! A dashboard on a Redis of its own, and a client that sends exactly the headers it is given.

use std::future::pending;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::Router;
use exq::web::Dashboard;
use exq::{Api, App, Client, Supervisor};
use exq_harness::{DEADLINE, Redis, eventually};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

/// Gains a permit for each run.
pub type Runs = Arc<Semaphore>;

#[exq::job]
pub async fn charge(order_id: u64, #[state] runs: Runs) {
    assert_ne!(order_id, 0);
    runs.add_permits(1);
}

#[exq::job]
pub async fn hang() {
    pending::<()>().await;
}

pub struct Site {
    pub runtime: Runtime,
    pub redis: Redis,
    pub client: Client,
    pub api: Api,
    pub address: SocketAddr,
}

impl Site {
    pub fn start() -> Self {
        Self::with(|dashboard| dashboard)
    }

    pub fn with(configure: impl FnOnce(Dashboard) -> Dashboard) -> Self {
        Self::serving(async |dashboard| {
            let server = configure(dashboard).listen("127.0.0.1:0").await.unwrap();
            let address = server.local_addr();
            tokio::spawn(server.serve(pending()));
            address
        })
    }

    pub fn mounted(mount: impl FnOnce(Dashboard) -> Router) -> Self {
        Self::serving(async |dashboard| {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(axum::serve(listener, mount(dashboard)).into_future());
            address
        })
    }

    fn serving(serve: impl AsyncFnOnce(Dashboard) -> SocketAddr) -> Self {
        let (runtime, redis) = (Runtime::new().unwrap(), Redis::start());
        let config = exq_tests::config(redis.url()).redis_timeout(DEADLINE);
        let client = runtime.block_on(Client::connect(config)).unwrap();
        let address = runtime.block_on(serve(Dashboard::new(client.api())));
        Self { runtime, redis, api: client.api(), client, address }
    }

    /// Starts a worker that beats often, and is never taken for dead.
    pub fn work(&self, queues: &[&str]) -> (Supervisor, Runs) {
        let config =
            exq_tests::config(self.redis.url()).heartbeat_interval(Duration::from_millis(200));
        let config = config.missed_heartbeats_allowed(500).queues(queues.iter().copied());
        let (mut app, runs) =
            (App::new(config.shutdown_timeout(Duration::ZERO)), Runs::new(Semaphore::new(0)));
        app.state(runs.clone());
        (self.runtime.block_on(app.start()).unwrap(), runs)
    }

    /// Stands for a process of Sidekiq's that serves a queue and runs one job.
    pub fn add_sidekiq(&self, queue: &str, jid: &str) {
        let info = json!({"hostname": "ruby-1", "pid": 7, "queues": [queue], "concurrency": 5});
        let payload = json!({"class": "RubyJob", "args": [], "jid": jid}).to_string();
        let run = json!({"queue": queue, "payload": payload, "run_at": now()});
        self.redis.run(&["SADD", "exq:processes", "ruby"]);
        self.redis.run(&[
            "HSET",
            "exq:ruby",
            "info",
            &info.to_string(),
            "beat",
            &(now() + 3600).to_string(),
        ]);
        self.redis.run(&["HSET", "exq:ruby:work", "1", &run.to_string()]);
    }

    pub fn wait<T>(&self, call: impl IntoFuture<Output = exq::Result<T>>) -> T {
        self.runtime.block_on(call.into_future()).unwrap()
    }

    pub fn url(&self, link: &str) -> String {
        format!("http://{}/{link}", self.address)
    }

    pub fn add_to(&self, set: &str, score: u64, job: &Value) {
        self.redis.run(&["ZADD", &format!("exq:{set}"), &score.to_string(), &job.to_string()]);
    }

    /// Adds dead jobs whose jid is `j` and their order's id. `#` in the error stands for that id.
    pub fn bury(&self, orders: impl IntoIterator<Item = u64>, error: &str) {
        let mut command = redis::cmd("ZADD");
        command.arg("exq:dead");
        for order in orders {
            let job = json!({
                "class": "Charge", "args": [order], "queue": "default", "jid": format!("j{order}"),
                "retry_count": 0, "error_message": error.replace('#', &order.to_string()),
            });
            command.arg(4_000_000_000 + order).arg(job.to_string());
        }
        command.exec(&mut self.redis.connection()).unwrap();
    }

    pub fn push(&self, queue: &str, entries: impl redis::ToRedisArgs) {
        let mut pipe = redis::pipe();
        pipe.cmd("SADD").arg("exq:queues").arg(queue);
        pipe.cmd("LPUSH").arg(format!("exq:queue:{queue}")).arg(entries);
        pipe.exec(&mut self.redis.connection()).unwrap();
    }

    pub fn dead(&self) -> u64 {
        self.redis.query(&["ZCARD", "exq:dead"])
    }

    pub fn waiting(&self, queue: &str) -> u64 {
        self.redis.query(&["LLEN", &format!("exq:queue:{queue}")])
    }

    /// The body of a page that must work.
    #[track_caller]
    pub fn page(&self, link: &str) -> Reply {
        let reply = self.send("GET", link, &[], "");
        assert_eq!(reply.status, 200, "{link}: {}", reply.body);
        reply
    }

    /// Posts a form that must work, and gives the page that follows.
    #[track_caller]
    pub fn submit(&self, link: &str, form: &str) -> Reply {
        let reply = self.send("POST", link, &[], form);
        assert_eq!(reply.status, 303, "{link}: {}", reply.body);
        self.follow(&reply)
    }

    /// The page that a form's reply leads to. A slow change leads there through one that waits.
    #[track_caller]
    pub fn follow(&self, reply: &Reply) -> Reply {
        let link = reply.header("location").unwrap();
        if !link.starts_with("outcome?") {
            return self.page(link);
        }
        self.follow(&eventually("the change to end", || {
            Some(self.send("GET", link, &[], "")).filter(|reply| reply.status == 303)
        }))
    }

    pub fn send(&self, method: &str, link: &str, headers: &[&str], body: &str) -> Reply {
        send(self.address, method, link, headers, body)
    }
}

/// Seconds since 1970.
pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn send(to: SocketAddr, method: &str, link: &str, headers: &[&str], body: &str) -> Reply {
    let mut head = format!("{method} /{link} HTTP/1.0\r\nContent-Length: {}\r\n", body.len());
    if !headers.iter().any(|header| header.starts_with("Host:")) {
        head += &format!("Host: {to}\r\n");
    }
    head.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
    let (mut stream, mut response) = (TcpStream::connect(to).unwrap(), Vec::new());
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
    stream.read_to_end(&mut response).unwrap();
    let response = String::from_utf8_lossy(&response);
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The links that begin with `start`.
    pub fn links(&self, start: &str) -> Vec<String> {
        let mut links = self.values("href=\"");
        links.retain(|link| link.starts_with(start));
        links
    }

    pub fn bookmarks(&self) -> Vec<String> {
        self.values("name=\"job\" value=\"")
    }

    pub fn values(&self, opening: &str) -> Vec<String> {
        let values = self.body.split(opening).skip(1).filter_map(|rest| rest.split('"').next());
        values.map(|value| value.replace("&#38;", "&").replace("&amp;", "&")).collect()
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.body.contains(text), "{text:?} is not in: {:.20000}", self.body);
        self
    }

    #[track_caller]
    pub fn is(&self, status: u16) -> &Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }
}
