//! Parses on every core, and hands blocks on in order.
//!
//! Each thread takes a chunk, parses it, waits for its turn, and then consumes its own block. So a
//! block never leaves the cache that it was built in, memory is bounded by the number of threads,
//! and on one core there is nothing but a loop.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use eddy_core::{Batch, Spec};
use eddy_formats::{Chunk, Chunks, Input, InputError, Parser};

use crate::Error;
use crate::record::encode_block;

/// Chunks end at multiples of this many events where they can, so that versions fall on round numbers.
pub const ROUND_EVENTS: u64 = 10_000;
/// In place of a turn: nobody is to go on.
const HALT: u64 = u64::MAX;

#[derive(Default)]
pub struct Piece {
    pub chunk: Chunk,
    pub batch: Batch,
    /// The block as the journal holds it, if that was asked for.
    pub encoded: Vec<u8>,
}

pub struct Pipeline {
    pub chunks: Chunks,
    pub parser: Parser,
    pub threads: usize,
    pub events_before: u64,
    pub encode: bool,
}

struct Reading {
    chunks: Chunks,
    /// The line after which the model would have had no events, if each line were one.
    origin: u64,
    handed_out: u64,
    ended: bool,
}

struct Consuming<F> {
    consume: F,
    /// The spec with every column met up to this turn.
    spec: Arc<Spec>,
    outcome: Result<(), Error>,
}

struct Shared<F> {
    reading: Mutex<Reading>,
    consuming: Mutex<Consuming<F>>,
    turn: AtomicU64,
    turn_changed: Condvar,
    encode: bool,
}

/// A panic halts the pipeline and is raised again when its threads are joined.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pipeline {
    /// For a run that journals nothing of what it reads.
    pub fn reading(input: Input, parser: Parser, threads: usize) -> Self {
        let chunks = input.into_chunks(&parser).without_hash();
        Self { chunks, parser, threads, events_before: 0, encode: false }
    }

    /// Consumes every piece, and returns the spec with all the columns that were met.
    pub fn run(self, consume: impl FnMut(&Piece) -> Result<(), Error> + Send) -> Result<Arc<Spec>, Error> {
        let Self { chunks, parser, threads, events_before, encode } = self;
        let origin = chunks.lines().wrapping_sub(events_before);
        let shared = Shared {
            reading: Mutex::new(Reading { chunks, origin, handed_out: 0, ended: false }),
            consuming: Mutex::new(Consuming { consume, spec: parser.spec().clone(), outcome: Ok(()) }),
            turn: AtomicU64::new(0),
            turn_changed: Condvar::new(),
            encode,
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|| shared.work(parser.clone()));
            }
            shared.work(parser.clone());
        });
        let Consuming { spec, outcome, .. } =
            shared.consuming.into_inner().unwrap_or_else(PoisonError::into_inner);
        outcome.map(|()| spec)
    }
}

struct HaltOnPanic<'a, F>(&'a Shared<F>);

impl<F> Drop for HaltOnPanic<'_, F> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.pass_turn(lock(&self.0.consuming), HALT);
        }
    }
}

impl<F> Shared<F> {
    fn pass_turn(&self, consuming: MutexGuard<Consuming<F>>, turn: u64) {
        self.turn.fetch_max(turn, Ordering::Release);
        drop(consuming);
        self.turn_changed.notify_all();
    }
}

impl<F: FnMut(&Piece) -> Result<(), Error>> Shared<F> {
    fn work(&self, mut parser: Parser) {
        let _halt = HaltOnPanic(self);
        let mut piece = Piece::default();
        while let Some((turn, read)) = self.read(&mut piece.chunk) {
            let assumed = parser.spec().clone();
            if read.is_ok() {
                self.prepare(&mut parser, &mut piece);
            }
            let Some(mut consuming) = self.wait_for(turn) else { return };
            // An earlier chunk brought a new column, and that one's first value decides its type.
            if read.is_ok() && !Arc::ptr_eq(&assumed, &consuming.spec) {
                parser.adopt(consuming.spec.clone());
                self.prepare(&mut parser, &mut piece);
            }
            consuming.spec = parser.spec().clone();
            consuming.outcome = read.and_then(|()| (consuming.consume)(&piece));
            let next = if consuming.outcome.is_ok() { turn + 1 } else { HALT };
            self.pass_turn(consuming, next);
        }
    }

    fn read(&self, chunk: &mut Chunk) -> Option<(u64, Result<(), Error>)> {
        let mut reading = lock(&self.reading);
        if reading.ended || self.turn.load(Ordering::Acquire) == HALT {
            return None;
        }
        let events = reading.chunks.lines().wrapping_sub(reading.origin);
        let read = reading.chunks.next(chunk, (ROUND_EVENTS - events % ROUND_EVENTS) as usize);
        reading.ended = !matches!(read, Ok(true)) || chunk.unterminated;
        reading.handed_out += 1;
        match read {
            Ok(false) => None,
            read => {
                Some((reading.handed_out - 1, read.map(drop).map_err(|error| InputError::from(error).into())))
            }
        }
    }

    fn prepare(&self, parser: &mut Parser, piece: &mut Piece) {
        parser.parse(&piece.chunk, &mut piece.batch.block);
        if self.encode {
            encode_block(&piece.batch.block, &mut piece.encoded);
        }
        piece.batch.tokenise();
    }

    fn wait_for(&self, turn: u64) -> Option<MutexGuard<'_, Consuming<F>>> {
        let is_early = || self.turn.load(Ordering::Acquire) < turn;
        // A turn is usually over sooner than a sleeping thread can be woken.
        for _ in (0..1000).take_while(|_| is_early()) {
            thread::yield_now();
        }
        let consuming = self.turn_changed.wait_while(lock(&self.consuming), |_| is_early());
        consuming.ok().filter(|_| self.turn.load(Ordering::Acquire) == turn)
    }
}
