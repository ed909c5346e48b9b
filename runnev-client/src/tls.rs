use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// TLS on ring, without touching the process's default provider, which is the host's to choose.
pub(crate) fn config(url: &reqwest::Url) -> Result<ClientConfig, rustls::Error> {
    #[allow(
        deprecated,
        reason = "the alternative, aws-lc, is a much heavier build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if url.scheme() == "https" {
        builder.with_platform_verifier()?
    } else {
        // Plain http must work on a system that has no certificates.
        builder.with_root_certificates(RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}

/// Whether the server's certificate was rejected, which no retry mends.
pub(crate) fn is_untrusted(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(rustls::Error::InvalidCertificate(_)) = error.downcast_ref() {
        return true;
    }
    // An `io::Error` leaves the error that it wraps out of the chain of sources.
    match error.downcast_ref().and_then(std::io::Error::get_ref) {
        Some(wrapped) => is_untrusted(wrapped),
        None => error.source().is_some_and(is_untrusted),
    }
}
