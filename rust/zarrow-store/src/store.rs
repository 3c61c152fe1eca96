//! The handle through which everything above reaches a back end.

use std::sync::Arc;

use bytes::Bytes;

use crate::runtime::{self, Interrupt};
use crate::{Admission, Backend, Blob, ByteRange, Entry, Fetched, PutMode, Result, error};

/// A back end with a name. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    name: Arc<str>,
    writable: bool,
}

impl Store {
    pub fn new(backend: Arc<dyn Backend>, name: &str, writable: bool) -> Self {
        Self {
            backend,
            name: name.into(),
            writable,
        }
    }

    /// Where the store is, with secrets left out.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same text for every handle in this process on the object at `key`, however it was
    /// opened. Writers lock on it.
    pub fn identity(&self, key: &str) -> String {
        format!("{}/{key}", self.name)
    }

    /// See [`Backend::is_direct`].
    pub fn is_direct(&self) -> bool {
        self.backend.is_direct()
    }

    /// # Errors
    /// `ReadOnly` unless the store was opened for writing.
    pub fn check_writable(&self, key: &str) -> Result<()> {
        if self.writable {
            return Ok(());
        }
        Err(
            error!(ReadOnly, "the store is read-only; open it with mode=\"r+\"")
                .at(self.name(), key),
        )
    }

    /// Runs a future that uses this store to its end, on the calling thread.
    ///
    /// # Errors
    /// The future's own, or `Cancelled`.
    pub fn wait<T>(
        &self,
        future: impl Future<Output = Result<T>>,
        interrupt: Interrupt,
    ) -> Result<T> {
        let _entered = if self.is_direct() {
            None
        } else {
            Some(runtime::handle()?.enter())
        };
        runtime::poll_here(future, interrupt)
    }

    /// # Errors
    /// See [`Backend::get`].
    pub async fn get(
        &self,
        key: &str,
        range: ByteRange,
        admission: &Admission,
    ) -> Result<Option<Fetched>> {
        self.backend
            .get(key, range, admission)
            .await
            .map_err(|e| e.at(self.name(), key))
    }

    /// # Errors
    /// See [`Backend::open_blob`].
    pub fn open_blob(&self, key: &str, admission: &Admission) -> Result<Option<Box<dyn Blob>>> {
        self.backend
            .open_blob(key, admission)
            .map_err(|e| e.at(self.name(), key))
    }

    /// # Errors
    /// See [`Backend::head`].
    pub async fn head(&self, key: &str) -> Result<Option<Entry>> {
        self.backend
            .head(key)
            .await
            .map_err(|e| e.at(self.name(), key))
    }

    /// # Errors
    /// See [`Backend::put`].
    pub async fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<()> {
        self.check_writable(key)?;
        self.backend
            .put(key, bytes, mode)
            .await
            .map_err(|e| e.at(self.name(), key))
    }

    /// # Errors
    /// See [`Backend::delete`].
    pub async fn delete(&self, key: &str) -> Result<()> {
        self.check_writable(key)?;
        self.backend
            .delete(key)
            .await
            .map_err(|e| e.at(self.name(), key))
    }

    /// # Errors
    /// See [`Backend::list`].
    pub async fn list(&self, prefix: &str, recursive: bool) -> Result<Vec<Entry>> {
        self.backend
            .list(prefix, recursive)
            .await
            .map_err(|e| e.at(self.name(), prefix))
    }
}
