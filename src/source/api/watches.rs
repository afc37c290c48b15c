//! Starts the probe, and a watcher for every kind.

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::{client::Api, probe::probe, watcher::Watcher};
use crate::model::{Event, Kind};

pub struct Watches {
    pub events: mpsc::Receiver<Event>,
    reconnect: watch::Sender<()>,
}

impl Watches {
    /// With no watch behind them.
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

/// Starts the tasks, none of which ever ends.
pub fn spawn_watches(api: &Api, tasks: &mut JoinSet<()>) -> Watches {
    spawn(api, false, tasks)
}

/// For a command that writes, which must not start from pods that are long gone.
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
