//! The parts of an address as commands take it: a URL with or without its scheme, or `user@host:path`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub host: &'a str,
    /// Without the query, the slashes around it, or a final `.git`.
    pub path: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Self {
        let text = text.split(['?', '#']).next().unwrap_or(text);
        // In `a.example/to/http://b`, the scheme is part of the path.
        let text = text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')).map_or(text, |(_, rest)| rest);
        let authority_end = text.find('/').unwrap_or(text.len());
        let text = text[..authority_end].rfind('@').map_or(text, |at| &text[at + 1..]);
        let (host, rest) = match text.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
            Some(parts) => parts,
            None => text.split_at(text.find([':', '/']).unwrap_or(text.len())),
        };
        let path = rest.strip_prefix(':').map_or(rest, |after| {
            let past_port = after.trim_start_matches(|digit: char| digit.is_ascii_digit());
            if past_port.is_empty() || past_port.starts_with('/') { past_port } else { after }
        });
        let path = path.trim_matches('/');
        Self { host: host.trim_end_matches('.'), path: path.strip_suffix(".git").unwrap_or(path) }
    }
}
