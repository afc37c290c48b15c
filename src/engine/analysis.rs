//! One analysis, of a copy of the cluster.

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

/// All that an analysis or a question needs. Nothing else writes to it.
#[derive(Debug)]
pub struct ClusterCopy {
    pub cluster: Cluster,
    pub history: History,
    pub settings: Arc<Settings>,
    /// It holds every change that had reached us by then.
    pub taken_at: Time,
    pub previous: Option<Arc<Report>>,
}

#[derive(Debug)]
pub struct Analysis {
    pub report: Arc<Report>,
    /// What the Report was made from. Questions are put to this, so that their answers agree with it.
    copy: ClusterCopy,
    pub(super) memory: Arc<AnalysisMemory>,
    /// By the wall clock, also for a snapshot.
    pub finished_at: Time,
    pub took: Duration,
}

impl ClusterCopy {
    /// For a cluster that has not been watched.
    pub fn without_history(cluster: Cluster, settings: Settings, taken_at: Time) -> ClusterCopy {
        let history = History::of_present(&cluster, taken_at);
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
    /// For a question about what is too much to keep in every Report. Run it on a Worker.
    pub fn inputs(&self, now: Time) -> Inputs<'_> {
        let ClusterCopy { cluster, history, settings, taken_at, .. } = &self.copy;
        Inputs::new(cluster, history, settings, now.max(*taken_at))
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.copy.cluster
    }
}
