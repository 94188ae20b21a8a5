//! What a file, channel, process or session may hold.

use std::sync::Arc;

use prismor_policy::tag::{Tag, TagSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::OriginId;

/// A set of origins and tags. Copies share one allocation, and equal sets have equal ids.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Members", into = "Members")]
pub struct Mark(Option<Arc<Interned>>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Members {
    origins: Vec<OriginId>,
    tags: TagSet,
}

#[derive(Debug)]
struct Interned {
    id: i64,
    spreads: bool,
    members: Members,
}

static NO_TAGS: TagSet = TagSet::new();

impl Mark {
    pub fn new(mut origins: Vec<OriginId>, tags: TagSet) -> Self {
        if origins.is_empty() && tags.is_empty() {
            return Self::default();
        }
        origins.sort();
        origins.dedup();
        let mut hash = Sha256::new_with_prefix((origins.len() as u64).to_le_bytes());
        origins.iter().for_each(|origin| hash.update(origin.0.to_le_bytes()));
        for tag in &tags {
            hash.update(tag.as_str());
            hash.update(" ");
        }
        let id = hash.finalize().iter().take(8).fold(0, |id, byte| id << 8 | i64::from(*byte)) | 1;
        let spreads = !origins.is_empty() || tags.iter().any(Tag::travels);
        Self(Some(Arc::new(Interned { id, spreads, members: Members { origins, tags } })))
    }

    pub fn of_origin(origin: OriginId) -> Self {
        Self::new(vec![origin], TagSet::new())
    }

    pub fn of_tags(tags: impl IntoIterator<Item = Tag>) -> Self {
        Self::new(Vec::new(), tags.into_iter().collect())
    }

    /// 0 for the empty mark.
    pub fn id(&self) -> i64 {
        self.0.as_ref().map_or(0, |interned| interned.id)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether a copy would carry any of it. `third_party` alone does not spread.
    pub fn spreads(&self) -> bool {
        self.0.as_ref().is_some_and(|interned| interned.spreads)
    }

    pub fn origins(&self) -> &[OriginId] {
        self.0.as_ref().map_or(&[], |interned| &interned.members.origins)
    }

    pub fn tags(&self) -> &TagSet {
        self.0.as_ref().map_or(&NO_TAGS, |interned| &interned.members.tags)
    }

    pub fn has(&self, origin: OriginId) -> bool {
        self.origins().binary_search(&origin).is_ok()
    }

    fn covers(&self, other: &Self) -> bool {
        other.is_empty()
            || self.id() == other.id()
            || (other.origins().iter().all(|origin| self.has(*origin)) && other.tags().is_subset(self.tags()))
    }

    /// Returns whether anything was new.
    pub fn add(&mut self, other: &Self) -> bool {
        if self.covers(other) {
            return false;
        }
        *self = if other.covers(self) {
            other.clone()
        } else {
            Self::new([self.origins(), other.origins()].concat(), self.tags() | other.tags())
        };
        true
    }

    pub fn keeping(&self, origin: impl Fn(OriginId) -> bool, tag: impl Fn(&Tag) -> bool) -> Self {
        if self.origins().iter().all(|id| origin(*id)) && self.tags().iter().all(&tag) {
            return self.clone();
        }
        let origins = self.origins().iter().copied().filter(|id| origin(*id)).collect();
        Self::new(origins, self.tags().iter().filter(|each| tag(each)).cloned().collect())
    }

    /// Without the tags that only describe a read, such as `via.artifact`.
    pub fn travelling(&self) -> Self {
        self.keeping(|_| true, Tag::travels)
    }

    pub fn origins_only(&self) -> Self {
        self.keeping(|_| true, |_| false)
    }
}

impl From<Members> for Mark {
    fn from(members: Members) -> Self {
        Self::new(members.origins, members.tags)
    }
}

impl From<Mark> for Members {
    fn from(mark: Mark) -> Self {
        mark.0.map(|interned| interned.members.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng) -> Mark {
        let origins = (0..rng.usize(..4)).map(|_| OriginId(rng.i64(1..6))).collect();
        let tags = [Tag::data("secret"), Tag::third_party(), Tag::label("pii")].into_iter().filter(|_| rng.bool());
        Mark::new(origins, tags.collect())
    }

    #[test]
    fn adding_is_a_union_with_one_id_for_each_set() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let (a, b) = (random(&mut rng), random(&mut rng));
            let (mut ab, mut ba) = (a.clone(), b.clone());
            assert_eq!(ab.add(&b), ab.id() != a.id());
            ba.add(&a);
            assert_eq!(ab.id(), ba.id());
            assert_eq!(*ab.tags(), a.tags() | b.tags());
            assert!((1..6).map(OriginId).all(|origin| ab.has(origin) == (a.has(origin) || b.has(origin))));
            let stored: Mark = serde_json::from_str(&serde_json::to_string(&ab).unwrap()).unwrap();
            assert_eq!(stored.id(), ab.id());
        }
    }

    #[test]
    fn third_party_stays_in_its_file() {
        let mark = Mark::of_tags([Tag::third_party()]);
        assert!(!mark.spreads() && mark.travelling().is_empty());
    }
}
