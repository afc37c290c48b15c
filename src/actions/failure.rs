//! Classifies the API server's errors as temporary, specific to one object, or fatal to the run.

use crate::{
    model::Kind,
    reconcile::Failure,
    source::{
        Endpoint,
        api::{Api, ApiError, is_authorized},
    },
};

fn is_webhook_denial(error: &ApiError) -> bool {
    matches!(error, ApiError::Status { message, .. } if message.contains("denied the request"))
}

/// `what` begins the message, for example "cannot read the node a".
pub fn failure(what: &str, error: &ApiError) -> Failure {
    let why = format!("{what}: {error}");
    match error.code() {
        _ if is_webhook_denial(error) => Failure::Refused(why),
        // An error without a status code comes from the connection or the credentials. It is retried, since even an
        // expired token may yet be renewed.
        None | Some(408 | 409 | 429 | 500..) => Failure::TryAgain { why, retry_after: error.retry_after() },
        Some(_) => Failure::Fatal(why),
    }
}

/// The RBAC permission that a write needs.
pub struct Permission<'a> {
    pub verb: &'static str,
    pub kind: Kind,
    pub subresource: &'static str,
    pub namespace: &'a str,
}

/// Classifies the error of a write. A 403 can come from admission, which refuses one object, or from authorization,
/// which would refuse them all. To tell which, this asks the API server whether we have the permission.
pub async fn of_write(api: &Api, what: &str, error: &ApiError, needs: Permission<'_>) -> Failure {
    let Permission { verb, kind, subresource, namespace } = needs;
    let Failure::Fatal(why) = failure(what, error) else { return failure(what, error) };
    if error.code() != Some(403) {
        return Failure::Refused(why);
    }
    match is_authorized(api, verb, kind, subresource, namespace).await {
        Ok(true) => Failure::Refused(why),
        Ok(false) => {
            let resource = [Endpoint::of(kind).plural, subresource].join("/");
            let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            Failure::Fatal(format!(
                "{what}: that needs the permission to {verb} {}{place}",
                resource.trim_end_matches('/')
            ))
        }
        Err(error) => failure(what, &error),
    }
}

/// Classifies the error of an eviction. A 429 may come from a PodDisruptionBudget, from a webhook, or from an
/// overloaded API server.
pub async fn of_eviction(api: &Api, error: &ApiError, namespace: &str) -> Failure {
    match error {
        ApiError::Status { code: 404 | 409, .. } if !is_webhook_denial(error) => Failure::Stale,
        ApiError::Status { code: 429, cause, .. } if cause == "DisruptionBudget" => {
            Failure::NotNow("its PodDisruptionBudget allows no eviction".into())
        }
        ApiError::Status { code: 429, message, .. } if is_webhook_denial(error) => Failure::NotNow(message.clone()),
        _ => {
            let needs = Permission { verb: "create", kind: Kind::Pod, subresource: "eviction", namespace };
            of_write(api, "the eviction failed", error, needs).await
        }
    }
}
