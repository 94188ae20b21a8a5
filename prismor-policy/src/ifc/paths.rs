//! Values looked up by path globs.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::path::{below_any_home, resolve};

/// Each pattern covers what it matches and everything below that. One that starts with `~/` is relative to a home
/// directory, and one that starts with neither that nor `/` matches at any depth.
#[derive(Clone, Debug, Default)]
pub(super) struct PathMap<T> {
    absolute: Globs,
    in_home: Globs,
    entries: Vec<(String, T)>,
}

#[derive(Clone, Debug, Default)]
struct Globs {
    set: GlobSet,
    /// The entry that each glob of the set stands for.
    entries: Vec<usize>,
}

impl<T> PathMap<T> {
    pub fn new(entries: Vec<(String, T)>) -> Result<Self, globset::Error> {
        let mut builders = [(GlobSetBuilder::new(), Vec::new()), (GlobSetBuilder::new(), Vec::new())];
        for (entry, (pattern, _)) in entries.iter().enumerate() {
            let (in_home, root) = match pattern.trim_end_matches('/') {
                "~" => (true, String::new()),
                rest if rest.starts_with("~/") => (true, rest[1..].into()),
                rest if pattern.starts_with('/') => (false, rest.into()),
                rest => (false, format!("**/{}", rest.trim_start_matches("./"))),
            };
            let (builder, owners) = &mut builders[usize::from(in_home)];
            for glob in [format!("{root}/**"), root] {
                builder.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
                owners.push(entry);
            }
        }
        let [absolute, in_home] = builders.map(|(builder, entries)| builder.build().map(|set| Globs { set, entries }));
        Ok(Self { absolute: absolute?, in_home: in_home?, entries })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries that cover an absolute path. Without `home`, `~` is anyone's home.
    pub fn matching(&self, path: &Path, home: Option<&Path>) -> impl Iterator<Item = &(String, T)> {
        let path = resolve(Path::new(""), path);
        let mut found: Vec<usize> = self.absolute.matching(&path).collect();
        if !self.in_home.entries.is_empty()
            && let Some(rest) = home.map_or_else(|| below_any_home(&path), |home| path.strip_prefix(home).ok())
        {
            found.extend(self.in_home.matching(&Path::new("/").join(rest)));
        }
        found.into_iter().map(|entry| &self.entries[entry])
    }
}

impl Globs {
    fn matching(&self, path: &Path) -> impl Iterator<Item = usize> + use<'_> {
        self.set.matches(path).into_iter().map(|glob| self.entries[glob])
    }
}
