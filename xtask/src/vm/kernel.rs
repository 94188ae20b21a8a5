//! A guest's kernel, its modules, and an initramfs that can mount the host's files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::debian::{self, Archive};

/// What the initramfs needs to reach its root and its output. The rest load on demand.
const BOOT_MODULES: [&str; 5] = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Series {
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

impl Series {
    pub fn name(self) -> &'static str {
        match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        }
    }

    fn meta_package(self, architecture: &str) -> String {
        match self {
            Self::V6_1 => format!("linux-image-{architecture}"),
            Self::V6_12 => format!("linux-image-6.12-{architecture}"),
        }
    }
}

pub struct Kernel {
    folder: PathBuf,
}

impl Kernel {
    pub fn fetch(sh: &Shell, architecture: &str, series: Series) -> Result<Self> {
        let name = format!("linux-{}", series.name());
        let folder = debian::cached(sh, architecture, &name, |archive, folder| {
            unpack(sh, archive, &series.meta_package(architecture), folder)
        })?;
        Ok(Self { folder })
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    /// What the guest sees as `/lib/modules`.
    pub fn modules(&self) -> PathBuf {
        self.folder.join("lib/modules")
    }

    /// Packs busybox, the boot modules and the given script as `/init`.
    pub fn write_initramfs(&self, sh: &Shell, init: &str, to: &Path) -> Result<()> {
        let (seed, tree) = (self.folder.join("initramfs"), to.with_extension("tree"));
        cmd!(sh, "cp -a {seed} {tree}").quiet().run()?;
        sh.write_file(tree.join("init"), init)?;
        let _inside = sh.push_dir(&tree);
        cmd!(sh, "chmod +x init").quiet().run()?;
        let names = cmd!(sh, "find .").read()?;
        cmd!(sh, "cpio --quiet --create --format=newc --owner=0:0 -O {to}").stdin(names).quiet().run()?;
        Ok(())
    }
}

fn unpack(sh: &Shell, archive: &Archive, meta_package: &str, folder: &Path) -> Result<()> {
    let package = archive.resolve(meta_package)?;
    let release = package.strip_prefix("linux-image-").with_context(|| format!("{package} is not a kernel"))?;
    archive.unpack(&package, folder)?;
    archive.unpack("busybox-static", folder)?;
    let _inside = sh.push_dir(folder);
    cmd!(sh, "mv boot/vmlinuz-{release} vmlinuz").quiet().run()?;
    cmd!(sh, "/sbin/depmod --basedir {folder} {release}").quiet().run()?;
    sh.copy_file("bin/busybox", sh.create_dir("initramfs/bin")?)?;

    let steps =
        cmd!(sh, "/sbin/modprobe --dirname {folder} --set-version {release} --show-depends --all {BOOT_MODULES...}");
    let steps = steps.read()?;
    let mut modules = Vec::new();
    for module in steps.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim) {
        if !modules.contains(&module) {
            modules.push(module);
        }
    }
    for (order, module) in modules.iter().enumerate() {
        let plain = cmd!(sh, "xz --decompress --force --stdout {module}").output()?.stdout;
        sh.write_file(format!("initramfs/modules/{order:02}.ko"), plain)?;
    }
    Ok(())
}
