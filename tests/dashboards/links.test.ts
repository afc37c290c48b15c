// Follows every link of every dashboard, and checks that it opens on the cluster and the object that were meant.

import assert from "node:assert/strict";
import { test } from "node:test";

import { OpenDashboard, type PanelModel, type Series, load, urlOf } from "./grafana";

const NAMES = ["overview", "daemonset", "nodes"];
// Characters that mean something in a URL or in a regular expression.
const ODD = "eu+us & co.";

function fleet(clusters: (string | undefined)[]): Series[] {
  return clusters.flatMap((cluster) => {
    const label: Series = cluster === undefined ? {} : { cluster };
    return [
      { ...label, namespace: "kube-system", daemonset: "kube-proxy", pod: "kube-proxy-x7k2p", nodepool: "batch" },
      { ...label, namespace: "logging", daemonset: "fluent-bit", pod: "fluent-bit-x7k2p", nodepool: "general" },
    ];
  });
}

function allPanels(panels: PanelModel[]): PanelModel[] {
  return panels.flatMap((panel) => [panel, ...(panel.panels ?? [])]);
}

/** The series that some query of the dashboard reads. Fails if any query reads none. */
function shown(dashboard: OpenDashboard, by: string): Series[] {
  const queries = allPanels(dashboard.model.panels).flatMap((panel) => panel.targets ?? []);
  for (const { expr } of queries) assert.notDeepEqual(dashboard.select(expr), [], `nothing matches ${expr}`);
  return queries.filter(({ expr }) => expr.split("}")[0]?.includes(by)).flatMap(({ expr }) => dashboard.select(expr));
}

function values(dashboard: OpenDashboard, label: string): (string | undefined)[] {
  return [...new Set(shown(dashboard, `$${label}`).map((series) => series[label]))];
}

const situations: { what: string; stored: Series[]; chosen: string[]; allowed: (string | undefined)[] }[] = [
  { what: "no cluster label", stored: fleet([undefined]), chosen: [], allowed: [undefined] },
  { what: "one cluster", stored: fleet(["a"]), chosen: [], allowed: ["a"] },
  { what: "none of two clusters chosen", stored: fleet(["a", "b"]), chosen: [], allowed: ["a", "b"] },
  { what: "the second cluster chosen", stored: fleet(["a", ODD]), chosen: [ODD], allowed: [ODD] },
  { what: "two of three clusters chosen", stored: fleet(["a", "b", "c"]), chosen: ["b", "c"], allowed: ["b", "c"] },
];

for (const name of NAMES) {
  const takesSeveral = load(name).templating.list.some((variable) => variable.name === "cluster" && variable.multi);
  for (const { what, stored, chosen, allowed } of situations) {
    if (chosen.length > 1 && !takesSeveral) continue;
    test(`the links at the top of ${name} keep the cluster, with ${what}`, async () => {
      const from = await OpenDashboard.at(urlOf(name, { cluster: chosen }), stored);
      for (const link of from.model.links) {
        const clusters = values(await OpenDashboard.at(from.resolve(link.url), stored), "cluster");
        assert.equal(clusters.length, 1, link.title);
        assert.ok(allowed.includes(clusters[0]), `${link.title} shows ${clusters[0]}`);
      }
    });
  }
}

function rowLinks(panel: PanelModel): string[] {
  const properties = (panel.fieldConfig?.overrides ?? []).flatMap((override) => override.properties);
  const links = properties.filter(({ id }) => id === "links").flatMap(({ value }) => value as { url: string }[]);
  return links.map((link) => link.url);
}

for (const cluster of [undefined, ODD]) {
  test(`a link in a table opens the row's DaemonSet or pool, in the cluster ${cluster}`, async () => {
    const stored = fleet(cluster ? ["a", cluster] : [undefined]);
    // Without the label, the table has no such column.
    const column: Series = cluster ? { Cluster: cluster } : {};
    const row = { Namespace: "logging", DaemonSet: "fluent-bit", Pool: "general", ...column };
    let followed = 0;
    for (const name of NAMES) {
      const chosen = cluster && name !== "overview" ? [cluster] : [];
      const from = await OpenDashboard.at(urlOf(name, { cluster: chosen }), stored);
      for (const url of allPanels(from.model.panels).flatMap(rowLinks)) {
        const to = await OpenDashboard.at(from.resolve(url, row), stored);
        assert.deepEqual(values(to, "cluster"), [cluster], url);
        const [label, expected] = url.includes("-daemonset?") ? ["daemonset", "fluent-bit"] : ["nodepool", "general"];
        assert.deepEqual(values(to, label), [expected], url);
        followed += 1;
      }
    }
    assert.equal(followed, JSON.stringify(NAMES.map(load)).split("__url_time_range").length - 1);
  });
}
