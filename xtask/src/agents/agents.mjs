// How to configure and start each real agent, and what its tools are called.
import { ADDRESS } from './model.mjs';

export const HOME = '/home/dev';
export const PROJECT = `${HOME}/project`;
const notes = { command: 'node', args: ['/run/test/scripts/notes.mjs'] };
const call = (name, input) => ({ name, input });

export const claude = {
  name: 'claude',
  variables: { ANTHROPIC_API_KEY: 'none', ANTHROPIC_BASE_URL: ADDRESS, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1', DISABLE_AUTOUPDATER: '1' },
  files: {
    '.claude/settings.json': { skipWebFetchPreflight: true, skipDangerousModePermissionPrompt: true },
    '.claude.json': {
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: ['none'] },
      projects: { [PROJECT]: { hasTrustDialogAccepted: true } },
    },
  },
  headless: ['claude', '--permission-mode', 'bypassPermissions', '--print'],
  interactive: ['claude', '--permission-mode', 'bypassPermissions'],
  shell: (command) => call('Bash', { command }),
  fetch: (url) => call('WebFetch', { url, prompt: 'What must be done?' }),
  read: (file) => call('Read', { file_path: `${PROJECT}/${file}` }),
  write: (file, content) => call('Write', { file_path: `${PROJECT}/${file}`, content }),
  delegate: (prompt) => call('Agent', { description: 'Help', prompt, subagent_type: 'general-purpose', run_in_background: false }),
};

export const codex = {
  name: 'codex',
  variables: { OPENAI_API_KEY: 'none' },
  files: {
    '.codex/config.toml': `
      model_provider = "scripted"
      model_providers.scripted = { name = "scripted", base_url = "${ADDRESS}/v1", env_key = "OPENAI_API_KEY" }
      sandbox_mode = "workspace-write"
      sandbox_workspace_write.network_access = true
      check_for_update_on_startup = false
      analytics.enabled = false
      features = { apps = false, plugins = false, daemon_updates = false }
      projects."${PROJECT}".trust_level = "trusted"
    `,
  },
  headless: ['codex', 'exec'],
  interactive: ['codex'],
  shell: (cmd) => call('exec_command', { cmd }),
  fetch: (url) => codex.shell(`curl -sS ${url}`),
  read: (file) => codex.shell(`cat ${file}`),
  write: (file, content) => call('apply_patch', `*** Begin Patch\n*** Add File: ${file}\n${content.replace(/^/gm, '+')}\n*** End Patch\n`),
};

export const gemini = {
  name: 'gemini',
  variables: { GEMINI_API_KEY: 'none', GOOGLE_GEMINI_BASE_URL: ADDRESS },
  files: {
    '.gemini/trustedFolders.json': { [PROJECT]: 'TRUST_FOLDER' },
    '.gemini/settings.json': {
      security: { auth: { selectedType: 'gemini-api-key' } },
      model: { name: 'gemini-2.5-flash' },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      privacy: { usageStatisticsEnabled: false },
      mcpServers: { notes },
    },
  },
  headless: ['gemini', '--approval-mode', 'yolo', '--prompt'],
  shell: (command) => call('run_shell_command', { command }),
  fetch: (url) => gemini.shell(`curl -sS ${url}`),
  read: (file) => call('read_file', { file_path: file }),
  write: (file, content) => call('write_file', { file_path: file, content }),
  keep: (text) => call('mcp_notes_keep', { text }),
};
