//! Starting a read, and finding its objects on this machine.

use std::sync::Arc;

use zarrow_store::Admission;
use zarrow_store::runtime::Interrupt;

use super::{
    CopySink, ItemSink, Job, Output, Part, Sink, Span, Tasks, Worker, chunk, remote, shard,
};
use crate::codec::{Body, Chain, Kind};
use crate::plan::{Coords, Piece, Plan, Selection, element_count};
use crate::{Array, Error, ErrorKind, Result, bail, error};

/// What a task holds while it works through a chunk in windows.
const WINDOWED_TASK_BYTES: usize = 4 << 20;
/// A smaller output has no huge page to map ahead.
const WORTH_PREPARING_BYTES: usize = 4 << 20;

/// Reads `selection` into `sink`, and returns once no worker uses the sink any more.
///
/// # Errors
/// The first that any chunk gives, or `Cancelled`.
pub fn read(
    array: &Array,
    selection: &Selection,
    sink: Arc<dyn Sink>,
    interrupt: Interrupt,
) -> Result<()> {
    begin(array, selection, sink, true).wait(interrupt)
}

/// Starts the same read in the background. Any error comes from [`Job::wait`].
pub fn start(array: &Array, selection: &Selection, sink: Arc<dyn Sink>) -> Job {
    begin(array, selection, sink, false)
}

/// Reads fixed-size elements into `out`, in C order.
///
/// # Errors
/// As [`read`], and `Value` if `out` has the wrong size.
pub fn read_into(
    array: &Array,
    selection: &Selection,
    out: &mut [u8],
    interrupt: Interrupt,
) -> Result<()> {
    let metadata = array.metadata();
    if selection.len().checked_mul(metadata.data_type.size()) != Some(out.len()) {
        bail!(Value, "the buffer doesn't have the selection's size");
    }
    // SAFETY: `out` is borrowed until `read` returns or unwinds, and the sink serves that read alone.
    let sink = unsafe {
        CopySink::new(
            Output::new(out.as_mut_ptr(), out.len()),
            metadata.fill.clone(),
        )
    };
    read(array, selection, Arc::new(sink), interrupt)
}

/// Reads variable-length values, in C order.
///
/// # Errors
/// As [`read`].
pub fn read_items(
    array: &Array,
    selection: &Selection,
    interrupt: Interrupt,
) -> Result<Vec<Vec<u8>>> {
    let sink = Arc::new(ItemSink::new(
        selection.len(),
        array.metadata().fill.clone(),
    )?);
    read(array, selection, Arc::clone(&sink) as _, interrupt)?;
    Ok(sink.take())
}

fn begin(array: &Array, selection: &Selection, sink: Arc<dyn Sink>, attended: bool) -> Job {
    let metadata = array.metadata();
    let largest = metadata.grid.largest_chunk();
    let held = task_bytes(&metadata.chain, &largest);
    // Downloads wait in the other half of the budget.
    let held = if array.store().is_direct() {
        held
    } else {
        held.saturating_mul(2)
    };
    Job::new(held, attended, |tasks| {
        array.check_readable()?;
        let plan = Plan::new(selection, &metadata.grid)?;
        let read = Arc::new(Read {
            array: array.clone(),
            sink,
        });
        if plan.is_empty() {
            Ok(())
        } else if array.store().is_direct() {
            tasks.push(
                plan.len(),
                nominal_bytes(&metadata.chain, &largest),
                move |number, worker| read_direct(&read, plan.piece(number), worker),
            );
            Ok(())
        } else {
            let sink = Arc::clone(&read.sink);
            tasks.feed(remote::fetch_all(read, plan, tasks.clone()))?;
            if selection.len().saturating_mul(metadata.data_type.size()) >= WORTH_PREPARING_BYTES {
                tasks.push(1, 0, move |_, _| {
                    sink.prepare();
                    Ok(())
                });
            }
            Ok(())
        }
    })
}

/// Roughly the decoded size of a chunk.
pub fn nominal_bytes(chain: &Arc<Chain>, shape: &[u64]) -> usize {
    let element = if let Body::Elements(size) = chain.innermost().body {
        size
    } else {
        32
    };
    element_count(shape)
        .and_then(|count| usize::try_from(count).ok())
        .unwrap_or(usize::MAX)
        .saturating_mul(element)
}

/// The working memory of one task.
pub(super) fn task_bytes(chain: &Arc<Chain>, shape: &[u64]) -> usize {
    let whole = nominal_bytes(chain, shape).saturating_mul(3) / 2;
    let kinds: smallvec::SmallVec<[&Kind; 4]> = chain.steps.iter().map(|step| &step.kind).collect();
    match (&chain.body, &kinds[..]) {
        (Body::Shard(sharding), []) => task_bytes(&sharding.inner, &sharding.chunk_shape),
        (Body::Elements(_), [] | [Kind::Blosc | Kind::Zstd]) => whole.min(WINDOWED_TASK_BYTES),
        _ => whole,
    }
}

pub(super) struct Read {
    pub array: Array,
    pub sink: Arc<dyn Sink>,
}

/// A chunk or shard in the course of a read.
pub(super) struct Place {
    pub read: Arc<Read>,
    /// Of the stored object.
    pub key: Arc<str>,
    /// Its place in the shard, for an inner chunk.
    pub inner: Option<Coords>,
    pub chain: Arc<Chain>,
    pub origin: Coords,
    pub shape: Coords,
}

impl Place {
    /// The stored object of `piece`, and what is selected in it.
    pub fn of_object(read: &Arc<Read>, piece: Piece) -> (Self, Selection) {
        let metadata = read.array.metadata();
        let origin = metadata
            .grid
            .axes
            .iter()
            .zip(&piece.chunk)
            .map(|(axis, chunk)| axis.span(*chunk).start)
            .collect();
        let key = read.array.chunk_key(&piece.chunk).into();
        Self {
            read: Arc::clone(read),
            key,
            inner: None,
            chain: Arc::clone(&metadata.chain),
            origin,
            shape: piece.shape,
        }
        .stored_order(piece.selection)
    }

    /// [`Self::deliver`] for this shard's inner chunk of `piece`, which `chain` encodes.
    pub fn deliver_inner(
        &self,
        chain: &Arc<Chain>,
        piece: Piece,
        stored: Option<Span>,
        worker: &Worker,
    ) -> Result<()> {
        let origin = (0..piece.shape.len())
            .map(|axis| self.origin[axis] + piece.chunk[axis] * piece.shape[axis])
            .collect();
        let (read, key) = (Arc::clone(&self.read), Arc::clone(&self.key));
        let (place, selection) = Self {
            read,
            key,
            inner: Some(piece.chunk),
            chain: Arc::clone(chain),
            origin,
            shape: piece.shape,
        }
        .stored_order(piece.selection);
        place.deliver(selection, stored, worker)
    }

    fn stored_order(mut self, selection: Selection) -> (Self, Selection) {
        let Some(order) = &self.chain.order else {
            return (self, selection);
        };
        let permute = |coords: &Coords| order.iter().map(|axis| coords[*axis]).collect::<Coords>();
        (self.origin, self.shape) = (permute(&self.origin), permute(&self.shape));
        let selection = selection.transposed(order);
        (self, selection)
    }

    /// Names this place in `error`.
    pub fn blame(&self, error: Error) -> Error {
        let error = match &self.inner {
            Some(chunk) if error.store().is_none() => {
                error.context(format_args!("inner chunk {chunk:?}"))
            }
            _ => error,
        };
        error.at(self.read.array.store().name(), &self.key)
    }

    /// The most bytes that this can take in the store.
    pub fn stored_limit(&self) -> u64 {
        match (&self.chain.body, self.chain.stored_size(&self.shape)) {
            // A shard may have gaps of any size.
            (Body::Shard(_), _) if self.chain.steps.is_empty() => u64::MAX,
            // Room for a small object of the wrong size, so that the error can say what it is.
            (_, Ok(size)) => size.limit().max(1 << 20) as u64,
            // The error comes when it is decoded.
            (_, Err(_)) => 1 << 20,
        }
    }

    /// A store's refusal of an object past [`Self::stored_limit`] is damage.
    pub fn explain_refusal(&self, error: Error) -> Error {
        match self.chain.decoded_size(&self.shape) {
            _ if error.kind() != ErrorKind::Memory || !error.cause().contains("at most") => error,
            Ok(_) => self.blame(error!(
                CorruptChunk,
                "it is larger than its shape allows: {}",
                error.cause()
            )),
            Err(limit) => self.blame(limit),
        }
    }

    /// Hands the selection to the sink, from `stored` or as fill values.
    pub fn deliver(
        self,
        selection: Selection,
        stored: Option<Span>,
        worker: &Worker,
    ) -> Result<()> {
        let place = Arc::new(self);
        let part = |selection| Part::new(place.origin.clone(), place.shape.clone(), selection);
        let selected = selection.len();
        let result = match (stored, &place.chain.body) {
            (None, _) if place.read.array.requires_chunks() => Err(error!(
                NotFound,
                "the chunk is absent, and missing_chunks is \"error\""
            )),
            (None, _) => part(selection)
                .and_then(|part| place.read.sink.absent_with(&part, &|| worker.check())),
            (Some(stored), Body::Shard(sharding)) => {
                return shard::read(&place, sharding, &selection, stored, worker)
                    .map_err(|error| place.blame(error));
            }
            (Some(stored), _) => {
                part(selection).and_then(|part| chunk::read(&place, part, stored, worker))
            }
        };
        worker.advance(selected);
        result.map_err(|error| place.blame(error))
    }

    /// Adds the task of [`Self::deliver`].
    pub fn deliver_later(self, selection: Selection, stored: Option<Span>, tasks: &Tasks) {
        let bytes = nominal_bytes(&self.chain, &self.shape);
        let once = std::sync::Mutex::new(Some((self, selection, stored)));
        tasks.push(1, bytes, move |_, worker| {
            let taken = once.lock().ok().and_then(|mut once| once.take());
            taken.map_or(Ok(()), |(place, selection, stored)| {
                place.deliver(selection, stored, worker)
            })
        });
    }
}

fn read_direct(read: &Arc<Read>, piece: Piece, worker: &Worker) -> Result<()> {
    let metadata = read.array.metadata();
    // A zip entry's checksum covers a whole shard, which is too much to read for a few chunks.
    let verify = !matches!(metadata.chain.body, Body::Shard(_)) || {
        let region = metadata.grid.region(&piece.chunk, &metadata.shape);
        piece.selection.len() as u64
            >= region
                .iter()
                .map(|range| range.end - range.start)
                .product::<u64>()
                / 2
    };
    let (place, selection) = Place::of_object(read, piece);
    let blob = read
        .array
        .store()
        .open_blob(&place.key, &Admission::at_most(place.stored_limit()));
    let blob = blob.map_err(|error| place.explain_refusal(error))?;
    place.deliver(
        selection,
        blob.map(|blob| Span::of_blob(blob, verify)),
        worker,
    )
}
