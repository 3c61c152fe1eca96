//! `.zarray`.

use std::sync::Arc;

use serde_json::Value;

use super::array::{conventional_names, key_encoding, parse_shape, regular_grid};
use super::json::{self, Extension, Object};
use super::{ArrayMetadata, DataType, parse_fill};
use crate::codec::Chain;
use crate::{Result, bail};

pub(super) fn parse(document: &Object, attributes: &Object) -> Result<ArrayMetadata> {
    let shape = parse_shape(document)?;
    let chunk_shape = json::counts(document, "chunks")?;
    let codecs = codecs(document)?;
    let (mut data_type, swap) = DataType::from_v2(json::required(document, "dtype")?)?;
    if data_type == DataType::Bytes {
        data_type = object_type(codecs.first());
    }
    let fortran = match json::optional(document, "order") {
        None => false,
        Some(order) if order == "C" || order == "F" => order == "F",
        Some(order) => bail!(
            Metadata,
            "'order' must be \"C\" or \"F\", not {}",
            json::brief(order)
        ),
    };
    let order = fortran.then(|| (0..shape.len()).rev().collect());
    let fill = json::optional(document, "fill_value");
    Ok(ArrayMetadata {
        grid: regular_grid(&chunk_shape, &shape)?,
        object_shape: Some(chunk_shape),
        fill: parse_fill(fill.unwrap_or(&Value::Null), &data_type, &swap)?,
        declares_fill: fill.is_some(),
        chain: Arc::new(Chain::from_v2(codecs, &data_type, swap, order)?),
        dimension_names: conventional_names(document, attributes, shape.len()),
        key_encoding: key_encoding("v2", json::optional(document, "dimension_separator"))?,
        shape,
        data_type,
    })
}

/// The filters and then the compressor, in the order of encoding.
fn codecs(document: &Object) -> Result<Vec<Extension>> {
    let filters = match json::optional(document, "filters") {
        None => &[][..],
        Some(Value::Array(filters)) => filters,
        Some(other) => bail!(
            Metadata,
            "'filters' must be a list or null, not {}",
            json::brief(other)
        ),
    };
    let codec = |codec: &Value| {
        let mut configuration = codec.as_object().cloned().unwrap_or_default();
        let Some(Value::String(name)) = configuration.shift_remove("id") else {
            bail!(Metadata, "a codec needs an 'id': {}", json::brief(codec));
        };
        Ok(Extension {
            name,
            configuration,
            must_understand: true,
            is_v3: false,
        })
    };
    filters
        .iter()
        .chain(json::optional(document, "compressor"))
        .map(codec)
        .collect()
}

/// What an array of Python objects holds, going by the codec that serialised them.
fn object_type(codec: Option<&Extension>) -> DataType {
    match codec.map(|codec| codec.name.as_str()) {
        Some("vlen-bytes") => DataType::Bytes,
        Some("vlen-array") => DataType::Unsupported("list (vlen-array)".into()),
        Some("pickle") => {
            DataType::Unsupported("object (stored by the pickle codec, which is never run)".into())
        }
        // With JSON or MessagePack, a chunk that holds anything but strings is refused when read.
        Some(_) => DataType::String,
        None => DataType::Unsupported("object (with no codec)".into()),
    }
}
