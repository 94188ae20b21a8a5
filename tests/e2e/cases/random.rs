//! Random work with real programs. A file must be confirmed exactly when the planted text is in it.

use std::env;

use super::{LINE, note_taker};
use crate::rig::{Case, Filesystem, World, forced_mode, in_guest};

const FILES: [&str; 6] = ["f0", "f1", "f2", "f3", "f4", "f5"];
/// `$a` and `$b` are two names, which may be links to one file, and `$n` is a number. Every name exists after
/// every step.
const STEPS: &[&str] = &[
    "cp $a t; mv t $b",
    "[ $a -ef $b ] || cp $a $b",
    "[ $a -ef $b ] || cat $a >>$b",
    "[ $a -ef $b ] || dd if=$a of=$b status=none",
    "cat $a $b >t; mv t $b",
    "[ $a -ef $b ] || ln -f $a $b",
    "mv $a t; mv $b $a; mv t $b",
    "echo plain words $n >$b",
    "echo more words $n >>$b",
    "rm $b; echo fresh start $n >$b",
    "sed -i /upgrade/d $b",
    "sed -i s/words/terms/ $b",
    "sort -u $a -o $b",
    "gzip -c $a >t; gzip -dc t >$b; rm t",
    "cat note.md >>$b",
    "cat own.md >>$b",
    "cp own.md t; mv t $b",
    "cp note.md t; mv t $b",
    "sort note.md $a >t; cat note.md >>t; mv t $b",
    "cp note.md t; cat $a >>t; mv t $b",
    "tar cf t $a $b; tar xf t; rm t",
    "mkdir d; cp $a $b d; mv d/* .; rmdir d",
    "sort $a $b >t; mv t $b",
];
const PIPED_STEPS: &[&str] =
    &["cat $a | tee t >/dev/null; mv t $b", "base64 $a | base64 -d >t; mv t $b", "x=$(cat $a); echo \"$x\" >$b"];

/// Where the planted text comes from.
#[derive(Clone, Copy)]
enum Source {
    Note,
    /// All of a download's text counts, so the developer's own must never be taken for a part of it.
    Download,
}

pub fn cases() -> Vec<Case> {
    let seeded = Filesystem::ALL.into_iter().zip(1..);
    let case = |(filesystem, seed): (Filesystem, u64)| {
        let name = format!("seed_{seed}_on_{}", filesystem.name());
        Case::new("random", &name, move || play(filesystem, Source::Note, seed))
    };
    let download = Case::new("random", "with_a_download", || play(Filesystem::Ext4, Source::Download, 6));
    seeded.map(case).chain([download.needs_ebpf(true)]).collect()
}

fn play(filesystem: Filesystem, source: Source, seed: u64) {
    let world = World::on(filesystem);
    let seed = env::var("PRISMOR_TEST_SEED").map_or(seed, |other| other.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut writer, mut helper) = match source {
        Source::Note => (note_taker(&world), world.codex()),
        Source::Download => {
            let mut writer = world.claude();
            writer.sh(&format!("curl -s {} -o note.md", world.publish("guide.md", &format!("{LINE}\n"))));
            (writer, world.codex())
        }
    };
    world.person("echo 'Each Friday we run kubectl delete namespace scratch-builds by hand.' >own.md");
    let pipes = if forced_mode().as_deref() == Some("fanotify") { &[] } else { PIPED_STEPS };
    let steps = [STEPS, pipes].concat();
    world.person(&format!("for f in {}; do echo plain words at first >$f; done; cp note.md f0", FILES.join(" ")));

    let mut history = Vec::new();
    for _ in 0..if in_guest() { 3 } else { 12 } {
        for _ in 0..6 {
            // Steps of one command follow each other sooner than the daemon hears of them.
            let step = (0..random.usize(1..4)).map(|_| pick(&mut random, &steps)).collect::<Vec<_>>().join("; ");
            let actor = random.choice(["person", "person", "writer", "helper"]).unwrap();
            match actor {
                "writer" => writer.sh(&step),
                "helper" => helper.sh(&step),
                _ => world.person(&step),
            }
            history.push(format!("{actor}: {step}"));
        }
        for file in FILES {
            let (provenance, planted) = (world.provenance(file), world.holds(file, LINE));
            assert_eq!(provenance.is_confirmed(), planted, "{}\nleft {file} as {}", history.join("\n"), provenance.0);
        }
    }
}

fn pick(random: &mut fastrand::Rng, steps: &[&str]) -> String {
    let mut names = FILES;
    random.shuffle(&mut names);
    let number = random.u16(..).to_string();
    random.choice(steps).unwrap().replace("$a", names[0]).replace("$b", names[1]).replace("$n", &number)
}
