import { ClassicLevel } from 'classic-level';
import { expect, test } from 'vitest';
import { arrivalCounter } from '../../src/relay/inbound/arrival-counter.js';
import { Journal } from '../../src/relay/journal/journal.js';
import { scratchFolder } from '../support/hooks.js';
import { collect } from '../support/wait.js';

test('changes show at once, and are there in key order after reopening', async () => {
  const folder = scratchFolder();
  const journal = await Journal.open(folder);
  const table = journal.table('team', 'things');
  for (const key of ['b/2', 'b/1', 'bb/1', 'gone']) table.put(key, { key });
  journal.table('team', 'others').put('b/3', {});
  table.delete('gone');
  expect([table.get('b/1'), table.get('gone')]).toEqual([{ key: 'b/1' }, undefined]);
  await journal.close();

  const reopened = await Journal.open(folder);
  const entries = await collect(reopened.table('team', 'things').entries('b/'));
  await reopened.close();
  expect(entries.map(([key]) => key)).toEqual(['b/1', 'b/2']);
});

test('a journal from a newer release is refused by name and left as it is', async () => {
  const database = new ClassicLevel(scratchFolder());
  await database.put('format', '{"version":2}');
  await database.close();
  await expect(Journal.open(database.location)).rejects.toThrow('format version 2');
  await database.open();
  expect(await database.get('format')).toBe('{"version":2}');
  await database.close();
});

test('arrival numbers keep rising when the clock has been set back', async () => {
  const journal = await Journal.open(scratchFolder());
  const tomorrow = (Date.now() + 86_400_000) * 1000;
  journal.table('@counter').put('arrival', tomorrow);
  expect(arrivalCounter(journal)()).toBe(tomorrow + 1);
  await journal.close();
});
