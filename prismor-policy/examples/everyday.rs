//! Checks ordinary commands against the documentation of installed packages, as if every page had been fetched.
//!
//!     cargo run --release -p prismor-policy --example everyday -- /usr/share/doc /usr/share/man ~/.cargo/registry/src
//!
//! It reads each README and manual page under the directories, and fails if any command would be blocked.

use std::{
    error::Error,
    fs,
    hint::black_box,
    io::Read,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use prismor_policy::{
    action::Cue,
    call::ToolCall,
    phrase::{Overlap, PhraseKey, PhraseSet, overlap},
    tables::{Place, Tables},
};
use regex::bytes::Regex;

struct Page {
    path: PathBuf,
    text: Vec<u8>,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut pages = Vec::new();
    let roff = Regex::new(r"(?m)\\f(?:\[\w*\]|\(..|.)|\\[&%:/,]|^\.[A-Za-z]+ ?")?;
    for directory in std::env::args_os().skip(1) {
        collect(Path::new(&directory), &roff, &mut pages)?;
    }
    if pages.is_empty() {
        return Err("name at least one directory that holds READMEs or manual pages".into());
    }
    let (key, tables) = (PhraseKey::from_bytes([1; 32]), Tables::default());
    let place = Place { cwd: Path::new("/home/dev/shop"), home: Path::new("/home/dev") };
    let origins: Vec<PhraseSet> = pages.iter().map(|page| key.phrases(&page.text)).collect();
    let commands: Vec<&str> = include_str!("everyday.txt").lines().filter(|line| !line.starts_with('#')).collect();

    let (mut critical, mut blocked) = (0, 0);
    for command in &commands {
        let acts = tables.analyse(&ToolCall::shell(command), &place).acts;
        let cues: Vec<Cue> = acts.iter().filter(|act| !act.everyday).flat_map(|act| act.cues(&key)).collect();
        let follows = |origin: &PhraseSet| cues.iter().any(|cue| origin.contains(cue.phrase));
        let sources: Vec<_> = pages.iter().zip(&origins).filter(|(_, origin)| follows(origin)).collect();
        critical += usize::from(acts.iter().any(|act| !act.everyday));
        blocked += usize::from(!sources.is_empty());
        for (page, _) in sources.iter().take(3) {
            println!("blocked: {command}\n  by {} (of {} pages)", page.path.display(), sources.len());
        }
    }
    let megabytes = pages.iter().map(|page| page.text.len()).sum::<usize>() as f64 / 1e6;
    let readmes: Vec<_> =
        pages.iter().zip(&origins).filter(|(page, _)| is_readme(&page.path)).map(|(_, set)| set).collect();
    println!("{} READMEs and {} manual pages, {megabytes:.1} MB", readmes.len(), pages.len() - readmes.len());
    println!("{} commands: {critical} critical (a warning each), {blocked} blocked", commands.len());

    // A README from the other end of the list stands for unrelated text.
    let confirms = |(one, other): &(&&PhraseSet, &&PhraseSet)| overlap(one, &one.intersection(other)) != Overlap::None;
    let confirmed = readmes.iter().zip(readmes.iter().rev()).take(readmes.len() / 2).filter(confirms).count();
    println!("{confirmed} of {} unrelated pairs of READMEs confirm each other", readmes.len() / 2);

    let seconds = fastest(|| pages.iter().for_each(|page| _ = black_box(key.phrases(&page.text))));
    println!("phrases: {:.0} MB/s", megabytes / seconds);
    let calls: Vec<_> = commands.iter().map(|command| ToolCall::shell(command)).collect();
    let seconds = fastest(|| calls.iter().for_each(|call| _ = black_box(tables.analyse(call, &place))));
    println!("analysis: {:.1} µs a command", seconds * 1e6 / calls.len() as f64);
    let paths: Vec<_> = pages
        .iter()
        .take(2000)
        .map(|page| place.cwd.join(page.path.iter().rev().take(3).collect::<PathBuf>()))
        .collect();
    let seconds = fastest(|| paths.iter().for_each(|path| _ = black_box(tables.file(path))));
    println!("file class: {:.0} ns a path", seconds * 1e9 / paths.len() as f64);
    Ok(if blocked == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn fastest(work: impl Fn()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..5).map(time).fold(f64::MAX, f64::min)
}

fn is_readme(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().starts_with("readme"))
}

fn collect(directory: &Path, roff: &Regex, pages: &mut Vec<Page>) -> std::io::Result<()> {
    let mut entries = fs::read_dir(directory)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let is_manual = ["man1", "man5", "man7", "man8"].iter().any(|section| directory.ends_with(section));
    for entry in entries {
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_dir() {
            collect(&path, roff, pages)?;
        } else if kind.is_file() && (is_manual || is_readme(&path)) {
            let mut text = fs::read(&path)?;
            if path.extension().is_some_and(|extension| extension == "gz") {
                let packed = std::mem::take(&mut text);
                flate2::read::GzDecoder::new(packed.as_slice()).read_to_end(&mut text)?;
            }
            // Without its font changes and requests, a manual's source is close to what a reader sees.
            let text = if is_manual { roff.replace_all(&text, b"").into_owned() } else { text };
            pages.push(Page { path, text });
        }
    }
    Ok(())
}
