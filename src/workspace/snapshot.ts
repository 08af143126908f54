// Makes a commit of a work tree as it is. It adds objects to the repository, and changes no ref, index or file.
import { copyFileSync, lstatSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, PostriderError } from '../core/errors.js';
import { quoted } from '../core/text/text.js';
import { withScratchFolder } from '../platform/fs/scratch.js';
import type { Git } from './git.js';

export interface Snapshot {
  /** The commit that is checked out. */
  head: string;
  /** A commit on top of `head` with the uncommitted changes, or `head` if there are none. */
  snapshot: string;
  /** Paths, by how they differ from `head`. */
  changed: string[];
  added: string[];
  deleted: string[];
  /** Folders whose files are left out: submodules, and other repositories within this one. */
  submodules: string[];
  /** Files of which only the Git LFS pointer is in the commit. */
  lfsFiles: string[];
}

interface SnapshotOptions {
  message: string;
  author?: string;
  /** The most that one new file may have. */
  maxFileBytes?: number;
}

export const EMAIL = 'postrider@localhost';

/** As bytes, since a path need not be UTF-8. */
const pathsIn = ({ output }: { output: Buffer }): Buffer[] =>
  output
    .toString('latin1')
    .split('\0')
    .slice(0, -1)
    .map((path) => Buffer.from(path, 'latin1'));

/** The copy is made older than the index: git trusts a file's time only if it is before the index's own. */
function copyIndex(index: string, copy: string): void {
  const stats = statSync(index, { throwIfNoEntry: false });
  if (!stats) return;
  copyFileSync(index, copy);
  const before = new Date(stats.mtimeMs - 1);
  utimesSync(copy, before, before);
}

function assertNoneTooLarge(top: string, paths: Buffer[], maxBytes: number): void {
  const sizeOf = (path: Buffer): number =>
    attempt(() => lstatSync(Buffer.concat([Buffer.from(`${top}/`), path])).size) ?? 0;
  const large = paths.find((path) => sizeOf(path) > maxBytes);
  if (!large) return;
  throw new PostriderError(
    'invalid',
    `The new file ${quoted(large.toString())} is over the limit of ${maxBytes} bytes (limits.attachmentBytes). To leave it out, have git ignore it`,
    { reason: 'too_large', subject: 'limits.attachmentBytes' },
  );
}

/** Adds every change to git's index. Returns the other repositories within this one, which it leaves out. */
async function addChanges(git: Git, maxFileBytes: number): Promise<string[]> {
  await git.run(['add', '--update']);
  const untracked = pathsIn(await git.run(['ls-files', '-z', '--others', '--exclude-standard']));
  const isRepository = (path: Buffer): boolean => path.toString().endsWith('/');
  const files = untracked.filter((path) => !isRepository(path));
  assertNoneTooLarge(git.folder, files, maxFileBytes);
  const list = Buffer.concat(files.flatMap((path) => [path, Buffer.of(0)]));
  await git.run(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], list);
  return untracked.filter(isRepository).map((path) => path.toString().slice(0, -1));
}

/** The same files always give the same commit, so that a repeated call is known for one. */
async function commitOf(
  git: Git,
  head: string,
  { message, author = 'Postrider' }: SnapshotOptions,
): Promise<string> {
  const tree = await git.line(['write-tree']);
  if (tree === (await git.line(['rev-parse', `${head}^{tree}`]))) return head;
  const seconds = await git.line(['log', '-1', '--no-show-signature', '--format=%ct', head]);
  const identity = ['AUTHOR', 'COMMITTER'].flatMap((role): [string, string][] => [
    [`GIT_${role}_NAME`, author],
    [`GIT_${role}_EMAIL`, EMAIL],
    [`GIT_${role}_DATE`, `@${seconds} +0000`],
  ]);
  return git
    .withEnv(Object.fromEntries(identity))
    .line(['commit-tree', '--no-gpg-sign', '-p', head, tree], [message]);
}

/** `top` is at the top of the work tree. New files are in the snapshot, and ignored ones never. */
export async function takeSnapshot(top: Git, options: SnapshotOptions): Promise<Snapshot> {
  const head = await top.commitAt('HEAD');
  if (!head)
    throw new PostriderError('invalid', `The repository ${top.folder} has no commit yet: make one first`);
  return withScratchFolder(async (scratch) => {
    const index = join(scratch, 'index');
    copyIndex(await top.pathOf('index'), index);
    const git = top.withEnv({ GIT_INDEX_FILE: index });
    const nested = await addChanges(git, options.maxFileBytes ?? Infinity);
    const snapshot = await commitOf(git, head, options);
    const listed = async (...args: string[]): Promise<string[]> => pathsIn(await git.run(args)).map(String);
    const differing = (how: string): Promise<string[]> =>
      listed('diff-tree', '-r', '-z', '--name-only', `--diff-filter=${how}`, head, snapshot);
    const [changed, added, deleted, entries, lfsFiles] = await Promise.all([
      differing('MT'),
      differing('A'),
      differing('D'),
      listed('ls-files', '-z', '--stage'),
      listed('ls-files', '-z', '--', ':(attr:filter=lfs)'),
    ]);
    const submodules = entries.flatMap((entry) => /^160000 [^\t]+\t(.*)/s.exec(entry)?.[1] ?? []);
    return { head, snapshot, changed, added, deleted, submodules: [...submodules, ...nested], lfsFiles };
  });
}
