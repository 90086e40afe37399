//! Batches: their callbacks and counts, on both stores, in the test kit and through faults.

/// Makes two tests, one for each store, of every `async fn(Config)` that it is given.
macro_rules! on_both_stores {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn in_memory() {
                super::$case(exq_tests::config("memory://")).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn on_redis() {
                let redis = exq_harness::Redis::start();
                super::$case(exq_tests::config(redis.url())).await;
            }
        }
    )*};
}

mod bad_input;
mod callbacks;
mod cli;
mod faults;
mod ids;
mod kit;
mod storage;
mod support;
