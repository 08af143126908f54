import { join } from 'node:path';
import { lastMatch } from './screen.js';
import { mergeJson } from './settings.js';

export default {
  ready: /\(auto\) .*mock/,
  busy: /Working\.\.\./,
  draft: (screen) => lastMatch(screen, /─\n(.*)\n─/g),
  exitCommand: '/quit',

  env: () => ({ PI_OFFLINE: '1', PI_SKIP_VERSION_CHECK: '1', PI_TELEMETRY: '0' }),

  /** The model's address is in the home, so agents that share one all have the last one's `who`. */
  prepare({ home, url }) {
    const scripted = { baseUrl: `${url}/v1`, api: 'openai-completions', apiKey: 'mock' };
    mergeJson(join(home, '.pi/agent/models.json'), {
      providers: { scripted: { ...scripted, models: [{ id: 'mock' }] } },
    });
    mergeJson(join(home, '.pi/agent/settings.json'), { defaultProvider: 'scripted', defaultModel: 'mock' });
  },
};
