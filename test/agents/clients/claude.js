import { join } from 'node:path';
import { lastMatch } from './screen.js';
import { mergeJson } from './settings.js';

const DUMMY_KEY = 'dummy-key-for-the-mock-server';

export default {
  ready: /─\n❯/,
  busy: /esc to interrupt|^\S \w+…/m,
  draft: (screen) => lastMatch(screen, /─\n❯(.*)/g),
  exitCommand: '/exit',

  env: ({ home, url }) => ({
    ANTHROPIC_API_KEY: DUMMY_KEY,
    ANTHROPIC_BASE_URL: url,
    CLAUDE_CODE_TMPDIR: join(home, 'tmp'),
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: 'false', // It costs a model call after each turn.
    DISABLE_AUTOUPDATER: '1',
  }),

  prepare({ home, project }) {
    mergeJson(join(home, '.claude.json'), {
      hasCompletedOnboarding: true,
      hasSeenAutoDefaultNudge: true,
      theme: 'dark',
      customApiKeyResponses: { approved: [DUMMY_KEY.slice(-20)], rejected: [] },
      projects: { [project]: { hasTrustDialogAccepted: true } },
    });
    mergeJson(join(home, '.claude/settings.json'), { permissions: { defaultMode: 'default' } });
  },

  addMcpServer({ home }, name, command, args) {
    mergeJson(join(home, '.claude.json'), { mcpServers: { [name]: { type: 'stdio', command, args } } });
    mergeJson(join(home, '.claude/settings.json'), { permissions: { allow: [`mcp__${name}`] } });
  },
};
