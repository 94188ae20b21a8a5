//! Reading JSON that a model or a remote server shaped, at any depth and without recursion.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Result, Value};

/// A tool's arguments. One that is nested too deeply for [`Value`] becomes the text of its strings, so the others
/// are still judged.
pub fn arguments(raw: &RawValue) -> Result<Value> {
    let or_text = |raw: &RawValue| serde_json::from_str(raw.get()).or_else(|_| text(raw, &[]).map(Value::String));
    if !raw.get().starts_with('{') {
        return or_text(raw);
    }
    serde_json::from_str(raw.get()).or_else(|_| {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get())?;
        members.into_iter().map(|(key, raw)| Ok((key, or_text(raw)?))).collect::<Result<_>>().map(Value::Object)
    })
}

/// A member to leave out: how many objects and arrays enclose it, and its key.
pub type Member = (usize, &'static str);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Every string in `raw`, one a line. A key counts when it is more than a field's name, since it can carry text too.
pub fn text(raw: &RawValue, omit: &[Member]) -> Result<String> {
    let mut rest = raw.get();
    let mut text = String::with_capacity(rest.len());
    let mut depth = 0;
    while let Some(quote) = rest.find('"') {
        let (between, literal) = rest.split_at(quote);
        depth = depth + between.matches(['{', '[']).count() - between.matches(['}', ']']).count();
        let (Text(string), after) = next(literal)?;
        rest = after;
        if let Some(value) = after.trim_start().strip_prefix(':') {
            let is_block_type = string == "type" && value.trim_start().starts_with("\"text\"");
            if is_block_type || omit.iter().any(|&member| member == (depth, &*string)) {
                (IgnoredAny, rest) = next(value)?;
                continue;
            }
            if string.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                continue;
            }
        }
        if !text.is_empty() && !string.is_empty() {
            text.push('\n');
        }
        text.push_str(&string);
    }
    Ok(text)
}

/// The first value of `json`, and what follows it.
fn next<'a, T: Deserialize<'a>>(json: &'a str) -> Result<(T, &'a str)> {
    let mut values = Deserializer::from_str(json).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_str(""))?;
    Ok((value, &json[values.byte_offset()..]))
}

/// JavaScript writes half a surrogate pair when it cuts a string inside an emoji, and Rust has no such strings.
/// Returns `json` with U+FFFD for each, or `None` if it has none.
pub fn replace_lone_surrogates(json: &str) -> Option<String> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut repaired = None;
    let mut at = 0;
    while let Some(found) = json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                repaired.get_or_insert_with(|| json.to_owned()).replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}
