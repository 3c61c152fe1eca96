//! What a key may look like: names joined by `/`, none of which leads out of the store.

use crate::{Result, bail};

/// Checks the key of an object.
///
/// # Errors
/// `Value` for an empty or absolute key, or one with an empty, `.` or `..` part.
pub fn check(key: &str) -> Result<()> {
    if key.is_empty() {
        bail!(Value, "a key can't be empty");
    }
    if key.starts_with('/') {
        bail!(Value, "a key can't be an absolute path");
    }
    if key.contains('\0') {
        bail!(Value, "a key can't hold a NUL character");
    }
    for part in key.split('/') {
        if matches!(part, "" | "." | "..") {
            bail!(Value, "a key can't have an empty, '.' or '..' part");
        }
    }
    // Windows, and some servers, take a backslash for a separator.
    if key.contains('\\') && (key.starts_with('\\') || key.split(['/', '\\']).any(|p| p == "..")) {
        bail!(Value, "a key can't be an absolute path or have a '..' part");
    }
    Ok(())
}

/// Checks the prefix of a listing, and returns it with no slash at its end.
///
/// # Errors
/// As [`check`], except that the root is allowed.
pub fn folder(prefix: &str) -> Result<&str> {
    let folder = prefix.trim_end_matches('/');
    if !folder.is_empty() {
        check(folder)?;
    }
    Ok(folder)
}

/// `name` within `folder`, which may be the root. With an empty name, what its keys start with.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// The last part of `key`.
pub fn name(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_stay_inside_the_store() {
        for key in ["a", "a/b.c", ".zarray", "a b/#?%é", "..a/b..", "a\\b"] {
            assert!(check(key).is_ok(), "{key}");
        }
        for key in [
            "", "/a", "a/", "a//b", "..", "a/../b", "./a", "a\\..\\b", "\\a", "a\0",
        ] {
            assert!(check(key).is_err(), "{key}");
        }
    }
}
