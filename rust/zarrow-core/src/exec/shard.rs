//! Reading a shard whose bytes are at hand, in a file or in memory.

use std::sync::Arc;

use super::chunk::{diagnose, undo};
use super::read::{Place, nominal_bytes};
use super::{Span, Worker};
use crate::Result;
use crate::buffer::to_usize;
use crate::codec::{ShardIndex, Sharding, Size};
use crate::plan::{Plan, Selection};

pub(super) fn read(
    place: &Arc<Place>,
    sharding: &Sharding,
    selection: &Selection,
    mut stored: Span,
    worker: &Worker,
) -> Result<()> {
    let steps = &place.chain.steps;
    if !steps.is_empty() {
        let size = place.chain.decoded_size(&place.shape)?;
        Size::AtMost(to_usize(place.stored_limit())?).check(to_usize(stored.size())?)?;
        let decoded = undo(place, steps, stored.read_all()?, size, worker)
            .map_err(|error| diagnose(error, &stored))?;
        stored = Span::decoded(decoded.into_owned()?);
    }
    let read_index = || {
        let encoded = stored.part(sharding.index_range(&place.shape, stored.size())?)?;
        ShardIndex::parse(
            sharding,
            &place.shape,
            &encoded.read_all()?,
            Some(stored.size()),
            &|| worker.check(),
        )
    };
    let index = match place.inner {
        None if steps.is_empty() => place.read.array.indexes().of_file(
            &place.key,
            sharding.index_len(&place.shape)?,
            &stored,
            read_index,
        ),
        _ => read_index().map(Arc::new),
    };
    let index = index.map_err(|error| diagnose(error, &stored))?;
    let (place, inner, plan) = (
        Arc::clone(place),
        Arc::clone(&sharding.inner),
        Plan::new(selection, &sharding.grid)?,
    );
    worker.tasks().push(
        plan.len(),
        nominal_bytes(&inner, &sharding.chunk_shape),
        move |number, worker| {
            let piece = plan.piece(number);
            let bytes = index
                .get(&piece.chunk)
                .map(|range| stored.part(range))
                .transpose()
                .map_err(|error| place.blame(error))?;
            place.deliver_inner(&inner, piece, bytes, worker)
        },
    );
    Ok(())
}
