//! Decoding one chunk into a sink, with as little work as its codecs allow.
//!
//! Whatever is skipped, the chunk's stored and decoded sizes are checked, and a checksum is
//! verified over all of it first.

use std::ops::Range;
use std::sync::Arc;

use super::read::Place;
use super::{Data, Part, Span, Window, Worker};
use crate::buffer::{Buffer, Scratch, to_usize};
use crate::codec::blosc::{self, Frame, Header, Shuffle};
use crate::codec::{Body, Context, Items, Kind, Size, Step, decode_steps, zstd};
use crate::{Error, ErrorKind, Result, error};

/// The size of a window: its source and its output fit the second-level cache together.
const WINDOW_BYTES: usize = 256 << 10;
/// Smaller zstd chunks are decoded in one call.
const STREAM_BYTES: usize = 4 << 20;
/// One read of this much costs about as much as two small ones.
const SMALL_READ_BYTES: usize = 16 << 10;

pub(super) fn read(place: &Arc<Place>, part: Part, stored: Span, worker: &Worker) -> Result<()> {
    let size = place.chain.decoded_size(&place.shape)?;
    let sample = stored.clone();
    let result = Size::AtMost(to_usize(place.stored_limit())?)
        .check(to_usize(stored.size())?)
        .and_then(|()| match place.chain.body {
            Body::Elements(element) => Chunk {
                place: Arc::clone(place),
                part,
                element,
                len: size.limit(),
            }
            .read(stored, worker),
            ref body => {
                let decoded = undo(place, &place.chain.steps, stored.read_all()?, size, worker)?;
                let items = Items::parse(
                    &decoded,
                    part.layout.chunk_len(),
                    matches!(body, Body::Items { utf8: true }),
                )?;
                place.read.sink.accept(
                    &part,
                    &Window {
                        elements: 0..items.count(),
                        data: Data::Items(&items),
                    },
                )
            }
        });
    result.map_err(|error| diagnose(error, &sample))
}

/// Says what the bytes are, when they plainly aren't a chunk.
pub(super) fn diagnose(error: Error, stored: &Span) -> Error {
    if error.kind() != ErrorKind::CorruptChunk {
        return error;
    }
    let head = stored
        .part(0..stored.size().min(64))
        .and_then(|head| Ok(head.read_all()?.trim_ascii().to_ascii_lowercase()))
        .unwrap_or_default();
    let starts = |prefixes: &[&str]| {
        prefixes
            .iter()
            .any(|prefix| head.starts_with(prefix.as_bytes()))
    };
    if stored.size() == 0 {
        error!(CorruptChunk, "it is empty: {}", error.cause())
    } else if starts(&["<!doctype", "<html", "<?xml"]) {
        error!(
            CorruptChunk,
            "it holds an HTML or XML page: {}",
            error.cause()
        )
    } else if starts(&["version https://git-lfs"]) {
        error!(
            CorruptChunk,
            "it holds a Git LFS pointer; run `git lfs pull`"
        )
    } else {
        error
    }
}

pub(super) fn undo<'a>(
    place: &Place,
    steps: &[Step],
    data: Buffer<'a>,
    size: Size,
    worker: &Worker,
) -> Result<Buffer<'a>> {
    decode_steps(
        steps,
        data,
        size,
        Context {
            shape: &place.shape,
            check: &|| worker.check(),
        },
    )
}

/// A chunk of fixed-size elements.
struct Chunk {
    place: Arc<Place>,
    part: Part,
    element: usize,
    /// Its decoded size.
    len: usize,
}

impl Chunk {
    fn read(self, stored: Span, worker: &Worker) -> Result<()> {
        let place = Arc::clone(&self.place);
        let size = Size::Exact(self.len);
        let undone = |steps, size| {
            Ok::<_, Error>(Span::decoded(
                undo(&place, steps, stored.read_all()?, size, worker)?.into_owned()?,
            ))
        };
        match &place.chain.steps[..] {
            [] => size
                .check(to_usize(stored.size())?)
                .and_then(|()| self.read_raw(stored, worker)),
            [
                first @ Step {
                    kind: Kind::Blosc | Kind::Zstd,
                    ..
                },
                outer @ ..,
            ] => {
                let compressed = if outer.is_empty() {
                    stored
                } else {
                    undone(outer, first.encoded_size(size))?
                };
                let result = if matches!(first.kind, Kind::Blosc) {
                    self.read_blosc(compressed, worker)
                } else {
                    self.read_zstd(&compressed, worker)
                };
                result.map_err(|error| first.blame(error))
            }
            steps => self.read_raw(undone(steps, size)?, worker),
        }
    }

    fn elements(&self, bytes: &Range<usize>) -> Range<usize> {
        bytes.start / self.element..bytes.end / self.element
    }

    /// Windows must begin at multiples of this many bytes.
    fn alignment(&self) -> usize {
        self.element * self.place.read.sink.granule().max(1)
    }

    /// From the first selected byte to the last, aligned.
    fn needed(&self) -> Range<usize> {
        let (extent, alignment) = (self.part.layout.extent(), self.alignment());
        extent.start * self.element / alignment * alignment
            ..(extent.end * self.element)
                .next_multiple_of(alignment)
                .min(self.len)
    }

    fn accept(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let elements = self.elements(&(offset..offset + bytes.len()));
        self.place.read.sink.accept(
            &self.part,
            &Window {
                elements,
                data: Data::Plain(bytes),
            },
        )
    }

    /// Has `write` produce `bytes`: in the output if they lie together there, else in scratch.
    fn produce(
        &self,
        bytes: &Range<usize>,
        mut write: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.place
            .read
            .sink
            .write_in_place(&self.part, self.elements(bytes), &mut write)
            .unwrap_or_else(|| {
                let mut scratch = Scratch::new(bytes.len())?;
                write(&mut scratch)?;
                self.accept(bytes.start, &scratch)
            })
    }

    /// Runs `work` for each of `count` windows, on other threads too if they are free.
    fn for_each_window(
        self,
        count: usize,
        bytes_each: usize,
        worker: &Worker,
        work: impl Fn(&Self, usize) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        // Tasks far smaller than a window would cost more to hand out than to run.
        let group = (WINDOW_BYTES / bytes_each).max(1);
        let run = move |chunk: &Self, task: usize| {
            (task * group..count.min((task + 1) * group)).try_for_each(|window| work(chunk, window))
        };
        let tasks = count.div_ceil(group);
        for first in 0..tasks {
            if tasks - first > 1 && worker.should_share() {
                worker
                    .tasks()
                    .push(tasks - first, bytes_each * group, move |task, _| {
                        run(&self, first + task).map_err(|error| self.place.blame(error))
                    });
                return Ok(());
            }
            worker.check()?;
            run(&self, first)?;
        }
        Ok(())
    }

    fn read_raw(self, stored: Span, worker: &Worker) -> Result<()> {
        let (needed, step) = (
            self.needed(),
            WINDOW_BYTES.next_multiple_of(self.alignment()),
        );
        self.for_each_window(
            needed.len().div_ceil(step),
            step,
            worker,
            move |chunk, window| {
                let start = needed.start + window * step;
                let bytes = start..needed.end.min(start + step);
                let elements = chunk.elements(&bytes);
                if !chunk.part.layout.touches(&elements) {
                    return Ok(());
                }
                let in_place =
                    chunk
                        .place
                        .read
                        .sink
                        .write_in_place(&chunk.part, elements, &mut |out| {
                            stored.read_into(start, out)
                        });
                in_place.unwrap_or_else(|| chunk.accept(start, &stored.read(bytes)?))
            },
        )
    }

    fn read_zstd(&self, stored: &Span, worker: &Worker) -> Result<()> {
        let (size, stored_len) = (Size::Exact(self.len), to_usize(stored.size())?);
        // Streaming needs the frame's window in memory, so it pays only for a larger chunk.
        let has_short_window = || {
            Ok::<_, Error>(
                zstd::window_size(&stored.read(0..stored_len.min(zstd::HEADER_BYTES))?)
                    .is_some_and(|window| window <= self.len as u64 / 2),
            )
        };
        if self.len < STREAM_BYTES || !has_short_window()? {
            let compressed = stored.read_all()?;
            return self.produce(&(0..self.len), |out| {
                size.check(zstd::decode_into(&compressed, out)?.ok_or_else(|| size.exceeded())?)
            });
        }
        let mut starts = (0..stored_len).step_by(WINDOW_BYTES);
        let input = || {
            starts
                .next()
                .map(|start| stored.read(start..stored_len.min(start + WINDOW_BYTES)))
                .transpose()
        };
        zstd::stream(
            self.len,
            WINDOW_BYTES.next_multiple_of(self.alignment()),
            input,
            |offset, bytes| {
                worker.check()?;
                self.accept(offset, bytes)
            },
        )
    }

    fn read_blosc(self, stored: Span, worker: &Worker) -> Result<()> {
        let (size, stored_len) = (Size::Exact(self.len), to_usize(stored.size())?);
        let stored = if stored_len <= SMALL_READ_BYTES {
            stored.loaded()?
        } else {
            stored
        };
        let head = stored.read(0..stored_len.min(1024))?;
        let header = Header::parse(&head, stored.size(), size)?;
        if header.is_stored_raw() {
            return self.read_raw(
                stored.part(blosc::HEADER_BYTES as u64..header.stored_len as u64)?,
                worker,
            );
        }
        if !header.is_native()
            || (header.blocks() > 1 && !header.block_len.is_multiple_of(self.alignment()))
        {
            let decoded = blosc::decode(&stored.read_all()?, size, &|| worker.check())?;
            return self.read_raw(Span::decoded(decoded), worker);
        }
        let frame = Frame::new(
            header,
            &if header.table_end() <= head.len() {
                head
            } else {
                stored.read(0..header.table_end())?
            },
        )?;
        let needed = self.needed();
        let mut blocks: Vec<usize> =
            (needed.start / header.block_len..needed.end.div_ceil(header.block_len)).collect();
        blocks.retain(|block| {
            self.part
                .layout
                .touches(&self.elements(&header.decoded_range(*block)))
        });
        let stored = if stored_len <= blocks.len() * SMALL_READ_BYTES && stored_len <= STREAM_BYTES
        {
            stored.loaded()?
        } else {
            stored
        };
        self.for_each_window(
            blocks.len(),
            header.block_len,
            worker,
            move |chunk, number| {
                let block = blocks[number];
                let result = chunk.read_block(
                    &header,
                    &header.decoded_range(block),
                    &stored.read(frame.stored_range(block))?,
                );
                result.map_err(|error| error.context(format_args!("block {block}")))
            },
        )
    }

    fn read_block(&self, header: &Header, bytes: &Range<usize>, compressed: &[u8]) -> Result<()> {
        let (shuffle, sink) = (header.shuffle(bytes.len()), &self.place.read.sink);
        if shuffle == Shuffle::None {
            return self.produce(bytes, |out| header.decompress(compressed, out));
        }
        let mut shuffled = Scratch::new(bytes.len())?;
        if shuffle == Shuffle::Bits(1) && self.element == 1 && sink.takes_planes() {
            return sink.accept(
                &self.part,
                &Window {
                    elements: bytes.clone(),
                    data: Data::Planes(&header.planes(compressed, &mut shuffled)?),
                },
            );
        }
        header.decompress(compressed, &mut shuffled)?;
        self.produce(bytes, |out| shuffle.undo(&shuffled, out))
    }
}
