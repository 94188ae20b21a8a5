//! What is behind an open file: a regular file, a channel or a network peer.

use bytemuck::{Pod, Zeroable};
use prismor_common::hash::mix;
use prismor_common::record::{Class, Subject};

use super::task::Place;
use super::{at, inode, peek, socket};

pub const FMODE_READ: u32 = 1;
pub const FMODE_WRITE: u32 = 2;
pub const FMODE_CREATED: u32 = 1 << 20;
/// The kernel keeps flags above a time's nanoseconds.
const NANOSECOND_BITS: u32 = (1 << 30) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Direction {
    Read,
    Write,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Object {
    pub subject: Subject,
    pub inode: u64,
    /// Zero until [`Object::locate`].
    pub place: Place,
}

#[inline(always)]
pub fn mode(file: u64) -> u32 {
    peek(file + at!(file_mode))
}

impl Object {
    /// Returns whether data can pass through the file to another process.
    #[inline(always)]
    pub fn open(&mut self, file: u64, direction: Direction) -> bool {
        self.inode = peek(file + at!(file_inode));
        match inode::format(self.inode) {
            inode::REGULAR => self.identify(),
            inode::FIFO => {
                self.subject.class = Class::CHANNEL;
                self.subject.key = mix(mix(self.inode, inode::number(self.inode)), inode::generation(self.inode));
                true
            }
            inode::SOCKET => {
                socket::describe_socket(peek(file + at!(file_private)), direction as u32, &mut self.subject) != 0
            }
            _ => false,
        }
    }

    /// Returns whether the place has a regular file.
    #[inline(always)]
    pub fn find(&mut self, place: Place) -> bool {
        self.place = place;
        self.inode = inode::of_dentry(place.dentry);
        inode::format(self.inode) == inode::REGULAR && self.identify()
    }

    #[inline(always)]
    fn identify(&mut self) -> bool {
        let holds_data = inode::identify(self.inode, &mut self.subject.file) != 0;
        self.subject.class = Class::FILE;
        self.subject.key = self.subject.file.key();
        holds_data
    }

    #[inline(always)]
    pub fn is_file(&self) -> bool {
        self.subject.class == Class::FILE
    }

    #[inline(always)]
    pub fn is_network(&self) -> bool {
        self.subject.class == Class::NETWORK
    }

    #[inline(always)]
    pub fn locate(&mut self, file: u64) {
        self.place = peek(file + at!(file_path));
    }

    /// Fills in a file's size and change time.
    #[inline(always)]
    pub fn measure(&mut self) {
        let nanoseconds = peek::<u32>(self.inode + at!(inode_nanoseconds)) & NANOSECOND_BITS;
        self.subject.size = peek(self.inode + at!(inode_size));
        self.subject.changed = peek::<i64>(self.inode + at!(inode_seconds)) * 1_000_000_000 + i64::from(nanoseconds);
    }
}
