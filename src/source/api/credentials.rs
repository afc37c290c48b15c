//! Keeps a client whose credentials are current.
//!
//! kube renews only a token that states its expiry. To renew a client certificate, or a token without an expiry, we
//! have to build a new client.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::HeaderValue;
use kube::{Client, Config};
use tokio::{runtime::Handle, sync::oneshot, time::Instant};

use super::cause::root_cause;
use crate::source::files::secret;

pub struct Credentials {
    config: Config,
    token_file: Option<TokenFile>,
    /// The minimum time between renewals. Without it, credentials that stay bad would run the exec plugin for every
    /// request.
    pause: Duration,
    state: tokio::sync::Mutex<CurrentClient>,
}

struct CurrentClient {
    client: Arc<Client>,
    /// A renewal in progress. It is kept here so that it survives the timeout of the request that began it, since an
    /// exec plugin may wait for somebody to log in.
    renewal: Option<oneshot::Receiver<Result<Client, String>>>,
    next_renewal: Instant,
}

impl Credentials {
    pub fn new(mut config: Config, pause: Duration) -> Result<Credentials, String> {
        let token_file = TokenFile::take_from(&mut config)?;
        let state =
            CurrentClient { client: Arc::new(build(config.clone())?), renewal: None, next_renewal: Instant::now() };
        Ok(Credentials { config, token_file, pause, state: state.into() })
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The `Authorization` header for a token file. With any other credentials, kube's client authenticates by itself.
    pub fn authorization(&self) -> Option<HeaderValue> {
        self.token_file.as_ref().map(TokenFile::header)
    }

    /// Returns the client to use. It is renewed first if its certificate has expired, or if it is the `refused` client,
    /// which has just got a 401.
    pub async fn client(&self, refused: Option<&Arc<Client>>) -> Result<Arc<Client>, String> {
        let mut state = self.state.lock().await;
        let expired = state.client.valid_until().is_some_and(|end| end <= jiff::Timestamp::now());
        let refused = refused.is_some_and(|refused| Arc::ptr_eq(refused, &state.client));
        if (expired || refused) && state.renewal.is_none() && Instant::now() >= state.next_renewal {
            state.renewal = Some(self.begin_renewal());
        }
        if let Some(renewal) = &mut state.renewal {
            let built = renewal.await.unwrap_or_else(|error| Err(error.to_string()));
            state.renewal = None;
            state.next_renewal = Instant::now() + self.pause;
            state.client = Arc::new(built?);
        }
        Ok(state.client.clone())
    }

    /// Builds a new client on a thread of its own. With `spawn_blocking`, the runtime would wait for a hung exec plugin
    /// before it let the process exit.
    fn begin_renewal(&self) -> oneshot::Receiver<Result<Client, String>> {
        let (config, runtime) = (self.config.clone(), Handle::current());
        let (sender, receiver) = oneshot::channel();
        std::thread::spawn(move || {
            let _context = runtime.enter();
            sender.send(build(config)).ok();
        });
        receiver
    }
}

/// Runs the exec plugin, if there is one, and reads the certificate's files.
fn build(config: Config) -> Result<Client, String> {
    Client::try_from(config).map_err(|error| root_cause(&error))
}

/// A bearer token in a file. We read the file ourselves, because kube keeps a final newline as part of the token.
struct TokenFile {
    path: PathBuf,
    last: Mutex<HeaderValue>,
}

impl TokenFile {
    /// Takes the token file out of `config`. Returns `None` if it names none, or has credentials that take precedence.
    fn take_from(config: &mut Config) -> Result<Option<TokenFile>, String> {
        let user = &mut config.auth_info;
        if user.auth_provider.is_some() || user.password.is_some() || user.token.is_some() {
            return Ok(None);
        }
        let Some(path) = user.token_file.take().map(PathBuf::from) else { return Ok(None) };
        user.exec = None;
        Ok(Some(TokenFile { last: bearer(&path)?.into(), path }))
    }

    /// Reads the file again, since tokens are rotated. Like client-go, keeps the last token if the file cannot be read.
    fn header(&self) -> HeaderValue {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(current) = bearer(&self.path) {
            *last = current;
        }
        last.clone()
    }
}

fn bearer(path: &std::path::Path) -> Result<HeaderValue, String> {
    let token = secret(path).map_err(|error| error.to_string())?;
    let header = HeaderValue::try_from(format!("Bearer {token}"));
    let mut header = header.map_err(|_| format!("{} must hold one line of text", path.display()))?;
    header.set_sensitive(true);
    Ok(header)
}
