//! The first job that needs format 2.

use exq::{Client, Error};
use exq_harness::Redis;
use exq_tests::script::CLASS;
use exq_tests::workers::{Event, Fleet, Step};

use crate::Version::{Released, Today};

#[tokio::test(flavor = "multi_thread")]
async fn a_routed_job_waits_for_the_last_released_worker_to_go_and_then_keeps_it_out() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let released = fleet.enlist(Released.worker()).set("node_id", "old").spawn();
    fleet.wait_for(Event::Finished, &fleet.enqueue([]));
    let _today = fleet.enlist(Today.worker()).start();

    let client = Client::connect(fleet.config()).await.unwrap();
    let job = || client.enqueue_raw(CLASS, ([] as [Step; 0],)).partition("acme");
    assert!(matches!(job().await, Err(Error::UpgradeUnfinished { .. })));
    released.terminate();
    assert!(released.wait().success());

    fleet.wait_for(Event::Finished, job().await.unwrap().jid());
    assert_eq!(fleet.entries(Event::Started).len(), 2);
    assert!(fleet.enlist(Released.worker()).fails().stderr().contains("upgrade exq"));
}
