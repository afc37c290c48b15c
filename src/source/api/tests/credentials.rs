//! Tests of how tokens and client certificates are renewed.

use std::{fs, path::Path, time::Duration};

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::mock::{Mock, Request, reply};
use crate::source::api::{client::Api, error::ApiError};

async fn server_for(user: Value, accepts: &'static [&'static str]) -> Mock {
    let refuse = move |request: &Request| {
        let is_known = accepts.iter().any(|token| request.authorization == format!("Bearer {token}"));
        if is_known { None } else { Some(reply(401, &json!({}))) }
    };
    let mut mock = Mock::start(refuse).await;
    mock.config.auth_info = serde_json::from_value(user).unwrap();
    mock
}

fn tokens_sent(mock: &Mock) -> Vec<String> {
    mock.requests().iter().map(|request| request.authorization.replace("Bearer ", "")).collect()
}

/// A kubeconfig user whose exec plugin prints the contents of `file`.
fn plugin(file: &Path) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [file]}})
}

fn issue(file: &Path, status: Value) {
    fs::write(file, json!({"kind": "ExecCredential", "status": status}).to_string()).unwrap();
}

#[tokio::test]
async fn a_refused_token_is_renewed_and_the_request_sent_again() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("credential");
    issue(&file, json!({"token": "old"}));
    let mock = server_for(plugin(&file), &["new"]).await;
    let api = mock.api();
    issue(&file, json!({"token": "new"}));
    for _ in 0..2 {
        api.call(Method::PATCH, "/version", Some(&json!({}))).await.unwrap();
    }
    assert_eq!(tokens_sent(&mock), ["old", "new", "new"]);
}

#[tokio::test]
async fn a_token_that_stays_bad_is_not_renewed_for_every_request() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("credential");
    issue(&file, json!({"token": "bad"}));
    let mock = server_for(plugin(&file), &[]).await;
    let api = Api::new(mock.config.clone(), Duration::from_secs(3600)).unwrap();
    assert_eq!(api.minor().await, Err(ApiError::Unauthorized));
    issue(&file, json!({"token": "worse"}));
    assert_eq!(api.minor().await, Err(ApiError::Unauthorized));
    assert_eq!(tokens_sent(&mock), ["bad"; 3]);
}

#[tokio::test]
async fn an_expired_certificate_is_renewed_before_the_request() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("credential");
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let (certificate, key, end) = (made.cert.pem(), made.signing_key.serialize_pem(), "2020-01-01T00:00:00Z");
    issue(&file, json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": end}));
    let mock = server_for(plugin(&file), &["new"]).await;
    let api = mock.api();
    issue(&file, json!({"token": "new"}));
    api.minor().await.unwrap();
    assert_eq!(tokens_sent(&mock), ["new"]);
}

#[tokio::test]
async fn a_token_file_is_trimmed_read_again_and_outlived() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("token");
    fs::write(&file, "first\n").unwrap();
    let mock = server_for(json!({"tokenFile": file}), &["first", "second"]).await;
    let api = mock.api();
    api.minor().await.unwrap();
    fs::write(&file, "\u{feff}second\r\n").unwrap();
    api.minor().await.unwrap();
    fs::remove_file(&file).unwrap();
    api.minor().await.unwrap();
    assert_eq!(tokens_sent(&mock), ["first", "second", "second"]);
}
