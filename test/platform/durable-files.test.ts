import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeDurably } from '../../src/platform/fs/durable-files.js';
import { scratchFolder } from '../support/hooks.js';

function oldFile() {
  const folder = scratchFolder();
  const path = join(folder, 'file');
  writeFileSync(path, 'old');
  const contents = () => readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
  return { folder, path, contents };
}

async function* chunks(error = undefined) {
  yield* [Buffer.from('one '), Buffer.from('two')];
  if (error) throw error;
}

test('chunks replace the file, and what a crash left under the temporary name goes', async () => {
  const { folder, path, contents } = oldFile();
  writeFileSync(join(folder, '.part'), 'left');
  expect(await writeDurably(path, chunks(), { temporaryName: '.part' })).toBe(true);
  expect(contents()).toEqual(['one two']);
});

test('a source that fails leaves the old file and nothing else', async () => {
  const { path, contents } = oldFile();
  await expect(writeDurably(path, chunks(new Error('cut')))).rejects.toThrow('cut');
  expect(contents()).toEqual(['old']);
});

test('a commit that declines leaves the old file and nothing else', async () => {
  const { path, contents } = oldFile();
  expect(await writeDurably(path, 'new', { commit: () => false })).toBe(false);
  expect(contents()).toEqual(['old']);
});
