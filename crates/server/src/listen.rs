//! Connections, TLS and shutdown.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use eddy_jetstream::Group;
use eddy_store::{Lock, Store};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use crate::access::Gate;
use crate::client::Contact;
use crate::demo::DemoFault;
use crate::models::Models;
use crate::routes::router;
use crate::settings::{Settings, Token};

/// How long requests that are under way get to finish.
const DRAIN: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings ask for what is unsafe, or cannot be.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn acceptor((chain, key): &(PathBuf, PathBuf)) -> Result<TlsAcceptor, Error> {
    let unusable = |path: &Path, cause: String| {
        Error::Refused(format!("cannot use {} for TLS: {cause}", path.display()))
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(|error| unusable(chain, error.to_string()))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error.to_string()))?;
    let config = rustls::ServerConfig::builder_with_provider(crate::client::cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, secret));
    Ok(TlsAcceptor::from(Arc::new(config.map_err(|error| unusable(chain, error.to_string()))?)))
}

impl Settings {
    /// Where people reach the console, with no slash at its end.
    pub fn console_url(&self) -> String {
        let own = || format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.listen);
        self.public_url.as_ref().map_or_else(own, |url| url.trim_end_matches('/').into())
    }

    /// Checks all that can be checked without starting.
    pub fn check(&self) -> Result<(), Error> {
        let refuse = |cause: String| Err(Error::Refused(cause));
        if !self.listen.ip().is_loopback() && self.admin_token.is_none() && self.app_token.is_none() {
            return refuse(format!(
                "{} is not loopback, so it needs tokens: set EDDY_ADMIN_TOKEN and EDDY_APP_TOKEN",
                self.listen
            ));
        } else if self
            .app_token
            .as_ref()
            .zip(self.admin_token.as_ref())
            .is_some_and(|(app, admin)| app.is(admin.0.as_bytes()))
        {
            return refuse("the application token and the admin token are the same".into());
        } else if self.webhook.as_ref().is_some_and(|url| !crate::client::is_url(url)) {
            return refuse("the webhook is not an http or https URL".into());
        } else if self.public_url.as_ref().is_some_and(|url| !crate::client::is_url(url)) {
            return refuse("`public_url` is not an http or https URL".into());
        } else if !(1..=1 << 24).contains(&self.limits.queue)
            || !(1..=1 << 24).contains(&self.limits.connections)
        {
            return refuse("the limits `queue` and `connections` must be from 1 to 16,777,216".into());
        }
        self.journal
            .iter()
            .try_for_each(|journal| journal.check())
            .map_err(|error| Error::Refused(error.to_string()))?;
        self.kafka.check().map_err(|error| Error::Refused(error.to_string()))?;
        self.tls.as_ref().map(acceptor).transpose().map(drop)
    }
}

/// Resolves at SIGTERM or Ctrl-C. They are caught from the moment that this is called.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

struct Door {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    room: Arc<Semaphore>,
    timeout: Duration,
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    timeout: Duration,
    watcher: Watcher,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(timeout);
    // A connection that breaks is its client's affair.
    let _ =
        watcher.watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))).await;
}

impl Door {
    async fn admit(&self, connections: &GracefulShutdown) {
        loop {
            let (room, accepted) = (self.room.clone().acquire_owned().await, self.listener.accept().await);
            let Ok((stream, _)) =
                accepted.inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
            else {
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            };
            let (tls, router, timeout, watcher) =
                (self.tls.clone(), self.router.clone(), self.timeout, connections.watcher());
            tokio::spawn(async move {
                let _kept = (room, stream.set_nodelay(true));
                let Some(tls) = tls else { return converse(stream, router, timeout, watcher).await };
                if let Ok(Ok(stream)) = tokio::time::timeout(timeout, tls.accept(stream)).await {
                    converse(stream, router, timeout, watcher).await;
                }
            });
        }
    }
}

pub struct Server {
    models: Arc<Models>,
    public: Door,
    /// On loopback, with a token that only those who can read the store know. Commands go through it.
    local: Door,
    contact: PathBuf,
    _lock: Lock,
}

impl Server {
    pub async fn bind(store: Store, mut settings: Settings) -> Result<Self, Error> {
        settings.check()?;
        let lock = store.lock_for_serving(true).map_err(|error| Error::Failed(error.to_string()))?;
        let lock =
            lock.ok_or_else(|| Error::Failed(format!("another server holds {}", store.root().display())))?;
        crate::replica::claim_store(&store, settings.journal.is_some()).map_err(Error::Refused)?;
        let group = match &settings.journal {
            Some(journal) => {
                Some(Group::connect(journal).await.map_err(|error| Error::Failed(error.to_string()))?)
            }
            None => None,
        };
        let listener = TcpListener::bind(settings.listen).await;
        let listener = listener
            .map_err(|error| Error::Failed(format!("cannot listen on {}: {error}", settings.listen)))?;
        settings.listen = listener.local_addr()?;
        let (contact, token) = (Contact::path(&store), Token::random()?);
        let models = Arc::new(Models::new(store, settings.clone(), group));
        let door = |listener, tls, gate| Door {
            listener,
            tls,
            router: router(models.clone(), gate),
            room: Arc::new(Semaphore::new(settings.limits.connections)),
            timeout: settings.limits.read_timeout.0.unsigned_abs(),
        };
        let gate = Gate { app: settings.app_token.clone(), admin: settings.admin_token.clone() };
        let public = door(listener, settings.tls.as_ref().map(acceptor).transpose()?, gate);
        let local = door(
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
            None,
            Gate { app: None, admin: Some(token.clone()) },
        );

        let _ = std::fs::remove_file(&contact);
        let text = serde_json::to_vec(&Contact { address: local.listener.local_addr()?, token: token.0 })
            .map_err(io::Error::from)?;
        std::fs::File::options().write(true).create_new(true).mode(0o600).open(&contact)?.write_all(&text)?;
        Ok(Self { models, public, local, contact, _lock: lock })
    }

    /// Lets the console ask for these faults.
    pub fn offer(&self, faults: Vec<Arc<DemoFault>>) {
        self.models.demo_faults.get_or_init(|| faults);
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.public.listener.local_addr()
    }

    /// Serves until `stop`. Then it stops accepting, drains, takes each model's version and returns.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { models, public, local, contact, _lock } = self;
        let (connections, mut feeds) = (GracefulShutdown::new(), crate::feeds::Feeds::default());
        let opening = async {
            models.open_all().await?;
            feeds.start(&models)?;
            models.follow_group().await
        };
        let outcome = tokio::select! {
            failed = opening => failed,
            () = public.admit(&connections) => Ok(()),
            () = local.admit(&connections) => Ok(()),
            () = stop => Ok(()),
        };
        tracing::info!("stopping");
        drop((public, local));
        if tokio::time::timeout(DRAIN, connections.shutdown()).await.is_err() {
            tracing::warn!("some requests had not finished after {} seconds", DRAIN.as_secs());
        }
        feeds.stop().await;
        models.stop_all().await;
        let _ = std::fs::remove_file(contact);
        outcome
    }
}
