import { join } from 'node:path';
import { lastMatch } from './screen.js';
import { mergeJson } from './settings.js';

export default {
  // The input box comes first, and only queues prompts until this shows.
  banner: 'Gemini CLI v',
  ready: /^ > .*\n(.*\n)*.*workspace \(/m,
  busy: /esc to cancel|Connecting to MCP/,
  draft: (screen) => lastMatch(screen, /^ > (.*)/gm),
  exitCommand: '/quit',

  env: ({ url }) => ({ GEMINI_API_KEY: 'mock', GOOGLE_GEMINI_BASE_URL: url }),

  prepare({ home, project }) {
    mergeJson(join(home, '.gemini/settings.json'), {
      security: { auth: { selectedType: 'gemini-api-key' } },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
      privacy: { usageStatisticsEnabled: false },
      // Without a name, it asks another model to choose one before each turn.
      model: { name: 'gemini-2.5-flash' },
    });
    mergeJson(join(home, '.gemini/trustedFolders.json'), { [project]: 'TRUST_FOLDER' });
  },

  addMcpServer({ home }, name, command, args) {
    mergeJson(join(home, '.gemini/settings.json'), {
      mcpServers: { [name]: { command, args, trust: true } },
    });
  },
};
