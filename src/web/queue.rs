//! Pages and the JSON report are made afresh for each request, so they queue. Scrapes and probes never do.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// The most memory that answers may hold while their clients have yet to read them.
const UNSENT_BYTES: usize = 32 << 20;

pub struct Queue {
    turn: Mutex<()>,
    room: Arc<Semaphore>,
}

struct Unsent {
    text: String,
    _room: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Queue {
    pub fn new() -> Queue {
        Queue { turn: Mutex::default(), room: Semaphore::new(UNSENT_BYTES).into() }
    }

    pub async fn run<T>(&self, answer: impl Future<Output = (T, String)>) -> (T, Bytes) {
        let _turn = self.turn.lock().await;
        // Yielding lets a scrape or a probe that has arrived meanwhile go first.
        tokio::task::yield_now().await;
        let (head, mut text) = answer.await;
        text.shrink_to_fit();
        let room = self.room.clone().acquire_many_owned(text.len().min(UNSENT_BYTES) as u32).await;
        (head, Bytes::from_owner(Unsent { text, _room: room.ok() }))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_answer_waits_until_unsent_ones_make_room() {
        let queue = Queue::new();
        let large = || queue.run(async { ((), "a".repeat(UNSENT_BYTES + 1)) });
        let unsent = large().await;
        let mut next = Box::pin(large());
        assert!((0..3).all(|_| next.as_mut().now_or_never().is_none()));
        drop(unsent);
        assert!(next.now_or_never().is_some());
    }
}
