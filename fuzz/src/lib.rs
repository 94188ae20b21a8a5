//! One function for each parser. It returns whether the input was accepted, and panics if a promise is broken.

use std::path::Path;
use std::sync::LazyLock;

use prismor_policy::action::targets;
use prismor_policy::phrase::PhraseKey;
use prismor_policy::policy::{Policy, PolicyFile};
use prismor_policy::rule::Rule;
use prismor_policy::tables::{Place, Tables};
use prismor_sensor::agents::{Agent, EventKind};
use prismor_sensor::capture::{self, Change};
use prismor_sensor::protocol::{Envelope, VERSION};

static TABLES: LazyLock<Tables> = LazyLock::new(Tables::default);
static KEY: LazyLock<PhraseKey> = LazyLock::new(|| PhraseKey::from_bytes([7; 32]));

/// A rule that is accepted reads back as itself.
pub fn rules(bytes: &[u8]) -> bool {
    let parsed = String::from_utf8_lossy(bytes).parse::<Rule>();
    match &parsed {
        Ok(rule) => assert!(rule.to_string().parse::<Rule>().is_ok_and(|again| again.same_as(rule))),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    parsed.is_ok()
}

/// A policy that is accepted can be used in every layer, and one that is not has its file named.
pub fn policy(bytes: &[u8]) -> bool {
    let parsed = PolicyFile::parse("policy.yaml", bytes);
    match &parsed {
        Ok(file) => _ = Tables::new(&Policy::merge(Some(file), &[file], None).sensor().tables),
        Err(error) => assert!(error.to_string().contains("policy.yaml")),
    }
    parsed.is_ok()
}

/// Goes on through the shell analysis and the phrase scan, which read the same hostile text.
pub fn hook(bytes: &[u8]) -> bool {
    let place = Place { cwd: Path::new("/work"), home: Path::new("/home/dev") };
    _ = KEY.phrases(bytes);
    let events: Vec<_> =
        Agent::ALL.iter().filter_map(|agent| agent.parse(&String::from_utf8_lossy(bytes)).ok()).collect();
    for event in &events {
        if let EventKind::Before { call, .. } | EventKind::After { call, .. } = &event.kind {
            let mut acts = TABLES.analyse(call, &place).acts;
            acts.push(TABLES.generic_act(call));
            assert!(targets(&acts, &KEY).iter().all(|cues| !cues.is_empty()));
            _ = prismor_policy::data::redact(&call.arguments);
        }
    }
    !events.is_empty()
}

/// A record from the kernel, and what the tables make of the names in it.
pub fn events(bytes: &[u8]) -> bool {
    let Some(record) = capture::Record::parse(bytes) else { return false };
    let Some(event) = record.event() else { return false };
    if let Change::Exec { program, arguments } = event.change {
        assert!(arguments.len() < bytes.len());
        let arguments: Vec<String> = String::from_utf8_lossy(arguments).split('\0').map(Into::into).collect();
        _ = (TABLES.file(program.path), TABLES.program(program.path, &arguments));
        _ = TABLES.analyse_exec(&arguments, &Place { cwd: program.path, home: program.path });
    }
    true
}

/// A request that is accepted is accepted again when a client writes it.
pub fn socket(bytes: &[u8]) -> bool {
    let Ok(request) = Envelope::parse(bytes) else { return false };
    assert!(serde_json::to_vec(&Envelope { v: VERSION, request }).is_ok_and(|line| Envelope::parse(&line).is_ok()));
    true
}
