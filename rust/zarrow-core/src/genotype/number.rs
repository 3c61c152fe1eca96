//! The stored types of numeric fields, and their missing and fill values.

use half::f16;

use crate::metadata::DataType;

/// A stored integer type, in native byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Integer {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// Binds `$values` to an iterator over the integers in `$bytes`, and evaluates `$body`.
macro_rules! with_integers {
    ($integer:expr, $bytes:expr, |$values:ident| $body:expr) => {
        with_integers!($integer, $bytes, $values, $body;
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($integer:expr, $bytes:expr, $values:ident, $body:expr; $($name:ident $type:ty),+) => {
        match $integer {
            $(Integer::$name => {
                let $values = $bytes.as_chunks().0.iter().map(|b| <$type>::from_ne_bytes(*b));
                $body
            })+
        }
    };
}

impl Integer {
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 => 4,
            Self::I64 | Self::U64 => 8,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Replaces `out` with the values in `bytes` as int8, and returns whether they all fit.
    pub fn narrow(self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        fn fits<T: Copy + Ord + TryInto<i8>>(values: impl Iterator<Item = T> + Clone) -> bool {
            let extremes = [values.clone().reduce(T::min), values.reduce(T::max)];
            extremes
                .iter()
                .flatten()
                .all(|&value| value.try_into().is_ok())
        }
        out.clear();
        with_integers!(self, bytes, |values| {
            out.extend(values.clone().map(|value| value.to_le_bytes()[0]));
            fits(values)
        })
    }

    /// Replaces `out` with the values in `bytes`, saturating.
    pub fn widen(self, bytes: &[u8], out: &mut Vec<i32>) {
        fn saturate<T: TryInto<i32> + PartialOrd + Default + Copy>(value: T) -> i32 {
            let limit = if value < T::default() {
                i32::MIN
            } else {
                i32::MAX
            };
            value.try_into().unwrap_or(limit)
        }
        out.clear();
        with_integers!(self, bytes, |values| out.extend(values.map(saturate)));
    }
}

/// The stored type of a field that is compared with a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Number {
    Integer(Integer),
    F16,
    F32,
    F64,
}

impl Number {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Int(1) => Self::Integer(Integer::I8),
            DataType::Int(2) => Self::Integer(Integer::I16),
            DataType::Int(4) => Self::Integer(Integer::I32),
            DataType::Int(8) => Self::Integer(Integer::I64),
            DataType::UInt(1) => Self::Integer(Integer::U8),
            DataType::UInt(2) => Self::Integer(Integer::U16),
            DataType::UInt(4) => Self::Integer(Integer::U32),
            DataType::UInt(8) => Self::Integer(Integer::U64),
            DataType::Float(2) => Self::F16,
            DataType::Float(4) | DataType::BFloat16 => Self::F32,
            DataType::Float(8) => Self::F64,
            _ => return None,
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::Integer(integer) => integer.size(),
            Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Replaces `out` with whether each value in `bytes` is known and less than `threshold`.
    pub fn below(self, bytes: &[u8], threshold: f64, out: &mut Vec<bool>) {
        fn below<T: TryInto<i32>>(value: T, limit: i32) -> bool {
            let known = |value: i32| value != super::MISSING && value != super::FILL;
            value.try_into().is_ok_and(|v| (v < limit) & known(v))
        }
        out.clear();
        // The floats' missing and fill values are NaNs, which are less than nothing.
        match self {
            Self::Integer(integer) => {
                #[allow(clippy::cast_possible_truncation)] // It saturates, as is wanted.
                let limit = threshold.ceil() as i32;
                with_integers!(integer, bytes, |values| out
                    .extend(values.map(|value| below(value, limit))));
            }
            Self::F16 => {
                let values = bytes.as_chunks().0.iter().map(|b| f16::from_ne_bytes(*b));
                out.extend(values.map(|value| value < f16::from_f64(threshold)));
            }
            Self::F32 => {
                // A stored 20.1 must pass a threshold of 20.1, so both are rounded alike.
                #[allow(clippy::cast_possible_truncation)]
                let limit = threshold as f32;
                let values = bytes.as_chunks().0.iter().map(|b| f32::from_ne_bytes(*b));
                out.extend(values.map(|value| value < limit));
            }
            Self::F64 => {
                let values = bytes.as_chunks().0.iter().map(|b| f64::from_ne_bytes(*b));
                out.extend(values.map(|value| value < threshold));
            }
        }
    }
}
