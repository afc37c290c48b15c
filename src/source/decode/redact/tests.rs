//! Tests that redaction keeps the cause of a failure, and withholds anything that may be a secret.

use super::*;

#[test]
fn causes_survive() {
    for message in [
        r#"secret "agent-key" not found"#,
        "couldn't find key API_KEY in Secret agents/agent-key",
        r#"Back-off pulling image "registry.example/agent:2.1""#,
        r#"MountVolume.SetUp failed for volume "config" : configmap "agent-config" not found"#,
        r#"Failed to create pod sandbox: failed to get sandbox runtime: no runtime for "gvisor" is configured"#,
        "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi, available: 12Mi.",
        "Pod was terminated in response to imminent node shutdown.",
        r#"Error creating: pods "agent-" is forbidden: exceeded quota: cap, requested: cpu=1, used: cpu=1"#,
        r#"Error creating: admission webhook "policy.example" denied the request: privileged pods are not allowed"#,
        r#"namespaces "agents" not found"#,
        "failed to find runtime handler nvidia",
        r#"pods "a" is forbidden: maximum cpu usage per Container is 1, but limit is 2"#,
        r#"failed to mkdir "/containers": mkdir /containers: read-only file system"#,
        "hostPath type check failed: /srv/agent is not a directory",
        "path / is mounted on / but it is not a shared or slave mount",
        "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi.",
        "Unable to retrieve some image pull secrets (regcred); attempting to pull the image may not succeed.",
        r#"failed to Statfs "/proc/1234/ns/net": no such file or directory"#,
        "Readiness probe failed: HTTP probe failed with statuscode: 503",
    ] {
        assert_eq!(redact(message, Author::Kubernetes), message);
    }
    for message in ["exec /usr/bin/agent: exec format error", "panic: cannot open /dev/kmsg: permission denied"] {
        assert_eq!(redact(message, Author::Anybody), message);
    }
}

#[test]
fn a_value_is_withheld_however_it_is_quoted_and_whoever_quotes_it() {
    let ways = [
        "DB_PASSWORD=§ is not allowed",
        "the password is §",
        r#"Invalid value: "§": must not be empty"#,
        r#"env: [{"name":"A","value":"§"}]"#,
        "cannot connect to postgres://app:§@db/app",
        "exceeded quota: §",
        r#"secret "§" is in the environment"#,
        "--token §",
        "invalid request on /v1/keys/§",
        r#"authentication failed: "/§""#,
    ];
    for secret in ["hunter2", "swordfish", "48213377", "/9j/4AAQSk", "xk-29f"] {
        for way in ways.map(|way| way.replace('§', secret)) {
            let by_webhook = format!(r#"Error creating: admission webhook "a.example" denied the request: {way}"#);
            let by_policy = format!(r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'a' denied request: {way}"#);
            for (message, author) in
                [(by_webhook, Author::Kubernetes), (by_policy, Author::Kubernetes), (way, Author::Anybody)]
            {
                let redacted = redact(&message, author);
                assert!(!redacted.contains(secret), "{redacted}");
                assert_eq!(redact(&redacted, author), redacted);
            }
        }
    }
}

#[test]
fn the_cause_is_found_in_a_recurring_event_and_in_a_structured_log() {
    let quota = "Error creating: exceeded quota: cap, requested: cpu=1";
    assert_eq!(redact(&format!("(combined from similar events): {quota}"), Author::Kubernetes), quota);
    for line in [r#"level=fatal msg="invalid token \"a b\" given" key=1"#, r#"{"msg":"invalid token xk29 given"}"#] {
        assert_eq!(redact(line, Author::Anybody), "invalid token … given");
    }
}

#[test]
fn what_kubernetes_merely_passes_on_gets_none_of_its_trust() {
    for message in [
        r#"MountVolume.SetUp failed for volume "keys" : rpc error: desc = invalid client secret 'hunter2'"#,
        r#"MountVolume.SetUp failed for volume "keys" : rpc error: desc = invalid client secret "hunter2" given"#,
        "Liveness probe failed: invalid client secret 'hunter2'",
        r#"Internal error occurred: bad secret "hunter2""#,
        r#"Failed to pull image "user:hunter2@registry.example/a:1""#,
        "Error creating: maximum retries exceeded for PASSWORD=hunter2",
        "cannot open /var/run/secrets/hunter2f3a7c",
        r#"invalid client secret "hunter2" not found"#,
        "invalid request on /v1/keys/hunter2-77b1-4c0d-9e21",
    ] {
        assert!(!redact(message, Author::Kubernetes).contains("hunter2"), "{message}");
    }
}

#[test]
fn a_validation_error_keeps_its_field_and_loses_its_value() {
    let message = r#"Pod "a" is invalid: spec.containers[0].args[1]: Invalid value: "open the file now": too long"#;
    let expected = r#"Pod "a" is invalid: spec.containers[0].args[1]: Invalid value: … too long"#;
    assert_eq!(redact(message, Author::Kubernetes), expected);
}

#[test]
fn nothing_moves_the_cursor_or_reorders_the_line() {
    assert_eq!(redact("0/1 \x1b[2J\r\nnow\u{202e}\u{200f}", Author::Kubernetes), "0/1 [2J now");
    assert_eq!(code("Evicted\u{202e}"), WITHHELD);
}

#[test]
fn a_refusal_by_openshift_keeps_its_fields_and_loses_the_constraints_that_say_nothing() {
    let unusable = r#"provider "anyuid": Forbidden: not usable by user or serviceaccount"#;
    let field =
        "provider restricted-v2: .containers[0].privileged: Invalid value: true: Privileged containers are not allowed";
    let message = |list: &str| format!("unable to validate against any security context constraint: [{list}]");
    let long = message(&format!("{unusable}, {field}, {}", [unusable; 20].join(", ")));
    assert_eq!(redact(&long, Author::Kubernetes), message(field));
}

#[test]
fn container_ids_quoted_phrases_and_the_credentials_in_an_image_are_withheld() {
    let id = format!(r#"failed to generate container "{}" spec"#, "ab12".repeat(16));
    assert_eq!(redact(&id, Author::Kubernetes), "failed to generate container … spec");
    assert_eq!(redact("can't use 'open the file now' as key", Author::Kubernetes), "can't use … as key");
    assert_eq!(without_credentials("me:p@s/s@registry.example/a@sha256:0f"), "…@registry.example/a@sha256:0f");
    assert_eq!(without_credentials("registry.example:5000/a@sha256:0f"), "registry.example:5000/a@sha256:0f");
}
