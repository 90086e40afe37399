#![allow(unused_variables)]

#[exq::job(hold_when_dead = true)]
async fn send_mail(user_id: u64) {}

fn main() {
    let _ = SendMail::enqueue(1);
}
