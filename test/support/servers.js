// The two real servers, and programs that stand in their place.
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const NEW_SERVER = process.env.POSTRIDER_NATS_SERVER;
export const OLD_SERVER = process.env.POSTRIDER_OLD_NATS_SERVER || undefined;

export const versionOf = (server) =>
  /\d+\.\d+\.\d+/.exec(execFileSync(server, ['--version'], { encoding: 'utf8' }))[0];

/** Leaves a hub's machine no nats-server but those that the test gives it, and no way to fetch one. */
export function withoutServers(hub) {
  const [bin, cache] = ['bin', 'cache'].map((name) => join(hub.home, '..', name));
  for (const folder of [bin, join(cache, 'postrider')]) mkdirSync(folder, { recursive: true });
  hub.configure({ hub: { download: false } });
  Object.assign(hub.env, { PATH: bin, XDG_CACHE_HOME: cache, POSTRIDER_NATS_SERVER: '' });
  return { onPath: join(bin, 'nats-server'), cached: join(cache, 'postrider/nats-server') };
}

/** Writes the new server, with a shell command that runs before it opens the store. */
export function newServerThatFirst(path, command) {
  rmSync(path, { force: true });
  const script = `#!/bin/sh\nPATH='${process.env.PATH}'\n[ "$1" = --version ] || { ${command}; }\nexec "${NEW_SERVER}" "$@"\n`;
  writeFileSync(path, script, { mode: 0o755 });
  return path;
}
