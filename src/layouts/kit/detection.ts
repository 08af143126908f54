// How a layout tells its tool's folder from any other.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

/** Undefined if it is no folder that can be read. */
export function entriesOf(folder: string): string[] | undefined {
  try {
    return readdirSync(folder).sort();
  } catch {
    return undefined;
  }
}

/** The first of these paths that exists below a folder. One `*` stands for any name that is not hidden. */
export function firstPathIn(folder: string, patterns: string[]): string | undefined {
  return patterns
    .flatMap((pattern) => {
      const [before = '', after] = pattern.split('*');
      if (after === undefined) return pattern;
      const names = entriesOf(join(folder, before)) ?? [];
      return names.flatMap((name) => (name.startsWith('.') ? [] : `${before}${name}${after}`));
    })
    .find((path) => existsSync(join(folder, path)));
}

export function pathsIn(folder: string, names: RegExp): string[] {
  return (entriesOf(folder) ?? []).flatMap((name) => (names.test(name) ? join(folder, name) : []));
}
