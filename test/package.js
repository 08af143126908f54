// Installs the package outside the checkout, from `npm pack` and from a git URL, and uses it as a user would.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

const CHECKOUT = fileURLToPath(new URL('..', import.meta.url));
const INSTALL = ['install', '--prefer-offline', '--no-audit', '--no-fund'];

const USER_PROGRAM = `import { Postrider, PostriderError, type Task } from 'postrider';

export async function claim(client: Postrider): Promise<Task | undefined> {
  // @ts-expect-error This fails to fail if the types have decayed to "any".
  await client.send({ to: 1 });
  return client.tasks.claim();
}

try {
  new Postrider({ token: 'no token' });
} catch (error) {
  if (error instanceof PostriderError) console.log(error.code);
}
`;

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-package-')));

async function run(cwd, command, ...args) {
  try {
    return (await promisify(execFile)(command, args, { cwd, timeout: 300_000 })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error });
  }
}

async function tarball() {
  const name = await run(CHECKOUT, 'npm', 'pack', '--silent', '--pack-destination', scratch);
  return join(scratch, name.trim());
}

/** A repository of the files as they are now, committed or not. */
async function gitUrl() {
  const repository = join(scratch, 'postrider.git');
  const git = (...args) => run(CHECKOUT, 'git', '--git-dir', repository, '--work-tree', '.', ...args);
  await run(scratch, 'git', 'init', '--bare', repository);
  await git('add', '--all');
  await git(
    '-c',
    'user.name=Test',
    '-c',
    'user.email=test@localhost',
    'commit',
    '--no-gpg-sign',
    '-m',
    'All',
  );
  return `git+${pathToFileURL(repository)}`;
}

async function check(name, source) {
  const project = join(scratch, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  writeFileSync(join(project, 'user.ts'), USER_PROGRAM);
  await run(project, 'npm', ...INSTALL, await source());

  assert.match(await run(project, join(project, 'node_modules/.bin/postrider'), 'demo'), /Every step worked/);
  const tsc = join(CHECKOUT, 'node_modules/.bin/tsc');
  await run(project, tsc, '--strict', '--module', 'nodenext', '--target', 'es2022', 'user.ts');
  assert.equal(await run(project, process.execPath, 'user.js'), 'unauthenticated\n');
  console.log(`From ${name}: the demo runs, and the SDK imports with its types.`);
}

const outcomes = await Promise.allSettled([check('tarball', tarball), check('git', gitUrl)]);
rmSync(scratch, { recursive: true, force: true });
for (const { reason } of outcomes.filter(({ status }) => status === 'rejected')) {
  console.error(reason.message);
  process.exitCode = 1;
}
