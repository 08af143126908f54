// The demo's task with code: a runner that has no clone mends a file, and the commit comes back.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Git } from '../../workspace/git.js';
import { print } from '../output.js';
import type { Processes } from './processes.js';

const FILE = 'greeting.txt';
const MEND = `const text = fs.readFileSync('${FILE}', 'utf8');
console.log('Found:', text.trim());
fs.writeFileSync('${FILE}', text.replace('wrold', 'world'));`;

async function newProject(folder: string): Promise<Git> {
  mkdirSync(folder);
  const git = new Git(folder, { env: { GIT_CONFIG_GLOBAL: '/dev/null' } });
  await git.run(['init', '--quiet']);
  await git.run([
    '-c',
    'user.name=alice',
    '-c',
    'user.email=alice@localhost',
    'commit',
    '--allow-empty',
    '-m',
    'Start',
  ]);
  writeFileSync(join(folder, FILE), 'hello wrold\n');
  return git;
}

export async function showCode(folder: string, processes: Processes, token: string): Promise<void> {
  const git = await newProject(join(folder, 'a', 'project'));
  const onA = (...args: string[]): Promise<string> =>
    processes.runIn(git.folder, join(folder, 'a', 'home'), ...args);
  const id = await onA('task', 'add', 'Mend the greeting', '--code');
  await print(`   added    task ${id} with --code, in a/project, where ${FILE} is not even committed`);
  await processes.work(join(folder, 'ci'), token, '--code', '--once', '--', process.execPath, '-e', MEND);
  await print(
    `   ran      in a work tree of the runner's own, and its log says "${await onA('task', 'logs', id)}"`,
  );
  await onA('task', 'pull', id);
  const mended = await git.line(['show', `postrider/${id}:${FILE}`]);
  if (mended !== 'hello world') throw new Error(`The wrong text came back: ${mended}`);
  await print(`   pulled   the branch postrider/${id}, on which the file says "${mended}"`);
}
