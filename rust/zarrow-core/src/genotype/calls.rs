//! A selection of one store's genotypes, and the statistics of it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zarrow_store::runtime::Interrupt;

use super::counters::Counters;
use super::dosage::Dosages;
use super::layout::Columns;
use super::number::{Integer, Number};
use super::reduce::{Data, Reducer, Stretch, reduce};
use super::samples::SampleTallies;
use super::sink::ReducingSink;
use super::variants::{AlleleCounts, CopyCounts, Tally, VariantTallies};
use super::{Picks, Threshold};
use crate::buffer::{to_usize, try_vec, try_zeroed};
use crate::codec::Body;
use crate::exec::{self, Job, Output};
use crate::plan::{Index, Mode, Selection, resolve};
use crate::{Array, Result, bail, simd};

/// The genotypes held at once where they can't be reduced as they are decoded.
const TILE_BYTES: usize = 40 << 20;
/// The part of a tile that one task reduces.
pub(super) const TASK_BYTES: usize = 1 << 20;
/// The variants that one task tests for equilibrium.
const TESTS_PER_TASK: usize = 512;

/// What the workers need to know of a selection.
pub(super) struct Genotypes {
    pub array: Array,
    pub integer: Integer,
    pub ploidy: usize,
    pub variants: Picks,
    pub samples: Picks,
}

/// Chosen variants and samples of a `call_genotype` array. Results follow the order chosen.
///
/// Each method reads the genotypes once, and can fail as any read can.
pub struct Calls {
    genotypes: Arc<Genotypes>,
    thresholds: Vec<Threshold>,
}

pub struct VariantStats {
    /// By variant: alleles, ALT alleles, and the called, heterozygous and homozygous ALT calls.
    pub counts: Vec<[u64; 5]>,
    pub p_hwe: Vec<f64>,
}

#[allow(clippy::missing_errors_doc)]
impl Calls {
    /// # Errors
    /// `Metadata` if `array` can't be genotypes, and `Index` for a pick outside it.
    pub fn new(
        array: Array,
        variants: Picks,
        samples: Picks,
        thresholds: Vec<Threshold>,
    ) -> Result<Self> {
        let metadata = array.metadata();
        let (Some(Number::Integer(integer)), &[rows, columns, ploidy @ (1..)]) =
            (Number::of(&metadata.data_type), &metadata.shape[..])
        else {
            let cause = "genotypes must be integers by variant, sample and a ploidy of 1 or more";
            return Err(
                crate::error!(Metadata, "{cause}").at(array.store().name(), &array.location().path)
            );
        };
        if variants.before(rows) < variants.len() || samples.before(columns) < samples.len() {
            bail!(Index, "a variant or sample lies outside the genotypes");
        }
        let genotypes = Genotypes {
            array,
            integer,
            ploidy: to_usize(ploidy)?,
            variants,
            samples,
        };
        Ok(Self {
            genotypes: Arc::new(genotypes),
            thresholds,
        })
    }

    /// By variant, the counts of the first `alleles` alleles; and the count of all later ones.
    pub fn allele_counts(&self, alleles: usize, interrupt: Interrupt) -> Result<(Vec<u64>, u64)> {
        let reducer = AlleleCounts::new(self.genotypes.variants.len(), alleles)?;
        let reducer = self.run(reducer, interrupt)?;
        Ok((reducer.counts.values()?, reducer.unlisted.load(Relaxed)))
    }

    pub fn variant_stats(&self, interrupt: Interrupt) -> Result<VariantStats> {
        let variants = self.genotypes.variants.len();
        let samples = self.genotypes.samples.len() as u64;
        let tallies = self.run(VariantTallies::new(variants)?, interrupt)?;

        let mut counts = try_vec(variants)?;
        counts.extend((0..variants).map(|place| {
            let get = |tally| tallies.get(place, tally);
            let alleles = samples * self.genotypes.ploidy as u64 - get(Tally::Absent);
            let called = samples - get(Tally::Uncalled);
            [
                alleles,
                get(Tally::Alt),
                called,
                get(Tally::Het),
                get(Tally::HomAlt),
            ]
        }));

        let p_bits = Arc::new(Counters::new(variants, 1)?);
        let out = Arc::clone(&p_bits);
        in_parallel(variants, TESTS_PER_TASK, interrupt, move |places| {
            for place in places {
                out.add(place, 0, tallies.p_hwe(place, samples).to_bits());
            }
        })?;
        let p_hwe = p_bits.values()?.into_iter().map(f64::from_bits).collect();
        Ok(VariantStats { counts, p_hwe })
    }

    /// By sample, three counts: the uncalled, heterozygous and homozygous ALT calls.
    pub fn sample_stats(&self, interrupt: Interrupt) -> Result<Vec<u64>> {
        let reducer = SampleTallies::new(self.genotypes.samples.len(), self.genotypes.ploidy)?;
        self.run(reducer, interrupt)?.finish()
    }

    /// The complete calls with one or two copies of allele 1, by the probability of that.
    pub fn af_dist(&self, interrupt: Interrupt) -> Result<[u64; 10]> {
        let variants = self.genotypes.variants.len();
        let reducer = CopyCounts::new(variants, self.genotypes.ploidy)?;
        Ok(self.run(reducer, interrupt)?.bins(variants))
    }

    /// Fills `out`, by variant and sample, with codes of `size` bytes. `codes` holds that of an
    /// uncalled call, and then those of 0, 1, ... copies of `allele`, or of any ALT.
    pub fn dosage(
        &self,
        allele: Option<usize>,
        (codes, size): (&[u8], usize),
        out: &mut [u8],
        interrupt: Interrupt,
    ) -> Result<()> {
        let Genotypes {
            variants,
            samples,
            ploidy,
            ..
        } = &*self.genotypes;
        let cells = variants.len().checked_mul(samples.len());
        if cells.and_then(|cells| cells.checked_mul(size)) != Some(out.len())
            || codes.len() / size.max(1) < ploidy + 2
        {
            bail!(Value, "the dosages or their codes have the wrong size");
        }
        // SAFETY: `out` is borrowed until `run` returns, and no task is running after that.
        let out = unsafe { Output::new(out.as_mut_ptr(), out.len()) };
        match size {
            1 => self.dosage_of_size::<1>(allele, codes, out, interrupt),
            2 => self.dosage_of_size::<2>(allele, codes, out, interrupt),
            4 => self.dosage_of_size::<4>(allele, codes, out, interrupt),
            8 => self.dosage_of_size::<8>(allele, codes, out, interrupt),
            _ => bail!(Value, "dosages can't have {size} bytes each"),
        }
    }

    fn dosage_of_size<const N: usize>(
        &self,
        allele: Option<usize>,
        codes: &[u8],
        out: Output,
        interrupt: Interrupt,
    ) -> Result<()> {
        let codes = &codes.as_chunks::<N>().0[..self.genotypes.ploidy + 2];
        let reducer = Dosages::new(out, self.genotypes.samples.len(), allele, codes);
        self.run(reducer, interrupt).map(drop)
    }

    /// Applies the thresholds to `values`, which are these genotypes as they are stored.
    pub fn apply_thresholds(&self, values: &mut [u8], interrupt: Interrupt) -> Result<()> {
        let Genotypes {
            variants, samples, ..
        } = &*self.genotypes;
        self.blank(
            &[variants.index_as_asked(), samples.index_as_asked()],
            values,
            interrupt,
        )
    }

    fn blank(&self, axes: &[Index; 2], values: &mut [u8], interrupt: Interrupt) -> Result<()> {
        let Genotypes {
            integer, ploidy, ..
        } = *self.genotypes;
        let mut thresholds = self.thresholds.iter();
        thresholds.try_for_each(|one| one.apply(axes, values, integer, ploidy, interrupt))
    }

    fn selection(&self, axes: &[Index; 2]) -> Result<Selection> {
        let shape = &self.genotypes.array.metadata().shape;
        Ok(resolve(axes.to_vec(), shape, Mode::Outer)?.selection)
    }

    fn run<R: Reducer>(&self, reducer: R, interrupt: Interrupt) -> Result<Arc<R>> {
        let reducer = Arc::new(reducer);
        let Genotypes {
            array,
            variants,
            samples,
            ..
        } = &*self.genotypes;
        if variants.is_empty() || samples.is_empty() {
            return Ok(reducer);
        }
        if self.thresholds.is_empty() && !samples.has_repeats() && self.has_whole_calls() {
            let axes = [variants, samples].map(|picks| picks.index(0..picks.len()));
            let sink = Arc::new(ReducingSink::new(&self.genotypes, &reducer));
            exec::read(array, &self.selection(&axes)?, sink, interrupt)?;
        } else {
            self.run_in_tiles(&reducer, interrupt)?;
        }
        Ok(reducer)
    }

    /// Whether every chunk decodes to rows of whole calls.
    fn has_whole_calls(&self) -> bool {
        let metadata = self.genotypes.array.metadata();
        let ploidy = self.genotypes.ploidy as u64;
        let mut whole = metadata.grid.axes[2].span(0) == (0..ploidy);
        let mut chain = &metadata.chain;
        loop {
            whole &= chain.order.as_ref().is_none_or(|order| order.is_sorted());
            let Body::Shard(sharding) = &chain.body else {
                return whole;
            };
            whole &= sharding.chunk_shape[2] == ploidy;
            chain = &sharding.inner;
        }
    }

    /// Copies the genotypes out a few chunks at a time, blanks them, and reduces the copy.
    fn run_in_tiles<R: Reducer>(&self, reducer: &Arc<R>, interrupt: Interrupt) -> Result<()> {
        let Genotypes {
            array,
            variants,
            samples,
            integer,
            ploidy,
        } = &*self.genotypes;
        let chunk = array.metadata().chunk_grid().largest_chunk();
        let call_bytes = ploidy * integer.size();
        let tall = to_usize(chunk[0])?.min(variants.len());
        let mut tile = Arc::new(Vec::new());
        for across in samples.groups(chunk[1], TILE_BYTES / call_bytes / tall) {
            let places = across.clone().map(|pick| samples.get(pick).1);
            let columns = Arc::new(Columns::new(places.enumerate(), across.len(), *ploidy));
            let row_bytes = across.len().saturating_mul(call_bytes);
            let most = (TILE_BYTES / row_bytes).max(1);
            // A chunk that is larger than a tile is read more than once.
            for down in variants
                .groups(chunk[0], most)
                .into_iter()
                .flat_map(|g| cut(g, most))
            {
                let len = down.len() * row_bytes;
                if Arc::get_mut(&mut tile).is_none_or(|values| values.len() < len) {
                    tile = Arc::new(try_zeroed(len)?);
                }
                let values = &mut Arc::make_mut(&mut tile)[..len];
                let axes = [variants.index(down.clone()), samples.index(across.clone())];
                exec::read_into(array, &self.selection(&axes)?, values, interrupt)?;
                self.blank(&axes, values, interrupt)?;

                let (genotypes, reducer) = (Arc::clone(&self.genotypes), Arc::clone(reducer));
                let (values, columns) = (Arc::clone(&tile), Arc::clone(&columns));
                in_parallel(down.len(), TASK_BYTES / row_bytes, interrupt, move |rows| {
                    let place = |row| (row, genotypes.variants.get(down.start + row).1);
                    let stretch = Stretch {
                        data: Data::Plain(&values[..len], genotypes.integer),
                        calls: 0..len / call_bytes,
                        columns: &columns,
                        ploidy: genotypes.ploidy,
                        rows: &rows.map(place).collect::<Vec<_>>(),
                    };
                    reduce(&*reducer, &stretch, simd::level());
                })?;
            }
        }
        Ok(())
    }
}

fn cut(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(most)
        .map(move |start| start..end.min(start + most))
}

/// Runs `work` on every thread, over ranges of about `step` that together make `0..len`.
pub(super) fn in_parallel(
    len: usize,
    step: usize,
    interrupt: Interrupt,
    work: impl Fn(Range<usize>) + Send + Sync + 'static,
) -> Result<()> {
    let step = step.max(1);
    let job = Job::new(TASK_BYTES, true, |tasks| {
        if len > 0 {
            tasks.push(len.div_ceil(step), TASK_BYTES, move |task, _| {
                work(task * step..len.min((task + 1) * step));
                Ok(())
            });
        }
        Ok(())
    });
    job.wait(interrupt)
}
