//! Writing to a remote store: many requests are in flight while the workers encode.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinError, JoinSet};
use zarrow_store::{Admission, ByteRange, settings};

use super::{Request, Write, push_once, rewrite, working_bytes};
use crate::exec::{Span, Tasks};
use crate::{Result, error};

struct Uploader {
    write: Arc<Write>,
    tasks: Tasks,
    memory: Semaphore,
    /// The share of `memory` that one object takes until it is encoded.
    permits: u32,
}

fn permits(bytes: usize) -> u32 {
    let permits = u32::try_from((bytes as u64).div_ceil(Admission::UNIT));
    permits.unwrap_or(u32::MAX).clamp(1, u32::MAX >> 3)
}

fn joined(result: Result<Result<()>, JoinError>) -> Result<()> {
    result.unwrap_or_else(|cause| Err(error!(Internal, "an upload failed: {cause}")))
}

pub(super) async fn write_all(write: Arc<Write>, tasks: Tasks) -> Result<()> {
    let (budget, count) = (permits(settings::BUFFER_BYTES.get()), write.count());
    let uploader = Arc::new(Uploader {
        permits: permits(working_bytes(write.object_bytes())).min(budget),
        memory: Semaphore::new(budget as usize),
        write,
        tasks,
    });
    // Dropping the set aborts what is in it.
    let mut running = JoinSet::new();
    for number in 0..count {
        if running.len() >= settings::MAX_REQUESTS.get() {
            running.join_next().await.map_or(Ok(()), joined)?;
        }
        running.spawn(Arc::clone(&uploader).replace(number));
    }
    while let Some(result) = running.join_next().await {
        joined(result)?;
    }
    Ok(())
}

impl Uploader {
    async fn replace(self: Arc<Self>, number: usize) -> Result<()> {
        let (write, (key, unit)) = (Arc::clone(&self.write), self.write.object(number));
        // The lock comes first, so whoever has memory waits for no other write.
        let _held = write.lock(&key).exclusive().await;
        let memory = self.memory.acquire_many(self.permits).await;
        let mut memory = memory.map_err(|cause| error!(Internal, "{cause}"))?;

        let (mut stored, mut known_absent) = (None, false);
        if unit.keeps_values() {
            let admission = Write::admission(&unit)?;
            let fetched = write
                .array
                .store()
                .get(&key, ByteRange::All, &admission)
                .await;
            let fetched = fetched.map_err(|error| write.explain_refusal(error, &key))?;
            stored = fetched.map(|fetched| Span::fetched(fetched.bytes, admission));
            known_absent = stored.is_none();
        }
        let (sender, encoded) = oneshot::channel();
        let object = (Arc::clone(&key), unit);
        push_once(&self.tasks, write.object_bytes(), move |worker| {
            let asker = Arc::clone(&write);
            rewrite(&write, object, stored, worker, move |outcome, _| {
                // Nobody listens once the job has failed.
                let _ = sender.send(asker.request(outcome, known_absent)?);
                Ok(())
            })
        });
        // A task that fails drops the sender, and gives the job its error itself.
        let Ok(Some(request)) = encoded.await else {
            return Ok(());
        };
        let held = match &request {
            Request::Put(bytes) => permits(bytes.len()),
            Request::Delete => 1,
        };
        drop(memory.split(self.permits.saturating_sub(held) as usize));
        self.write.send(&key, request).await
    }
}
