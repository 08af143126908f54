import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** An empty variable counts as unset. */
export function environment(name: string): string | undefined {
  const value = process.env[name]?.trim();
  return value === '' ? undefined : value;
}

export const defaultHomeFolder = (state = join(homedir(), '.local', 'state')): string =>
  join(state, 'postrider');

export function homeFolder(): string {
  return resolve(environment('POSTRIDER_HOME') ?? defaultHomeFolder(environment('XDG_STATE_HOME')));
}

export function cacheFolder(): string {
  return resolve(environment('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'postrider');
}

/** Right from this file and from the command line's bundle, which lie equally deep. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** The words that run this Postrider, as absolute paths. */
export const ownCommand = (): string[] => [process.execPath, packageFile('dist/cli/main.js')];

/** This package's version. */
export function release(): string {
  return (JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as { version: string }).version;
}
