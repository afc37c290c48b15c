//! Finds the attributes that all nodes with a failing pod share, and that no node with a working pod has.

use crate::{
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, DaemonSetNode},
};

named_enum!(Attribute {
    Architecture = "architecture",
    OperatingSystem = "operating system",
    Pool = "pool",
    InstanceType = "instance type",
    Zone = "zone",
    KubeletVersion = "kubelet",
});

fn value_of<'a>(index: &'a ClusterIndex, node: &DaemonSetNode<'a>, attribute: Attribute) -> Option<&'a Text> {
    let node = node.indexed;
    let value = match attribute {
        Attribute::Architecture => node.node.labels.get("kubernetes.io/arch")?,
        Attribute::OperatingSystem => node.node.labels.get("kubernetes.io/os")?,
        Attribute::Pool => index.pool_of(node),
        Attribute::InstanceType => node.node.labels.get(INSTANCE_TYPE)?,
        Attribute::Zone => node.node.labels.get("topology.kubernetes.io/zone")?,
        Attribute::KubeletVersion => &node.node.kubelet_version,
    };
    if value.is_empty() { None } else { Some(value) }
}

/// Returns entries such as "architecture arm64". Empty if the pod works nowhere, since there is nothing to compare
/// with.
pub fn in_common(index: &ClusterIndex, daemonset: &DaemonSetInfo, failing: &[&DaemonSetNode]) -> Vec<String> {
    let failing_positions: HashSet<usize> = failing.iter().map(|node| node.position).collect();
    let works = |node: &&DaemonSetNode| {
        node.live_pods().any(|pod| pod.daemon.ready) && !failing_positions.contains(&node.position)
    };
    let working: Vec<&DaemonSetNode> = daemonset.nodes.iter().filter(works).collect();
    let mut shared = Vec::new();
    for &attribute in Attribute::ALL {
        let Some(value) = failing.first().and_then(|first| value_of(index, first, attribute)) else { continue };
        let has_value = |node: &&DaemonSetNode| value_of(index, node, attribute) == Some(value);
        if !working.is_empty() && failing.iter().all(has_value) && !working.iter().any(has_value) {
            shared.push(format!("{attribute} {value}"));
        }
    }
    shared
}
