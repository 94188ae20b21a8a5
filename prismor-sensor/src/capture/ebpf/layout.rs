//! Looks fields up in the running kernel's BTF.

use btf_rs::{Btf, Struct, Type};
use prismor_common::layout::{ABSENT, Field, Layout};

use crate::capture::CaptureError;

const DIRECTORY: &str = "/sys/kernel/btf";
/// Those whose structures the probes read.
const MODULES: [&str; 3] = ["overlay", "btrfs", "unix"];
const POINTER_BYTES: u32 = 8;

pub struct Types {
    /// The kernel's own come first.
    sources: Vec<Btf>,
}

impl Types {
    pub fn read() -> Result<Self, CaptureError> {
        let missing = |error: &dyn std::error::Error| CaptureError::NoBtf(error.to_string());
        // Parsing straight from the file would make a system call for each name.
        let bytes = std::fs::read(format!("{DIRECTORY}/vmlinux")).map_err(|error| missing(&error))?;
        let base = Btf::from_bytes(&bytes).map_err(|error| missing(&error))?;
        let modules = MODULES.map(|module| Btf::from_split_file(format!("{DIRECTORY}/{module}"), &base));
        Ok(Self { sources: [base].into_iter().chain(modules.into_iter().flatten()).collect() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.sources.iter().any(|btf| btf.resolve_ids_by_name(name).is_ok_and(|ids| !ids.is_empty()))
    }

    /// The id of one of the kernel's own types or functions.
    pub fn id(&self, name: &str) -> Option<u32> {
        self.sources.first()?.resolve_ids_by_name(name).ok()?.first().copied()
    }

    fn structures(&self, name: &str) -> impl Iterator<Item = (&Btf, Struct)> {
        self.sources.iter().flat_map(move |btf| {
            let types = btf.resolve_types_by_name(name).unwrap_or_default();
            types.into_iter().filter_map(move |found| Some((btf, as_structure(found)?)))
        })
    }

    /// The offset in bytes of `struct.member.member`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        self.structures(name).find_map(|(btf, structure)| offset_in(btf, &structure, members))
    }

    pub fn required(&self, path: &'static str) -> Result<u32, CaptureError> {
        self.offset(path).ok_or(CaptureError::MissingField(path))
    }

    pub fn layout(&self) -> Result<Layout, CaptureError> {
        let mut layout =
            Layout::resolve(|Field { names, required }| match names.iter().find_map(|name| self.offset(name)) {
                None if required => Err(CaptureError::MissingField(names.first().copied().unwrap_or_default())),
                offset => Ok(offset.unwrap_or(ABSENT)),
            })?;
        if layout.overlay_inode == ABSENT {
            self.foresee_overlay(&mut layout);
        }
        Ok(layout)
    }

    /// The overlay module, and so its BTF, often loads with the first container, after the daemon. Its inode has the
    /// upper dentry after the common part, and then the lower layers: since 6.5 behind a pointer.
    fn foresee_overlay(&self, layout: &mut Layout) {
        let inode_bytes = self.structures("inode").next().map_or(0, |(_, inode)| inode.size() as u32);
        (layout.overlay_inode, layout.overlay_upper) = (0, inode_bytes);
        // Backing files came in the same release, and with it in any backport.
        if self.has("backing_file") {
            layout.overlay_entry = inode_bytes + POINTER_BYTES;
        } else {
            layout.overlay_lower = inode_bytes + 2 * POINTER_BYTES;
        }
    }
}

fn as_structure(found: Type) -> Option<Struct> {
    match found {
        Type::Struct(structure) | Type::Union(structure) => Some(structure),
        _ => None,
    }
}

fn offset_in(btf: &Btf, structure: &Struct, path: &str) -> Option<u32> {
    let (wanted, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
    structure.members.iter().find_map(|member| {
        let name = btf.resolve_name(member).unwrap_or_default();
        let within = |path| {
            let mut qualified = btf.chained_type_iter(member).take_while(|found| !matches!(found, Type::Ptr(_)));
            offset_in(btf, &qualified.find_map(as_structure)?, path)
        };
        let inner = match rest {
            _ if name.is_empty() => within(path)?,
            _ if name != wanted => return None,
            Some(rest) => within(rest)?,
            None => 0,
        };
        Some(member.bit_offset() / 8 + inner)
    })
}
