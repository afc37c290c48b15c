//! A pod's effective request, by each basis that we report.

use serde::Serialize;

use crate::{model::*, predict::NextPod};

/// The five versions of a DaemonSet's request. `docs/figures.md` defines them under "Requests".
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Requests {
    pub template: Resources,
    pub admitted: Resources,
    pub observed: Option<Resources>,
    pub next: Resources,
    /// For each resource, the largest of `admitted`, `observed` and `next`. New nodes are sized by this.
    pub planning: Resources,
}

impl Requests {
    pub(super) fn new(template: &Template, next: &NextPod, observed: Option<&Resources>) -> Self {
        let (template, admitted) = (template.spec.resources.request(), next.admitted.request());
        let mut planning = next.request().clone();
        planning.merge(&admitted, i64::max);
        if let Some(observed) = observed {
            planning.merge(observed, i64::max);
        }
        // This changes no amount. It only adds the template's resource names, so that every basis lists the same ones.
        planning.merge(&template, |planning, _| planning);
        Requests {
            template: template.only(&planning),
            admitted: admitted.only(&planning),
            observed: observed.map(|observed| observed.only(&planning)),
            next: next.request().only(&planning),
            planning,
        }
    }

    pub fn by_basis(&self) -> Vec<(&'static str, &Resources)> {
        let mut all = vec![("template", &self.template), ("admitted", &self.admitted)];
        if let Some(observed) = &self.observed {
            all.push(("observed", observed));
        }
        all.extend([("next", &self.next), ("planning", &self.planning)]);
        all
    }
}
