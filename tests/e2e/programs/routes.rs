//! `move-bytes ROUTE FROM TO`: copies a small file by one of the ways that go around `read` and `write`.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::thread;
use std::time::Duration;

use io_uring::{IoUring, opcode, squeue, types};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::uio::{preadv, pwritev};

use super::syscall;

pub fn carry(route: &str, from: &str, to: &str) {
    let length = fs::metadata(from).unwrap().len() as usize;
    let mut bytes = vec![0; length];
    let (from_owned, to_owned) = (from.to_owned(), to.to_owned());
    let create = |path: &str| File::options().read(true).write(true).create(true).truncate(true).open(path).unwrap();
    match route {
        "tmpfile" => {
            let mut unnamed = File::options().write(true).custom_flags(libc::O_TMPFILE).open(".").unwrap();
            unnamed.write_all(&fs::read(from).unwrap()).unwrap();
            let (link, name) = (c_string(&format!("/proc/self/fd/{}", unnamed.as_raw_fd())), c_string(to));
            syscall!(SYS_linkat, libc::AT_FDCWD, link.as_ptr(), libc::AT_FDCWD, name.as_ptr(), libc::AT_SYMLINK_FOLLOW);
        }
        "exchange" => {
            let spare = format!("{to}.spare");
            fs::write(to, "placeholder").unwrap();
            fs::copy(from, &spare).unwrap();
            let (one, other) = (c_string(&spare), c_string(to));
            syscall!(
                SYS_renameat2,
                libc::AT_FDCWD,
                one.as_ptr(),
                libc::AT_FDCWD,
                other.as_ptr(),
                libc::RENAME_EXCHANGE
            );
        }
        "thread-execs" => {
            panic!("{:?}", thread::spawn(move || Command::new("cp").args([from_owned, to_owned]).exec()).join())
        }
        "leader-exits" => {
            thread::spawn(move || {
                thread::sleep(Duration::from_millis(100));
                fs::write(to_owned, fs::read(from_owned).unwrap()).unwrap();
                process::exit(0)
            });
            syscall!(SYS_exit, 0);
        }
        "memfd" => {
            // Two other processes fill it and empty it, so the mark has to sit on the memory file.
            let mut memory = File::from(memfd_create("scratch", MFdFlags::empty()).unwrap());
            assert!(Command::new("cat").arg(from).stdout(memory.try_clone().unwrap()).status().unwrap().success());
            memory.rewind().unwrap();
            assert!(Command::new("cat").stdin(memory).stdout(create(to)).status().unwrap().success());
        }
        "shared-map" | "private-map" => {
            let sharing = if route == "shared-map" { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
            let target = File::options().read(true).write(true).create(true).truncate(false).open(to).unwrap();
            if sharing == libc::MAP_SHARED {
                target.set_len(length as u64).unwrap();
            }
            // Mapped and closed before the source is touched, so no system call shows the bytes going in.
            let into =
                syscall!(SYS_mmap, 0, length, libc::PROT_READ | libc::PROT_WRITE, sharing, target.as_raw_fd(), 0);
            drop(target);
            let source = File::open(from).unwrap();
            let out_of = syscall!(SYS_mmap, 0, length, libc::PROT_READ, libc::MAP_PRIVATE, source.as_raw_fd(), 0);
            #[expect(unsafe_code)]
            // SAFETY: both maps are `length` bytes long, and they are of different files.
            unsafe {
                std::ptr::copy_nonoverlapping(out_of as *const u8, into as *mut u8, length);
            }
        }
        _ => between(route, &File::open(from).unwrap(), &create(to), &mut bytes),
    }
}

fn between(route: &str, source: &File, mut target: &File, bytes: &mut [u8]) {
    let (from, to, length) = (source.as_raw_fd(), target.as_raw_fd(), bytes.len());
    let splice = |from: RawFd, to: RawFd| syscall!(SYS_splice, from, 0, to, 0, length, 0);
    let (mut near, far) = io::pipe().unwrap();
    match route {
        "sendfile" => _ = syscall!(SYS_sendfile, to, from, 0, length),
        "copy-file-range" => _ = syscall!(SYS_copy_file_range, from, 0, to, 0, length, 0),
        "reflink" => _ = syscall!(SYS_ioctl, to, libc::FICLONE, from),
        "splice" => _ = (splice(from, far.as_raw_fd()), splice(near.as_raw_fd(), to)),
        "tee" => {
            let (copy_near, copy_far) = io::pipe().unwrap();
            splice(from, far.as_raw_fd());
            syscall!(SYS_tee, near.as_raw_fd(), copy_far.as_raw_fd(), length, 0);
            splice(copy_near.as_raw_fd(), to);
        }
        "vmsplice" => {
            source.read_exact_at(bytes, 0).unwrap();
            syscall!(SYS_vmsplice, far.as_raw_fd(), [IoSlice::new(bytes)].as_ptr(), 1, 0);
            let mut again = vec![0; length];
            near.read_exact(&mut again).unwrap();
            target.write_all(&again).unwrap();
        }
        "positioned" => source.read_exact_at(bytes, 0).and_then(|()| target.write_all_at(bytes, 0)).unwrap(),
        "vectored" => {
            preadv(source, &mut [IoSliceMut::new(bytes)], 0).unwrap();
            pwritev(target, &[IoSlice::new(bytes)], 0).unwrap();
        }
        "ring" | "ring-async" | "ring-fixed" | "ring-polled" => through_ring(route, from, to, bytes),
        _ => panic!("no route is called {route}"),
    }
}

fn through_ring(route: &str, from: RawFd, to: RawFd, bytes: &mut [u8]) {
    let mut builder = IoUring::builder();
    if route == "ring-polled" {
        builder.setup_sqpoll(100);
    }
    let mut ring: IoUring = builder.build(4).unwrap();
    let (buffer, length) = (bytes.as_mut_ptr(), bytes.len() as u32);
    let steps = if route == "ring-fixed" {
        ring.submitter().register_files(&[from, to]).unwrap();
        [
            opcode::Read::new(types::Fixed(0), buffer, length).build(),
            opcode::Write::new(types::Fixed(1), buffer, length).build(),
        ]
    } else {
        [
            opcode::Read::new(types::Fd(from), buffer, length).build(),
            opcode::Write::new(types::Fd(to), buffer, length).build(),
        ]
    };
    for step in steps {
        let step = step.flags(if route == "ring-async" { squeue::Flags::ASYNC } else { squeue::Flags::empty() });
        #[expect(unsafe_code)]
        // SAFETY: the buffer outlives the step, which completes before the loop goes on.
        unsafe { ring.submission().push(&step) }.unwrap();
        ring.submit_and_wait(1).unwrap();
        assert_eq!(ring.completion().next().unwrap().result(), length as i32);
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap()
}
