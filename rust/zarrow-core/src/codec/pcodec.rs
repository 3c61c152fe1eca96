//! Pcodec, decoded into a buffer of the size that the chunk's shape allows.

use super::Size;
use super::number::{Class, Number};
use crate::buffer::Scratch;
use crate::{Result, bail, error};

pub(super) fn decode(encoded: &[u8], number: Number, size: Size) -> Result<Scratch> {
    macro_rules! decode_as {
        ($type:ty) => {
            size.with_room(encoded.len().saturating_mul(8), |out| {
                let mut values: Vec<$type> = crate::buffer::try_vec(out.len() / number.size)?;
                values.resize(out.len() / number.size, <$type>::default());
                let progress = pco::standalone::simple_decompress_into(encoded, &mut values)
                    .map_err(|cause| error!(CorruptChunk, "{cause}"))?;
                for (to, value) in out.as_chunks_mut().0.iter_mut().zip(&values) {
                    *to = value.to_le_bytes();
                }
                Ok(progress
                    .finished
                    .then_some(progress.n_processed * number.size))
            })
        };
    }
    match (number.class, number.size) {
        (Class::Signed, 1) => decode_as!(i8),
        (Class::Signed, 2) => decode_as!(i16),
        (Class::Signed, 4) => decode_as!(i32),
        (Class::Signed, 8) => decode_as!(i64),
        (Class::Unsigned, 1) => decode_as!(u8),
        (Class::Unsigned, 2) => decode_as!(u16),
        (Class::Unsigned, 4) => decode_as!(u32),
        (Class::Unsigned, 8) => decode_as!(u64),
        (Class::Float, 2) => decode_as!(half::f16),
        (Class::Float, 4) => decode_as!(f32),
        (Class::Float, 8) => decode_as!(f64),
        _ => bail!(
            Unsupported,
            "the codec 'pcodec' can't hold the type {}",
            number.data_type().name()
        ),
    }
}
