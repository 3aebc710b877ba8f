//! One model's messages, in the one order that every replica reads them in, and its objects.

use async_nats::jetstream::consumer::{DeliverPolicy, push};
use async_nats::jetstream::object_store::ObjectStore;
use async_nats::jetstream::{self, stream};
use bytes::Bytes;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_stream::StreamExt;

use crate::{Error, failed};

#[derive(Debug, Clone)]
pub struct Message {
    /// They count from 1, without gaps.
    pub sequence: u64,
    /// By the clock of the server that led the stream, so it is the same for every reader.
    pub time: Timestamp,
    pub bytes: Bytes,
}

/// The oldest message that is kept, and the newest.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub first: u64,
    pub last: u64,
}

pub struct Object {
    pub name: String,
    pub written: Timestamp,
}

#[derive(Clone)]
pub struct Log {
    context: jetstream::Context,
    stream: stream::Stream,
}

pub struct Reader(push::Ordered);

impl Reader {
    /// It may pass over some that have been trimmed, and it may fall silent if its server dies.
    pub async fn next(&mut self) -> Result<Message, Error> {
        let message = self
            .0
            .next()
            .await
            .ok_or(Error("JetStream has ended the reading".into()))?
            .map_err(failed("deliver"))?;
        let info = message.info().map_err(failed("deliver"))?;
        let time = Timestamp::from_nanosecond(info.published.unix_timestamp_nanos())
            .map_err(failed("tell the time"))?;
        Ok(Message { sequence: info.stream_sequence, time, bytes: message.payload.clone() })
    }
}

impl Log {
    pub(crate) fn new(context: jetstream::Context, stream: stream::Stream) -> Self {
        Self { context, stream }
    }

    fn name(&self) -> String {
        self.stream.cached_info().config.name.clone()
    }

    pub fn identity(&self) -> &str {
        self.stream.cached_info().config.description.as_deref().unwrap_or_default()
    }

    /// The most bytes that a message may have.
    pub fn largest_message(&self) -> usize {
        self.context.client().server_info().max_payload
    }

    /// It fails while the stream has no leader, so it also says whether a write could succeed.
    pub async fn bounds(&self) -> Result<Bounds, Error> {
        let stream::Info { config, state, cluster, .. } =
            self.stream.get_info().await.map_err(failed("describe the stream"))?;
        if config.description.as_deref().unwrap_or_default() != self.identity() {
            return Err(Error("the model's stream has been deleted, and another made under its name".into()));
        } else if config.num_replicas > 1
            && cluster.is_some_and(|cluster| cluster.leader.is_none_or(|name| name.is_empty()))
        {
            return Err(Error("the model's stream has no leader".into()));
        }
        Ok(Bounds { first: state.first_sequence.max(1), last: state.last_sequence })
    }

    /// Returns once a majority of the stream's servers have them all, with the highest of their numbers.
    /// After an error, any of them may have been added.
    pub async fn append(&self, messages: &[Bytes]) -> Result<u64, Error> {
        let (mut acks, mut last) = (Vec::new(), 0);
        for message in messages {
            acks.push(
                self.context.publish(self.name(), message.clone()).await.map_err(failed("take the write"))?,
            );
        }
        for ack in acks {
            last = last.max(ack.await.map_err(failed("take the write"))?.sequence);
        }
        Ok(last)
    }

    pub async fn read_from(&self, start_sequence: u64) -> Result<Reader, Error> {
        let (deliver_subject, deliver_policy) =
            (self.context.client().new_inbox(), DeliverPolicy::ByStartSequence { start_sequence });
        let consumer = self
            .stream
            .create_consumer(push::OrderedConfig { deliver_subject, deliver_policy, ..Default::default() })
            .await;
        consumer
            .map_err(failed("start a reading"))?
            .messages()
            .await
            .map(Reader)
            .map_err(failed("start a reading"))
    }

    pub async fn trim_before(&self, sequence: u64) -> Result<(), Error> {
        self.stream.purge().sequence(sequence).await.map(drop).map_err(failed("trim the stream"))
    }

    async fn objects(&self) -> Result<ObjectStore, Error> {
        self.context.get_object_store(self.name()).await.map_err(failed("find the snapshots"))
    }

    pub async fn list(&self) -> Result<Vec<Object>, Error> {
        let (mut listing, mut all) =
            (self.objects().await?.list().await.map_err(failed("list the snapshots"))?, Vec::new());
        while let Some(info) = listing.try_next().await.map_err(failed("list the snapshots"))? {
            let written = info.modified.and_then(|time| Timestamp::from_second(time.unix_timestamp()).ok());
            all.push(Object { name: info.name, written: written.unwrap_or(Timestamp::MAX) });
        }
        Ok(all)
    }

    pub async fn put(&self, name: &str, mut bytes: impl AsyncRead + Unpin) -> Result<(), Error> {
        self.objects().await?.put(name, &mut bytes).await.map(drop).map_err(failed("store a snapshot"))
    }

    /// What is read is checked against its digest.
    pub async fn get(&self, name: &str, out: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        let mut object = self.objects().await?.get(name).await.map_err(failed("find a snapshot"))?;
        tokio::io::copy(&mut object, out).await.map(drop).map_err(failed("fetch a snapshot"))
    }

    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        self.objects().await?.delete(name).await.map_err(failed("delete a snapshot"))
    }
}
