// The socket on which a session takes messages from other sessions. It frames each as a peer's words, and never answers.
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { environment } from '../../../config/environment.js';
import { attempt, PostriderError } from '../../../core/errors.js';
import type { WakeBlocker } from '../../../tmux/blockers.js';
import { JsonSettings } from '../../kit/json-settings.js';
import { configFolder, localSettingsFile } from '../places.js';

const SETTING = 'crossSessionInbound';
const MANAGED =
  process.platform === 'darwin' ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code';
const TIMEOUT_MS = 5000;

export const UPDATE_CLIENT = 'Update Claude Code and Postrider, or start "claude" inside tmux';

/** Why nothing may be written to it. A project can be stricter than its user, and never less strict. */
export function whyNotBySocket(folder: string): WakeBlocker | undefined {
  if (!environment('CLAUDE_CODE_MESSAGING_SOCKET'))
    return { reason: 'this Claude Code has no socket for messages', fix: UPDATE_CLIENT };
  const file = [
    join(MANAGED, 'managed-settings.json'),
    join(configFolder(), 'settings.json'),
    join(folder, '.claude', 'settings.json'),
    localSettingsFile(folder),
  ].find((path) => (attempt(() => new JsonSettings(path).get([SETTING])) ?? 'accept') !== 'accept');
  if (file === undefined) return undefined;
  const fix = `Remove ${SETTING} there, or start "claude" inside tmux`;
  return { reason: `${SETTING} in ${file} keeps out messages from other sessions`, fix };
}

/** That it resolves does not mean that the session took the text. See `Transcript`. */
export async function writeToSession(content: string): Promise<void> {
  const lines = [
    { type: 'auth', token: environment('CLAUDE_CODE_MESSAGING_TOKEN') },
    { type: 'user', message: { role: 'user', content } },
  ];
  const socket = connect(environment('CLAUDE_CODE_MESSAGING_SOCKET') ?? '');
  socket.setTimeout(TIMEOUT_MS, () =>
    socket.destroy(new PostriderError('wrong_state', 'The session does not read')),
  );
  // The client checks that the writer is its own child, for which the connection must still be open.
  socket.resume().end(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  await once(socket, 'close');
}
