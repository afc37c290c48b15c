//! Kubeconfig files.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Writes a new file in `dir` and gives its path. `user` is such as `{"token": "…"}`.
pub fn write(dir: &Path, url: &str, certificate: Option<&str>, user: &Value) -> String {
    let mut cluster = json!({"server": url});
    if let Some(certificate) = certificate {
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(certificate).into();
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    });
    // A temporary file is private, which Helm insists on.
    let (file, path) = tempfile::Builder::new().prefix("kubeconfig-").tempfile_in(dir).unwrap().keep().unwrap();
    serde_json::to_writer(file, &config).unwrap();
    path.to_str().unwrap().to_owned()
}
