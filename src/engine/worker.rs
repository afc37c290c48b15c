//! Runs computations off the threads that take events and answer scrapes.

use std::sync::Arc;

use tokio::sync::Semaphore;

/// Runs one job at a time, so that it uses at most one core however much is asked of it. Each kind of work has a
/// Worker of its own, and so never queues behind another kind.
#[derive(Clone)]
pub struct Worker {
    turn: Arc<Semaphore>,
}

impl Worker {
    pub fn new() -> Worker {
        Worker { turn: Arc::new(Semaphore::new(1)) }
    }

    /// Runs `job` once the earlier jobs have finished. If the future is dropped while it waits, the job never runs.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.turn.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let _held_until_the_job_ends = turn;
            job()
        });
        done.await.expect("a job neither panics nor outlives the runtime")
    }
}
