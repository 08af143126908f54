import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MIB } from '../../src/core/mail/limits.js';
import { idSequence } from '../../src/core/mail/message-id.js';
import { RenameIntake } from '../../src/layouts/kit/outgoing/rename-intake.js';
import { scratchFolder } from '../support/hooks.js';

async function intakeOf(names, { onRead, size = 1 }) {
  const root = scratchFolder();
  const outbox = join(root, 'outbox');
  mkdirSync(outbox);
  for (const name of names) writeFileSync(join(outbox, name), '');
  const intake = new RenameIntake(root, ['accepted'], {
    openOutbox: () => outbox,
    list: () => readdirSync(outbox).sort(),
    read(_outbox, name) {
      onRead?.(name, join(outbox, name));
      return { name, accept: () => name };
    },
    openAccepted: () => join(root, 'accepted'),
    readAccepted: (_path, _id, name) => `recovered ${name}`,
    sizeOf: () => size,
  });
  const collect = () => intake.collect({ newId: idSequence(), has: () => false });
  expect(await collect()).toEqual({ accepted: [], againInMs: 0 });
  return collect;
}

test('files that were renamed before an error come first in the next batches', async () => {
  let isFailing = true;
  const collect = await intakeOf(['a', 'b', 'c'], {
    onRead(name) {
      if (name === 'b' && isFailing) throw new Error('disk error');
    },
  });
  await expect(collect()).rejects.toThrow('disk error');
  isFailing = false;
  expect((await collect()).accepted).toEqual(['recovered a']);
  expect((await collect()).accepted).toEqual(['b', 'c']);
});

test('a file that its writer takes back before the rename is skipped', async () => {
  const collect = await intakeOf(['a', 'b'], { onRead: (name, path) => name === 'a' && rmSync(path) });
  expect(await collect()).toEqual({ accepted: ['b'] });
});

test('large files go in several batches, and one more listing follows them', async () => {
  const collect = await intakeOf(['a', 'b', 'c'], { size: 2 * MIB });
  expect([await collect(), await collect(), await collect()]).toEqual([
    { accepted: ['a', 'b'], againInMs: 0 },
    { accepted: ['c'], againInMs: 0 },
    { accepted: [] },
  ]);
});
