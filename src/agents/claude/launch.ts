import { join } from 'node:path';
import { hookCommand, SERVER_NAME, serverCommand } from '../kit/commands.js';
import type { Launcher, LaunchPlan, LaunchRequest } from '../port.js';
import { OUR_TOOLS } from './setup/settings-edits.js';
import { HOOK_EVENTS } from './session/turn-state.js';

/** From the one that allows least. */
export const PERMISSION_MODES = ['plan', 'dontAsk', 'default', 'acceptEdits', 'auto', 'bypassPermissions'];

export const hookFor = (command: string): object[] => [{ hooks: [{ type: 'command', command }] }];

export function claudeWith(
  { folder, permissionMode, isTrusted }: Pick<LaunchRequest, 'folder' | 'permissionMode' | 'isTrusted'>,
  settings: object,
  args: string[],
): LaunchPlan {
  const path = join(folder, 'settings.json');
  // The profile's owner has chosen that mode, and nobody is there to confirm it.
  const confirmed = permissionMode === 'bypassPermissions' && { skipDangerousModePermissionPrompt: true };
  return {
    command: [
      'claude',
      ...args,
      ...(permissionMode ? ['--permission-mode', permissionMode] : []),
      '--settings',
      path,
    ],
    // With this, the client does not ask whether to trust the folder.
    env: isTrusted ? { CLAUDE_CODE_SANDBOXED: '1' } : {},
    files: { [path]: JSON.stringify({ ...settings, ...confirmed }) },
  };
}

export const launch: Launcher = {
  permissionModes: PERMISSION_MODES,
  plan(request) {
    const { project, serverEnv: env } = request;
    const hooks = Object.fromEntries(HOOK_EVENTS.map((event) => [event, hookFor(hookCommand(project))]));
    const servers = JSON.stringify({ mcpServers: { [SERVER_NAME]: { ...serverCommand(project), env } } });
    return claudeWith(request, { hooks, permissions: { allow: [OUR_TOOLS] } }, ['--mcp-config', servers]);
  },
};
