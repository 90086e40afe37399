//! The dashboard, with a small shop's jobs to look at. It needs no Redis.
//!
//! ```text
//! cargo run --example dashboard --features web
//! ```
//!
//! It serves until SIGTERM or Ctrl-C. `LISTEN` names another address.

use std::time::Duration;

use exq::web::Dashboard;
use exq::{JobContext, JobResult, Limit, Outcome};
use tokio::time::sleep;

#[exq::job(queue = "mail", max_retries = 0)]
async fn send_receipt(order_id: u64, email: String, #[context] job: JobContext) -> JobResult {
    work(20..300).await;
    // A retry from the dashboard goes through.
    if order_id.is_multiple_of(41) && job.attempt() == 1 {
        return Err(format!("the mail server refused {email}: mailbox is full").into());
    }
    Ok(())
}

#[exq::job(queue = "payments", max_retries = 3)]
async fn charge_card(order_id: u64, cents: u64, currency: String) -> JobResult<Outcome> {
    work(100..600).await;
    match fastrand::u8(..100) {
        0..2 => Ok(Outcome::discard(format!("card declined for {cents} cents in {currency:?}"))),
        2..8 => Err(format!("the gateway timed out after 30s on order {order_id}").into()),
        _ => Ok(Outcome::Done),
    }
}

#[exq::job(queue = "webhooks", max_retries = 1, partition_by = [shop])]
async fn deliver_webhook(shop: String, event: Event, #[context] job: JobContext) -> JobResult {
    work(50..400).await;
    let status = match event.order_id % 40 {
        0..3 => "503 Service Unavailable",
        3 => "404 Not Found",
        _ => return Ok(()),
    };
    if shop != "acme" {
        job.pause_partition(Duration::from_secs(1)).await?;
    }
    Err(format!("the hook for order {} of {shop:?} answered {status}", event.order_id).into())
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Event {
    kind: String,
    order_id: u64,
}

/// It rests until someone sends it `true` or `false` from its page, or for ten minutes.
#[exq::job(queue = "payments", keep_result = "1h")]
async fn refund(order_id: u64, #[context] job: JobContext) -> JobResult<String> {
    let look_up = async {
        work(100..400).await;
        Ok(fastrand::u64(500..20_000))
    };
    let cents = job.step("look up the charge", look_up).await?;
    job.progress(1, 2);
    if job.wait_for("approval", Duration::from_mins(10)).await? != Some(true) {
        return Ok("refused".into());
    }
    job.call("tell the customer", AnnounceRefund { order_id, cents }).await?;
    Ok(format!("refunded {cents} cents"))
}

#[exq::job(queue = "mail")]
async fn announce_refund(order_id: u64, cents: u64) {
    println!("refunded {cents} cents of order {order_id}");
}

#[exq::job(queue = "reports", unique_for = "10m")]
async fn export_sales(shop_id: u64, format: String, #[context] job: JobContext) {
    tokio::select! {
        () = work(20_000..60_000) => println!("exported shop {shop_id} as {format}"),
        () = job.shutting_down() => {}
    }
}

#[exq::job(queue = "mail")]
async fn ask_for_review(order_id: u64) {
    println!("asked for a review of order {order_id}");
}

#[exq::job(queue = "mail")]
async fn announce_export(shop_id: u64) {
    println!("told shop {shop_id} that its export is ready");
}

#[exq::job(queue = "payments", cron = "* * * * *", timezone = "Europe/Paris")]
async fn reconcile() {
    work(500..2000).await;
}

async fn work(milliseconds: std::ops::Range<u64>) {
    sleep(Duration::from_millis(fastrand::u64(milliseconds))).await;
}

/// Takes orders in waves, for ever.
async fn take_orders() -> JobResult {
    for order_id in 48_000_u64.. {
        let shop = ["acme", "acme", "acme", "globex", "initech", "umbrella"][fastrand::usize(..6)];
        exq::enqueue_all([
            ChargeCard::enqueue(order_id, fastrand::u64(500..20_000), "EUR".into()),
            SendReceipt::enqueue(order_id, format!("customer{order_id}@example.com")),
            DeliverWebhook::enqueue(shop.into(), Event { kind: "order.paid".into(), order_id }),
        ])
        .await?;
        if order_id.is_multiple_of(20) {
            let later = Duration::from_secs(fastrand::u64(600..7200));
            AskForReview::enqueue_in(later, order_id).await?;
        }
        if order_id.is_multiple_of(400) {
            Refund::enqueue(order_id).await?;
        }
        if order_id.is_multiple_of(150) {
            let shop_id = fastrand::u64(1..90);
            exq::batch(["csv", "pdf"].map(|format| ExportSales::enqueue(shop_id, format.into())))
                .name(format!("Sales of shop {shop_id}"))
                .on_success(AnnounceExport::enqueue(shop_id))
                .await?;
        }
        let pause = 0.07 + 0.03 * (order_id as f64 / 70.0).sin();
        sleep(Duration::from_secs_f64(pause)).await;
    }
    Ok(())
}

#[exq::main(
    url = "memory://",
    namespace = "shop",
    node_id = "demo",
    queues(mail = 10, payments = 10, webhooks = 5, reports = 8),
    log = false // the jobs fail on purpose, and their logs would bury the address
)]
async fn main(app: &mut exq::App) -> JobResult {
    let address = std::env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:4040".into());
    let server = Dashboard::new(app.handle().api()).listen(address).await?;
    println!("the dashboard is at http://{}/", server.local_addr());

    app.limit("payments", Limit::rate(50, Duration::from_secs(1)));
    app.limit("webhooks", Limit::concurrency(2).per_partition());
    app.service(|stop| server.serve(stop));
    app.service(|stop| async {
        tokio::select! {
            result = take_orders() => result,
            () = stop => Ok(()),
        }
    });
    Ok(())
}
