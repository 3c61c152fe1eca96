//! From the names in an archive to keys.

use crate::{Result, bail, key};

/// The comment of an archive whose names are a store's keys as they are, with no enclosing folder.
pub const KEYS_ARE_EXACT: &[u8] = b"zarrow store, version 1";

/// The upper half of code page 437, zip's encoding before UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

/// Many writers use UTF-8 without saying so, and some on Windows separate with backslashes.
pub fn decode(name: &[u8], from_windows: bool) -> String {
    let legacy = |byte: &u8| match byte.checked_sub(128) {
        Some(place) => CP437.chars().nth(usize::from(place)).unwrap_or('?'),
        None => char::from(*byte),
    };
    let name =
        str::from_utf8(name).map_or_else(|_| name.iter().map(legacy).collect(), str::to_owned);
    if from_windows && name.contains('\\') {
        name.replace('\\', "/")
    } else {
        name
    }
}

/// The key of an entry; `None` for a folder or for what the Finder adds.
pub fn key(name: String) -> Result<Option<String>> {
    let has_drive =
        matches!(name.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    let escapes = has_drive
        || name.starts_with(['/', '\\'])
        // Such a key would be absolute once its folder is taken for the root.
        || name.contains("/\\")
        || name.contains('\0')
        || name.split(['/', '\\']).any(|part| part == "..");
    // Some tools record the root as a folder named "/".
    if escapes && name != "/" {
        bail!(
            Store,
            "the zip archive is refused: its entry {name:?} has an absolute path or a '..' part"
        );
    }
    if name.ends_with('/') || name.split('/').any(|part| part == "__MACOSX") {
        return Ok(None);
    }
    if key::check(&name).is_ok() {
        return Ok(Some(name));
    }
    let parts: Vec<_> = name
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    Ok(Some(parts.join("/")).filter(|key| key::check(key).is_ok()))
}

pub fn is_metadata(key: &str) -> bool {
    matches!(
        key::name(key),
        "zarr.json" | ".zarray" | ".zgroup" | ".zattrs" | ".zmetadata"
    )
}

/// The folder that holds everything, with its slash, if it is a Zarr node. Otherwise empty.
fn enclosing_folder<'a, Keys: Iterator<Item = &'a str>>(keys: &impl Fn() -> Keys) -> &'a str {
    let is_litter = |key: &&str| key::name(key) == ".DS_Store" || key::name(key).starts_with("._");
    let parent = |path: &'a str| path.rfind('/').map_or("", |slash| &path[..=slash]);
    let mut real = keys().filter(|key| !is_litter(key));
    let mut folder = real.next().map_or("", parent);
    for key in real {
        while !key.starts_with(folder) {
            folder = parent(&folder[..folder.len() - 1]);
        }
    }
    let is_node = !folder.is_empty() && keys().any(|key| parent(key) == folder && is_metadata(key));
    if is_node { folder } else { "" }
}

/// What the names of the store's entries start with. `inside` is a folder of the archive that the
/// user named, with or without the enclosing one.
pub fn root<'a, Keys: Iterator<Item = &'a str>>(
    keys: &impl Fn() -> Keys,
    exact: bool,
    inside: &str,
) -> String {
    let enclosing = if exact { "" } else { enclosing_folder(keys) };
    let inside = key::join(inside, "");
    let within = format!("{enclosing}{inside}");
    if keys().any(|key| key.starts_with(&within)) {
        within
    } else {
        inside
    }
}
