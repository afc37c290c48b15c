//! Writes notices. Those that say the same about several DaemonSets become one entry.

use super::document::{Document, Page, Row, Tone};
use crate::{model::*, report::Notice};

fn topic(notice: &Notice) -> &str {
    notice.shared.as_ref().map_or(&notice.text, |shared| &shared.topic)
}

pub fn write(doc: &mut Document, notices: &[Notice]) {
    let (mut groups, mut positions) = (Vec::<Vec<&Notice>>::new(), HashMap::default());
    for notice in notices {
        let position = *positions.entry(topic(notice)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(notice);
    }
    doc.list(groups, |doc, group| {
        let first = group[0];
        if group.len() == 1 || first.shared.is_none() {
            let subjects = doc.names(group.iter().map(|notice| &notice.subject));
            return doc.item(Tone::Plain, format!("{subjects}: {}", first.text));
        }
        doc.item(Tone::Plain, topic(first));
        let rows = group.chunk_by(|a, b| a.subject == b.subject).map(|of_one| {
            let extents = of_one.iter().flat_map(|notice| &notice.shared).map(|shared| &shared.extent);
            Row::about(Page::DaemonSet, &of_one[0].subject).and([some_of(extents, 3)])
        });
        doc.table(["DAEMONSET", "AFFECTS"], rows);
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{present::render, testing::*};

    #[test]
    fn a_notice_that_several_daemonsets_have_is_said_once() {
        let agents = ["logs", "metrics", "traces"].map(|name| daemonset(name, ""));
        let mut objects = vec![node("a").taint("hold", "", "NoSchedule")];
        objects.extend(agents.iter().flat_map(|agent| [running(agent, "a"), agent.clone()]));
        let notices = analyze(objects).notices;
        assert_eq!(notices.len(), 3);

        let mut doc = Document::new(2);
        write(&mut doc, &notices);
        let text = render::text(&doc, false);
        assert_eq!(text.matches("taint hold:NoSchedule").count(), 1, "{text}");
        assert!(text.contains("default/metrics  1 node: a") && text.contains("and 1 more"), "{text}");
    }
}
