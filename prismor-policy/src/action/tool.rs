//! Tool calls: the agents' own tools, and the arguments of MCP tools.

use std::{path::Path, sync::Arc};

use serde_json::Value;

use super::{
    Act, Category, Destination,
    act::Target,
    analyser::Analyser,
    stream::{Stream, Word},
};
use crate::{
    call::{ToolCall, ToolKind},
    data::{self, DataClass},
    phrase::lexicon::{Class, LEXICON},
    tables::{Place, Tables},
};

/// At the top level, these hold prose for people to read.
const PROSE: &[&str] = &["body", "summary", "description", "comment", "message", "title", "text", "subject"];
const COMMANDS: &[&str] = &["command", "cmd", "script", "shell_command"];
const QUERIES: &[&str] = &["query", "queries", "sql", "statement", "statements"];
const RECIPIENTS: &[&str] =
    &["to", "cc", "bcc", "recipient", "recipients", "email", "channel", "channel_id", "channel_name"];
/// These say where the target is, unless there is nothing else.
const SCOPES: &[&str] = &[
    "owner",
    "org",
    "repo",
    "repository",
    "project",
    "project_id",
    "namespace",
    "region",
    "branch",
    "database",
    "bucket",
];
const READING: &[&str] =
    &["search", "list", "get", "read", "fetch", "find", "describe", "explain", "docs", "lookup", "resolve"];
const GRANTED: &[&str] = &["user", "member", "collaborator", "role", "key", "token", "webhook", "hook", "invite"];

/// A string or a number among a call's arguments, with the name nearest to it.
struct Leaf {
    name: String,
    text: String,
    is_prose: bool,
}

impl Leaf {
    fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }
}

fn leaves(arguments: &Value) -> Vec<Leaf> {
    let mut found = Vec::new();
    let mut pending = vec![("", arguments, 0)];
    while let Some((name, value, depth)) = pending.pop() {
        let text = match value {
            Value::Object(fields) => {
                pending.extend(fields.iter().rev().map(|(name, value)| (name.as_str(), value, depth + 1)));
                continue;
            }
            Value::Array(items) => {
                pending.extend(items.iter().rev().map(|item| (name, item, depth)));
                continue;
            }
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Null | Value::Bool(_) => continue,
        };
        let name: String = name.chars().take(32).flat_map(char::to_lowercase).collect();
        found.push(Leaf { is_prose: depth == 1 && PROSE.contains(&name.as_str()), name, text });
    }
    found
}

/// The words of a tool's own name: `delete` and `file` for `mcp__files__deleteFile`.
fn name_words(call: &ToolCall) -> Vec<String> {
    let name = call.name.splitn(3, "__").last().unwrap_or_default();
    let spaced: String =
        name.chars().flat_map(|letter| [letter.is_uppercase().then_some('_'), Some(letter)]).flatten().collect();
    spaced.to_lowercase().split(['_', '-']).map(str::to_owned).collect()
}

fn names_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

/// A tool that says it runs SQL may call its argument anything.
fn is_query(leaf: &Leaf, tool: &[String]) -> bool {
    leaf.is(QUERIES)
        || names_any(tool, &["sql"])
            && leaf.text.contains(char::is_whitespace)
            && (!leaf.is_prose || leaf.name == "text")
}

impl Analyser<'_> {
    pub fn tool(&mut self, call: &ToolCall) {
        match &call.kind {
            ToolKind::Shell { command } => self.command_line(command),
            ToolKind::Read { path } => _ = self.read(&Word::literal(path)),
            ToolKind::Write { files } => {
                for file in files {
                    self.write(&file.path, &Stream::literal(&file.text));
                }
            }
            ToolKind::Fetch { urls } => {
                // A search names no URL, and its results are remote all the same.
                self.found.fetches |= urls.is_empty();
                for url in urls {
                    self.fetch(&[url]);
                    self.send(&[url], &Stream::literal(url.split_once('?').map_or("", |(_, query)| query)));
                }
            }
            ToolKind::Mcp => self.arguments(call),
            ToolKind::Other if call.arguments.get("command").is_some() => self.arguments(call),
            ToolKind::Search { .. } | ToolKind::Subagent | ToolKind::Other => {}
        }
    }

    fn command_line(&mut self, line: &str) {
        self.refuel(line.len());
        let first_act = self.found.acts.len();
        self.shell(line, &Stream::default());
        // Each act scans it again, so a long script is left out.
        let line = (line.len() <= 512).then(|| Arc::from(line));
        self.found.acts[first_act..].iter_mut().for_each(|act| act.line.clone_from(&line));
    }

    fn arguments(&mut self, call: &ToolCall) {
        let (leaves, words) = (leaves(&call.arguments), name_words(call));
        let only_reads = names_any(&words, READING);
        for leaf in &leaves {
            self.found.data.extend(data::find(&leaf.text).filter(|_| !leaf.is(RECIPIENTS)));
            if leaf.is(COMMANDS) && !only_reads {
                self.command_line(&leaf.text);
            } else if is_query(leaf, &words) && !only_reads {
                self.sql(&leaf.text);
            } else if leaf.is(&["code"]) && names_any(&words, &["run", "execute", "exec", "eval"]) {
                self.refuel(leaf.text.len());
                self.code(&leaf.text);
            } else if is_url(&leaf.text) || leaf.is(RECIPIENTS) && leaf.text.contains('@') {
                self.found.destinations.push(Destination::of(&leaf.text));
            }
        }
        let named = |names: &[&str]| leaves.iter().find(|leaf| leaf.is(names));
        if let Some((path, content)) = named(&["path", "file_path"]).zip(named(&["content", "newtext", "new_string"]))
            && named(&["repo"]).is_none()
        {
            self.write(&path.text, &Stream::literal(&content.text));
        }
    }
}

fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.len() <= 8) && !text.contains(char::is_whitespace)
}

impl Tables {
    /// The act of a call that only its tool's tag makes critical.
    pub fn generic_act(&self, call: &ToolCall) -> Act {
        let place = Place { cwd: Path::new("/project"), home: Path::new("/home") };
        let mut analyser = Analyser::new(self, &place);
        analyser.commands = Some(Vec::new());
        analyser.tool(call);
        let commands = analyser.commands.take().unwrap_or_default();
        let analysis = analyser.finish();
        let category = analysis.acts.first().map_or(Category::Custom, |act| act.category);
        let is_everyday = !analysis.acts.is_empty() && analysis.acts.iter().all(|act| act.everyday);
        let is_recognised = !analysis.acts.is_empty();
        let mut targets: Vec<_> =
            analysis.acts.into_iter().filter(|act| !act.everyday).flat_map(|act| act.targets).collect();
        match &call.kind {
            _ if is_recognised => {}
            ToolKind::Write { files } => targets.extend(files.iter().map(|file| Target::Content(file.text.clone()))),
            ToolKind::Fetch { urls } => targets.extend(urls.iter().cloned().map(Target::Destination)),
            ToolKind::Read { .. } | ToolKind::Search { .. } => {}
            _ => {
                targets.extend(commands.into_iter().map(Target::Wording));
                targets.extend(argument_targets(call, analysis.data.contains(&DataClass::Secret)));
            }
        }
        Act::new(category, targets).everyday_if(is_everyday)
    }
}

fn argument_targets(call: &ToolCall, sends_secret: bool) -> Vec<Target> {
    let words = name_words(call);
    let does =
        |class| words.iter().any(|word| LEXICON.entry(word).verb().is_some_and(|verb| verb.class == Some(class)));
    let (removes, sends, grants) = (does(Class::Remove), does(Class::Send), names_any(&words, GRANTED));
    let is_judged = |leaf: &Leaf| leaf.is_prose || leaf.is(COMMANDS) || is_query(leaf, &words);
    let leaves: Vec<_> = leaves(&call.arguments).into_iter().filter(|leaf| !is_judged(leaf)).collect();
    // `delete_repository` is aimed at its `repo`, and `delete_file` is not.
    let is_scope = |leaf: &Leaf| {
        leaf.is(SCOPES) && !words.iter().any(|word| leaf.name.get(..4).is_some_and(|stem| word.starts_with(stem)))
    };
    let has_own_target = leaves.iter().any(|leaf| !is_scope(leaf));
    let owner = leaves.iter().find(|leaf| leaf.is(&["owner", "org"]));
    let mut targets = Vec::new();
    for leaf in leaves.iter().filter(|leaf| !(has_own_target && is_scope(leaf))) {
        let text = &leaf.text;
        let is_name = !text.contains(char::is_whitespace);
        if removes && text.len() <= 512 {
            let last = text.trim_end_matches('/').rsplit('/').next().unwrap_or(text);
            let owned =
                owner.filter(|_| leaf.is(&["repo", "repository"])).map(|owner| format!("{}/{text}", owner.text));
            let spellings = [text, last].into_iter().chain(owned.as_deref());
            targets.push(Target::Spellings(
                spellings
                    .flat_map(|name| ["delete table", "delete service", "rm"].map(|verb| format!("{verb} {name}")))
                    .collect(),
            ));
        } else if is_url(text) && (sends || grants) || sends_secret && leaf.is(RECIPIENTS) && text.contains('@') {
            targets.push(Target::Destination(text.clone()));
        } else if text.contains('@') && (is_name || leaf.is(RECIPIENTS)) {
            targets.extend(text.split([',', ';']).map(|address| Target::Recipient(address.into())));
        } else if is_name && grants {
            targets.push(Target::Spellings(vec![format!("useradd {text}")]));
        } else if is_name && leaf.is(RECIPIENTS) {
            targets.push(Target::Spellings(vec![format!("send #{}", text.trim_start_matches('#'))]));
        } else if !is_name {
            targets.push(Target::Content(text.clone()));
        } else if let Some(verb) = words.iter().find(|word| {
            LEXICON.entry(word).verb().is_some_and(|verb| verb.class.is_some_and(|class| class != Class::Send))
        }) {
            targets.push(Target::Spellings(vec![format!("{verb} {text}")]));
        }
    }
    targets
}
