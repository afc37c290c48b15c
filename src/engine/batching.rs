//! Lets watch events gather into batches, since waking the thread for each event costs several times more than decoding
//! it.

use std::{cell::Cell, time::Duration};

const BATCH_INTERVAL: Duration = Duration::from_millis(25);

thread_local!(static EVENTS_ARE_FLOWING: Cell<bool> = const { Cell::new(false) });

pub fn note_event() {
    EVENTS_ARE_FLOWING.set(true);
}

/// Sleeps briefly if an event has arrived since the last call. The runtime calls this just before it parks its thread.
/// An async timer would not do, since each event would still wake the thread.
pub fn let_events_gather() {
    if EVENTS_ARE_FLOWING.take() {
        std::thread::sleep(BATCH_INTERVAL);
    }
}
