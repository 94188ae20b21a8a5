//! Codex's `apply_patch` format, whose paths exist only inside the text.

use prismor_policy::call::FileChange;

/// Every file that the patch adds, updates, moves or deletes, with the lines that it adds there.
pub fn changes(patch: &str) -> Vec<FileChange> {
    let mut files: Vec<FileChange> = Vec::new();
    for line in patch.lines() {
        if let Some(path) = header_path(line) {
            files.push(FileChange { path: path.to_owned(), text: String::new() });
        } else if let (Some(added), Some(file)) = (line.strip_prefix('+'), files.last_mut()) {
            file.text.push_str(added);
            file.text.push('\n');
        }
    }
    files
}

fn header_path(line: &str) -> Option<&str> {
    let (verb, path) = line.trim().strip_prefix("*** ")?.split_once(':')?;
    matches!(verb, "Add File" | "Update File" | "Delete File" | "Move to").then(|| path.trim())
}
