//! How long to wait before trying again.

use std::time::Duration;

use super::error::ApiError;

/// In a row, for one request.
const MOST_RETRIES: u32 = 5;

/// Doubles from a sixtieth of the cap. The jitter keeps replicas and kinds from returning all at once.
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
        self.next(error.retry_after().map(|asked| asked.min(self.cap)))
    }

    /// `asked` is the server's `Retry-After`.
    pub fn next(&mut self, asked: Option<Duration>) -> Duration {
        self.failures = (self.failures + 1).min(7);
        let own = (self.cap / 60 * (1 << (self.failures - 1))).min(self.cap).mul_f64(0.6 + 0.4 * fastrand::f64());
        own + asked.unwrap_or_default()
    }
}

/// Repeats a request a few times, as long as it fails in a way that `passes`.
pub async fn retry<T, F: Future<Output = Result<T, ApiError>>>(
    cap: Duration,
    passes: fn(&ApiError) -> bool,
    request: impl Fn() -> F,
) -> Result<T, ApiError> {
    let mut backoff = Backoff::new(cap);
    loop {
        match request().await {
            Err(error) if passes(&error) && backoff.failures < MOST_RETRIES => {
                tokio::time::sleep(backoff.after(&error)).await;
            }
            outcome => return outcome,
        }
    }
}
