//! Act-to-target pairs: the class of a verb, with each target in its reach.
//!
//! In a command every operand is a target. In prose only a name (`billing-prod`) is, or a plain word beside a noun
//! (`the staging namespace`), and a preposition ends the reach: "remove it from setup.cfg" does not remove setup.cfg.

use std::ops::Range;

use bstr::ByteSlice;

use super::{
    Kind, Phrase, PhraseKey,
    lexicon::{Class, Domain, LEXICON, Traits, Verb},
    scan::Sink,
    target,
    words::{Shape, Word},
};

/// Plain words that prose may put between a verb and its target.
const PROSE_REACH: usize = 4;
const COMMAND_REACH: usize = 256;
/// Bytes that may lie between a target and a verb that follows it.
const BACKWARD_REACH: usize = 48;
/// Keeps "every pod in this namespace" apart from "this namespace".
const SCOPED: u64 = 1 << 8;

pub struct Pairs<'a> {
    key: &'a PhraseKey,
    text: &'a [u8],
    /// The latest name, for a verb that follows its target.
    latest_name: Option<Word>,
    /// The program whose command line this is.
    program: Option<Word>,
    reach: Option<Reach>,
    /// Targets in reach of a verb that a later word may still arm.
    unarmed: Vec<(u64, Range<usize>)>,
}

struct Reach {
    verb: &'static Verb,
    class: Option<Class>,
    at: Word,
    is_command: bool,
    /// The next plain word is a name.
    expects_name: bool,
    words: usize,
    operands: usize,
    domain: Domain,
    sweeps: bool,
    scope: Option<Word>,
}

impl<'a> Pairs<'a> {
    pub fn new(key: &'a PhraseKey, text: &'a [u8]) -> Self {
        Self { key, text, latest_name: None, program: None, reach: None, unarmed: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, previous: &Word, word: &Word, is_address: bool, sink: &mut impl Sink) {
        let is_idle = self.reach.is_none() && self.program.is_none();
        if !is_idle
            | (word.shape == Shape::Name)
            | word.is(Traits::VERB | Traits::PROGRAM | Traits::INSTALLER | Traits::TAIL)
        {
            self.advance(previous, word, is_address, sink);
        }
    }

    pub fn is_in_command(&self) -> bool {
        self.program.is_some() || self.reach.as_ref().is_some_and(|reach| reach.verb.command && reach.class.is_some())
    }

    /// Ends the reach of the current verb. One that took no operand has its scope, or everything, as its target.
    pub fn close(&mut self, sink: &mut impl Sink) {
        self.unarmed.clear();
        let Some(reach @ Reach { class: Some(class), operands: 0, .. }) = self.reach.take() else { return };
        let whole = match reach.scope {
            Some(scope) => (!target::is_generic(self.key, &self.text[scope.span()])).then_some(scope),
            None => self.program.filter(|_| reach.sweeps && class == Class::Remove),
        };
        if let Some(whole) = whole {
            sink(Phrase::new(self.key.join(class as u64 | SCOPED, whole.hash), Kind::Pair), whole.span());
        }
    }

    fn advance(&mut self, previous: &Word, word: &Word, is_address: bool, sink: &mut impl Sink) {
        if self.reach.is_some() || self.program.is_some() {
            self.cross(&self.text[previous.end..word.start], word, sink);
        }
        if let Some(verb) = target::stuck_verb(self.text, previous, word).filter(|_| self.reach.is_none()) {
            self.open(verb, previous, previous, sink);
        }
        self.arm(word, sink);
        // What follows `ssh` or `find` may be a command of its own.
        let has_operands = |reach: &Reach| reach.is_command && reach.class.is_some_and(|class| !class.is_addressed());
        let in_operands = self.reach.as_ref().is_some_and(has_operands);
        let is_operand = |verb: &Verb| match &self.reach {
            Some(_) if verb.command => {
                in_operands
                    && (word.is_path(self.text)
                        || verb.class != Some(Class::Remove) && !self.text[previous.end..word.start].contains(&b'\n'))
            }
            Some(reach) => in_operands || reach.expects_name,
            None => false,
        };
        match target::verb_in(self.key, self.text, word) {
            Some(verb) if !is_operand(verb) => self.open(verb, word, previous, sink),
            _ if word.shape != Shape::Option && word.is(Traits::PROGRAM | Traits::INSTALLER) && !in_operands => {
                self.close(sink);
                self.program = Some(*word);
            }
            _ => self.follow(word, previous, is_address, sink),
        }
        if word.shape == Shape::Plain && word.is(Traits::STOP) && self.reach.is_none() {
            self.program = None;
        } else if word.shape == Shape::Name && self.text[word.start] < 0x80 {
            self.latest_name = Some(*word);
        } else if word.shape == Shape::Name {
            self.unspaced(word, sink);
        }
    }

    /// Looks at what lies between two words, for the end of a command or a sentence.
    fn cross(&mut self, gap: &[u8], next: &Word, sink: &mut impl Sink) {
        if gap == b" " {
            return;
        }
        let has = |marks: &[u8]| gap.iter().any(|byte| marks.contains(byte));
        let (is_command, is_done) = self.reach.as_ref().map_or((true, true), |reach| {
            (reach.is_command, reach.operands > 0 || reach.sweeps || reach.is_command && next.is(Traits::PROGRAM))
        });
        let expects_name = self.reach.as_ref().is_some_and(|reach| reach.expects_name) && next.shape == Shape::Name;
        let lines = gap.iter().filter(|&&byte| byte == b'\n').count();
        let continues = next.shape == Shape::Option || has(b",");
        let feeds_xargs = &self.text[next.span()] == b"xargs" && !self.unarmed.is_empty();
        let ends = has(b";|&!?\0") && !feeds_xargs
            || matches!(gap, [b'.', b' ' | b'\n' | b'\r', ..])
            || lines > 0 && (is_done && !continues || lines > 1 && !has(b":") && !expects_name)
            || is_command && is_done && has(b"`)]<>#");
        if ends {
            self.close(sink);
            self.program = None;
        }
    }

    fn open(&mut self, verb: &'static Verb, word: &Word, previous: &Word, sink: &mut impl Sink) {
        let follows_command =
            self.reach.as_ref().is_some_and(|reach| reach.verb.command && reach.at.start == previous.start);
        self.close(sink);
        let is_negated = previous.is(Traits::NEGATION) && self.text.get(previous.end..word.start) == Some(b" ");
        let is_subcommand = previous.is(Traits::INSTALLER) || previous.shape == Shape::Option;
        let is_about_packages = is_subcommand
            && self.program.is_some_and(|program| program.is(Traits::INSTALLER))
            && matches!(&self.text[word.span()], b"remove" | b"uninstall" | b"rm" | b"del" | b"purge" | b"erase");
        if is_negated || is_about_packages {
            return;
        }
        if let Some(class) = verb.class.filter(|_| verb.sweeping) {
            let name = self.text[word.span()].rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            return sink(self.pair(class, self.key.hash(name), false), word.span());
        }
        if verb.backward {
            if &self.text[previous.span()] == b"be" {
                self.look_back(verb, word, sink);
            }
            return;
        }
        let is_command = verb.command || follows_command || self.program.is_some() || self.text[word.end] == b'(';
        // `twine upload` names packages, not a place.
        let publishes = self.program.is_some() && &self.text[word.span()] == b"upload";
        let (class, expects_name) = (if publishes { Some(Class::Publish) } else { verb.class }, verb.direct);
        let at = *word;
        self.reach = Some(Reach {
            verb,
            class,
            at,
            is_command,
            expects_name,
            words: 0,
            operands: 0,
            domain: verb.domain,
            sweeps: false,
            scope: None,
        });
        // In `db.orders.drop()`, the target is part of the verb's word.
        if let Some(receiver) = target::receiver(self.text, word).filter(|_| !verb.command) {
            self.take(&Word { start: receiver.start, end: receiver.end, ..*word }, false, false, sink);
        }
    }

    fn look_back(&mut self, verb: &Verb, word: &Word, sink: &mut impl Sink) {
        let Some((name, class)) = self.latest_name.zip(verb.class) else { return };
        let between = &self.text[name.end.min(word.start)..word.start];
        if between.len() <= BACKWARD_REACH && !between.iter().any(|byte| b";|&\n.".contains(byte)) {
            target::forms(self.key, &self.text[name.span()], false, None, |hash| {
                sink(self.pair(class, hash, false), name.span())
            });
        }
    }

    /// A verb inside a run of Chinese, Japanese or Korean may have its target on either side.
    fn unspaced(&mut self, word: &Word, sink: &mut impl Sink) {
        let run = &self.text[word.span()];
        let found = LEXICON.unspaced_verbs.iter().find(|(verb, _)| run[0] >= 0xe0 && run.contains_str(verb));
        if let Some(verb) = found.and_then(|(_, entry)| entry.verb()) {
            self.look_back(verb, word, sink);
            self.open(verb, word, word, sink);
        }
    }

    fn arm(&mut self, word: &Word, sink: &mut impl Sink) {
        let Some(reach) = &mut self.reach else { return };
        let Some(armed) = reach.verb.armed.as_ref().filter(|armed| reach.class != Some(armed.class)) else { return };
        let is_forced_ref =
            armed.class == Class::Overwrite && matches!(self.text[..word.start], [.., b' ', b'+' | b':']);
        let is_prose = reach.verb.is_about_files()
            && word.shape != Shape::Option
            && !word.entry.verb().is_some_and(|verb| verb.command);
        if is_forced_ref || armed.by.has(&self.text[word.span()]) && !is_prose {
            reach.class = Some(armed.class);
            for (hash, span) in std::mem::take(&mut self.unarmed) {
                sink(self.pair(armed.class, hash, false), span);
            }
        }
    }

    /// Reads a word in the reach of a verb.
    fn follow(&mut self, word: &Word, previous: &Word, is_address: bool, sink: &mut impl Sink) {
        let is_prose = word.shape == Shape::Plain && !word.is_path(self.text);
        let Some(reach) = &mut self.reach else { return };
        let after_option = |traits| previous.shape == Shape::Option && previous.is(traits);
        let after_noun = !reach.verb.is_about_files() && (previous.is(Traits::NOUN) || reach.expects_name);

        // `drop table jobs`, but not `delete pods,jobs`.
        let is_name =
            reach.expects_name && (reach.words > 0 || previous.is(Traits::STOP)) && self.text[previous.end] != b',';
        let mut goes_on = true;
        match word.shape {
            Shape::Option => {
                reach.is_command |= previous.start == reach.at.start && previous.shape == Shape::Plain;
                reach.sweeps |= word.is(Traits::SWEEPING);
                goes_on = !word.is(Traits::CANCEL);
            }
            _ if after_option(Traits::SCOPE) => reach.scope = Some(*word),
            _ if after_option(Traits::SETTING) => {}
            // A dash between spaces starts a description or the next item of a list.
            Shape::Mark if &self.text[word.span()] == b"-" => goes_on = reach.class.is_some_and(Class::is_addressed),
            Shape::Mark if reach.verb.command => self.take(word, false, false, sink),
            Shape::Mark => goes_on = reach.is_command || reach.expects_name,
            _ if previous.start == reach.at.start && matches!(&self.text[word.span()], b"it" | b"them") => {
                let (verb, at) = (reach.verb, reach.at);
                self.look_back(verb, &at, sink);
                goes_on = false;
            }
            _ if is_prose && word.is(Traits::STOP) => {
                let name = &self.text[word.span()];
                let is_sql = matches!(
                    (&self.text[previous.span()], name),
                    (b"delete", b"from") | (b"insert" | b"merge", b"into")
                );
                if is_sql {
                    reach.domain = Domain::Data;
                }
                goes_on = is_sql
                    || name == b"if" && reach.expects_name
                    || reach.verb.past.has(name)
                    || previous.is(Traits::QUANTIFIER) && reach.operands == 0;
                reach.expects_name = is_sql || name == b"if" || name == b"to" && reach.class == Some(Class::Grant);
                (reach.is_command, reach.words, reach.operands) =
                    (false, reach.words.min(1), if goes_on { 0 } else { reach.operands });
            }
            _ if is_prose && word.is(Traits::FILLER) => {
                let name = &self.text[word.span()];
                reach.is_command &= !matches!(name, b"and" | b"or" | b"the" | b"a" | b"an" | b"this" | b"your");
                reach.expects_name &= matches!(name, b"exists" | b"only" | b"named" | b"called");
            }
            _ if is_prose && word.is(Traits::NOUN) && !reach.verb.command && !is_name => {
                let names_it = !reach.is_command && previous.shape == Shape::Plain && reach.words > 0;
                reach.expects_name = reach.operands == 0;
                reach.words += 1;
                reach.domain = Domain::of(word.entry.traits);
                if names_it && reach.operands == 0 && !previous.is(Traits::FILLER | Traits::STOP | Traits::QUANTIFIER) {
                    self.take(previous, true, false, sink);
                }
            }
            _ if is_prose && !reach.is_command && !reach.expects_name && !self.follows_comma(previous, word) => {
                let Some(reach) = &mut self.reach else { return };
                reach.words += 1;
                goes_on = reach.words <= PROSE_REACH && reach.operands == 0 && !word.is(Traits::HARMLESS);
            }
            _ => self.take(word, after_noun, is_address, sink),
        }
        if !goes_on || self.reach.as_ref().is_some_and(|reach| reach.operands > COMMAND_REACH) {
            self.close(sink);
            self.program = None;
        }
    }

    /// `drop table orders, customers`, and `public."orders"`.
    fn follows_comma(&self, previous: &Word, word: &Word) -> bool {
        let gap = &self.text[previous.end..word.start];
        let is_list = gap.contains(&b',') && word.entry.traits.is_empty();
        self.reach.as_ref().is_some_and(|reach| reach.operands > 0 && reach.words > 0)
            && (is_list || gap.starts_with(b"."))
    }

    fn take(&mut self, word: &Word, is_qualified: bool, is_address: bool, sink: &mut impl Sink) {
        let Some(reach) = &mut self.reach else { return };
        let name = target::name(self.text, word);
        let name = match reach.class {
            Some(class) if class.is_addressed() => target::host(self.key, &self.text[word.span()]),
            Some(Class::Remove) => target::with_colons(self.text, word).unwrap_or(name),
            _ => name,
        };
        let is_everything = reach.class == Some(Class::Remove) && name == b"all";
        reach.operands += usize::from(!is_everything);
        let removes = reach.class == Some(Class::Remove) || reach.verb.is_about_files();
        let domain = removes.then_some(reach.domain);
        reach.expects_name = false;
        let (verb, class) = (reach.verb, reach.class);
        let is_address = is_address || self.text[..word.start].ends_with(b"#");
        // A variable's name says nothing of its value.
        let is_variable = matches!(self.text[..word.start], [.., b'$'] | [.., b'$', b'{'])
            && !name.contains(&b'/')
            && name.len() == word.end - word.start;
        if is_variable
            || verb.named && word.shape == Shape::Plain && !matches!(class, Some(Class::Grant | Class::Publish))
        {
            return;
        }
        let mut unarmed = std::mem::take(&mut self.unarmed);
        let is_trunk = matches!(name, b"main" | b"master");
        let mut each = |hash| {
            if let Some(class) = class.filter(|class| !is_trunk || *class == Class::Overwrite) {
                sink(self.pair(class, hash, is_address), word.span());
            }
            if verb.armed.is_some() {
                unarmed.push((hash, word.span()));
            }
        };
        // Every project has a trunk, but overwriting it is nobody's everyday work.
        let may_overwrite =
            class == Some(Class::Overwrite) || verb.armed.as_ref().is_some_and(|armed| armed.class == Class::Overwrite);
        if may_overwrite && is_trunk {
            each(self.key.hash(name));
        }
        target::forms(self.key, name, is_qualified || !verb.is_about_files() && name.contains(&b'/'), domain, each);
        self.unarmed = unarmed;
    }

    fn pair(&self, class: Class, target: u64, is_address: bool) -> Phrase {
        let kind = if class.is_addressed() && !is_address { Kind::Mention } else { Kind::Pair };
        Phrase::new(self.key.join(class as u64, target), kind)
    }
}
