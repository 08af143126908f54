import { PostriderError } from '../core/errors.js';
import { quoted } from '../core/text/text.js';
import { claude } from './claude/claude.js';
import { codex } from './codex/codex.js';
import { cursor } from './cursor/cursor.js';
import { gemini } from './gemini/gemini.js';
import { opencode } from './opencode/opencode.js';
import type { AgentClient } from './port.js';

export const AGENT_CLIENTS: readonly AgentClient[] = [claude, codex, gemini, opencode, cursor];

export function clientNamed(name: string): AgentClient {
  const client = AGENT_CLIENTS.find((candidate) => candidate.name === name);
  if (client) return client;
  const names = AGENT_CLIENTS.map((known) => known.name).join(', ');
  throw new PostriderError('invalid', `There is no client ${quoted(name)}. Choose from ${names}`);
}

/** By the `clientInfo.name` that it gives over MCP. */
export function clientIntroducedAs(clientInfoName: string): AgentClient | undefined {
  return AGENT_CLIENTS.find((client) => client.recognizes(clientInfoName));
}
