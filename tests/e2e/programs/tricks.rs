//! `trick VERB ...`: the odd things that cases need a process to do.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use nix::sys::memfd::{MFdFlags, memfd_create};

pub fn run(words: &[&str]) {
    match words {
        ["run-from-memory", program, arguments @ ..] => {
            // Another process fills it, so that this one carries nothing but what it runs.
            let memory = File::from(memfd_create("program", MFdFlags::empty()).unwrap());
            assert!(Command::new("cat").arg(program).stdout(memory.try_clone().unwrap()).status().unwrap().success());
            let sealed = File::open(format!("/proc/self/fd/{}", memory.as_raw_fd())).unwrap();
            drop(memory);
            panic!("{}", Command::new(format!("/proc/self/fd/{}", sealed.as_raw_fd())).args(arguments).exec());
        }
        ["many-copies", from, folder, count] => {
            let text = fs::read(from).unwrap();
            fs::create_dir_all(folder).unwrap();
            (0..count.parse().unwrap()).for_each(|index: u32| fs::write(format!("{folder}/{index}"), &text).unwrap());
        }
        ["take-inode", number, name, text] => {
            let number: u64 = number.parse().unwrap();
            let has_it = |path: &String| File::create(path).and_then(|file| file.metadata()).unwrap().ino() == number;
            let reborn = (0..5000).map(|index| format!("filler-{index}")).find(has_it);
            fs::rename(reborn.expect("the inode number did not come back"), name).unwrap();
            fs::write(name, text).unwrap();
        }
        // As an agent's host does: the hook's nearest ancestor that is no shell.
        ["pose-as-host", program, arguments @ ..] => {
            process::exit(Command::new(program).args(arguments).status().unwrap().code().unwrap_or(1));
        }
        _ => panic!("no such trick: {words:?}"),
    }
}
