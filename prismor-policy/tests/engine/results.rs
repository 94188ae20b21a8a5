//! A call and its result are one call.

use prismor_policy::decide::Verdict::{Allow, Deny, Warn};

use super::*;

#[test]
fn a_result_does_not_repeat_its_calls_warning() {
    let events = [call(READ), result(call(READ)), call(SEND), result(steered(SEND))];
    assert_eq!(Session::enforcing("").play(events), [Allow, Allow, Warn, Allow]);

    let handoff = || Facts { flow: tags("via.artifact"), ..call("Read") };
    let events = [
        call(SEND),
        handoff(),
        result(handoff()),
        call(SEND),
        result(Facts { flow: tags("via.artifact"), ..call(SEND) }),
    ];
    let verdicts = Session::enforcing("rules: 'via.artifact with critical_action -> warn'").play(events);
    assert_eq!(verdicts, [Allow, Warn, Allow, Warn, Allow]);
}

#[test]
fn one_call_is_never_both_sides_of_a_then() {
    let both = || Facts { critical: true, fetched: true, ..call("Bash") };
    assert_eq!(Session::enforcing("").play([both(), result(both()), both()]), [Allow, Allow, Warn]);

    let events = [Facts { fetched: false, ..both() }, result(both())];
    assert_eq!(Session::enforcing("rules: critical_action then untrusted_content").play(events), [Allow; 2]);

    let events = [call("A"), result(call("A")), call("A"), result(call("A")), call("A")];
    assert_eq!(
        Session::enforcing("tags: {A: a}, rules: a then a then a").play(events),
        [Allow, Allow, Allow, Allow, Deny]
    );
}

#[test]
fn parallel_calls_count_once_each() {
    let events = [call("A"), call("A"), result(call("A")), result(call("A")), call("A"), call("A")];
    let verdicts = Session::enforcing("tags: {A: a}, rules: a then a then a then a").play(events);
    assert_eq!(verdicts, [Allow, Allow, Allow, Allow, Allow, Deny]);
}

#[test]
fn a_result_that_completes_a_block_warns_and_keeps_its_tags() {
    let mut session = Session::enforcing("rules: critical_action with untrusted_content");
    session.play([call(SEND), call("Bash")]);
    let decision = session.judge(&result(Facts { flow: tags("untrusted_content"), ..call("Bash") }));
    assert!(decision.verdict == Warn && decision.recorded && !decision.hit.unwrap().would_block());
    assert_eq!(session.play([call(SEND)]), [Deny]);
}

#[test]
fn a_result_counts_when_its_call_was_never_reported() {
    assert_eq!(Session::enforcing("").play([result(call(READ)), call(SEND)]), [Allow, Warn]);
}
