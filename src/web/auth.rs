//! Basic authentication. bcrypt is slow on purpose, so it runs on another thread, one guess at a time, and
//! credentials that have passed skip the queue.

use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, oneshot};

use super::config::Config;
use crate::model::HashSet;

pub struct Authenticator {
    passed: Mutex<HashSet<Vec<u8>>>,
    turn: Arc<Semaphore>,
}

fn credentials(header: &HeaderValue) -> Option<(String, String)> {
    let (_, encoded) =
        header.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    decoded.split_once(':').map(|(user, password)| (user.into(), password.into()))
}

impl Authenticator {
    pub fn new() -> Authenticator {
        Authenticator { passed: Mutex::default(), turn: Arc::new(Semaphore::new(1)) }
    }

    pub async fn admits(&self, config: &Config, header: Option<&HeaderValue>) -> bool {
        let Some(any_hash) = config.users.values().next() else { return true };
        let Some((user, password)) = header.and_then(credentials) else { return false };
        // An unknown user is checked against some hash too, so that timing does not reveal which users exist.
        let (known, hash) = (config.users.contains_key(&user), config.users.get(&user).unwrap_or(any_hash).clone());
        let fingerprint = Sha256::digest(format!("{hash}:{password}")).to_vec();
        let has_passed = || known && self.passed.lock().is_ok_and(|passed| passed.contains(&fingerprint));
        if has_passed() {
            return true;
        }
        let turn = self.turn.clone().acquire_owned().await;
        if has_passed() {
            return true;
        }
        // This is a plain thread, because the runtime would wait for a blocking task of its own at shutdown.
        let (reply, verified) = oneshot::channel();
        let verify = move || {
            let _turn = turn;
            reply.send(bcrypt::verify(password, &hash).unwrap_or(false))
        };
        std::thread::Builder::new().spawn(verify).ok();
        let admitted = verified.await.unwrap_or(false) && known;
        if admitted && let Ok(mut passed) = self.passed.lock() {
            if passed.len() >= 1000 {
                passed.clear();
            }
            passed.insert(fingerprint);
        }
        admitted
    }
}
