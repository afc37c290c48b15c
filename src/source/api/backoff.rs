//! Exponential backoff, and retries of a single request.

use std::time::Duration;

use super::error::ApiError;

/// The most times that [`retry`] repeats one request.
const MAX_RETRIES: u32 = 5;

/// A pause that starts at a sixtieth of the cap and doubles with each failure: 0.5 s, 1 s, 2 s and so on, for a cap of
/// 30 s. Each pause is cut at random to between 60% and 100%, so that replicas and kinds do not all retry at once.
pub struct Backoff {
    cap: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(cap: Duration) -> Backoff {
        Backoff { cap, failures: 0 }
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub fn after(&mut self, error: &ApiError) -> Duration {
        self.next(error.retry_after().map(|retry_after| retry_after.min(self.cap)))
    }

    /// Counts a failure and returns the pause. `retry_after` is the server's `Retry-After`, which is added to our own
    /// pause.
    pub fn next(&mut self, retry_after: Option<Duration>) -> Duration {
        self.failures = (self.failures + 1).min(7);
        let own = (self.cap / 60 * (1 << (self.failures - 1))).min(self.cap).mul_f64(0.6 + 0.4 * fastrand::f64());
        own + retry_after.unwrap_or_default()
    }
}

/// Sends a request, and repeats it up to [`MAX_RETRIES`] times while it fails with an error that `is_retryable`.
pub async fn retry<T, F: Future<Output = Result<T, ApiError>>>(
    cap: Duration,
    is_retryable: fn(&ApiError) -> bool,
    request: impl Fn() -> F,
) -> Result<T, ApiError> {
    let mut backoff = Backoff::new(cap);
    loop {
        match request().await {
            Err(error) if is_retryable(&error) && backoff.failures < MAX_RETRIES => {
                tokio::time::sleep(backoff.after(&error)).await;
            }
            outcome => return outcome,
        }
    }
}
