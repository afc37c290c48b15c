//! Answers the questions of `--exporter` from the latest analysis. Nothing of a question is kept or logged.

use http::StatusCode;

use crate::{
    cli::{
        answer::{Asking, Reply},
        questions::{Question, Request},
        settings::GivenFlags,
    },
    engine::View,
    history::History,
    model::*,
    predict::Inputs,
    source::api::forbidden_kind_note,
    web::answerer::{Answerer, LARGEST_QUESTION},
};

pub struct ExporterAnswerer {
    /// The flags that the exporter was started with. A question's flags override them.
    pub flags: GivenFlags,
    /// The name that printed commands give as their context.
    pub cluster: Option<String>,
    /// The notes that arose from loading a snapshot, which every answer repeats.
    pub notes: Vec<String>,
}

impl Answerer for ExporterAnswerer {
    fn answer(&self, view: &View, is_plan: bool, question: &[u8]) -> (StatusCode, String) {
        let request = serde_json::from_slice(question).map_err(|error| not_understood(&error.to_string()));
        let reply = request.and_then(|request| self.reply(view, is_plan, request));
        match reply.and_then(|reply| serde_json::to_string(&reply).map_err(|error| error.to_string())) {
            Ok(json) => (StatusCode::OK, json),
            Err(why) => (StatusCode::BAD_REQUEST, why + "\n"),
        }
    }
}

fn not_understood(error: &str) -> String {
    let (version, cause) = (env!("CARGO_PKG_VERSION"), error.lines().next().unwrap_or_default());
    if cause.contains("unknown ") || cause.contains("unexpected argument") {
        format!("It has version {version}, and is probably too old for this question, so upgrade it: {cause}")
    } else {
        format!("It cannot take this question: {cause}")
    }
}

impl ExporterAnswerer {
    fn reply(&self, view: &View, is_plan: bool, request: Request) -> Result<Reply, String> {
        let Request { question, output, flags, mut target } = request;
        if matches!(question, Question::Plan(_)) != is_plan {
            return Err("This path does not take that question.".into());
        }
        if serde_json::to_vec(&(&flags, &target)).is_ok_and(|json| json.len() > LARGEST_QUESTION) {
            return Err("The flags are too long.".into());
        }
        let flags = self.flags.overridden_by(&flags).map_err(|error| not_understood(&error.to_string()))?;
        if let Question::Plan(plan) = &question {
            plan.ensure_affordable().and_then(|()| plan.check()).map_err(|error| error.to_string())?;
        }
        let own = view.inputs().ok_or("It is not ready.")?;
        let (cluster, settings, now) = (own.cluster, flags.settings(None), own.clock.now);

        // The exporter keeps no timers for a DaemonSet that it does not report on. If the question covers one, the
        // history is rebuilt from the objects' timestamps.
        let is_wider = cluster.daemonsets.values().any(|ds| settings.reports(ds) && !own.settings.reports(ds));
        let rebuilt = (is_wider || view.frozen).then(|| History::from_current_objects(cluster, now));
        let previous = view.report().filter(|_| rebuilt.is_none());
        let inputs = Inputs::new(cluster, rebuilt.as_ref().unwrap_or(own.history), &settings, now);

        let other_context = target.context.clone().zip(self.cluster.clone()).filter(|(given, own)| given != own);
        target.context = target.context.or(self.cluster.clone());
        target.may_lead_elsewhere = target.context.is_none();
        let scope = flags.scope();
        let mut asking =
            Asking { inputs: &inputs, scope, target, output, demo: view.demo, notes: vec![], stderr: vec![] };
        if let Some((given, own)) = other_context {
            asking.warn(format!(
                "this answer is about the cluster {own}, but the suggested commands say --context {given}"
            ));
        }
        self.say_what_is_missing(view, &question, &mut asking);
        let answer = question.answer(&mut asking, previous.map(|report| &**report));
        Ok(asking.reply(answer))
    }

    fn say_what_is_missing(&self, view: &View, question: &Question, asking: &mut Asking) {
        let cluster = asking.inputs.cluster;
        if view.frozen {
            if !view.demo {
                let time = asking.inputs.clock.now;
                asking.stderr.push(format!("note: the exporter serves a snapshot of {time}, not a live cluster"));
            }
            for note in &self.notes {
                asking.note(note.clone());
            }
            return;
        }
        for (kind, _) in view.degraded().filter(|(_, how)| *how == Degradation::Forbidden) {
            asking.note(format!("the exporter is {}", forbidden_kind_note(kind)));
        }
        if let Some(note) = cluster.describe_unreadable() {
            asking.note(note);
        }
        if matches!(question, Question::Explain(topic) if !topic.failing_pods(asking.scope, cluster).is_empty()) {
            asking.note("the exporter does not read pods' events; without --exporter, this may tell more".into());
        }
    }
}
