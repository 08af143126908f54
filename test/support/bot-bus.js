import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { until } from './wait.js';

export const SEND_SH = fileURLToPath(new URL('../../deploy/bot-bus/send.sh', import.meta.url));

let sent = 0;

/** A bot bus, used as its scripts would use it. */
export class BotBus {
  constructor(root) {
    this.root = root;
  }

  path(bot, name = '') {
    return join(this.root, 'sessions', bot, 'inbox', name);
  }

  /** As the stock send.sh does, with Python's escapes and no `reply_to`. */
  send(from, to, content, { ts = `${Date.now()}${String(++sent).padStart(6, '0')}`, ...more } = {}) {
    const id = `${ts}-4242-7`;
    const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
    const text = `${JSON.stringify({ id, from, to, ts, content, ...more }).replace(/[\x7f-\uffff]/g, escape)}\n`;
    return { id, ...this.drop(to, `${id}.msg`, text) };
  }

  drop(to, name, text) {
    mkdirSync(this.path(to), { recursive: true });
    writeFileSync(this.path(to, `${name}.tmp`), text);
    renameSync(this.path(to, `${name}.tmp`), this.path(to, name));
    return { name, text };
  }

  /** Runs the send.sh that ships, and returns the id. */
  sendSh(...args) {
    const env = { ...process.env, BOT_BUS_ROOT: this.root };
    return execFileSync(SEND_SH, args, { env, encoding: 'utf8', stdio: 'pipe' }).trim();
  }

  list(bot) {
    return existsSync(this.path(bot)) ? readdirSync(this.path(bot)).sort() : [];
  }

  inbox(bot) {
    return this.list(bot).map((name) => {
      const text = readFileSync(this.path(bot, name), 'utf8');
      return { ...JSON.parse(text), name, text };
    });
  }

  async holds(bot, count) {
    await until(`${count} file(s) for ${bot}`, () => this.list(bot).length === count);
    return this.inbox(bot);
  }

  drain(bot) {
    for (const name of this.list(bot)) rmSync(this.path(bot, name));
  }
}
