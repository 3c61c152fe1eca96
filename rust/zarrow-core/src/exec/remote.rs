//! Fetching a read's objects from a remote store. What arrives is decoded as tasks, meanwhile.

use std::ops::Range;
use std::sync::Arc;

use futures::stream::{self, StreamExt};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use zarrow_store::{Admission, ByteRange, Fetched, settings};

use super::chunk::diagnose;
use super::index_cache::Known;
use super::read::{Place, Read, nominal_bytes};
use super::{Span, Tasks};
use crate::buffer::try_vec;
use crate::codec::{Body, ShardIndex, Sharding};
use crate::plan::{Plan, Selection, element_count};
use crate::{Result, bail, error};

/// Unwanted bytes between two inner chunks that always cost less than another request.
const FREE_GAP: u64 = 32 << 10;
/// A wider gap, up to this, is fetched too while a shard's allowance lasts. Without that bound, a
/// read of every other chunk would download twice what it needs.
const MERGE_GAP: u64 = 256 << 10;
const GAP_ALLOWANCE: u64 = 1 << 20;
/// Unwanted bytes that cost less than another round trip.
const NEAR_INDEX: u64 = 1 << 20;
/// How often a shard's index is read again after the shard was replaced.
const ATTEMPTS: usize = 3;

/// One read's limits on requests and on memory. A request takes its turn first and its memory
/// second, and gives the turn back as soon as it has its bytes, so the two can't deadlock.
struct Fetcher {
    tasks: Tasks,
    turns: Semaphore,
    memory: Arc<Semaphore>,
    permits: u32,
}

pub(super) async fn fetch_all(read: Arc<Read>, plan: Plan, tasks: Tasks) -> Result<()> {
    let requests = settings::MAX_REQUESTS.get().min(Semaphore::MAX_PERMITS);
    let permits = u32::try_from(settings::BUFFER_BYTES.get() as u64 / 2 / Admission::UNIT)
        .unwrap_or(u32::MAX)
        .clamp(1, u32::MAX >> 3);
    let fetcher = Arc::new(Fetcher {
        tasks,
        turns: Semaphore::new(requests),
        memory: Arc::new(Semaphore::new(permits as usize)),
        permits,
    });
    let fetch = |piece| {
        let (place, selection) = Place::of_object(&read, piece);
        Arc::clone(&fetcher).fetch_object(place, selection)
    };
    if plan.len() == 1 {
        return fetch(plan.piece(0)).await;
    }
    let joined = |result: Result<_, tokio::task::JoinError>| {
        result.unwrap_or_else(|cause| Err(error!(Internal, "a download failed: {cause}")))
    };
    // Dropping the set aborts what is in it.
    let mut running = JoinSet::new();
    for piece in plan.pieces() {
        if running.len() >= requests {
            running.join_next().await.map_or(Ok(()), joined)?;
        }
        running.spawn(fetch(piece));
    }
    while let Some(result) = running.join_next().await {
        joined(result)?;
    }
    Ok(())
}

/// Inner chunks that are fetched by one request.
struct Request {
    bytes: Range<u64>,
    /// Each one's number in the plan, and its bytes.
    chunks: Vec<(usize, Range<u64>)>,
}

impl Fetcher {
    fn budget(&self) -> u64 {
        u64::from(self.permits) * Admission::UNIT
    }

    fn admission(&self, limit: u64) -> Admission {
        Admission::within(Arc::clone(&self.memory), self.permits, limit)
    }

    async fn get(
        &self,
        place: &Place,
        range: ByteRange,
        admission: &Admission,
    ) -> Result<Option<Fetched>> {
        let _turn = self.turns.acquire().await;
        place
            .read
            .array
            .store()
            .get(&place.key, range, admission)
            .await
            .map_err(|error| place.explain_refusal(error))
    }

    async fn fetch_object(self: Arc<Self>, place: Place, selection: Selection) -> Result<()> {
        if let Body::Shard(sharding) = &Arc::clone(&place.chain).body
            && place.chain.steps.is_empty()
        {
            let plan = Plan::new(&selection, &sharding.grid)?;
            let wants_all =
                element_count(&sharding.grid.counts(&place.shape)) == Some(plan.len() as u64);
            if wants_all && nominal_bytes(&place.chain, &place.shape) as u64 <= self.budget() {
                let limit = place.chain.decoded_size(&place.shape)?.limit() as u64;
                match self.get_whole(&place, limit).await {
                    // It has large gaps or is damaged, and its index will tell which.
                    Err(error) if error.cause().starts_with("it is larger than") => {}
                    stored => {
                        place.deliver_later(selection, stored?, &self.tasks);
                        return Ok(());
                    }
                }
            }
            let place = Arc::new(place);
            return self
                .fetch_parts(&place, sharding, Arc::new(plan))
                .await
                .map_err(|error| place.blame(error));
        }
        let stored = self.get_whole(&place, place.stored_limit()).await?;
        place.deliver_later(selection, stored, &self.tasks);
        Ok(())
    }

    async fn get_whole(&self, place: &Place, limit: u64) -> Result<Option<Span>> {
        let admission = self.admission(limit);
        let fetched = self.get(place, ByteRange::All, &admission).await?;
        Ok(fetched.map(|fetched| Span::fetched(fetched.bytes, admission)))
    }

    /// It takes no turn and no memory: there is one for each object under way at most, and other
    /// reads may be waiting for it.
    async fn fetch_index(place: &Place, sharding: &Sharding) -> Result<Option<Known>> {
        let len = sharding.index_len(&place.shape)?;
        let range = if sharding.index_leads {
            ByteRange::Bounded(0..len)
        } else {
            ByteRange::Suffix(len)
        };
        let Some(Fetched {
            bytes,
            size,
            version,
        }) = place
            .read
            .array
            .store()
            .get(&place.key, range, &Admission::unlimited())
            .await?
        else {
            return Ok(None);
        };
        let parsed = sharding
            .index_range(&place.shape, bytes.len() as u64)
            .and_then(|_| ShardIndex::parse(sharding, &place.shape, &bytes, size, &|| Ok(())));
        let index = parsed
            .map_err(|error| diagnose(error, &Span::fetched(bytes, Admission::unlimited())))?;
        Ok(Some(Known {
            index: Arc::new(index),
            version,
            size,
        }))
    }

    /// Whether the shard's index is still that of `known`.
    async fn has_index(place: &Place, sharding: &Sharding, known: Option<&Known>) -> Result<bool> {
        Ok(Self::fetch_index(place, sharding)
            .await?
            .as_ref()
            .map(|now| &now.index)
            == known.map(|known| &known.index))
    }

    /// Fetches the index, unless it is known, and then the inner chunks of `plan`.
    async fn fetch_parts(
        &self,
        place: &Arc<Place>,
        sharding: &Sharding,
        plan: Arc<Plan>,
    ) -> Result<()> {
        let cache = place.read.array.indexes();
        // A kept index that proves stale doesn't count as an attempt.
        for _ in 0..=ATTEMPTS {
            let slot = cache.slot(&place.key, sharding.index_len(&place.shape)?);
            let mut fresh = false;
            let fetch = || {
                fresh = true;
                Self::fetch_index(place, sharding)
            };
            let known = slot.get_or_try_init(fetch).await?.clone();
            if known.is_none() {
                cache.forget(&place.key, &slot);
            }
            let (requests, absent) = match &known {
                Some(known) => merge(&known.index, &plan, self.budget() / 2)?,
                None => (Vec::new(), (0..plan.len()).collect()),
            };
            let confirmed = match &known {
                Some(known) if !requests.is_empty() => {
                    self.fetch_chunks(place, sharding, &plan, known, requests)
                        .await?
                }
                // With no data to fetch, only an index read during this read shows what is absent.
                _ => fresh || Self::has_index(place, sharding, known.as_ref()).await?,
            };
            if confirmed {
                let (place, inner) = (Arc::clone(place), Arc::clone(&sharding.inner));
                self.tasks.push(
                    absent.len(),
                    nominal_bytes(&inner, &sharding.chunk_shape),
                    move |number, worker| {
                        place.deliver_inner(&inner, plan.piece(absent[number]), None, worker)
                    },
                );
                return Ok(());
            }
            cache.forget(&place.key, &slot);
        }
        bail!(Stale, "the shard was replaced each time that it was read")
    }

    /// At least `bytes` of the shard, and the offset of the first that came. `None` unless they are
    /// from the shard that `known` came from.
    async fn fetch_range(
        &self,
        place: &Place,
        sharding: &Sharding,
        known: &Known,
        mut bytes: Range<u64>,
    ) -> Result<Option<(u64, Span)>> {
        // Without a version, the index itself is the evidence: in the same answer if it lies near,
        // and else read again afterwards.
        let is_near = |index: &Range<u64>| {
            index
                .start
                .max(bytes.start)
                .saturating_sub(index.end.min(bytes.end))
                <= NEAR_INDEX
        };
        let index = known
            .size
            .filter(|_| known.version.is_none())
            .map(|size| sharding.index_range(&place.shape, size))
            .transpose()?
            .filter(is_near);
        if let Some(index) = &index {
            bytes = bytes.start.min(index.start)..bytes.end.max(index.end);
        }
        let admission = self.admission(u64::MAX);
        let same = |fetched: &Fetched| {
            (known.version.is_none() || fetched.version == known.version)
                && fetched
                    .size
                    .zip(known.size)
                    .is_none_or(|(now, then)| now == then)
        };
        let Some(fetched) = self
            .get(place, ByteRange::Bounded(bytes.clone()), &admission)
            .await?
            .filter(same)
        else {
            return Ok(None);
        };
        let stored = Span::fetched(fetched.bytes, admission);
        let unchanged = match index {
            _ if known.version.is_some() => true,
            Some(index) => {
                let now = stored
                    .part(index.start - bytes.start..index.end - bytes.start)
                    .and_then(|encoded| {
                        ShardIndex::parse(
                            sharding,
                            &place.shape,
                            &encoded.read_all()?,
                            known.size,
                            &|| Ok(()),
                        )
                    });
                now.is_ok_and(|now| now == *known.index)
            }
            None => Self::has_index(place, sharding, Some(known)).await?,
        };
        if known.version.is_none() && fetched.version.is_some() {
            // It has aged enough to have a version, which makes the next read cheaper.
            let indexes = place.read.array.indexes();
            indexes.forget(
                &place.key,
                &indexes.slot(&place.key, sharding.index_len(&place.shape)?),
            );
        }
        Ok(unchanged.then_some((bytes.start, stored)))
    }

    /// False if the shard turns out not to be the one that `known` came from, and nothing of it
    /// has reached the sink.
    async fn fetch_chunks(
        &self,
        place: &Arc<Place>,
        sharding: &Sharding,
        plan: &Arc<Plan>,
        known: &Known,
        requests: Vec<Request>,
    ) -> Result<bool> {
        let fetch = |request: Request| async move {
            let answer = self
                .fetch_range(place, sharding, known, request.bytes)
                .await?;
            Ok::<_, crate::Error>(answer.map(|(start, stored)| (request.chunks, start, stored)))
        };
        let mut answers = stream::iter(requests)
            .map(fetch)
            .buffer_unordered(settings::MAX_REQUESTS.get());
        let mut delivered = false;
        while let Some(answer) = answers.next().await {
            let Some((chunks, start, stored)) = answer? else {
                if delivered {
                    bail!(Stale, "the shard was replaced while it was being read");
                }
                return Ok(false);
            };
            delivered = true;
            let (place, inner, plan) = (
                Arc::clone(place),
                Arc::clone(&sharding.inner),
                Arc::clone(plan),
            );
            self.tasks.push(
                chunks.len(),
                nominal_bytes(&inner, &sharding.chunk_shape),
                move |number, worker| {
                    let (piece, range) = &chunks[number];
                    let bytes = stored
                        .part(range.start - start..range.end - start)
                        .map_err(|error| place.blame(error))?;
                    place.deliver_inner(&inner, plan.piece(*piece), Some(bytes), worker)
                },
            );
        }
        Ok(true)
    }
}

/// The requests for the stored chunks of `plan`, of up to `longest` bytes unless one chunk is
/// longer, and the numbers of its absent chunks.
fn merge(index: &ShardIndex, plan: &Plan, longest: u64) -> Result<(Vec<Request>, Vec<usize>)> {
    let (mut stored, mut absent) = (try_vec(plan.len())?, Vec::new());
    for (number, piece) in plan.pieces().enumerate() {
        match index.get(&piece.chunk) {
            Some(range) => stored.push((number, range)),
            None => absent.push(number),
        }
    }
    stored.sort_unstable_by_key(|(_, range)| range.start);
    let (mut requests, mut allowance) = (Vec::<Request>::new(), GAP_ALLOWANCE);
    for (number, range) in stored {
        if let Some(last) = requests.last_mut() {
            let gap = range.start.saturating_sub(last.bytes.end);
            let charge = if gap <= FREE_GAP { 0 } else { gap };
            if charge <= MERGE_GAP.min(allowance) && range.end - last.bytes.start <= longest {
                allowance -= charge;
                last.bytes.end = last.bytes.end.max(range.end);
                last.chunks.push((number, range));
                continue;
            }
        }
        requests.push(Request {
            bytes: range.clone(),
            chunks: vec![(number, range)],
        });
    }
    Ok((requests, absent))
}
