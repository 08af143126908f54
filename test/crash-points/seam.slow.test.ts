// The relay uses few of Node's ways to change a file today. The seam must see the others once it does.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/hooks.js';
import { Child } from '../support/processes.js';
import { withSeam } from './seamed-relay.js';
import { Trace } from './trace.js';

const SCRIPT = `
  import fs from 'node:fs';
  import { link, mkdir, open, rm } from 'node:fs/promises';
  import { promisify } from 'node:util';
  await mkdir('in/deep', { recursive: true });
  await mkdir('in', { recursive: true });
  const handle = await open('in/one', 'w');
  await handle.writeFile('words');
  await handle.datasync();
  await handle.truncate(1);
  await promisify(fs.write)(handle.fd, 'more');
  await promisify(fs.fsync)(handle.fd);
  await handle.close();
  await link('in/one', 'in/two');
  await promisify(fs.rename)('in/two', 'three');
  fs.appendFileSync('three', 'last');
  fs.readFileSync('three');
  fs.rmSync('missing', { force: true });
  await rm('three');
`;

async function run(crash?: object) {
  const cwd = scratchFolder();
  const trace = new Trace(join(cwd, 'trace'));
  const { node, env } = withSeam({ trace: trace.path, crash });
  const args = [...node, '--input-type=module', '-e', SCRIPT];
  const { signal } = await new Child(args, { cwd, env: { ...env, POSTRIDER_HOME: join(cwd, 'home') } }).ended;
  const names = trace.steps().flatMap((step) => step.names ?? []);
  return { signal, names, isRenamed: existsSync(join(cwd, 'three')) };
}

test('each change is one step, whichever API makes it', async () => {
  expect((await run()).names.slice(0, 11)).toEqual([
    'mkdir in/deep',
    ...['create', 'write', 'fsync', 'truncate', 'write', 'fsync'].map((op) => `${op} in/one`),
    'link in/one > in/two',
    'rename in/two > three',
    'write three',
    'remove three',
  ]);
});

test.each(['before', 'after'])('the process dies just %s the step that it is armed for', async (moment) => {
  const ended = await run({ pattern: '^(link|rename) ', nth: 2, moment });
  expect(ended).toMatchObject({ signal: 'SIGKILL', isRenamed: moment === 'after' });
});
