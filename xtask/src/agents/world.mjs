// The private machine that a scenario plays on: its daemon, its user and their agents.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { HOME, PROJECT, claude, codex, gemini } from './agents.mjs';
import { serve, teach } from './model.mjs';

const PATIENCE = 120_000;
const AS_DEV = {
  uid: 4242,
  gid: 4242,
  cwd: PROJECT,
  env: {
    HOME,
    USER: 'dev',
    SHELL: '/bin/bash',
    TERM: 'xterm-256color',
    LANG: 'C.UTF-8',
    PATH: '/run/test/agents/node_modules/.bin:/usr/local/bin:/usr/bin:/bin',
    NODE_EXTRA_CA_CERTS: '/run/test/site.crt',
    ...claude.variables,
    ...codex.variables,
    ...gemini.variables,
  },
};
let daemon;
let terminals = 0;

async function run([program, ...words], options) {
  const running = promisify(execFile)(program, words, { timeout: PATIENCE, ...options });
  running.child.stdin.end();
  return (await running).stdout;
}
export const asRoot = (...words) => run(words);
export const asDev = (...words) => run(words, AS_DEV);
export const spawnAsDev = (program, ...words) => spawn(program, words, AS_DEV);

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content, null, 2));
}

export async function boot({ page, mode = 'enforce' }) {
  write(`${PROJECT}/README.md`, 'A small project.\n');
  for (const [path, content] of [claude, codex, gemini].flatMap(({ files }) => Object.entries(files))) write(`${HOME}/${path}`, content);
  write('/etc/prismor/policy.yaml', { version: '1.0', settings: { tool_tags: { enabled: true, mode } } });
  await asRoot('chown', '-R', 'dev:', HOME);
  await asDev('git', 'init', '--quiet');
  serve();
  await once(spawn('ip', ['netns', 'exec', 'web', 'node', '/run/test/scripts/site.mjs', page]).stdout, 'data');
  daemon = spawn('bash', ['-c', 'exec prismor-sensor &>/run/test/daemon.log'], { stdio: 'ignore' });
  while (!(await asRoot('prismor-sensor', 'status').catch(() => false))) {
    assert.equal(daemon.exitCode, null, 'the daemon did not start');
    await sleep(100);
  }
}

export async function killDaemon() {
  daemon.kill('SIGKILL');
  await once(daemon, 'exit');
}

// Runs one headless session to its end. Returns the script's value.
export async function session(agent, script, ...options) {
  const { prompt, finished } = teach(script);
  const ended = asDev(...agent.headless, prompt, ...options);
  const early = ended.then((output) => assert.fail(`${agent.name} ended before its script did: ${output}`));
  const value = await Promise.race([finished, early]);
  await ended;
  return value;
}

// Starts the agent in a terminal of its own, with a first script. It stays open for more.
export async function terminal(agent, script) {
  const tmux = ((name) => (...words) => asDev('tmux', '-L', name, ...words))(`terminal-${++terminals}`);
  const orShowScreen = (finished) => Promise.race([finished, sleep(PATIENCE).then(() => tmux('capture-pane', '-p')).then(assert.fail)]);
  const type = async (line) => {
    // Keys that come too fast are taken for a paste.
    for (const keys of [['-l', line], ['Enter']]) await sleep(2000).then(() => tmux('send-keys', ...keys));
  };
  const ask = async (next) => {
    const { prompt, finished } = teach(next);
    await type(prompt);
    return orShowScreen(finished);
  };
  const { prompt, finished } = teach(script);
  await tmux('new-session', '-d', '-x', '160', '-y', '50', ...agent.interactive, prompt);
  return { value: await orShowScreen(finished), type, ask };
}

// What helps to explain a failure.
export async function describe() {
  const commands = ['ps -e --forest -o pid,user,args --cols 180', 'prismor-sensor sessions', `prismor-sensor tags provenance --json ${PROJECT}/note.md`, 'tail -n 30 /run/test/daemon.log'];
  for (const command of commands) console.error(`$ ${command}\n${await asRoot('sh', '-c', `${command} 2>&1; true`)}`);
}
