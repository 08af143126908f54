// Stands in for a plain `claude` 2.1.358: its session's files, its socket, and the MCP server that its settings name.
// With DEAF set, it keeps what its socket gets out of the conversation, as when that waits in its queue.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { instanceOf } from '../../../dist/platform/process/processes.js';
import { StandIn } from '../../support/claude-stand-in.js';

const { CLAUDE_CONFIG_DIR: root, SESSION: sessionId, DEAF: isDeaf } = process.env;
const [{ pid }, cwd, token] = [process, process.cwd(), 'the token'];
const procStart = instanceOf(pid).split(' ').at(-1);
const files = new StandIn(root, `session-${sessionId.slice(0, 8)}`, 'team-lead');
const socket = join(root, `${pid}.sock`);
const tell = (event) => console.log(JSON.stringify(event));

for (const folder of ['sessions', 'projects/p']) mkdirSync(join(root, folder), { recursive: true });
const record = { pid, procStart, sessionId, cwd, startedAt: Date.now(), kind: 'interactive', status: 'idle' };
writeFileSync(join(root, 'sessions', `${pid}.json`), JSON.stringify(record));
files.startTeam({ leadProcess: { pid, procStart } });

async function take(connection) {
  const [auth, { message }] = (await text(connection)).trim().split('\n').map(JSON.parse);
  if (auth.token !== token) return;
  const line = { type: isDeaf ? 'queue-operation' : 'user', message };
  appendFileSync(join(root, 'projects/p', `${sessionId}.jsonl`), `${JSON.stringify(line)}\n`);
  tell({ heard: message.content });
}
await once(createServer(take).listen(socket), 'listening');

const { command, args } = JSON.parse(readFileSync(join(root, '.claude.json'))).projects[cwd].mcpServers
  .postrider;
const env = { ...process.env, CLAUDE_CODE_MESSAGING_SOCKET: socket, CLAUDE_CODE_MESSAGING_TOKEN: token };
const server = spawn(command, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
const call = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const clientInfo = { name: 'claude-code', version: '2.1.358' };
call({
  id: 1,
  method: 'initialize',
  params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo },
});
await once(createInterface(server.stdout), 'line');
call({ method: 'notifications/initialized' });
tell({ isReady: true });

process.on('disconnect', () => process.exit());
process.on('SIGTERM', () => {
  rmSync(files.teamFolder, { recursive: true });
  process.exit();
});
