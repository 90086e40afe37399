//! A media pipeline in durable steps, with handlers that show its progress and await its result.
//!
//! ```text
//! cargo run --example pipeline --features axum
//! jid=$(curl -X POST 127.0.0.1:3000/videos/7)
//! curl 127.0.0.1:3000/runs/$jid
//! curl -X POST 127.0.0.1:3000/runs/$jid/approve
//! curl 127.0.0.1:3000/runs/$jid/result
//! ```
//!
//! With a `REDIS_URL`, the process can be killed at any point, and the next one goes on from there.

use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use exq::{Error, JobContext, JobError, JobResult, Progress};
use tokio::net::TcpListener;

#[exq::job(keep_result = "1d")]
async fn publish(video: u64, #[context] job: JobContext) -> JobResult<Vec<String>> {
    let heights = job.step("probe", probe(video)).await?;
    job.progress(1, 3);

    let children = heights.into_iter().map(|height| Transcode { video, height });
    let files = job.call_all("transcode", children).await?;
    job.progress(2, 3);

    if job.wait_for("approval", Duration::from_hours(7 * 24)).await? != Some(true) {
        return Err(JobError::discard("nobody approved the video").into());
    }
    job.step("notify", notify(video)).await?;
    Ok(files)
}

#[exq::job(queue = "encoding", keep_result = "1h")]
async fn transcode(video: u64, height: u32) -> String {
    format!("{video}-{height}p.mp4")
}

async fn probe(video: u64) -> JobResult<Vec<u32>> {
    println!("probed video {video}");
    Ok(vec![480, 720, 1080])
}

async fn notify(video: u64) -> JobResult {
    println!("told the customer about video {video}");
    Ok(())
}

type Answer = Result<String, (StatusCode, String)>;

async fn upload(Path(video): Path<u64>) -> Answer {
    Ok(Publish::enqueue(video).await.map_err(refuse)?.jid().to_owned())
}

async fn status(Path(jid): Path<String>) -> Answer {
    let status = exq::track::<Publish>(jid).status().await.map_err(refuse)?;
    Ok(match status.progress {
        Some(Progress { done, total, .. }) => format!("{}, {done} of {total}\n", status.state),
        None => format!("{}\n", status.state),
    })
}

async fn approve(Path(jid): Path<String>) -> Answer {
    exq::track::<Publish>(jid).send("approval", true).await.map_err(refuse)?;
    Ok("approved\n".into())
}

async fn result(Path(jid): Path<String>) -> Answer {
    let run = exq::track::<Publish>(jid);
    match tokio::time::timeout(Duration::from_secs(25), run.result()).await {
        Ok(files) => Ok(files.map_err(refuse)?.join("\n") + "\n"),
        Err(_) => Err((StatusCode::ACCEPTED, "not yet; ask again\n".into())),
    }
}

fn refuse(error: Error) -> (StatusCode, String) {
    let status = match error {
        Error::UnknownJob { .. } => StatusCode::NOT_FOUND,
        Error::NoResult { .. } | Error::EventRefused { .. } => StatusCode::CONFLICT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, format!("{error}\n"))
}

#[exq::main(url = "memory://", namespace = "pipeline")]
async fn main(app: &mut exq::App) -> JobResult {
    let address = std::env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:3000".into());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);

    let routes = Router::new()
        .route("/videos/{video}", post(upload))
        .route("/runs/{jid}", get(status))
        .route("/runs/{jid}/approve", post(approve))
        .route("/runs/{jid}/result", get(result));
    app.service(|stop| axum::serve(listener, routes).with_graceful_shutdown(stop).into_future());
    Ok(())
}
