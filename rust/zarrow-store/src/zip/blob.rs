//! Positioned reads of the entries of a local archive.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;

use super::Item;
use crate::file::{FileBlob, check_inside};
use crate::{Blob, Result, Version};

/// An entry that isn't compressed, read where it lies.
pub struct Stored {
    pub file: Arc<FileBlob>,
    pub item: Arc<Item>,
    pub start: u64,
    pub archive_tag: u32,
}

impl Blob for Stored {
    fn size(&self) -> u64 {
        self.item.member.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        check_inside(offset, buffer.len(), self.size())?;
        self.file.read_at(self.start + offset, buffer)?;
        if buffer.len() as u64 == self.size() {
            self.item.member.check_crc(crc32fast::hash(buffer))?;
            self.item.verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        const PIECE: usize = 256 << 10;
        if self.item.verified.load(Ordering::Relaxed) {
            return Ok(());
        }
        let piece =
            |from| usize::try_from(self.size() - from).map_or(PIECE, |rest| rest.min(PIECE));
        let mut buffer = vec![0; piece(0)];
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..self.size()).step_by(PIECE) {
            let buffer = &mut buffer[..piece(offset)];
            self.file.read_at(self.start + offset, buffer)?;
            hasher.update(buffer);
        }
        self.item.member.check_crc(hasher.finalize())?;
        self.item.verified.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn version(&self) -> Option<Version> {
        Some(Version(self.item.tag(self.archive_tag)))
    }
}

/// An entry that has been unpacked and checked.
pub struct Unpacked(pub Bytes, pub Version);

impl Blob for Unpacked {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_at(offset, buffer)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        Some(&self.0)
    }

    fn version(&self) -> Option<Version> {
        Some(self.1.clone())
    }
}
