import { join } from 'node:path';
import { SERVER_NAME, serverCommand } from '../kit/commands.js';
import { JsonSettings } from '../kit/json-settings.js';
import type { Launcher } from '../port.js';
import { hooksFor } from './extension.js';

const DEFAULTS_VARIABLE = 'GEMINI_CLI_SYSTEM_DEFAULTS_PATH';
const SYSTEM_FOLDER = process.platform === 'darwin' ? '/Library/Application Support/GeminiCli' : '/etc/gemini-cli';

/** It takes no settings as flags. So it gets a copy of the machine's defaults, with ours added. */
export const launch: Launcher = {
  permissionModes: ['plan', 'default', 'auto_edit', 'yolo'],
  plan({ project, folder, serverEnv: env, permissionMode, isTrusted }) {
    const defaults = new JsonSettings(process.env[DEFAULTS_VARIABLE] || join(SYSTEM_FOLDER, 'system-defaults.json'));
    defaults.set(['mcpServers', SERVER_NAME], { ...serverCommand(project), env, trust: true });
    for (const [event, [hook]] of Object.entries(hooksFor(project))) defaults.addItem(['hooks', event], hook);
    const path = join(folder, 'defaults.json');
    return {
      command: ['gemini', ...(permissionMode ? ['--approval-mode', permissionMode] : [])],
      env: { [DEFAULTS_VARIABLE]: path, ...(isTrusted && { GEMINI_CLI_TRUST_WORKSPACE: 'true' }) },
      files: { [path]: JSON.stringify(defaults.get([])) },
    };
  },
};
