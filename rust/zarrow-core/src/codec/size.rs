//! What is known of a size before decoding, which is what bounds memory.

use zarrow_store::settings::MAX_CHUNK_BYTES;

use crate::buffer::Scratch;
use crate::{Error, Result, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Exact(usize),
    AtMost(usize),
}

impl Size {
    /// For data whose shape says nothing of its size.
    pub fn unknown() -> Self {
        Self::AtMost(MAX_CHUNK_BYTES.get())
    }

    pub fn limit(self) -> usize {
        let (Self::Exact(limit) | Self::AtMost(limit)) = self;
        limit
    }

    #[must_use]
    pub fn map(self, change: impl FnOnce(usize) -> usize) -> Self {
        match self {
            Self::Exact(size) => Self::Exact(change(size)),
            Self::AtMost(size) => Self::AtMost(change(size)),
        }
    }

    /// A bound on what any compressor makes of this much.
    #[must_use]
    pub fn compressed(self) -> Self {
        // Capped, or a long chain of compressors would double it without end.
        let decoded = self.limit().min(MAX_CHUNK_BYTES.get());
        Self::AtMost(decoded.saturating_mul(2).saturating_add(1 << 20))
    }

    /// # Errors
    /// `CorruptChunk` unless `actual` agrees.
    pub fn check(self, actual: usize) -> Result<()> {
        match self {
            Self::Exact(expected) if actual != expected => bail!(
                CorruptChunk,
                "the data has {actual} bytes, where {expected} were expected"
            ),
            Self::AtMost(limit) if actual > limit => Err(self.exceeded()),
            _ => Ok(()),
        }
    }

    pub fn exceeded(self) -> Error {
        if matches!(self, Self::AtMost(limit) if limit >= MAX_CHUNK_BYTES.get()) {
            return error!(
                CorruptChunk,
                "the data decodes to too many bytes: {}",
                MAX_CHUNK_BYTES.hint()
            );
        }
        error!(
            CorruptChunk,
            "the data decodes to more than the {} bytes that its shape allows",
            self.limit()
        )
    }

    /// A buffer to start decoding into: the whole size if it is known, else `guess`.
    ///
    /// # Errors
    /// `Memory` if it can't be had.
    pub fn first_buffer(self, guess: usize) -> Result<Scratch> {
        Scratch::new(if let Self::Exact(size) = self {
            size
        } else {
            guess.min(self.limit())
        })
    }

    /// Calls `decode` with ever more room, until it returns a length in place of `None`.
    ///
    /// # Errors
    /// Those of `decode`, or `CorruptChunk` when the limit isn't room enough.
    pub fn with_room(
        self,
        guess: usize,
        mut decode: impl FnMut(&mut [u8]) -> Result<Option<usize>>,
    ) -> Result<Scratch> {
        let mut out = self.first_buffer(guess)?;
        loop {
            match decode(&mut out)? {
                Some(len) => {
                    out.truncate(len);
                    return Ok(out);
                }
                None if out.len() >= self.limit() => return Err(self.exceeded()),
                None => {
                    let larger = out.len().saturating_mul(4).max(4096);
                    drop(out);
                    out = self.first_buffer(larger)?;
                }
            }
        }
    }
}
