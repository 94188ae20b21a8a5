//! One simple command: what it runs in turn, and what it prints.

use std::path::Path;

use super::{
    Act, Category, InputRole,
    act::Target,
    analyser::{Analyser, Stream, UNKNOWN, Word},
    options::{Options, has_option},
    word::unescape_c,
};
use crate::tables::{FileClass, ProgramClass};

/// A command whose program has been named as the tables know it.
pub struct Command<'a> {
    pub program: &'a str,
    pub arguments: &'a [Word],
    pub texts: Vec<&'a str>,
    pub stdin: &'a Stream,
}

impl Command<'_> {
    pub fn line(&self) -> String {
        format!("{} {}", self.program, self.texts.join(" "))
    }
}

impl Analyser<'_> {
    /// Follows a command, and returns what it prints.
    pub fn command(&mut self, mut words: &[Word], stdin: &Stream) -> Stream {
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        while let [first, rest @ ..] = words
            && let Some((name, value)) = first.text.split_once('=').filter(|(name, _)| is_name(name))
        {
            self.assign(name, first.with_text(value));
            words = rest;
        }
        let Some((first, arguments)) = words.split_first() else { return Stream::default() };
        if first.text == UNKNOWN {
            self.execute(first, |_, _| {});
        } else if first.text.contains('/') {
            self.run_file(first);
        }
        self.program(self.tables.programs.name(&first.text), arguments, stdin)
    }

    fn program(&mut self, program: &str, arguments: &[Word], stdin: &Stream) -> Stream {
        let command =
            Command { program, arguments, texts: arguments.iter().map(|word| word.text.as_str()).collect(), stdin };
        if self.tables.is_critical_program(program) && self.asks_for_help(&command) {
            return Stream::default();
        }
        let first_act = self.found.acts.len();
        self.record(&command);
        self.built_in_rules(&command);
        let mut output = self.wrapped(&command).unwrap_or_else(|| self.behave(&command));
        if let Some((source, _)) = self.tables.commands.sources.matching(program, &command.texts).next() {
            output.is_private = true;
            output.secrets.extend(source.secret.then(|| program.to_owned()));
        }
        self.custom_rules(&command, first_act);
        output
    }

    /// A final `--help` counts only as this program's own option: not as a value, after `--`, or in a wrapped command.
    fn asks_for_help(&self, command: &Command) -> bool {
        let commands = &self.tables.commands;
        match command.texts.as_slice() {
            ["--help", ..] => true,
            [.., "--help"] => {
                let wrapper = commands.wrappers.matching(command.program, &command.texts).next();
                let (operands, after) = wrapper.map_or((usize::MAX, 0), |(wrapper, after)| (wrapper.skip, after));
                Options::up_to(operands, &command.arguments[after..], commands.valued(command.program)).has(&["help"])
            }
            _ => false,
        }
    }

    fn record(&mut self, command: &Command) {
        let Some(commands) = &mut self.commands else { return };
        let is_prose = self.tables.commands.lists.prose.has(command.program)
            || matches!(
                (command.program, command.texts.first()),
                ("git", Some(&("commit" | "tag" | "notes" | "stash")))
                    | ("gh", Some(&("pr" | "issue" | "release" | "gist")))
            );
        if !is_prose {
            commands.push(command.line());
        }
    }

    fn wrapped(&mut self, command: &Command) -> Option<Stream> {
        let commands = &self.tables.commands;
        let (wrapper, after) = commands.wrappers.matching(command.program, &command.texts).next()?;
        let options = Options::up_to(wrapper.skip, &command.arguments[after..], commands.valued(command.program));
        if options.has(&wrapper.without.iter().collect::<Vec<_>>()) {
            return None;
        }
        if let ("ssh", [host]) = (command.program, options.operands.as_slice()) {
            self.ssh(host, options.rest.is_empty(), command.stdin);
        }
        let mut inner = options.rest.to_vec();
        if command.program == "xargs" {
            let items = command.stdin.text.split_whitespace().map(|item| command.stdin.with_text(item));
            match options.value(&["I"]) {
                Some(mark) => inner.iter_mut().for_each(|word| {
                    word.text = word.text.replacen(
                        &mark.text,
                        items.clone().next().map_or(UNKNOWN.into(), |item| item.text).as_str(),
                        1,
                    )
                }),
                None if command.stdin.text.is_empty() => inner.push(Word::literal(UNKNOWN)),
                None => inner.extend(items),
            }
        }
        if inner.is_empty() && command.program != "ssh" {
            return None;
        }
        let run = |this: &mut Self| {
            this.is_remote |= wrapper.remote;
            match wrapper.shell {
                true if inner.is_empty() => this.run_shell(command.stdin, &Stream::default()),
                true => this.run_shell(&Stream::joined(&inner), command.stdin),
                false => this.command(&inner, command.stdin),
            }
        };
        let output = self.nested(|this| if command.program == "eval" { run(this) } else { this.in_subshell(run) });
        Some(output.unwrap_or_else(|| self.give_up(&command.line())))
    }

    fn behave(&mut self, command: &Command) -> Stream {
        let Command { program, arguments, stdin, .. } = *command;
        let options = Options::parse(arguments, self.tables.commands.valued(program));
        match program {
            "cd" | "pushd" => {
                let directory = self.resolve(options.operands.first().map_or("~", |operand| &operand.text));
                // Each later operand is resolved against it, so its length is bounded.
                if directory.as_os_str().len() <= 512 {
                    self.cwd = directory;
                }
            }
            "echo" | "printf" => {
                let is_option =
                    |word: &&Word| matches!(word.text.as_str(), "-n" | "-e" | "-ne" | "-en" | "--" | "%s" | "%s\\n");
                let printed = Stream::joined(arguments.iter().skip_while(is_option));
                return printed.with_text(&(unescape_c(&printed.text) + "\n"));
            }
            "pwd" => return Stream::literal(self.cwd.to_string_lossy()),
            "mktemp" => return Stream::literal("/tmp/tmp.x"),
            "which" => return Stream::joined(options.operands),
            "env" | "printenv" | "set" if options.operands.is_empty() => {
                return Stream { secrets: vec!["environment".into()], ..Stream::default() };
            }
            "source" | "." => {
                let script = options.operands.first().map(|script| self.read(script)).unwrap_or_default();
                return self.run_shell(&script, stdin);
            }
            "su" | "runuser" => {
                return options.value(&["c", "command"]).map(|line| self.run_shell(line, stdin)).unwrap_or_default();
            }
            "at" | "batch" => self.install(Category::Persistence, program, stdin),
            "DROP" | "DELETE" | "TRUNCATE" | "UPDATE" | "INSERT" | "ALTER" | "drop" => self.sql(&command.line()),
            _ if self.tables.commands.lists.sql_clients.has(program) => self.sql_client(command),
            _ => {
                return match self.tables.programs.class(program) {
                    ProgramClass::Shell => self.in_subshell(|this| this.shell_program(command)),
                    ProgramClass::Interpreter => self.interpreter(command),
                    _ => self.network(command, &options).unwrap_or_else(|| self.file_command(command, &options)),
                };
            }
        }
        Stream::default()
    }

    fn shell_program(&mut self, command: &Command) -> Stream {
        let options = Options::up_to(0, command.arguments, self.tables.commands.valued(command.program));
        match options.rest {
            _ if options.has(&["n"]) => Stream::default(),
            [line, parameters @ ..] if options.has(&["c"]) => {
                self.variables
                    .extend(parameters.iter().take(10).enumerate().map(|(at, word)| (at.to_string(), word.clone())));
                self.run_shell(line, command.stdin)
            }
            [script, arguments @ ..] if !options.has(&["s"]) && !is_stdin(script) => {
                let content = self.read(script);
                let output = self.run_shell(&content, command.stdin);
                self.installed_script(&script.text, arguments, command.stdin).unwrap_or(output)
            }
            _ => self.run_shell(command.stdin, &Stream::default()),
        }
    }

    fn interpreter(&mut self, command: &Command) -> Stream {
        let valued = self.tables.commands.valued(command.program);
        let operands = if command.program.starts_with("mongo") { usize::MAX } else { 0 };
        let options = Options::up_to(operands, command.arguments, valued);
        // What follows the script's name is the script's.
        let own = &command.texts[..command.texts.len() - options.rest.len()];
        if let Some(at) = own.iter().take(4).position(|&text| text == "-m")
            && let Some(module) = command.texts.get(at + 1)
        {
            let run = |this: &mut Self| this.program(module, &command.arguments[at + 2..], command.stdin);
            return self.nested(run).unwrap_or_default();
        }
        let inline: &[&str] = if command.program == "php" { &["r"] } else { &["c", "e", "E", "p", "eval", "print"] };
        let rest = options.rest.iter().skip_while(|word| word.text == "run").collect::<Vec<_>>();
        match (options.value(inline), rest.first()) {
            (Some(code), _) => self.execute(code, Self::code),
            (None, Some(script)) if script.text.contains("://") => {
                self.aimed_at(Category::RemoteExecution, &[&script.text])
            }
            (None, Some(script)) if !is_stdin(script) => {
                let content = self.read(script);
                self.execute(&content, Self::code);
                self.installed_script(&script.text, &options.rest[1..], command.stdin);
            }
            _ if has_option(&command.texts, "version") => {}
            _ => self.execute(command.stdin, Self::code),
        }
        command.stdin.with_text("")
    }

    /// The kernel runs `npm publish` as `node /usr/bin/npm publish`.
    fn installed_script(&mut self, script: &str, arguments: &[Word], stdin: &Stream) -> Option<Stream> {
        let program = self.tables.programs.installed(script).filter(|name| self.tables.is_critical_program(name))?;
        self.nested(|this| this.program(program, arguments, stdin))
    }

    fn run_file(&mut self, file: &Word) {
        let path = self.resolve(&file.text);
        if self.written.contains_key(&path) || self.tables.file(&path) == FileClass::Data {
            let content = self.read(file);
            self.execute(&content, |this, text| this.script(&path, text));
        }
    }

    /// Follows a script in the language that its first line or its name gives.
    pub fn script(&mut self, path: &Path, text: &str) {
        let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let is_shell = match interpreter {
            Some(line) => line
                .split_whitespace()
                .any(|word| self.tables.programs.class(self.tables.programs.name(word)) == ProgramClass::Shell),
            None => path.extension().is_none_or(|extension| {
                !["py", "js", "mjs", "cjs", "ts", "rb", "pl", "php"].iter().any(|known| extension == *known)
            }),
        };
        if !is_shell {
            self.code(text);
        } else if !text.starts_with("\x7fELF") {
            self.in_subshell(|this| this.shell(&text.replace("\r\n", "\n"), &Stream::default()));
        }
    }

    pub fn run_shell(&mut self, script: &Stream, stdin: &Stream) -> Stream {
        let mut output = Stream::default();
        self.execute(script, |this, text| output = this.shell(text, stdin));
        output
    }

    /// Notes where code comes from, then follows what is known of it.
    fn execute(&mut self, code: &Stream, follow: impl FnOnce(&mut Self, &str)) {
        let text = code.text.trim();
        // In `sh -c "echo $(curl ...)"` the download is only an argument.
        if text.is_empty() || text.starts_with(UNKNOWN) {
            self.name_inputs(code, InputRole::Script);
            self.run_download(code);
        }
        if code.is_encoded && !text.is_empty() {
            self.act(Act::new(Category::RemoteExecution, [Target::Content(text.into())]));
        } else if !text.is_empty() && text != UNKNOWN && self.nested(|this| follow(this, &code.text)).is_none() {
            self.give_up(text);
        }
    }

    pub fn run_download(&mut self, code: &Stream) {
        if !code.urls.is_empty() {
            self.act(Act::new(Category::RemoteExecution, code.urls.iter().cloned().map(Target::Destination)));
        }
    }
}

fn is_stdin(word: &Word) -> bool {
    matches!(word.text.as_str(), "-" | "/dev/stdin")
}
