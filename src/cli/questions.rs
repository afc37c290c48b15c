//! Runs `report`, `explain` and `plan`, either by asking the exporter or by reading the cluster.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    answer::{Answer, Asking, LoadedCluster, Reply},
    context::{Context, Finding},
    explain::{Topic, add_events_of},
    output::OutputFlags,
    plan::{PlanFlags, PlanQuestion},
    report,
    settings::GivenFlags,
};
use crate::{
    present::commands::Target,
    report::Report,
    source::api::Api,
    web::answerer::{EXPLAIN_PATH, PLAN_PATH},
};

/// The body of the request that a command sends with `--exporter`.
///
/// An exporter refuses a field that it does not know, since ignoring it could turn a failure into a pass. So a new
/// field, here or in a nested type, needs a default, and must not be serialised while it has that value. An older
/// exporter can then still answer the questions that do not use the field.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub question: Question,
    pub output: OutputFlags,
    pub flags: GivenFlags,
    pub target: Target,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Report,
    Explain(Topic),
    Plan(Box<PlanQuestion>),
}

impl Question {
    pub fn answer(&self, asking: &mut Asking, previous: Option<&Report>) -> Result<Answer> {
        match self {
            Question::Report => report::answer(asking, previous),
            Question::Explain(topic) => topic.answer(asking),
            Question::Plan(plan) => {
                let changes = plan.changes(asking)?;
                plan.answer(asking, changes)
            }
        }
    }
}

pub async fn report(context: &Context, output: OutputFlags) -> Result<Finding> {
    ask(context, connect(context).await?.as_ref(), Question::Report, output).await
}

pub async fn explain(context: &Context, topic: Topic) -> Result<Finding> {
    let output = topic.output();
    ask(context, connect(context).await?.as_ref(), Question::Explain(topic), output).await
}

pub async fn plan(context: &Context, flags: PlanFlags) -> Result<Finding> {
    let piped = flags.filename.iter().chain(&context.source.snapshot).filter(|path| path.as_os_str() == "-");
    ensure!(piped.count() < 2, "standard input can be read only once; put the snapshot or the manifests into a file");
    let (output, wants_dry_run) = (flags.output, flags.server_dry_run);
    ensure!(
        !wants_dry_run || !context.exporter.is_given(),
        "--server-dry-run asks the API server with your own credentials, so it cannot be used with --exporter"
    );
    let api = connect(context).await?;
    ensure!(api.is_some() || !wants_dry_run, "--server-dry-run needs a live cluster, not a snapshot or the demo");
    let question = flags.into_question(context.scope().namespace(api.as_ref())?)?;
    let Some(api) = api.as_ref().filter(|_| wants_dry_run) else {
        return ask(context, api.as_ref(), Question::Plan(question.into()), output).await;
    };

    let read = LoadedCluster::new(context, context.source.load(Some(api)).await?);
    let inputs = read.inputs();
    let mut asking = read.asking(&inputs, context, output);
    let answer = async {
        let mut changes = question.changes(&mut asking)?;
        question.dry_run(api, read.cluster, &mut changes).await?;
        question.answer(&asking, changes)
    };
    let answer = answer.await;
    asking.reply(answer).show()
}

/// Connects to the API server. Returns `None` for a snapshot or the demo, and with `--exporter`, which needs no
/// kubeconfig.
async fn connect(context: &Context) -> Result<Option<Api>> {
    if context.exporter.is_given() { Ok(None) } else { context.source.connect().await }
}

async fn ask(context: &Context, api: Option<&Api>, question: Question, output: OutputFlags) -> Result<Finding> {
    if context.exporter.is_given() {
        let path = if matches!(question, Question::Plan(_)) { PLAN_PATH } else { EXPLAIN_PATH };
        let request = Request { question, output, flags: context.given_flags.clone(), target: context.target() };
        let reply: Reply = context.exporter.ask(path, serde_json::to_vec(&request)?.into()).await?;
        return reply.show();
    }
    let mut loaded = context.source.load(api).await?;
    if let (Some(api), Question::Explain(topic)) = (api, &question) {
        add_events_of(topic.failing_pods(context.scope(), &loaded.cluster), api, &mut loaded, output.is_for_terminal())
            .await;
    }
    let read = LoadedCluster::new(context, loaded);
    let inputs = read.inputs();
    let mut asking = read.asking(&inputs, context, output);
    let answer = question.answer(&mut asking, None);
    asking.reply(answer).show()
}
