//! Asks whether the API server is there. A watch that has gone silent looks like a quiet cluster.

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
        let finding = match answer {
            Ok(current) => {
                minor = current;
                Ok(minor)
            }
            // Whoever throttles us is alive. If the watches suffer too, they say so themselves.
            Err(error) if error.is_throttling() => Ok(minor),
            Err(error) => Err(error),
        };
        let is_news = last.as_ref() != Some(&finding);
        match &finding {
            Ok(minor) if is_news => {
                tracing::info!("connected to {}", api.server);
                events.send(Event::Reachable(*minor)).await.ok();
                reachable.send_replace(true);
            }
            Ok(_) => {}
            Err(error) => {
                if is_news {
                    tracing::error!("{error}. Retrying");
                }
                events.send(Event::Unreachable(error.to_string())).await.ok();
                reachable.send_replace(false);
            }
        }
        last = Some(finding);
        sleep(pause).await;
    }
}
