import { join } from 'node:path';
import { lastMatch } from './screen.js';
import { readText, writeText } from './settings.js';

const quote = JSON.stringify;

function addToConfig(home, ...lines) {
  const file = join(home, '.codex/config.toml');
  const config = readText(file);
  if (!config.includes(lines[0])) writeText(file, `${config}${lines.join('\n')}\n\n`);
}

export default {
  ready: /^›.*\n(.*\n)*.*mock default/m,
  busy: /to interrupt\)/,
  draft: (screen) => lastMatch(screen, /^›(.*)/gm),
  exitCommand: '/quit',

  env: () => ({}),

  /** The model's address is in the home, so agents that share one all have the first one's `who`. */
  prepare({ home, project, url }) {
    // A model that it does not know gets MCP tools as plain functions. Its own models call them from code.
    addToConfig(home, 'model_provider = "scripted"', 'model = "mock"', 'check_for_update_on_startup = false');
    addToConfig(home, '[analytics]', 'enabled = false');
    addToConfig(
      home,
      '[model_providers.scripted]',
      'name = "scripted"',
      `base_url = "${url}/v1"`,
      'wire_api = "responses"',
    );
    addToConfig(home, `[projects.${quote(project)}]`, 'trust_level = "trusted"');
  },

  addMcpServer({ home }, name, command, args) {
    addToConfig(
      home,
      `[mcp_servers.${name}]`,
      `command = ${quote(command)}`,
      `args = ${quote(args)}`,
      'default_tools_approval_mode = "approve"',
    );
  },
};
