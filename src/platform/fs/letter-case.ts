import { randomUUID } from 'node:crypto';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { statOf } from './confined-files.js';

const inOtherCase = (name: string): string =>
  name.replace(/[a-z]/gi, (letter) => (letter < 'a' ? letter.toLowerCase() : letter.toUpperCase()));

/** Whether `QA` and `qa` are one name in that folder. It writes there only if it finds no name to try. */
export function ignoresCase(folder: string): boolean {
  const names = new Set(readdirSync(folder));
  const known = [...names].find((name) => !names.has(inOtherCase(name)) && statOf(join(folder, name)));
  if (known !== undefined) return statOf(join(folder, inOtherCase(known))) !== undefined;
  const probe = `.postrider-${randomUUID()}`;
  writeFileSync(join(folder, probe), '', { flag: 'wx' });
  try {
    return statOf(join(folder, inOtherCase(probe))) !== undefined;
  } finally {
    rmSync(join(folder, probe), { force: true });
  }
}
