//! The open models.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use axum::http::StatusCode;
use eddy_core::spec::Options;
use eddy_store::{ModelDir, Store};
use eddy_stream::glance::Glance;
use eddy_stream::{Access, Error, StoredModel};
use tokio::sync::{Mutex, Semaphore};

use crate::demo::DemoFault;
use crate::drills::{self, Drills};
use crate::metrics::Metrics;
use crate::model::{Handle, Shared};
use crate::problem::Problem;
use crate::settings::Settings;
use crate::webhook::Webhook;

/// How many of the largest bodies may be in memory at once.
const BULK_BODIES: usize = 4;
/// How long a look at a model waits for it.
const GLANCE_PATIENCE: Duration = Duration::from_millis(1500);

pub struct Models {
    pub store: Store,
    pub shared: Arc<Shared>,
    /// In KiB.
    pub bulk_room: Semaphore,
    pub drills: Drills,
    pub demo_faults: OnceLock<Vec<Arc<DemoFault>>>,
    /// Each model's latest, to show while it is too busy to give another.
    glances: std::sync::Mutex<BTreeMap<String, Arc<Glance>>>,
    open: RwLock<BTreeMap<String, Arc<Handle>>>,
    /// One for each name that is being opened, so that a slow opening holds up no other.
    openings: std::sync::Mutex<BTreeMap<String, Arc<Mutex<()>>>>,
    is_ready: AtomicBool,
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Problem::stopped())?
}

impl Models {
    pub fn new(store: Store, settings: Settings) -> Self {
        let bulk_room =
            Semaphore::new(BULK_BODIES * (settings.limits.bulk_size.0.min(1 << 32) as usize).div_ceil(1024));
        let webhook = settings.webhook.clone().map(|url| Webhook::start(url, settings.console_url()));
        let shared =
            Arc::new(Shared { root: store.root().into(), settings, metrics: Metrics::new(), webhook });
        Self {
            store,
            shared,
            bulk_room,
            drills: Default::default(),
            demo_faults: Default::default(),
            glances: Default::default(),
            open: Default::default(),
            openings: Default::default(),
            is_ready: false.into(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    fn find(&self, name: &str) -> Option<Arc<Handle>> {
        self.open.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub fn existing(&self, name: &str) -> Result<ModelDir, Problem> {
        let dir = self.store.model(name)?;
        if dir.exists() { Ok(dir) } else { Err(Error::NoModel(name.into()).into()) }
    }

    /// A model that a command has made meanwhile is opened when it is first asked for.
    pub async fn get(self: &Arc<Self>, name: &str) -> Result<Arc<Handle>, Problem> {
        match self.find(name) {
            Some(handle) => Ok(handle),
            None => {
                self.open_with(self.existing(name)?, |dir| Ok(StoredModel::open(dir, Access::Write)?)).await
            }
        }
    }

    /// Gives the model that is open under this name, or else the one that `open` gives.
    pub async fn open_with(
        self: &Arc<Self>,
        dir: ModelDir,
        open: impl FnOnce(&ModelDir) -> Result<StoredModel, Problem> + Send + 'static,
    ) -> Result<Arc<Handle>, Problem> {
        let opening = {
            let mut openings = self.openings.lock().unwrap_or_else(PoisonError::into_inner);
            openings.retain(|_, opening| Arc::strong_count(opening) > 1);
            openings.entry(dir.name().into()).or_default().clone()
        };
        let (turn, models) = (opening.lock_owned().await, self.clone());
        // It goes on if the caller hangs up, or the model would be locked and not listed.
        blocking(move || {
            let (_turn, limit) = (turn, models.shared.settings.limits.models);
            if let Some(handle) = models.find(dir.name()) {
                return Ok(handle);
            } else if !dir.exists() && models.store.models()?.len() >= limit {
                return Err(Problem::unusable(format!("the store is at the limit of {limit} models")));
            }
            let handle = Arc::new(Handle::start(open(&dir)?, &dir, &models.shared)?);
            models
                .open
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(dir.name().into(), handle.clone());
            Ok(handle)
        })
        .await
    }

    /// A copy of a model's ledger, and if that is an old one, why.
    pub async fn glance(self: &Arc<Self>, name: &str) -> Result<(Arc<Glance>, Option<String>), Problem> {
        let glances = || self.glances.lock().unwrap_or_else(PoisonError::into_inner);
        let (handle, earlier) = (self.get(name).await?, glances().get(name).cloned());
        let patience = if earlier.is_some() { GLANCE_PATIENCE } else { Duration::MAX };
        let asked = tokio::time::timeout(patience, handle.ask(|stored| Ok(stored.glance()?))).await;
        let asked = asked.unwrap_or_else(|_| Err(Problem::busy("it is busy with a repair or a large load")));
        let glance = match (asked, earlier) {
            (Ok(glance), _) => glance,
            (Err(problem), Some(earlier)) => return Ok((earlier, Some(problem.detail))),
            (Err(_), None) => {
                let dir = self.existing(name)?;
                blocking(move || Ok(StoredModel::open(&dir, Access::Read)?.glance()?)).await?
            }
        };
        let glance = Arc::new(glance);
        glances().insert(name.into(), glance.clone());
        Ok((glance, None))
    }

    /// Makes a model, or gives one that is there the parts of its spec that can change.
    pub async fn put(self: &Arc<Self>, name: &str, options: Options) -> Result<Arc<Handle>, Problem> {
        let (dir, asked) = (self.store.model(name)?, options.clone());
        let open = move |dir: &ModelDir| match dir.exists() {
            true => Ok(StoredModel::open(dir, Access::Write)?),
            false => Ok(StoredModel::create(dir, &eddy_formats::spec_without_rows(&asked)?)?),
        };
        let handle = self.open_with(dir, open).await?;
        handle.ask(move |stored| Ok(stored.amend(&options)?)).await?;
        Ok(handle)
    }

    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<(), Problem> {
        let (handle, dir) = (self.get(name).await?, self.existing(name)?);
        handle.stop().await;
        let removed = blocking(move || Ok(dir.remove()?)).await;
        self.open.write().unwrap_or_else(PoisonError::into_inner).remove(name);
        self.glances.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
        self.shared.metrics.forget(name);
        removed
    }

    /// After an erasure, since they may hold what was erased: its last glance, and its drill's scratch model.
    pub async fn remove_copies_of(self: &Arc<Self>, name: &str) -> Result<(), Problem> {
        let scratch = drills::scratch_name(name);
        self.glances.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
        self.drills.forget(&scratch);
        if scratch != name && self.existing(&scratch).is_ok() { self.remove(&scratch).await } else { Ok(()) }
    }

    /// A model that cannot be opened does not keep the others from being served.
    pub async fn open_all(self: &Arc<Self>) -> Result<(), crate::Error> {
        for dir in self.store.models().map_err(|error| crate::Error::Failed(error.to_string()))? {
            if let Err(problem) = self.get(dir.name()).await {
                tracing::error!(model = dir.name(), "cannot open it: {problem}");
                self.shared.metrics.set("eddy_model_writable", &[dir.name()], 0.0);
            }
        }
        for (name, options) in &self.shared.settings.models {
            // The file's rollout is only the first. A restart must not undo what an operator has set since.
            let rollout = options.rollout.filter(|_| self.existing(name).is_err());
            match self.put(name, Options { rollout, ..options.clone() }).await {
                Err(problem) if problem.status == StatusCode::CONFLICT => {
                    tracing::error!(model = name, "{problem}")
                }
                Err(problem) => tracing::warn!(model = name, "it is configured, and was not made: {problem}"),
                Ok(_) => {}
            }
        }
        self.is_ready.store(true, Ordering::Relaxed);
        tracing::info!("ready");
        Ok(())
    }

    pub async fn stop_all(&self) {
        let open = std::mem::take(&mut *self.open.write().unwrap_or_else(PoisonError::into_inner));
        let stops: Vec<_> =
            open.into_values().map(|handle| tokio::spawn(async move { handle.stop().await })).collect();
        for stop in stops {
            let _ = stop.await;
        }
    }
}
