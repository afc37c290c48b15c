//! Analyses a copy of the cluster, and keeps the copy together with the resulting Report.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    history::{AnalysisMemory, History},
    model::*,
    predict::{Inputs, Settings},
    report::{Report, analyze},
    source::now,
};

/// Everything that an analysis or a question needs. Later watch events do not change the copy.
#[derive(Debug)]
pub struct ClusterCopy {
    pub cluster: Cluster,
    pub history: History,
    pub settings: Arc<Settings>,
    /// When the copy was taken. It includes every change that had reached us by then.
    pub taken_at: Time,
    pub previous: Option<Arc<Report>>,
}

#[derive(Debug)]
pub struct Analysis {
    pub report: Arc<Report>,
    /// The copy that the Report was made from. Questions are answered from it, so that they agree with the Report.
    copy: ClusterCopy,
    pub(super) memory: Arc<AnalysisMemory>,
    /// When the analysis finished. This is the real time, even if the cluster comes from an old snapshot.
    pub finished_at: Time,
    pub took: Duration,
}

impl ClusterCopy {
    /// Wraps a cluster that was read once and not watched, so that its history comes from its present objects alone.
    pub fn without_history(cluster: Cluster, settings: Settings, taken_at: Time) -> ClusterCopy {
        let history = History::from_current_objects(&cluster, taken_at);
        ClusterCopy { cluster, history, settings: Arc::new(settings), taken_at, previous: None }
    }

    fn inputs(&self) -> Inputs<'_> {
        Inputs::new(&self.cluster, &self.history, &self.settings, self.taken_at)
    }

    pub fn analyze(mut self) -> Analysis {
        let began = Instant::now();
        let previous = self.previous.take();
        let (report, memory) = analyze(&self.inputs(), previous.as_deref());
        let memory = Arc::new(memory);
        self.history.remember(memory.clone());
        Analysis { report: Arc::new(report), copy: self, memory, finished_at: now(), took: began.elapsed() }
    }
}

impl Analysis {
    /// The inputs for working out details that are too large to keep in every Report. That work belongs on a Worker.
    pub fn inputs(&self, now: Time) -> Inputs<'_> {
        let ClusterCopy { cluster, history, settings, taken_at, .. } = &self.copy;
        Inputs::new(cluster, history, settings, now.max(*taken_at))
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.copy.cluster
    }
}
