//! Reading the answer to a PROPFIND.

use quick_xml::Reader;
use quick_xml::events::Event;
use url::Url;

use crate::{Entry, EntryKind, Error, Result, error, key, location};

fn malformed(cause: impl std::fmt::Display) -> Error {
    error!(Store, "the server's WebDAV listing is malformed: {cause}")
}

/// Whether an answer of depth 0 describes a folder.
pub fn is_folder(xml: &[u8]) -> Result<bool> {
    Ok(parse(xml)?.iter().any(|entry| entry.kind == EntryKind::Dir))
}

/// Each entry's `path` is its URL.
fn parse(xml: &[u8]) -> Result<Vec<Entry>> {
    let mut reader = Reader::from_reader(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut found = Vec::new();
    let mut entry = Entry::file(String::new(), None);
    let mut text = String::new();
    loop {
        match reader.read_event().map_err(malformed)? {
            Event::Start(_) => text.clear(),
            Event::Text(part) => text.push_str(&String::from_utf8_lossy(&part)),
            Event::CData(part) => {
                text.push_str(&quick_xml::escape::escape(String::from_utf8_lossy(&part)));
            }
            Event::GeneralRef(name) => text.extend(["&", &String::from_utf8_lossy(&name), ";"]),
            Event::End(element) => {
                let value = quick_xml::escape::unescape(text.trim())
                    .map_err(malformed)?
                    .into_owned();
                text.clear();
                match element.local_name().as_ref() {
                    b"multistatus" => return Ok(found),
                    b"response" => found.push(std::mem::replace(
                        &mut entry,
                        Entry::file(String::new(), None),
                    )),
                    b"collection" => entry.kind = EntryKind::Dir,
                    _ if value.is_empty() => {}
                    b"href" if entry.path.is_empty() => entry.path = value,
                    b"getcontentlength" => entry.size = value.parse().ok(),
                    b"getlastmodified" => {
                        entry.last_modified = httpdate::parse_http_date(&value).ok();
                    }
                    b"getetag" => entry.etag = Some(value),
                    b"getcontenttype" => entry.content_type = Some(value),
                    _ => {}
                }
            }
            Event::Eof => return Err(malformed("it is cut short")),
            _ => {}
        }
    }
}

/// The children of the folder that was asked for at `url`, and whose key is `folder`.
pub fn entries(xml: &[u8], url: &Url, folder: &str) -> Result<Vec<Entry>> {
    let parent = location::decode(url.path());
    let parent = parent.trim_end_matches('/');
    let mut children = Vec::new();
    for entry in parse(xml)? {
        let path = location::decode(url.join(&entry.path).map_err(malformed)?.path());
        let path = path.trim_end_matches('/');
        if path == parent {
            continue;
        }
        let name = path
            .strip_prefix(parent)
            .and_then(|rest| rest.strip_prefix('/'));
        let Some(name) = name.filter(|name| !name.contains('/') && key::check(name).is_ok()) else {
            return Err(error!(
                Unlistable,
                "the server can't list its keys: it names files outside the folder"
            ));
        };
        let path = key::join(folder, name);
        children.push(match entry.kind {
            EntryKind::Dir => Entry::dir(path),
            EntryKind::File => Entry { path, ..entry },
        });
    }
    Ok(children)
}
