//! Carrying a change of a document's value over to its text.

use std::collections::HashSet;

use serde_json::{Map, Value};
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

const BOM: &str = "\u{feff}";

/// The text, whose value is `before`, changed as little as it takes to have the value `after`.
pub(super) fn rewrite(text: &str, before: &Value, after: &Value) -> Option<String> {
    let plain = text.trim_start_matches(BOM).replace("\r\n", "\n");
    let edited = if serde_json::from_str::<Map<_, _>>(&plain).is_ok() {
        format!("{after:#}\n")
    } else {
        let plain =
            if before.is_null() { format!("{}\nsettings:\n", plain.trim_end()).trim_start().into() } else { plain };
        let file: YamlFile = plain.parse().ok()?;
        update_map(&file.document()?.as_mapping()?, before, after.as_object()?)?;
        with_comments_of(&plain, &file.to_string())
    };
    let bom = if text.starts_with(BOM) { BOM } else { "" };
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Some(format!("{bom}{}", edited.replace('\n', line_end)))
}

/// Puts back the comment lines that went with an emptied or removed collection, below the lines that changed.
fn with_comments_of(old: &str, new: &str) -> String {
    let mut lines: Vec<&str> = new.lines().collect();
    let present: HashSet<&str> = lines.iter().map(|line| line.trim()).collect();
    let lost = old.lines().filter(|line| line.trim().starts_with('#') && !present.contains(line.trim()));
    let end = lines.len() - old.lines().rev().zip(new.lines().rev()).take_while(|(old, new)| old == new).count();
    lines.splice(end..end, lost);
    lines.join("\n") + "\n"
}

fn update_map(node: &Mapping, before: &Value, after: &Map<String, Value>) -> Option<()> {
    for (key, new) in after.iter().filter(|&(key, new)| before.get(key) != Some(new)) {
        update_entry(node, key, &before[key], new)?;
    }
    for key in before.as_object().into_iter().flat_map(Map::keys).filter(|&key| !after.contains_key(key)) {
        node.remove(key)?;
    }
    Some(())
}

fn update_entry(node: &Mapping, key: &str, old: &Value, new: &Value) -> Option<()> {
    let in_flow = node.is_flow_style();
    match (node.get(key), old, new) {
        (Some(YamlNode::Mapping(map)), Value::Object(entries), Value::Object(new))
            if in_flow || !entries.is_empty() =>
        {
            update_map(&map, old, new)
        }
        (Some(YamlNode::Sequence(list)), Value::Array(old), Value::Array(new)) if !old.is_empty() => {
            update_list(&list, old, new)
        }
        // A new value, or one that came through an alias or a merge key, is written out in full.
        (_, _, Value::Object(new)) => {
            node.set(key, if in_flow { Mapping::new_flow() } else { Mapping::new_pending_block() });
            update_map(&node.get_mapping(key)?, &Value::Null, new)
        }
        (_, _, Value::Array(new)) => {
            let one_a_line = !in_flow && key == "rules";
            node.set(key, if one_a_line { Sequence::new_pending_block() } else { Sequence::new_flow() });
            update_list(&node.get_sequence(key)?, &[], new)
        }
        (_, _, scalar) => {
            node.set(key, inline(scalar)?);
            Some(())
        }
    }
}

/// Keeps the items that stay, with their comments.
fn update_list(node: &Sequence, before: &[Value], after: &[Value]) -> Option<()> {
    let mut kept = 0;
    for old in before {
        if after.get(kept) == Some(old) {
            kept += 1;
        } else {
            node.remove(kept)?;
        }
    }
    for new in &after[kept..] {
        node.push(inline(new)?);
    }
    Some(())
}

/// JSON is valid YAML in any place. A plain word needs no quotes.
fn inline(value: &Value) -> Option<YamlNode> {
    let is_plain = |word: &&str| {
        word.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
            && serde_saphyr::from_str::<Value>(word).is_ok_and(|read| read == *value)
    };
    let text = value.as_str().filter(is_plain).map_or_else(|| value.to_string(), String::from);
    format!("value: {text}").parse::<yaml_edit::Document>().ok()?.get("value")
}
