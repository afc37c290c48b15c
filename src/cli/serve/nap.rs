//! Takes watch events in batches. Waking a thread for each one costs several times more than decoding it.

use std::{cell::Cell, time::Duration};

const NAP: Duration = Duration::from_millis(25);

thread_local!(static WANTED: Cell<bool> = const { Cell::new(false) });

/// Asks this thread to let events gather, once it has nothing more to do.
pub fn when_idle() {
    WANTED.set(true);
}

/// For the runtime to call before it waits for its sockets. A timer would not do, since each event would still wake it.
pub fn if_wanted() {
    if WANTED.take() {
        std::thread::sleep(NAP);
    }
}
