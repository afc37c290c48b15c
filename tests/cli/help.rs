//! Each command's `--help`.

use crate::run::run;

/// Every command, as the help of the one above it lists it.
fn commands(parent: &[String]) -> Vec<Vec<String>> {
    let text = help(parent);
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let mut all = vec![parent.to_vec()];
    all.extend(names.flat_map(|name| commands(&[parent, &[name.to_owned()]].concat())));
    all
}

fn help(command: &[impl AsRef<str>]) -> String {
    let arguments: Vec<&str> = command.iter().map(AsRef::as_ref).chain(["--help"]).collect();
    run(&arguments).stdout
}

#[test]
fn every_command_has_examples_whose_flags_exist() {
    let all = commands(&[]);
    assert_eq!(all.len(), 19);
    for command in all {
        let text = help(&command);
        let examples = text.split_once("Examples:").unwrap_or_else(|| panic!("{command:?} has no examples")).1;
        let examples: Vec<_> = examples.lines().filter_map(|line| line.strip_prefix("  daemonset-exporter ")).collect();
        assert!(!examples.is_empty(), "{command:?}");
        for example in examples {
            // clap checks the words before --help, and runs nothing.
            assert!(help(&Vec::from_iter(example.split(' '))).contains("Usage:"), "{example}");
        }
    }
}

#[test]
fn a_commands_own_flags_come_first_and_idle_ones_are_hidden() {
    for (command, own, shared, idle) in [
        ("plan", "--fail-on", "--alert.herd-pods", "--alert.drift-cpu"),
        ("make-room", "--yes", "--context", "--nodepool-templates"),
        ("explain node", "--output", "--nodepool-label", "--namespace"),
        ("pace hold", "--filename", "--namespace", "--batch"),
        ("snapshot", "--file", "--context", "--node-grace"),
    ] {
        let text = help(&Vec::from_iter(command.split(' ')));
        assert!(text.find(own).unwrap() < text.find(shared).unwrap() && !text.contains(idle), "{text}");
    }
}

#[test]
fn a_hidden_flag_is_still_accepted_on_both_sides_of_the_command() {
    let plain = run(&["crd"]).stdout;
    assert!(plain.contains("CustomResourceDefinition"));
    assert_eq!(run(&["--node-grace=1m", "crd", "--alert.drift-cpu=1"]).stdout, plain);
}

#[test]
fn a_repeatable_flag_on_both_sides_of_the_command_is_refused_and_not_dropped() {
    run(&["--demo", "-n", "logging", "report", "-n", "security"]).assert_refuses(&["--namespace", "one side"]);
    run(&["explain", "--snapshot", "a", "node", "a", "--snapshot", "b"]).assert_refuses(&["--snapshot", "one side"]);
    assert_eq!(run(&["--demo", "report", "-n", "logging", "-n", "security"]).code, 1);
}
