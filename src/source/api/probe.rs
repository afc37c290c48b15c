//! Checks regularly that the API server is reachable, since a dead watch looks the same as a quiet cluster.

use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};

use super::{backoff::Backoff, client::Api};
use crate::model::Event;

pub async fn probe(api: Api, events: mpsc::Sender<Event>, reachable: watch::Sender<bool>) {
    let mut backoff = Backoff::new(api.timeout);
    let mut minor = None;
    let mut last = None;
    loop {
        let answer = api.minor().await;
        let pause = match &answer {
            Ok(_) => {
                backoff.reset();
                api.timeout
            }
            Err(error) => backoff.after(error),
        };
        let outcome = match answer {
            Ok(current) => {
                minor = current;
                Ok(minor)
            }
            // A server that throttles us is reachable. If it throttles the watches too, they report that themselves.
            Err(error) if error.is_throttling() => Ok(minor),
            Err(error) => Err(error),
        };
        let has_changed = last.as_ref() != Some(&outcome);
        match &outcome {
            Ok(minor) if has_changed => {
                tracing::info!("connected to {}", api.server);
                events.send(Event::Reachable(*minor)).await.ok();
                reachable.send_replace(true);
            }
            Ok(_) => {}
            Err(error) => {
                if has_changed {
                    tracing::error!("{error}. Retrying");
                }
                events.send(Event::Unreachable(error.to_string())).await.ok();
                reachable.send_replace(false);
            }
        }
        last = Some(outcome);
        sleep(pause).await;
    }
}
