// The MCP SDK's own client, on the built command with a scratch home and nothing of this process's environment.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { MAIN } from '../support/processes.js';

export function folderOf(host, name) {
  const folder = join(host.home, '..', name);
  mkdirSync(folder, { recursive: true });
  return folder;
}

export const serverOptions = (host, { project = 'project', env } = {}) => ({
  cwd: folderOf(host, project),
  env: { ...host.env, HOME: folderOf(host, 'user'), TMPDIR: folderOf(host, 'tmp'), ...env },
});

export class McpSession {
  static async start(host, args = [], { clientName = 'test-client', ...options } = {}) {
    const session = new McpSession();
    session.client = new Client({ name: clientName, version: '1' });
    const server = { command: process.execPath, args: [MAIN, 'mcp', ...args], stderr: 'ignore' };
    session.transport = new StdioClientTransport({ ...server, ...serverOptions(host, options) });
    host.world.closeLater(session);
    await session.client.connect(session.transport);
    return session;
  }

  /** Started, and in the team. */
  static async joined(host, name, options) {
    const session = await McpSession.start(host, ['--as', name], options);
    session.greeting = await session.call('team');
    return session;
  }

  async result(name, args = {}, options) {
    const { content, isError = false } = await this.client.callTool({ name, arguments: args }, options);
    return { text: content.map(({ text }) => text).join(''), isError };
  }

  async call(name, args, options) {
    const { text, isError } = await this.result(name, args, options);
    if (isError) throw new Error(`${name} failed: ${text}`);
    return text;
  }

  async refusal(name, args) {
    const { text, isError } = await this.result(name, args);
    if (!isError) throw new Error(`${name} did not fail: ${text}`);
    return text;
  }

  /** Follows each "for the rest" of a result. */
  async pages(name, args) {
    const pages = [await this.call(name, args)];
    for (;;) {
      const [, tool, id, offset] =
        /^\[Cut.*call (\w+) with id (\S+) and offset (\d+)/m.exec(pages.at(-1)) ?? [];
      if (!tool) return pages;
      pages.push(await this.call(tool, { id: JSON.parse(id), offset: Number(offset) }));
    }
  }

  close() {
    return this.client.close();
  }
}

export const peerLines = (text) =>
  text.split('\n').flatMap((line) => (line.startsWith('> ') ? line.slice(2) : []));

/** The peer's words in the pages of one result, joined again. */
export const peerWords = (pages) =>
  pages.map((page) => peerLines(page).join('\n') + (/^\[Cut at/m.test(page) ? '\n' : '')).join('');
