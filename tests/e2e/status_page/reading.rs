//! Finding one's way on pages that do not change.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::links;
use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::exporter::Exporter;
use crate::support::objects::{Build, daemonset, node, pod};

const PAGES: [&str; 7] = [
    "/",
    "/daemonset?name=logging%2Ffluent-bit",
    "/daemonset?name=tracing%2Fotel-collector&all",
    "/node?name=ip-10-0-32-232",
    "/nodepool?name=gpu",
    "/runbook",
    "/search?name=ip-10",
];

#[test]
fn findings_daemonsets_nodes_pools_and_runbooks_lead_to_each_other() {
    let (exporter, browser) = (Exporter::demo(&[]), Browser::start());
    browser.open(&exporter.url("/"));
    browser.wait_for_text(&[
        "Data of 20",
        "demo data",
        "2 Critical",
        "40 Nodes",
        "Needs attention",
        "logging/fluent-bit",
    ]);
    browser.wait_for_text(&["Headroom by DaemonSet", "logging/fluent-bit 40 -120m", "kube-proxy", "the fullest first"]);
    assert_eq!((links(&browser, ".map a.blocked").len(), links(&browser, ".map div a").len()), (6, 40));

    for (link, text) in [
        ("logging/fluent-bit", &["has no running pod on 3 nodes", "What to do", "kubectl -n logging", "-120m"][..]),
        ("ip-10-0-32-232", &["Node ip-10-0-32-232", "= node headroom", "blocked"]),
        ("general", &["Pool general", "Nodes: ip-", "and 19 more"]),
        ("security/falco", &["DaemonSet security/falco"]),
        ("DaemonSetPodsPending", &["Runbooks"]),
    ] {
        browser.follow(link);
        browser.wait_for_text(text);
    }
    assert_eq!(browser.evaluate("document.querySelector(':target').textContent"), "DaemonSetPodsPending");

    for page in PAGES {
        browser.open(&exporter.url(page));
        assert!(!browser.text().contains("--all") || page == "/runbook", "{page}");
        // An address that starts at the root would not work under a proxy's prefix.
        assert!(links(&browser, "a").iter().all(|link| !link.starts_with('/') && !link.contains(':')), "{page}");
        let statuses = "Promise.all([...new Set([...document.links].map(link => link.href))].map(url => fetch(url)))
            .then(answers => answers.filter(answer => !answer.ok).map(answer => answer.url))";
        assert_eq!(browser.strings(statuses), [""; 0]);
    }
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_cut_list_and_a_wrong_address_have_a_way_on() {
    let (exporter, browser) = (Exporter::demo(&[]), Browser::start());
    for wrong in ["/no/such/page", "/node?name=gone"] {
        browser.open(&exporter.url(wrong));
        browser.follow("Back to the status page");
        browser.wait_for_text(&["Needs attention"]);
    }
    browser.follow("20 more");
    browser.wait_for_text(&["DaemonSet tracing/otel-collector", "Pods that have started but do not work"]);
    assert_eq!(browser.text().matches("not_ready 25 min").count(), 25);
    assert_eq!(links(&browser, "h2:first-of-type + .item + .detail a[href^='node?']").len(), 25);

    // Both ways, the reader stays at the heading of the list.
    let heading = || browser.evaluate("document.querySelector(':target').textContent");
    browser.open(&exporter.url("/daemonset?name=tracing%2Fotel-collector"));
    let rows = || links(&browser, "td a[href^='node?']").len();
    let few = rows();
    browser.open(&exporter.url(&format!("/daemonset{}", links(&browser, "table + .faint a")[0])));
    assert_eq!(heading(), "Pods that have started but do not work");
    assert!(rows() > few);
    browser.open(&exporter.url(&format!("/daemonset{}", links(&browser, ".less:has(+ :target)")[0])));
    assert_eq!((heading().as_str().unwrap(), rows()), ("Pods that have started but do not work", few));
}

#[test]
fn a_name_is_found_without_javascript_and_a_wrong_one_gets_the_near_match() {
    let (exporter, browser) = (Exporter::demo(&[]), Browser::start());
    browser.devtools("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.open(&exporter.url("/no/such/page"));
    browser.evaluate("document.querySelector('[type=search]').focus()");
    browser.devtools("Input.insertText", json!({"text": "10.0.32.232"}));
    browser.press(ENTER);
    browser.wait_for_text(&["Found 1 name", "ip-10-0-32-232 Node general"]);

    browser.open(&exporter.url("/daemonset?name=fluent-bti"));
    browser.wait_for_text(&["There is no daemonset", "Did you mean"]);
    browser.follow("logging/fluent-bit");
    browser.wait_for_text(&["DaemonSet logging/fluent-bit"]);
}

#[test]
fn a_not_ready_node_stands_out_and_its_page_leads_to_the_agent_to_blame() {
    let (exporter, browser) = (Exporter::demo(&[]), Browser::start());
    browser.open(&exporter.url("/"));
    browser.open(&exporter.url(&format!("/{}", links(&browser, ".map a.down")[0])));
    let first = browser.evaluate("document.querySelector('h2 + p.bad').textContent");
    assert!(first.as_str().unwrap().contains("kube-system/aws-node is to blame"), "{first}");
    browser.wait_for_text(&["explain daemonset kube-system/aws-node", "Headroom"]);
    assert_eq!(links(&browser, "tr.bad a"), ["daemonset?name=kube-system%2Faws-node"]);
}

#[test]
fn the_runbook_has_contents_and_its_commands_can_be_copied() {
    let (exporter, browser) = (Exporter::demo(&[]), Browser::start());
    browser.open(&exporter.url("/runbook"));
    let sections = browser.strings("[...document.querySelectorAll('h2')].map(heading => '#' + heading.id)");
    assert_eq!(links(&browser, ".runbook nav a"), sections);
    let copied = browser
        .strings("[...document.querySelectorAll('button')].map(button => button.previousElementSibling.textContent)");
    assert!(copied.len() > 10 && copied.iter().all(|text| !text.ends_with('\n')), "{copied:?}");
    assert_eq!(browser.evaluate("document.querySelectorAll('pre:not(:has(+ button))').length"), 0);
}

#[test]
fn no_figure_is_cut_on_a_narrow_screen_and_dark_mode_is_dark() {
    let (exporter, browser) = (Exporter::demo(&[]), Browser::start());
    for width in [390, 970] {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        browser.devtools("Emulation.setDeviceMetricsOverride", screen);
        for page in PAGES {
            browser.open(&exporter.url(page));
            let cut = "[...document.querySelectorAll('main *')]
                .filter(box => box.getBoundingClientRect().right > innerWidth || box.scrollWidth > box.clientWidth + 1)
                .map(box => box.outerHTML.slice(0, 200))";
            assert_eq!(browser.strings(cut), [""; 0], "{page} at {width}");
            let broken = "[...document.querySelectorAll('a .name, .name:has(a)')]
                .filter(name => name.offsetHeight > 1.5 * parseFloat(getComputedStyle(name).lineHeight))
                .map(name => name.textContent)";
            assert_eq!(browser.strings(broken), [""; 0], "{page} at {width}");
        }
    }
    for (scheme, colour) in [("dark", "rgb(18, 22, 29)"), ("light", "rgb(255, 255, 255)")] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
        assert_eq!(browser.evaluate("getComputedStyle(document.body).backgroundColor"), colour);
    }
}

#[test]
fn a_command_names_the_cluster_and_is_copied_by_keyboard() {
    let flags = ["--alert.label=cluster=prod", "--alert.runbook-url=https://wiki.example/runbooks"];
    let (exporter, browser) = (Exporter::demo(&flags), Browser::start());
    browser.open(&exporter.url(PAGES[1]));
    assert_eq!(links(&browser, "main a[href^=https]"), ["https://wiki.example/runbooks#daemonsetheadroomexhausted"]);

    browser.devtools(
        "Browser.grantPermissions",
        json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
    );
    let reaches_button = (0..30).any(|_| {
        browser.press(TAB);
        browser.evaluate("document.activeElement.tagName") == "BUTTON"
    });
    assert!(reaches_button);
    browser.press(ENTER);
    browser.wait_for_text(&["Copied."]);
    let command = "daemonset-exporter --context prod --demo make-room logging/fluent-bit";
    assert_eq!(browser.evaluate("navigator.clipboard.readText()"), command);

    // As over plain HTTP to another host.
    browser.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined}) && null");
    browser.press(ENTER);
    browser.wait_for_text(&["Press Ctrl-C"]);
    assert_eq!(browser.evaluate("getSelection().toString()"), command);
}

#[test]
fn markup_from_a_cluster_stays_text() {
    // The API server refuses such names, but a snapshot can hold anything.
    const MARKUP: &str = "\"'></title><img src=x onerror=alert(1)><script>alert(1)</script>&lt;";
    let items = [
        node(MARKUP, "").with("/metadata/labels", json!({"pool": MARKUP})),
        pod("workload", MARKUP, "cpu=1").with("/metadata/name", MARKUP),
        daemonset("agent", "cpu=8").with("/metadata/name", MARKUP).with_pod_spec("/containers/0/name", MARKUP),
    ];
    let folder = TempDir::new().unwrap();
    let snapshot = folder.path().join("snapshot.json");
    fs::write(&snapshot, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
    let exporter =
        Exporter::start("/dev/null", &["--snapshot", snapshot.to_str().unwrap(), "--nodepool-label", "pool"]);
    let browser = Browser::start();
    let assert_says = |link: &str, parts: &[&str]| {
        browser.open(&exporter.url(&format!("/{link}")));
        browser.wait_for_text(parts);
        assert_eq!(browser.evaluate("document.querySelectorAll('img, script, [onerror]').length"), 1, "ours alone");
    };

    assert_says(
        "",
        &[
            "Data of 20",
            "old",
            "This is a snapshot from",
            "Needs attention",
            MARKUP,
            "Headroom by DaemonSet",
            MARKUP,
            "the fullest first",
            MARKUP,
        ],
    );
    let pages = [("daemonset?", "DaemonSet default/"), ("node?", "Node "), ("nodepool?", "Pool ")];
    for (link, heading) in pages.map(|(kind, heading)| (links(&browser, &format!("a[href^='{kind}']")), heading)) {
        assert_says(&link[0], &[&format!("{heading}{MARKUP}")]);
    }
    assert_says("search?name=%22%27%3E%3C/title", &["Found 3 names", MARKUP]);
    assert_says("node?name=%3Cimg+src%3Dx%3E", &["There is no node \"<img src=x>\""]);
    assert_eq!(browser.complaints(), [""; 0]);
}
