//! What the features' tests share, and the tests that span features.

/// Makes two tests, one for each store, of every `async fn(Subject)` that it is given.
macro_rules! on_both_stores {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use crate::store::tests::support::Subject;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn in_memory() {
                super::$case(Subject::in_memory()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn on_redis() {
                super::$case(Subject::on(&exq_harness::Redis::start().into())).await;
            }
        }
    )*};
}

mod faults;
mod layout;
mod property;
pub(super) mod support;
mod waiting;
pub(super) mod worker;
