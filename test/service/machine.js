import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { Child, MAIN } from '../support/processes.js';
import { freePort } from '../support/world.js';

/** Runs commands with an empty environment and a scratch HOME, so that none can reach this user's service manager. */
export function machine(world, home) {
  const folder = dirname(home.home);
  mkdirSync(folder, { recursive: true });
  const { PATH, POSTRIDER_NATS_SERVER } = process.env;
  function start(args, { main = MAIN, env, cwd = folder } = {}) {
    const all = { PATH, POSTRIDER_NATS_SERVER, HOME: folder, ...home.env, ...env };
    return new Child([main, ...args], {
      cwd,
      via: ['env', '-i', ...Object.entries(all).map((pair) => pair.join('='))],
    });
  }
  const run = (args, options) => start(args, options).ended;
  async function ok(args, options) {
    const { code, stdout, stderr } = await run(args, options);
    expect(code, stderr).toBe(0);
    return stdout.trim();
  }
  world.closeLater({ close: () => run(['down']) });
  const state = () => JSON.parse(readFileSync(join(home.home, 'service/state.json'), 'utf8'));
  function pids() {
    const { pid, parts } = state();
    return { supervisor: pid, hub: parts.hub?.pid, relay: parts.relay?.pid };
  }
  return { home, folder, start, run, ok, pids };
}

export async function freePortFlags() {
  return [
    `--nats-port=${await freePort()}`,
    `--grpc-port=${await freePort()}`,
    `--http-port=${await freePort()}`,
  ];
}
