//! Starts the probe, and a watcher for every kind.

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{client::Api, probe::probe, watcher::Watcher};
use crate::model::{Event, Kind};

/// The receiving end of the probe and of all the watchers.
pub struct Watches {
    pub events: mpsc::Receiver<Event>,
    reconnect: watch::Sender<()>,
}

impl Watches {
    /// Wraps a channel that a test fills, without starting any watch.
    #[cfg(test)]
    pub fn of(events: mpsc::Receiver<Event>) -> Watches {
        Watches { events, reconnect: watch::Sender::new(()) }
    }

    /// Makes every open watch drop its connection and resume where it was. Each kind that is served then sends
    /// [`Event::Synced`] again, as after an outage.
    pub fn reconnect(&self) {
        self.reconnect.send_replace(());
    }
}

/// Starts the probe and the watchers as tasks that never end. The first lists may come from a watch cache that lags.
pub fn spawn_watches(api: &Api, tasks: &mut JoinSet<()>) -> Watches {
    spawn(api, false, tasks)
}

/// Like [`spawn_watches`], but the first lists reflect every write made before they began. A command that writes needs
/// this, since it must not act on pods that were deleted long ago.
pub fn spawn_consistent_watches(api: &Api, tasks: &mut JoinSet<()>) -> Watches {
    spawn(api, true, tasks)
}

fn spawn(api: &Api, starts_consistent: bool, tasks: &mut JoinSet<()>) -> Watches {
    let (sender, events) = mpsc::channel(16);
    let (reachable, reconnect) = (watch::Sender::new(false), watch::Sender::new(()));
    for &kind in Kind::ALL {
        let mut watcher = Watcher::new(api.clone(), kind, sender.clone(), reachable.subscribe(), reconnect.subscribe());
        watcher.starts_consistent = starts_consistent;
        tasks.spawn(watcher.run());
    }
    tasks.spawn(probe(api.clone(), sender, reachable));
    Watches { events, reconnect }
}
