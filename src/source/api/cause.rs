//! Reduces a chain of connection errors to one line that says what went wrong.

use std::{error::Error, io};

use rustls::{CertificateError, OtherError};

use crate::model::printable;

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut error = error;
    loop {
        if let Some(advice) = error.downcast_ref().and_then(certificate_advice) {
            return advice.into();
        }
        // `io::Error::source` skips the error that it wraps, and returns that error's source. `get_ref` skips nothing.
        let next: Option<&(dyn Error + 'static)> = match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => error.source(),
        };
        match next {
            Some(next) => error = next,
            None => return printable(error.to_string().lines().next().unwrap_or_default()).into(),
        }
    }
}

/// Explains two kinds of certificate that Go accepts and rustls rejects. Such a certificate works with kubectl, and
/// rustls names the fault only by a code.
fn certificate_advice(error: &rustls::Error) -> Option<&'static str> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause))) = error else { return None };
    match cause.downcast_ref()? {
        webpki::Error::UnsupportedCertVersion => Some(
            "the certificate is X.509 version 1, and we need version 3; have it signed again with an extension, \
             as openssl x509 -req does with -extfile",
        ),
        webpki::Error::CaUsedAsEndEntity => Some(
            "the server's certificate is marked as a certificate authority; give the server one signed by that \
             authority, or a self-signed one made with openssl req -addext basicConstraints=critical,CA:FALSE",
        ),
        _ => None,
    }
}
