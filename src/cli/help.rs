//! Gives each command's `--help` its examples, and hides the shared flags that do nothing for it.
//!
//! Shared flags are still accepted before and after every command.

use clap::{Arg, Command};

/// The additions to one command's `--help`.
struct Help {
    /// The words that name the command, such as `explain node`. It is empty for the top level.
    command: &'static str,
    /// The shared flags that this command's help lists, as groups of prefixes of their long names.
    flags: &'static [&'static [&'static str]],
    /// Each example's purpose, and the arguments that follow the program's name.
    examples: &'static [(&'static str, &'static str)],
    exit_status: &'static str,
}

const EXPORTER: &[&str] = &["exporter"];
const ALERTS: &[&str] = &["alert."];
const CLUSTER: &[&str] = &["kubeconfig", "context", "snapshot", "demo", "kube.timeout"];
const NODES: &[&str] = &["nodepool-label", "node-grace", "scale-down-threshold"];
const NEW_NODES: &[&str] = &["nodepool-templates"];
const ONE_DAEMONSET: &[&str] = &["namespace", "node-grace"];
const ALL_DAEMONSETS: &[&str] = &["namespace", "all-namespaces", "exclude-namespace", "daemonset-label"];

const RUN_EXIT_STATUS: &str =
    "0 done, 1 some node is left without its pod or a replacement is not Ready, 2 could not run";

const HELP: &[Help] = &[
    Help {
        command: "",
        flags: &[CLUSTER],
        examples: &[
            ("Try it without a cluster", "--demo report"),
            ("See what needs attention", "report"),
            ("Find out why a pod is Pending, and what to do", "explain daemonset logging/fluent-bit"),
            ("Check a change before you apply it", "plan -f daemonset.yaml"),
            ("See the exporter's flags, which also work without the word serve", "serve --help"),
        ],
        exit_status: "0 nothing found, 1 a finding, 2 could not answer",
    },
    Help {
        command: "serve",
        flags: &[CLUSTER, NODES, NEW_NODES, ALL_DAEMONSETS, ALERTS],
        examples: &[
            ("Serve metrics and the status page on port 10076", "serve"),
            (
                "Send alerts without Prometheus",
                "serve --alertmanager.url http://alertmanager:9093 --alert.label cluster=prod",
            ),
        ],
        exit_status: "",
    },
    Help {
        command: "metrics",
        flags: &[CLUSTER, NODES, NEW_NODES, ALL_DAEMONSETS],
        examples: &[("Print the metrics of a saved cluster", "metrics --snapshot cluster.json.gz")],
        exit_status: "",
    },
    Help {
        command: "report",
        flags: &[CLUSTER, EXPORTER, NODES, NEW_NODES, ALL_DAEMONSETS, ALERTS],
        examples: &[
            ("The whole cluster", "report"),
            ("One team's DaemonSets, for a script", "report -n logging -o json"),
            ("From the running exporter, which is quicker", "report --exporter http://localhost:10076"),
        ],
        exit_status: "0 nothing found, 1 something needs attention or cannot be read, 2 could not answer",
    },
    Help {
        command: "explain",
        flags: &[CLUSTER, EXPORTER],
        examples: &[
            ("Why a pod is Pending, and what to do", "explain daemonset logging/fluent-bit"),
            ("What fills a node", "explain node ip-10-0-32-232"),
            ("What a new node has left", "explain nodepool general"),
        ],
        exit_status: "",
    },
    Help {
        command: "explain daemonset",
        flags: &[CLUSTER, EXPORTER, NODES, &["namespace", "alert."]],
        examples: &[
            ("What is wrong, and what to do", "explain daemonset logging/fluent-bit"),
            ("With every node and container", "explain daemonset logging/fluent-bit --all"),
        ],
        exit_status: "0 nothing found, 1 it needs attention or its next pod is blocked, 2 could not answer",
    },
    Help {
        command: "explain node",
        flags: &[CLUSTER, EXPORTER, NODES],
        examples: &[("What fills a node", "explain node ip-10-0-32-232")],
        exit_status: "0 nothing found, 1 a DaemonSet's next pod is blocked here, 2 could not answer",
    },
    Help {
        command: "explain nodepool",
        flags: &[CLUSTER, EXPORTER, NODES, NEW_NODES],
        examples: &[
            ("Whether a workload fits a new node", "explain nodepool general --requests cpu=3,memory=8Gi"),
            ("What a smaller node would have left", "explain nodepool general --allocatable cpu=1930m,memory=7Gi"),
        ],
        exit_status: "0 nothing found, 1 the DaemonSets or the workload do not fit, 2 could not answer",
    },
    Help {
        command: "plan",
        flags: &[CLUSTER, EXPORTER, NODES, NEW_NODES, &["namespace", "alert.herd-"]],
        examples: &[
            ("Try a larger request", "plan monitoring/node-exporter --requests cpu=200m"),
            (
                "The same, with evictions where it lacks room",
                "plan monitoring/node-exporter --requests cpu=200m --make-room",
            ),
            ("Check manifests in CI", "plan -f manifests/ --fail-on any -o markdown"),
            (
                "Check what helm template --namespace agents has rendered",
                "plan -n agents -f rendered.yaml --helm-release datadog",
            ),
        ],
        exit_status: "0 pass, 1 fail by --fail-on, 2 could not answer",
    },
    Help {
        command: "wait",
        flags: &[&["kubeconfig", "context", "kube.timeout"], ONE_DAEMONSET],
        examples: &[
            ("After helm upgrade", "wait -n logging --helm-release fluent-bit"),
            ("For an agent that tends to crash late", "wait logging/fluent-bit --soak 5m --timeout 1h"),
        ],
        exit_status: "0 complete, 1 any other outcome, 2 could not answer",
    },
    Help {
        command: "make-room",
        flags: &[CLUSTER, ONE_DAEMONSET],
        examples: &[
            ("See which pods it would evict", "make-room logging/fluent-bit"),
            ("Evict them, on one node only", "make-room logging/fluent-bit --node ip-10-0-32-232 --yes"),
            ("Keep watching, and only say what it would do", "make-room 'logging/*' --follow"),
        ],
        exit_status: RUN_EXIT_STATUS,
    },
    Help {
        command: "pace",
        flags: &[CLUSTER],
        examples: &[
            ("See how a new DaemonSet would be started", "pace create -f daemonset.yaml"),
            ("Roll out a change, 20 nodes at a time", "pace replace -f daemonset.yaml --batch 20 --yes"),
        ],
        exit_status: "",
    },
    Help {
        command: "pace create",
        flags: &[CLUSTER, ONE_DAEMONSET],
        examples: &[
            (
                "Start a new DaemonSet on 50 nodes a minute",
                "pace create -f daemonset.yaml --batch 50 --interval 1m --yes",
            ),
            ("Start one that Helm has created after pace hold", "pace create logging/fluent-bit --yes"),
        ],
        exit_status: RUN_EXIT_STATUS,
    },
    Help {
        command: "pace hold",
        flags: &[CLUSTER, &["namespace"]],
        examples: &[("Hold the nodes before helm install", "pace hold -f rendered.yaml --yes")],
        exit_status: "",
    },
    Help {
        command: "pace replace",
        flags: &[CLUSTER, ONE_DAEMONSET],
        examples: &[
            ("Roll out a change, 20 nodes at a time", "pace replace -f daemonset.yaml --batch 20 --yes"),
            ("Roll out a larger request on full nodes", "pace replace -f daemonset.yaml --make-room --yes"),
        ],
        exit_status: RUN_EXIT_STATUS,
    },
    Help {
        command: "pace scale-out",
        flags: &[CLUSTER, ONE_DAEMONSET],
        examples: &[("Keep letting it onto nodes as they join", "pace scale-out logging/fluent-bit --follow --yes")],
        exit_status: RUN_EXIT_STATUS,
    },
    Help {
        command: "snapshot",
        flags: &[CLUSTER, NEW_NODES],
        examples: &[
            ("Save the cluster", "snapshot -f cluster.json.gz"),
            ("Read it later", "report --snapshot cluster.json.gz"),
        ],
        exit_status: "",
    },
    Help { command: "crd", flags: &[], examples: &[("Print it, for kubectl apply -f -", "crd")], exit_status: "" },
    Help {
        command: "completions",
        flags: &[],
        examples: &[("For ~/.bashrc to load", "completions bash")],
        exit_status: "",
    },
];

/// The prefixes of the flags that `pace hold` hides. It shares its flags with the other modes, but starts no pod, so
/// these have no effect on it.
const UNUSED_BY_HOLD: &[&str] = &["allow-", "batch", "interval", "max-failures"];

fn has_prefix(flag: &Arg, prefixes: &[&str]) -> bool {
    flag.get_long().is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
}

impl Help {
    fn shows(&self, flag: &Arg) -> bool {
        self.flags.iter().any(|prefixes| has_prefix(flag, prefixes))
    }

    fn footer(&self, program: &str) -> String {
        let mut text = String::from("Examples:");
        for (purpose, arguments) in self.examples {
            text += &format!("\n  # {purpose}\n  {program} {arguments}");
        }
        if !self.exit_status.is_empty() {
            text += &format!("\n\nExit status: {}.", self.exit_status);
        }
        text
    }

    /// Copies a shared flag for this command, so that it can be hidden or reworded here alone. clap does not propagate
    /// a global flag to a command that already has one with the same ID.
    fn copy_of(&self, shared: &Arg) -> Arg {
        let copy = shared.clone().hide(!self.shows(shared));
        if shared.get_long() == Some("namespace") && !self.shows(&Arg::new("all").long("all-namespaces")) {
            return copy.help("The namespace for names and manifests that state none");
        }
        copy
    }
}

/// Applies [`HELP`] to `root` and to all of its subcommands.
pub fn customise(root: Command, program: &str) -> Command {
    let shared: Vec<Arg> = root.get_arguments().filter(|flag| flag.is_global_set()).cloned().collect();
    customise_command(root.bin_name(program), "", program, &shared)
}

fn customise_command(mut command: Command, path: &str, program: &str, shared: &[Arg]) -> Command {
    let Some(help) = HELP.iter().find(|help| help.command == path) else { return command };
    let hide_where = |command: Command, is_unused: &dyn Fn(&Arg) -> bool| {
        command.mut_args(|flag| if is_unused(&flag) { flag.hide(true) } else { flag })
    };
    command = match path {
        "" => hide_where(command, &|flag| !help.shows(flag)),
        "pace hold" => hide_where(command, &|flag| has_prefix(flag, UNUSED_BY_HOLD)),
        _ => command,
    };
    if !path.is_empty() {
        command = command.args(shared.iter().map(|flag| help.copy_of(flag)));
    }
    command.after_help(help.footer(program)).mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        customise_command(inner, path.trim_start(), program, shared)
    })
}
