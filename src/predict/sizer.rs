//! The tools that set the requests of a DaemonSet's pods, overriding its template.

use std::{fmt, sync::Arc};

use super::{DaemonSetInfo, cast_ai, observed_sizes::ObservedSizes, vpa};
use crate::{history::History, model::*};

/// An autoscaler or webhook that sets a new pod's requests.
#[derive(Clone)]
pub enum Sizer {
    Vpa(Arc<Vpa>),
    CastAi(Arc<CastRecommendation>),
    /// A webhook that sizes pods by their node, and that we infer from the pods alone.
    Observed(Arc<ObservedSizes>),
}

impl Sizer {
    pub(super) fn in_force(cluster: &Cluster, history: &History, daemonset: &DaemonSetInfo) -> Option<Sizer> {
        if let Some((recommendation, true)) = cast_ai::recommendation(cluster, daemonset) {
            Some(Sizer::CastAi(Arc::new(recommendation.clone())))
        } else if let Some(vpa) = vpa::controlling(&cluster.vpas, daemonset) {
            Some(Sizer::Vpa(Arc::new(vpa.clone())))
        } else {
            ObservedSizes::of(history, daemonset).map(|sizes| Sizer::Observed(Arc::new(sizes)))
        }
    }

    /// Returns the DaemonSet's recommendations that are not applied, such as a VPA in mode `Off`, as if they were.
    pub fn not_applied(cluster: &Cluster, daemonset: &DaemonSetInfo) -> Vec<Sizer> {
        let own = vpa::of_daemonset(&cluster.vpas, daemonset);
        let advising = own.filter(|vpa| vpa.is_off && !vpa.targets.is_empty());
        let mut all: Vec<_> = advising.map(|vpa| Sizer::Vpa(Arc::new(Vpa { is_off: false, ..vpa.clone() }))).collect();
        if let Some((recommendation, false)) = cast_ai::recommendation(cluster, daemonset) {
            all.push(Sizer::CastAi(Arc::new(recommendation.clone())));
        }
        all
    }

    /// Applies the part of the sizing that is the same on every node. `admitted` is the pod after built-in admission
    /// alone.
    pub(super) fn apply(&self, ranges: &Table<LimitRange>, admitted: &PodResources, pod: &mut PodResources) {
        match self {
            Sizer::Vpa(vpa) => vpa::apply(vpa, ranges, admitted, pod),
            Sizer::CastAi(recommendation) => cast_ai::apply(recommendation, None, pod),
            Sizer::Observed(_) => {}
        }
    }

    /// Applies the part of the sizing that depends on the node.
    pub(super) fn apply_on(&self, node: &Node, pod: &mut PodResources) {
        match self {
            Sizer::Vpa(_) => {}
            Sizer::CastAi(recommendation) => cast_ai::apply(recommendation, Some(node), pod),
            Sizer::Observed(sizes) => sizes.apply(node, pod),
        }
    }

    pub fn depends_on_node(&self) -> bool {
        match self {
            Sizer::Vpa(_) => false,
            Sizer::CastAi(recommendation) => recommendation.depends_on_node(),
            Sizer::Observed(_) => true,
        }
    }

    /// Nodes that agree in this label, their instance type and their size get the same pod.
    pub(super) fn node_label(&self) -> &str {
        match self {
            Sizer::CastAi(recommendation) => &recommendation.scope_label,
            Sizer::Vpa(_) | Sizer::Observed(_) => INSTANCE_TYPE,
        }
    }
}

impl fmt::Display for Sizer {
    /// Names the sizer so that it can begin a sentence.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Sizer::Vpa(vpa) => write!(f, "VerticalPodAutoscaler {}", vpa.key),
            Sizer::CastAi(recommendation) => write!(f, "CAST AI's Recommendation {}", recommendation.key),
            Sizer::Observed(_) => f.write_str("A webhook that goes by the node's size"),
        }
    }
}
