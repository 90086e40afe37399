#![allow(unused_variables)]

#[exq::job(priority = "urgent")]
async fn send_mail(user_id: u64) {}

fn main() {
    let _ = SendMail::enqueue(1);
}
