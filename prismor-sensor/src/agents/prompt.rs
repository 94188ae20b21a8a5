//! Tells what the user typed from what the agent put into the prompt.

/// How an insertion opens and closes.
const INSERTIONS: [(&str, &str); 11] = [
    ("--- Content from referenced files ---", "--- End of content ---"),
    ("<task-notification", "</task-notification>"),
    ("<system-reminder", "</system-reminder>"),
    ("<teammate-message", "</teammate-message>"),
    ("<cross-session-message", "</cross-session-message>"),
    ("<channel source=", "</channel>"),
    ("<local-command-stdout", "</local-command-stdout>"),
    ("<bash-stdout", "</bash-stdout>"),
    ("<bash-stderr", "</bash-stderr>"),
    ("<subagent_notification", "</subagent_notification>"),
    ("<hook_context", "</hook_context>"),
];

/// Returns the typed and the injected text. Injected text can imitate a closing mark, so it runs from the first
/// opening mark to the last closing one.
pub fn split(mut prompt: String) -> (String, String) {
    let spans = INSERTIONS.iter().filter_map(|(open, close)| {
        let start = prompt.find(open)?;
        let end = prompt[start..].rfind(close).map_or(prompt.len(), |at| start + at + close.len());
        Some(start..end)
    });
    let Some(span) = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
        return (prompt, String::new());
    };
    let injected = prompt[span.clone()].to_owned();
    prompt.replace_range(span, "\n");
    (prompt.trim().to_owned(), injected)
}
