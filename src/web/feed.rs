//! How the presenters of a running exporter reach its engine.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use crate::analysis::{Survey, View};

/// Runs on the engine's thread, against the cluster as it is.
pub type Question = Box<dyn FnOnce(&Survey) + Send>;

#[derive(Clone)]
pub struct Feed {
    pub views: watch::Receiver<Arc<View>>,
    pub questions: mpsc::Sender<Question>,
}

impl Feed {
    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    /// For what is too much to keep in every Report. `None` if too many questions are waiting.
    pub async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&Survey) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        let asked = self.questions.try_send(Box::new(|survey| {
            if !reply.is_closed() {
                reply.send(question(survey)).ok();
            }
        }));
        asked.ok()?;
        answer.await.ok()
    }
}
