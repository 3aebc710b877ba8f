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
use crate::locked;
use crate::metrics::Metrics;
use crate::model::{Handle, Seed, Shared};
use crate::problem::Problem;
use crate::replica::Replica;
use crate::settings::Settings;
use crate::webhook::Webhook;
use eddy_jetstream::Group;
use eddy_stream::report::SCRATCH_PREFIX;
use jiff::Timestamp;

/// How many of the largest bodies may be in memory at once.
const BULK_BODIES: usize = 4;
/// How long a look at a model waits for it.
const GLANCE_PATIENCE: Duration = Duration::from_millis(1500);

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Models {
    pub store: Store,
    pub shared: Arc<Shared>,
    /// The replicas that this is one of.
    group: Option<Group>,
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
    pub fn new(store: Store, settings: Settings, group: Option<Group>) -> Self {
        let bulk_room =
            Semaphore::new(BULK_BODIES * (settings.limits.bulk_size.0.min(1 << 32) as usize).div_ceil(1024));
        let webhook = settings.webhook.clone().map(|url| Webhook::start(url, settings.console_url()));
        let shared =
            Arc::new(Shared { root: store.root().into(), settings, metrics: Metrics::new(), webhook });
        Self {
            store,
            shared,
            group,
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

    /// A model that a command or another replica has made meanwhile is opened when it is first asked for.
    pub async fn get(self: &Arc<Self>, name: &str) -> Result<Arc<Handle>, Problem> {
        match self.find(name) {
            Some(handle) => Ok(handle),
            None => self.get_or_make(name, Err(Error::NoModel(name.into()).into())).await,
        }
    }

    pub async fn get_or_make(
        self: &Arc<Self>,
        name: &str,
        seed: Result<Seed, Problem>,
    ) -> Result<Arc<Handle>, Problem> {
        let (dir, opening) = {
            let (dir, mut openings) = (self.store.model(name)?, locked(&self.openings));
            openings.retain(|_, opening| Arc::strong_count(opening) > 1);
            (dir, openings.entry(name.into()).or_default().clone())
        };
        let (turn, models) = (opening.lock_owned().await, self.clone());
        // It goes on if the caller hangs up, or the model would be locked and not listed.
        let opened = tokio::spawn(async move {
            let (_turn, name) = (turn, dir.name().to_owned());
            if let Some(handle) = models.find(&name) {
                return Ok(handle);
            }
            let handle = Arc::new(models.start(dir, seed).await?);
            models.open.write().unwrap_or_else(PoisonError::into_inner).insert(name, handle.clone());
            Ok(handle)
        });
        opened.await.map_err(|_| Problem::stopped())?
    }

    async fn start(&self, dir: ModelDir, seed: Result<Seed, Problem>) -> Result<Handle, Problem> {
        let (shared, store, limit) =
            (self.shared.clone(), self.store.clone(), self.shared.settings.limits.models);
        let check = move || match (seed?, store.models()?.len()) {
            (_, count) if count >= limit => {
                Err(Problem::unusable(format!("the store is at the limit of {limit} models")))
            }
            (seed, _) => seed.check(),
        };
        if let Some(group) = &self.group {
            return Handle::join(group, &dir, &shared, blocking(check).await).await;
        }
        blocking(move || {
            let stored = if dir.exists() {
                StoredModel::open(&dir, Access::Write)?
            } else {
                check()?.plant(&dir, Timestamp::now())?
            };
            Handle::start(stored, &dir, &shared)
        })
        .await
    }

    /// A copy of a model's ledger, and if that is an old one, why.
    pub async fn glance(self: &Arc<Self>, name: &str) -> Result<(Arc<Glance>, Option<String>), Problem> {
        let glances = || locked(&self.glances);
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
        let spec = eddy_formats::spec_without_rows(&options).map_err(Problem::from);
        let handle = self.get_or_make(name, spec.map(|spec| Seed::Spec(Box::new(spec)))).await?;
        handle.amend(options).await.map(|()| handle)
    }

    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<(), Problem> {
        let handle = self.get(name).await?;
        if let Some(group) = &self.group {
            group.delete(name).await?;
        }
        self.let_go(name, handle).await
    }

    /// Stops a model, and removes this server's copy of it.
    async fn let_go(&self, name: &str, handle: Arc<Handle>) -> Result<(), Problem> {
        let dir = self.store.model(name)?;
        handle.stop().await;
        let removed =
            blocking(move || handle.replica().map_or_else(|| Ok(dir.remove()?), Replica::forget)).await;
        self.open.write().unwrap_or_else(PoisonError::into_inner).remove(name);
        locked(&self.glances).remove(name);
        self.shared.metrics.forget(name);
        removed
    }

    /// After an erasure, since they may hold what was erased: its last glance, and its drill's scratch model.
    pub async fn remove_copies_of(self: &Arc<Self>, name: &str) -> Result<(), Problem> {
        let scratch = drills::scratch_name(name);
        locked(&self.glances).remove(name);
        self.drills.forget(&scratch);
        if scratch != name && self.existing(&scratch).is_ok() { self.remove(&scratch).await } else { Ok(()) }
    }

    /// A model that cannot be opened does not keep the others from being served.
    pub async fn open_all(self: &Arc<Self>) -> Result<(), crate::Error> {
        for name in self.names().await? {
            // A replica is ready only when it has caught up, however long the journal is away.
            while let Err(problem) = self.get(&name).await {
                tracing::error!(model = name, "cannot open it: {problem}");
                self.shared.metrics.set("eddy_model_writable", &[&name], 0.0);
                if self.group.is_none() || problem.status != StatusCode::SERVICE_UNAVAILABLE {
                    break;
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
        for (name, options) in &self.shared.settings.models {
            // The file's are only the first. A restart must not undo what an operator has set since.
            let [rollout, threshold] =
                [options.rollout, options.threshold].map(|own| own.filter(|_| self.existing(name).is_err()));
            match self.put(name, Options { rollout, threshold, ..options.clone() }).await {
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

    async fn names(&self) -> Result<Vec<String>, crate::Error> {
        let Some(group) = &self.group else {
            let dirs = self.store.models().map_err(|error| crate::Error::Failed(error.to_string()))?;
            return Ok(dirs.iter().map(|dir| dir.name().into()).collect());
        };
        loop {
            match group.models().await {
                Ok(names) => return Ok(names),
                Err(error) if !self.is_ready() => tracing::warn!("waiting for the journal: {error}"),
                Err(_) => {}
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Opens the models that other replicas make, and drops the scratch ones that they delete. It never ends.
    pub async fn follow_group(self: &Arc<Self>) -> Result<(), crate::Error> {
        let Some(group) = &self.group else { return std::future::pending().await };
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let open = self.open.read().unwrap_or_else(PoisonError::into_inner).clone();
            for name in self.names().await?.iter().filter(|name| !open.contains_key(*name)) {
                let _ = self.get(name).await;
            }
            for (name, handle) in open.into_iter().filter(|(name, _)| name.starts_with(SCRATCH_PREFIX)) {
                if let (Ok(log), Some(replica)) = (group.find(&name).await, handle.replica())
                    && !replica.follows(log.as_ref())
                    && self.find(&name).is_some_and(|still| Arc::ptr_eq(&still, &handle))
                {
                    let _ = self.let_go(&name, handle).await;
                }
            }
        }
    }

    /// The models that only predict, since this replica cannot reach their journal.
    pub fn cut_off(&self) -> Vec<String> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        open.iter()
            .filter(|(_, handle)| handle.replica().is_some_and(Replica::is_cut_off))
            .map(|(name, _)| name.clone())
            .collect()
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
