import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** An empty variable counts as unset. */
export function environment(name: string): string | undefined {
  const value = process.env[name]?.trim();
  return value === '' ? undefined : value;
}

export function homeFolder(): string {
  const state = environment('XDG_STATE_HOME') ?? join(homedir(), '.local', 'state');
  return resolve(environment('POSTRIDER_HOME') ?? join(state, 'postrider'));
}

export function cacheFolder(): string {
  return resolve(environment('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'postrider');
}
