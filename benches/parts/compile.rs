//! `make` and `gcc` in a session.

use std::fs;

use crate::lab::Condition::{Clean, Marked, NoDaemon};
use crate::lab::{Lab, Setting};
use crate::report::Target::{self, AtMost};
use crate::report::Unit::{Seconds, Share};
use crate::report::{row, section};
use crate::rig::{DEV, sh};
use crate::sample::Rounds;

const MAKEFILE: &str = "CFLAGS = -O2 -g
library.so: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -shared -o $@ $^
";
const HEADERS: &str = "#include <errno.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
const FUNCTION: &str = "
long NAME(const char *path, long *counts, size_t size) {
    char line[256];
    long total = SEED;
    FILE *file = fopen(path, \"r\");
    if (!file) return -errno;
    while (fgets(line, sizeof line, file))
        for (char *word = strtok(line, \" \"); word; word = strtok(NULL, \" \")) {
            size_t hash = SEED;
            for (char *letter = word; *letter; letter++) hash = hash * 33 + *letter;
            total += counts[hash % size] += strtol(word, NULL, 10);
        }
    fclose(file);
    return total;
}
";
const FUNCTIONS_A_FILE: usize = 12;

fn make_project(files: usize) {
    fs::create_dir(files.to_string()).unwrap();
    fs::write(format!("{files}/Makefile"), MAKEFILE).unwrap();
    for file in 0..files {
        let function =
            |n: usize| FUNCTION.replace("NAME", &format!("count_{file}_{n}")).replace("SEED", &n.to_string());
        let functions: String = (0..FUNCTIONS_A_FILE).map(function).collect();
        fs::write(format!("{files}/unit{file}.c"), format!("{HEADERS}{functions}")).unwrap();
    }
    sh(&format!("chown -R dev: {files}"));
}

pub fn measure(lab: &Lab) {
    section("compile", "A compile");
    let sizes = [lab.size(2), lab.size(20)];
    sizes.into_iter().for_each(make_project);
    DEV.runs(&format!("make -sC {}", sizes[0]));
    let rounds = Rounds::interleave(lab.rounds(5), &[NoDaemon, Clean, Marked], |condition| {
        DEV.runs("rm -f */*.o */*.so");
        let mut setting = Setting::new(lab, condition);
        sizes.map(|files| setting.time(&format!("make -s -j2 -C {files}")))
    });
    for (size, files) in sizes.into_iter().enumerate() {
        let cpu = |condition| rounds.of(condition, |costs| costs[size].cpu + costs[size].sensor_cpu);
        row(format!("{files} C files, CPU time with no daemon"), &cpu(NoDaemon), Seconds, Target::None);
        for condition in [Clean, Marked] {
            let name = format!("… more in a {}, the sensor's included", condition.name());
            row(name, &cpu(condition).excess(&cpu(NoDaemon)), Share, AtMost(0.01));
            let share = rounds.of(condition, |costs| costs[size].sensor_cpu / costs[size].cpu);
            row("… … the daemon and the holder alone", &share, Share, Target::None);
        }
    }
}
