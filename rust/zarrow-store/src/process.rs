//! State that belongs to one process. Threads and sockets don't survive a fork, and a lock may
//! have been held during it, so a child leaks what it inherited and starts anew.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A number that differs between a process and its forked descendants. Costs no system call.
pub fn generation() -> u64 {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Ordering::Acquire) {
        // Two threads may both get here. Counting a fork twice is harmless; a lock is not.
        watch_forks();
        WATCHING.store(true, Ordering::Release);
    }
    FORKS.load(Ordering::Relaxed)
}

#[cfg(unix)]
fn watch_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only touches an atomic, which is async-signal-safe.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

#[cfg(not(unix))]
fn watch_forks() {}

/// A value made on first use in each process.
pub struct PerProcess<T> {
    current: AtomicPtr<(u64, T)>,
    // Shared and sent between threads as a `T` is.
    owns: PhantomData<std::sync::OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            owns: PhantomData,
        }
    }

    /// This process's value. Racing threads may each call `make`; one result is kept.
    ///
    /// # Errors
    /// Whatever `make` returns.
    pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let now = generation();
        let seen = self.current.load(Ordering::Acquire);
        // SAFETY: a stored pointer is freed only by `drop`, which no borrow of `self` outlives.
        if let Some((born, value)) = unsafe { seen.as_ref() }
            && *born == now
        {
            return Ok(value);
        }
        let fresh = Box::into_raw(Box::new((now, make()?)));
        let exchange =
            self.current
                .compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
        let kept = exchange.map_or_else(
            |winner| {
                // SAFETY: `fresh` came from `Box::into_raw` above and was never published.
                drop(unsafe { Box::from_raw(fresh) });
                winner
            },
            |_inherited| fresh,
        );
        // SAFETY: `kept` is the stored pointer, valid as above.
        Ok(unsafe { &(*kept).1 })
    }

    /// This process's value, for a `make` that can't fail.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.get_or_try_init(|| Ok::<_, std::convert::Infallible>(make()));
        value
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let stored = *self.current.get_mut();
        // SAFETY: a non-null pointer came from `Box::into_raw`, and no borrow of it is left.
        unsafe {
            if stored
                .as_ref()
                .is_some_and(|(born, _)| *born == generation())
            {
                drop(Box::from_raw(stored));
            }
        }
    }
}
