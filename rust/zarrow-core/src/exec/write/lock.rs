//! Locks by name, shared by every handle in this process.
//!
//! Waiting for one is a future, so no pool thread is ever parked. A forked child starts with none.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use zarrow_store::process::PerProcess;

/// Each lock in use, and how many hold it or wait for it.
type Table = HashMap<String, (Arc<RwLock<()>>, usize)>;

fn table() -> MutexGuard<'static, Table> {
    static TABLE: PerProcess<Mutex<Table>> = PerProcess::new();
    let table = TABLE.get_or_init(Mutex::default).lock();
    table.unwrap_or_else(PoisonError::into_inner)
}

/// A lock that isn't held yet.
pub struct Lock {
    name: String,
    inner: Arc<RwLock<()>>,
}

/// Holds a lock until it is dropped.
pub struct Held<G = OwnedRwLockWriteGuard<()>> {
    _guard: G,
    _lock: Lock,
}

impl Lock {
    pub fn named(name: String) -> Self {
        let mut table = table();
        let (inner, users) = table.entry(name.clone()).or_default();
        *users += 1;
        Self {
            name,
            inner: Arc::clone(inner),
        }
    }

    fn held<G>(self, guard: G) -> Held<G> {
        Held {
            _guard: guard,
            _lock: self,
        }
    }

    pub fn try_exclusive(self) -> Result<Held, Self> {
        match Arc::clone(&self.inner).try_write_owned() {
            Ok(guard) => Ok(self.held(guard)),
            Err(_) => Err(self),
        }
    }

    pub async fn exclusive(self) -> Held {
        let guard = Arc::clone(&self.inner).write_owned().await;
        self.held(guard)
    }

    pub async fn shared(self) -> Held<OwnedRwLockReadGuard<()>> {
        let guard = Arc::clone(&self.inner).read_owned().await;
        self.held(guard)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut table = table();
        // One that came through a fork isn't in this process's table.
        if let Some((inner, users)) = table.get_mut(&self.name)
            && Arc::ptr_eq(inner, &self.inner)
        {
            *users -= 1;
            if *users == 0 {
                table.remove(&self.name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_held_once_and_then_forgotten() {
        let lock = || Lock::named("a test's own name".into());
        let first = lock().try_exclusive().ok().unwrap();
        let second = lock().try_exclusive().err().unwrap();
        drop(first);
        let second = second.try_exclusive().ok().unwrap();
        assert!(lock().try_exclusive().is_err());
        drop(second);
        assert!(!table().contains_key("a test's own name"));
    }
}
