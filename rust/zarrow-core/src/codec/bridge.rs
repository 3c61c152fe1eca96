//! The codecs that zarrs provides. No other module knows its codec API.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::sync::Arc;

use zarrow_store::process::PerProcess;
use zarrs::array::{
    ArrayToBytesCodecTraits, BytesRepresentation, BytesToBytesCodecTraits, Codec, CodecOptions,
    FillValue,
};
use zarrs::metadata::v3::MetadataV3;

use crate::metadata::DataType;
use crate::metadata::json::Object;
use crate::{Result, bail, error};

fn options() -> Result<&'static CodecOptions> {
    static OPTIONS: PerProcess<CodecOptions> = PerProcess::new();
    // The default asks rayon for its thread count, which outside a pool starts the global one.
    OPTIONS.get_or_try_init(|| {
        let pool = rayon_core::ThreadPoolBuilder::new().num_threads(1).build();
        Ok(pool
            .map_err(|cause| error!(Memory, "can't start a thread: {cause}"))?
            .install(CodecOptions::default))
    })
}

fn create(name: &str, configuration: Object) -> Result<Codec> {
    Codec::from_metadata(&MetadataV3::new_with_configuration(name, configuration))
        .map_err(|cause| error!(Metadata, "{cause}"))
}

/// `adler32` or `fletcher32`.
#[derive(Debug)]
pub struct BytesCodec(Arc<dyn BytesToBytesCodecTraits>);

impl BytesCodec {
    pub(super) fn new(name: &str, configuration: &Object) -> Result<Self> {
        // zarrs refuses keys that it doesn't know, and numcodecs writes some.
        let known = configuration
            .iter()
            .filter(|(key, value)| *key == "location" && !value.is_null());
        match create(
            &format!("numcodecs.{name}"),
            known
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )? {
            Codec::BytesToBytes(codec) => Ok(Self(codec)),
            _ => bail!(Internal, "zarrs' {name} doesn't take bytes"),
        }
    }

    pub(super) fn decode(&self, encoded: &[u8]) -> Result<Vec<u8>> {
        let decoded = self.0.decode(
            Cow::Borrowed(encoded),
            &BytesRepresentation::UnboundedSize,
            options()?,
        );
        decoded
            .map(Cow::into_owned)
            .map_err(|cause| error!(CorruptChunk, "{cause}"))
    }
}

/// Zarr v3's `packbits`.
#[derive(Debug)]
pub struct PackBits {
    codec: Arc<dyn ArrayToBytesCodecTraits>,
    /// `None` for a type that can't be read anyway.
    data_type: Option<(zarrs::array::DataType, FillValue)>,
}

impl PackBits {
    pub(super) fn new(configuration: &Object, data_type: &DataType) -> Result<Self> {
        let Codec::ArrayToBytes(codec) = create("packbits", configuration.clone())? else {
            bail!(Internal, "zarrs' packbits doesn't take arrays");
        };
        let known = zarrs::array::DataType::from_metadata(&MetadataV3::new(data_type.name())).ok();
        Ok(Self {
            codec,
            data_type: known.map(|known| (known, FillValue::new(vec![0; data_type.size()]))),
        })
    }

    pub(super) fn decode(&self, encoded: &[u8], shape: &[u64]) -> Result<Vec<u8>> {
        let Some((data_type, fill)) = &self.data_type else {
            bail!(
                Unsupported,
                "the codec 'packbits' can't hold this data type"
            );
        };
        let shape: Vec<_> = shape
            .iter()
            .filter_map(|length| NonZeroU64::new(*length))
            .collect();
        let decoded = self
            .codec
            .decode(Cow::Borrowed(encoded), &shape, data_type, fill, options()?)
            .map_err(|cause| error!(CorruptChunk, "{cause}"))?;
        decoded
            .into_fixed()
            .map(Cow::into_owned)
            .map_err(|cause| error!(CorruptChunk, "{cause}"))
    }
}
