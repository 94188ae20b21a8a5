//! The kernel, the daemon and the policy.

use std::path::Path;
use std::time::Duration;

use prismor_policy::policy::{self, Policy};

use super::{Check, State, kernel};
use crate::capture::Losses;
use crate::cli::Global;
use crate::policies;
use crate::protocol::{Client, ClientError, Request, Status};

const PATIENCE: Duration = Duration::from_secs(5);

pub fn checks(global: &Global, project: &Path) -> Vec<Check> {
    let status = Client::connect(&global.socket, PATIENCE).and_then(|mut client| client.ask(Request::Status));
    vec![kernel::check(status.as_ref().ok()), daemon(&status), policy(global, project, status.as_ref().ok())]
}

fn daemon(status: &Result<Status, ClientError>) -> Check {
    let status = match status {
        Ok(status) => status,
        Err(error) => {
            return Check::new("daemon", State::Problem, error.to_string())
                .with(["To run it as a service: `sudo prismor-sensor install --service`."]);
        }
    };
    let mut cautions = Vec::new();
    if status.version != env!("CARGO_PKG_VERSION") {
        cautions.push(format!("This program is version {}: restart the daemon.", env!("CARGO_PKG_VERSION")));
    }
    if !status.gate {
        cautions.push("The kernel gate is off: only calls that a hook sees can be denied.".into());
    }
    let Losses { events, processes, objects } = status.losses;
    if [events, processes, objects] != [0; 3] {
        cautions.push("Events have been lost since it started: see `prismor-sensor status`.".into());
    }
    let state = match (status.problems.is_empty(), cautions.is_empty()) {
        (false, _) => State::Problem,
        (true, false) => State::Warning,
        (true, true) => State::Ok,
    };
    let summary = format!("version {} is running as process {}", status.version, status.pid);
    Check::new("daemon", state, summary).with(&status.problems).with(cautions)
}

fn policy(global: &Global, project: &Path, status: Option<&Status>) -> Check {
    let system = status.and_then(|status| status.policy.clone()).unwrap_or_else(|| global.policy_path());
    let (mut system_file, mut lower, mut details) = (None, Vec::new(), Vec::new());
    for path in [system.clone()].into_iter().chain(policies::lower_paths(project)) {
        match policies::read(&path) {
            Err(error) => return Check::new("policy", State::Problem, format!("{error:#}")),
            Ok(None) => {}
            Ok(Some(file)) => {
                details.extend(file.warnings().iter().map(ToString::to_string));
                if path == system { system_file = Some(file) } else { lower.push(file) }
            }
        }
    }
    let merged = Policy::merge(system_file.as_ref(), &lower.iter().collect::<Vec<_>>(), None);
    let own_mode = if lower.is_empty() { policy::Mode::Observe } else { merged.mode("") };
    let mode = status.map_or(merged.mode(""), |status| status.enforcement.max(own_mode));
    if !merged.enabled() {
        details.push("`settings.tool_tags.enabled` is false, so nothing is judged.".into());
    } else if mode == policy::Mode::Observe {
        details.push(format!("Nothing is denied until {} sets `settings.tool_tags.mode: enforce`.", system.display()));
    }
    let source =
        if system_file.is_some() { format!("{} is valid", system.display()) } else { "the default rules".into() };
    let state = if details.is_empty() { State::Ok } else { State::Warning };
    Check::new("policy", state, format!("{source}, in {mode} mode")).with(details)
}
