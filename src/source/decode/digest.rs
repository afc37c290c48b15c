//! Computes a digest of a whole pod template, which is the same for a manifest and for the object that the API server
//! stores for it.
//!
//! Snapshots and the state of `pace` hold these digests, so they must not change.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::normalise::{Form, normalise};

pub fn of_template(mut template: Value) -> String {
    normalise(&mut template, Form::Digest);
    of_json(template)
}

pub(super) fn of_json(mut json: Value) -> String {
    json.sort_all_objects();
    Sha256::digest(json.to_string()).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::super::{encoded::Encoded, wire};

    /// Never regenerate these values. Version 0.1.0 wrote them, and users still have them in snapshots and in the state
    /// of `pace`.
    #[test]
    fn both_digests_are_those_that_were_released() {
        for (spec, digest, fields_digest) in [
            (
                r#"{"containers": [{"name": "a", "image": "a:1", "args": ["x"]}], "dnsPolicy": "ClusterFirst"}"#,
                "569d7761431593285406baf0a817a6be",
                "9e392503b56d230372f3d774bab76378",
            ),
            (
                r#"{"containers": [{"image": "a", "imagePullPolicy": "", "workingDir": "", "tty": false}]}"#,
                "59ff89ea2f2ab93aef0c3c853e5d7b13",
                "ce9f79facade1811ab5c3b1296c6d014",
            ),
            (
                r#"{"containers": [{"resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {}}}]}"#,
                "799cd5bc2928294fc6deefb77ff77f38",
                "a52de441435a458090c7aab0f0837dec",
            ),
            (
                r#"{"containers": [{"env": [{"valueFrom": {"resourceFieldRef": {"divisor": "0"}}}]}]}"#,
                "f1fcbb1da5e6f70c9f3bb85fa9ff9e7b",
                "f1fcbb1da5e6f70c9f3bb85fa9ff9e7b",
            ),
            (
                r#"{"containers": [{"livenessProbe": {"periodSeconds": 0, "httpGet": {"path": "/"}}}]}"#,
                "c3b72a980b52339baef4d9890ac4e654",
                "5db619f1746db5a2d1f9bf9f5988f7b5",
            ),
            (
                r#"{"serviceAccount": "a", "serviceAccountName": ""}"#,
                "53aa778a9b137a0ca7ab79937d069870",
                "02662338c426ab2d568df4e6ae9981b0",
            ),
            (
                r#"{"serviceAccount": "", "nodeSelector": {"a": "", "divisor": "1"}}"#,
                "d852310948c0c55cfdcaadc85c003dd5",
                "d852310948c0c55cfdcaadc85c003dd5",
            ),
            (
                r#"{"volumes": [{"name": "v", "emptyDir": null}, {"emptyDir": {"sizeLimit": "1Mi"}}]}"#,
                "4e791b3d76041e24da839fcb1ca68658",
                "a6a6e870ffe16afb2be064e55fbc9ac5",
            ),
            (
                r#"{"volumes": [{"name": "v", "image": {"reference": "a:1"}}]}"#,
                "8332d2dabf62afdef11dcf036ef491dd",
                "3ae2b92187afb5cd021c17411f3c3479",
            ),
            (
                r#"{"volumes": [{"csi": {"volumeAttributes": {"sizeLimit": "1Mi", "name": ""}}}]}"#,
                "209ddd3fa3b84546e1a4767c8356aef8",
                "873d9cf778a3ccc6d29f839eadd108e0",
            ),
            (
                r#"{"volumes": [{"flexVolume": {"options": {"divisor": "1"}}, "iscsi": {"iscsiInterface": "default"}}]}"#,
                "c6243892a87d429e0be8625fd6ec5eba",
                "4802235ac09d1f4b12c192c3773f0b1c",
            ),
        ] {
            let json = format!(r#"{{"template": {{"spec": {spec}}}}}"#);
            let wire::RevisionSpec { template } = Encoded::from(json.as_bytes()).parse_json().unwrap();
            assert_eq!((&*template.0.digest, &*template.0.fields_digest), (digest, fields_digest), "{spec}");
        }
    }
}
