//! The other end, for commands that go through a server.

use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::{Method, Request, Uri};
use eddy_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use crate::Token;

pub const JSON: &str = "application/json";
pub const JSON_LINES: &str = "application/x-ndjson";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unusable(String),
    #[error("cannot reach the server: {0}")]
    Unreachable(String),
    /// The server's own words.
    #[error("{detail}")]
    Refused { status: u16, detail: String },
}

/// How to reach the server that holds a store. It leaves this there, for the store's owner alone.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contact {
    pub address: SocketAddr,
    pub token: String,
}

impl Contact {
    pub fn path(store: &Store) -> PathBuf {
        store.root().join(".server.json")
    }
}

pub(crate) fn is_url(text: &str) -> bool {
    text.parse()
        .is_ok_and(|url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some())
}

#[expect(deprecated, reason = "the provider with post-quantum key exchange is a large C build")]
pub(crate) fn cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub(crate) fn agent(url: &str, roots: Option<RootCerts>, timeout: Option<Duration>) -> ureq::Agent {
    // A proxy's loopback is not ours, and it must not see a local token.
    let is_local =
        url.parse::<Uri>().is_ok_and(|url| url.authority().is_some_and(crate::access::is_loopback));
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_global(timeout)
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(cryptography())
                .root_certs(roots.unwrap_or(RootCerts::WebPki))
                .build(),
        );
    config.build().into()
}

#[derive(Clone)]
pub struct Client {
    base: String,
    token: Option<Token>,
    agent: ureq::Agent,
}

impl Client {
    /// `authority` is a PEM file of certificates to trust, in place of the public ones.
    pub fn new(url: &str, token: Option<Token>, authority: Option<&Path>) -> Result<Self, Error> {
        if !is_url(url) {
            return Err(Error::Unusable("a server's URL is such as http://127.0.0.1:7070".into()));
        }
        let roots = |path: &Path| {
            let pem = std::fs::read(path)
                .map_err(|error| Error::Unusable(format!("cannot read {}: {error}", path.display())))?;
            let certificates = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            });
            Ok(RootCerts::new_with_certs(&certificates.collect::<Vec<_>>()))
        };
        Ok(Self {
            base: url.trim_end_matches('/').into(),
            token,
            agent: agent(url, authority.map(roots).transpose()?, None),
        })
    }

    /// The server that holds `store`, if one does.
    pub fn of_store(store: &Store) -> Result<Option<Self>, Error> {
        let path = Contact::path(store);
        if !path.exists() || store.lock_for_serving(false).is_ok_and(|free| free.is_some()) {
            return Ok(None);
        }
        let contact = std::fs::read(&path).and_then(|text| Ok(serde_json::from_slice::<Contact>(&text)?));
        let contact = contact.map_err(|error| {
            Error::Unreachable(format!("it holds the store, and {} cannot be read: {error}", path.display()))
        })?;
        Self::new(&format!("http://{}", contact.address), Some(Token(contact.token)), None).map(Some)
    }

    /// `route` comes after `/v1/models`. Gives the answer's body.
    pub fn send(
        &self,
        method: &str,
        route: &str,
        (kind, body): (&str, &[u8]),
    ) -> Result<impl Read + use<>, Error> {
        let method = Method::from_bytes(method.as_bytes()).unwrap_or_default();
        let mut request = Request::builder().method(&method).uri(format!("{}/v1/models{route}", self.base));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.0));
        }
        let unreachable = |error: ureq::Error| Error::Unreachable(error.to_string());
        let response = match method {
            Method::GET | Method::DELETE => request.body(()).map(|request| self.agent.run(request)),
            _ => request.header("content-type", kind).body(body).map(|request| self.agent.run(request)),
        };
        let response = response.map_err(|error| Error::Unusable(error.to_string()))?.map_err(unreachable)?;
        let (status, body) = (response.status(), response.into_body().into_reader());
        if status.is_success() {
            return Ok(body);
        }
        let problem: Value = serde_json::from_reader(body.take(1 << 20)).unwrap_or_default();
        let detail =
            problem["detail"].as_str().map_or_else(|| format!("the server answered {status}"), String::from);
        Err(Error::Refused { status: status.as_u16(), detail })
    }

    pub fn bytes(&self, method: &str, route: &str, body: (&str, &[u8])) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.send(method, route, body)?
            .read_to_end(&mut bytes)
            .map_err(|error| Error::Unreachable(error.to_string()))?;
        Ok(bytes)
    }

    pub fn json(&self, method: &str, route: &str, body: (&str, &[u8])) -> Result<Value, Error> {
        serde_json::from_slice(&self.bytes(method, route, body)?)
            .map_err(|error| Error::Unreachable(format!("its answer is not JSON: {error}")))
    }

    pub fn get(&self, route: &str) -> Result<Value, Error> {
        self.json("GET", route, (JSON, &[]))
    }
}

/// Parameters as a URL's query.
pub fn query(parameters: &impl Serialize) -> String {
    serde_html_form::to_string(parameters).unwrap_or_default()
}
