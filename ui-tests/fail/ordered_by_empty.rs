#![allow(unused_variables)]

#[exq::job(ordered_by = [])]
async fn send_mail(user_id: u64) {}

fn main() {
    let _ = SendMail::enqueue(1);
}
