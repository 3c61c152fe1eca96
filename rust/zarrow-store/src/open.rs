//! From what a user typed to a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::file::{failed, is_absent};
use crate::local::Local;
use crate::memory::Memory;
use crate::{Result, Store, error};

/// What a store is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// As `Write`, and the store need not be there yet.
    Create,
}

/// `path` from the root, with no slash at its end, so that a change of directory can't move it.
fn absolute(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.components().collect()
}

impl Store {
    /// An empty, writable store in memory.
    pub fn memory() -> Self {
        Self::new(Arc::new(Memory::new()), "memory", true)
    }

    /// The folder at `path`, which the first write makes if it isn't there.
    pub fn local(path: impl AsRef<Path>, writable: bool) -> Self {
        let root = absolute(path.as_ref());
        let name = root.to_string_lossy().into_owned();
        Self::new(Arc::new(Local::new(root)), &name, writable)
    }

    /// The folder at `path`.
    ///
    /// # Errors
    /// `NotFound` if nothing is there, unless `access` is `Create`.
    pub fn open_path(path: &Path, access: Access) -> Result<Self> {
        let store = Self::local(path, access != Access::Read);
        let failure = match path.metadata() {
            Ok(metadata) if metadata.is_dir() => return Ok(store),
            Ok(_) => error!(Store, "it isn't a folder"),
            Err(cause) if is_absent(&cause) && access == Access::Create => return Ok(store),
            Err(cause) if is_absent(&cause) => error!(NotFound, "no such file or folder"),
            Err(cause) => failed("open it", &cause),
        };
        Err(failure.at(store.name(), ""))
    }
}
