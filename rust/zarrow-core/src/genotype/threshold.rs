//! Making calls missing where their depth or quality is too low.

use std::sync::Arc;

use zarrow_store::runtime::Interrupt;

use super::number::{Integer, Number};
use crate::exec::{self, Data, Output, Part, Sink, Window};
use crate::plan::{Index, Mode, resolve};
use crate::{Array, Result, bail, error};

/// The least value that a call must have in a FORMAT field.
pub struct Threshold {
    array: Array,
    number: Number,
    least: f64,
}

impl Threshold {
    /// # Errors
    /// `Value` unless `array` holds numbers by variant and sample.
    pub fn new(array: Array, least: f64) -> Result<Self> {
        let metadata = array.metadata();
        let number = Number::of(&metadata.data_type).filter(|_| metadata.shape.len() >= 2);
        let number = number.ok_or_else(|| {
            error!(Value, "a threshold needs a FORMAT field of numbers")
                .at(array.store().name(), &array.location().path)
        })?;
        Ok(Self {
            array,
            number,
            least,
        })
    }

    /// Blanks the failing calls in `genotypes`, which are those of the two `axes` in C order.
    pub(super) fn apply(
        &self,
        axes: &[Index; 2],
        genotypes: &mut [u8],
        integer: Integer,
        ploidy: usize,
        interrupt: Interrupt,
    ) -> Result<()> {
        if !integer.is_signed() {
            bail!(
                Unsupported,
                "thresholds can't mark calls as missing in unsigned genotypes"
            );
        }
        let metadata = self.array.metadata();
        // A field that was declared as a list is judged by its first value.
        let mut indexes = axes.to_vec();
        indexes.resize(metadata.shape.len(), Index::Int(0));
        let selection = resolve(indexes, &metadata.shape, Mode::Outer)?.selection;
        let call_bytes = ploidy * integer.size();
        if selection.len().checked_mul(call_bytes) != Some(genotypes.len()) {
            bail!(Value, "the genotypes don't have the selection's size");
        }
        let sink = Blanker {
            // SAFETY: `genotypes` is borrowed until the one read that the sink serves has ended.
            genotypes: unsafe { Output::new(genotypes.as_mut_ptr(), genotypes.len()) },
            allele_bytes: integer.size(),
            call_bytes,
            number: self.number,
            least: self.least,
            fill: metadata.fill.clone(),
        };
        exec::read(&self.array, &selection, Arc::new(sink), interrupt)
    }
}

struct Blanker {
    genotypes: Output,
    allele_bytes: usize,
    call_bytes: usize,
    number: Number,
    least: f64,
    fill: Vec<u8>,
}

impl Blanker {
    /// Blanks the calls from number `first` on whose entry in `failing` is set. Fill stays, so
    /// that a call keeps its ploidy.
    fn blank(&self, first: usize, failing: &[bool]) {
        let (offset, len) = (first * self.call_bytes, failing.len() * self.call_bytes);
        // SAFETY: a read gives each element once, and each stands for a call of its own.
        let calls = unsafe { self.genotypes.slice(offset, len) };
        if (self.allele_bytes, self.call_bytes) == (1, 2) {
            // The usual case, without branches.
            for (call, &fails) in calls.as_chunks_mut::<2>().0.iter_mut().zip(failing) {
                *call = call.map(|allele| {
                    if fails && (allele != 0xFE) {
                        0xFF
                    } else {
                        allele
                    }
                });
            }
            return;
        }
        let mut fill = vec![0xFF; self.allele_bytes];
        fill[if cfg!(target_endian = "little") {
            0
        } else {
            self.allele_bytes - 1
        }] = 0xFE;
        let calls = calls.chunks_exact_mut(self.call_bytes).zip(failing);
        for (call, _) in calls.filter(|(_, fails)| **fails) {
            for allele in call.chunks_exact_mut(self.allele_bytes) {
                if *allele != fill {
                    allele.fill(0xFF);
                }
            }
        }
    }
}

impl Sink for Blanker {
    fn absent(&self, part: &Part) -> Result<()> {
        let mut failing = Vec::new();
        self.number.below(&self.fill, self.least, &mut failing);
        if failing == [true] {
            part.for_each_run(0..part.layout.chunk_len(), |_, out, len| {
                failing.resize(len, true);
                self.blank(out, &failing);
            });
        }
        Ok(())
    }

    fn accept(&self, part: &Part, window: &Window) -> Result<()> {
        let Data::Plain(bytes) = window.data else {
            bail!(
                Internal,
                "a threshold's field didn't arrive as plain numbers"
            );
        };
        let (size, mut failing) = (self.number.size(), Vec::new());
        part.for_each_run(window.elements.clone(), |source, out, len| {
            let values = &bytes[(source - window.elements.start) * size..][..len * size];
            self.number.below(values, self.least, &mut failing);
            self.blank(out, &failing);
        });
        Ok(())
    }
}
