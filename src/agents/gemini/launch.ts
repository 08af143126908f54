import { join } from 'node:path';
import { namesIn } from '../../platform/fs/confined-files.js';
import { SERVER_NAME, serverCommand } from '../kit/commands.js';
import { JsonSettings } from '../kit/json-settings.js';
import type { Launcher } from '../port.js';
import { hooksFor, inGeminiHome } from './extension.js';

const SETTINGS = 'settings.json';

/** It takes no settings as flags. So it gets a home with a copy of the user's settings, and links to all the rest. */
export const launch: Launcher = {
  permissionModes: ['plan', 'default', 'auto_edit', 'yolo'],
  plan({ project, folder, serverEnv: env, permissionMode, isTrusted }) {
    const settings = new JsonSettings(inGeminiHome(SETTINGS));
    settings.set(['mcpServers', SERVER_NAME], { ...serverCommand(project), env, trust: true });
    for (const [event, [hook]] of Object.entries(hooksFor(project))) settings.addItem(['hooks', event], hook);
    const own = (name: string): string => join(folder, '.gemini', name);
    const others = namesIn(inGeminiHome()).filter((name) => name !== SETTINGS);
    return {
      command: ['gemini', ...(permissionMode ? ['--approval-mode', permissionMode] : [])],
      env: { GEMINI_CLI_HOME: folder, ...(isTrusted && { GEMINI_CLI_TRUST_WORKSPACE: 'true' }) },
      files: { [own(SETTINGS)]: JSON.stringify(settings.get([])) },
      links: Object.fromEntries(others.map((name) => [own(name), inGeminiHome(name)])),
    };
  },
};
