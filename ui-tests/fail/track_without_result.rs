#[exq::job]
async fn charge() {}

fn main() {
    let _ = exq::track::<Charge>("a jid");
}
