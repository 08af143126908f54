import { join } from 'node:path';
import { lastMatch } from './screen.js';
import { mergeJson } from './settings.js';

const DISABLED = ['MODELS_FETCH', 'AUTOUPDATE', 'DEFAULT_PLUGINS', 'CLAUDE_CODE', 'LSP_DOWNLOAD'];

const configOf = (home) => join(home, '.config/opencode/opencode.json');

export default {
  ready: /┃ +Build · mock/,
  busy: /esc (again to )?interrupt/,
  draft: (screen) => lastMatch(screen, /┃(.*)\n.*┃.*\n.*┃ +Build · /g),
  exitCommand: '/exit',

  env: ({ url }) => ({
    ...Object.fromEntries(DISABLED.map((feature) => [`OPENCODE_DISABLE_${feature}`, '1'])),
    // It installs its plugin library into each settings folder, and would wait for the registry.
    npm_config_offline: 'true',
    SCRIPTED_MODEL_URL: `${url}/v1`,
  }),

  prepare({ home }) {
    mergeJson(configOf(home), {
      autoupdate: false,
      share: 'disabled',
      model: 'scripted/mock',
      enabled_providers: ['scripted'],
      provider: {
        scripted: {
          npm: '@ai-sdk/openai-compatible',
          options: { baseURL: '{env:SCRIPTED_MODEL_URL}', apiKey: 'mock' },
          models: { mock: { name: 'mock' } },
        },
      },
    });
  },

  addMcpServer({ home }, name, command, args) {
    mergeJson(configOf(home), { mcp: { [name]: { type: 'local', command: [command, ...args] } } });
  },
};
