//! Programs that do little but touch many files.

use std::fs;

use super::prose;
use crate::lab::Condition::{Clean, Floor, Marked, NoDaemon};
use crate::lab::{Cost, Lab, Setting};
use crate::report::Target::{self, AtMost};
use crate::report::Unit::{Count, Seconds, Share};
use crate::report::{grouped, row, section};
use crate::rig::{DEV, sh};
use crate::sample::Rounds;

const NAMES: [&str; 5] = ["tar x", "cp -r", "grep -r", "git status", "git checkout"];

/// Makes `FILES.tar`: a repository of text files of 1 to 8 KB, whose branch `next` changes a fifth of them.
pub fn make_archive(files: usize) {
    let text = prose(0, 1 << 20);
    for n in 0..files {
        let (folder, start) = (format!("tree/src/{}", n / 25), n * 7919 % (text.len() - 8192));
        fs::create_dir_all(&folder).unwrap();
        fs::write(format!("{folder}/{n}.txt"), &text[start..start + 1024 * (1 + n % 8)]).unwrap();
    }
    sh("chown -R dev: tree");
    DEV.runs(&format!(
        "cd tree; git init -q; git config gc.auto 0; git config core.compression 1; git add .; git commit -qm first
         git checkout -qb next; sed -i '1i changed' src/*/*[05].txt; git commit -qam second; git checkout -q main
         git repack -adq --window=0; cd ..; tar cf {files}.tar --mtime=2020-01-01 tree; rm -rf tree"
    ));
}

fn work(setting: &mut Setting, files: usize) -> [Cost; NAMES.len()] {
    let unpack = setting.time(&format!("mkdir {files}; tar xf {files}.tar -C {files}"));
    setting.run(&format!("git -C {files}/tree update-index -q --refresh"));
    [
        unpack,
        setting.time(&format!("cp -r {files}/tree/src {files}/copy")),
        setting.time(&format!("grep -rc Licensor {files}/tree/src >{files}/counts")),
        setting.time(&format!("git -C {files}/tree status --short")),
        setting.time(&format!("git -C {files}/tree checkout -q next")),
    ]
}

pub fn measure(lab: &Lab) {
    section("tree", "Work on a tree of files");
    let sizes = [lab.size(500), lab.size(5_000)];
    sizes.into_iter().for_each(make_archive);
    let rounds = Rounds::interleave(lab.rounds(5), &[NoDaemon, Floor, Clean, Marked], |condition| {
        DEV.runs("rm -rf ./*/; sync -f .");
        let mut setting = Setting::new(lab, condition);
        let costs = sizes.map(|files| work(&mut setting, files));
        (costs, setting.sensor.as_ref().map_or(0.0, |sensor| sensor.lost_events()))
    });
    for (size, files) in sizes.into_iter().enumerate() {
        for (program, name) in NAMES.into_iter().enumerate() {
            let wall = |condition| rounds.of(condition, |(costs, _)| costs[size][program].wall);
            row(format!("`{name}`, {} files, no daemon", grouped(files)), &wall(NoDaemon), Seconds, Target::None);
            for condition in [Clean, Marked] {
                for (base, limit) in [(Floor, 0.05), (NoDaemon, 0.1)] {
                    let name = format!("… {}, over {}", condition.name(), base.name());
                    row(name, &wall(condition).excess(&wall(base)), Share, AtMost(limit));
                }
            }
        }
        for condition in [Clean, Marked] {
            let total = |part: fn(&Cost) -> f64| rounds.of(condition, |(costs, _)| costs[size].iter().map(part).sum());
            let name = format!("All five, {} files, {}: the sensor's CPU time", grouped(files), condition.name());
            row(name, &total(|cost| cost.sensor_cpu), Seconds, Target::None);
            row("… their shells and ten hooks", &total(|cost| cost.call - cost.wall), Seconds, Target::None);
        }
    }
    let lost = [Clean, Marked].into_iter().flat_map(|condition| rounds.of(condition, |(_, lost)| *lost).0);
    row("Events lost", &lost.collect(), Count, AtMost(0.0));
}
