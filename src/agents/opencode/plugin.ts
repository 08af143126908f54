// OpenCode loads this into its own process, through the short file that `setup` writes. In a project that is set up, it
// adds the MCP server to the settings in memory, tells that server the window's state, and prompts for it.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { projectFor } from '../../config/projects.js';
import { messageOf } from '../../core/errors.js';
import { isObject } from '../../core/text/json-text.js';
import { SERVER_NAME } from '../kit/commands.js';
import { onLines, sendLine, SOCKET_VARIABLE } from './plugin-channel.js';
import { type OpenCodeApi, type OpenCodeEvent, type OpenCodePrompt, OpenCodeWindow } from './window.js';
import { spawnedAgentFor } from '../../config/spawn-folder.js';

interface Config {
  mcp?: Record<string, unknown>;
  permission?: unknown;
}

function serve(window: OpenCodeWindow, socket: Socket): void {
  const sendState = (): void => sendLine(socket, { type: 'state', state: window.state });
  window.on('change', sendState);
  socket.unref().on('close', () => window.off('change', sendState));
  onLines(socket, (line) => {
    if (line.type !== 'wake') return;
    window.wake(line.text).then(
      () => sendLine(socket, { type: 'woken' }),
      (error: unknown) => sendLine(socket, { type: 'woken', error: messageOf(error) }),
    );
  });
  sendState();
}

/** MCP tools need no approval by default. A rule that asks for everything gets an exception, unless it has one. */
function allowOurTools({ permission }: Config): void {
  if (!isObject(permission) || permission['*'] !== 'ask') return;
  if (!Object.keys(permission).some((rule) => rule.startsWith(SERVER_NAME)))
    permission[`${SERVER_NAME}_*`] = 'allow';
}

/** `command` starts the MCP server. */
export async function hooksFor(
  { client, directory }: { client: OpenCodeApi; directory: string },
  command: string[],
): Promise<object> {
  const home = command[command.lastIndexOf('--home') + 1] ?? '';
  if (!projectFor(home, 'opencode', directory) && !spawnedAgentFor('opencode', directory)) return {};
  const window = new OpenCodeWindow(client);
  const folder = mkdtempSync(join(tmpdir(), 'postrider-'));
  const path = join(folder, 'socket');
  const server = createServer((socket) => serve(window, socket));
  await once(server.listen(path).unref(), 'listening');
  // OpenCode takes only asynchronous hooks.
  const hook =
    <T>(work: (input: T) => void) =>
    (input: T): Promise<void> =>
      Promise.resolve(input).then(work);
  return {
    config: hook((config: Config) => {
      config.mcp ??= {};
      // A server of the user's own keeps its place, and gets no rights from us.
      if (config.mcp[SERVER_NAME]) return;
      config.mcp[SERVER_NAME] = { type: 'local', command, environment: { [SOCKET_VARIABLE]: path } };
      allowOurTools(config);
    }),
    event: hook(({ event }: { event: OpenCodeEvent }) => window.onEvent(event)),
    'chat.message': hook((prompt: OpenCodePrompt) => window.onPrompt(prompt)),
    dispose: hook(() => {
      server.close();
      rmSync(folder, { recursive: true, force: true });
    }),
  };
}
