//! Reads certificates and keys.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use rustls::{
    RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

#[expect(deprecated, reason = "ring builds with nothing but a C compiler, and keeps the binary small")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| anyhow!("cannot read {} ({error})", path.display()))
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(chain)
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read(path)?).map_err(|_| anyhow!("{} holds no PEM private key", path.display()))
}

pub fn roots(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(path)?);
    ensure!(!roots.is_empty(), "{} holds no usable CA certificate", path.display());
    Ok(roots)
}
