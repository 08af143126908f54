// The receiver's side of code: a repository of its own for one attempt or one agent.
import { mkdirSync, writeFileSync } from 'node:fs';
import type { CodeRef } from '../core/task/code.js';
import { chunksOf } from '../platform/fs/streamed-files.js';
import { Git } from './git.js';
import { EMAIL } from './snapshot.js';

interface TreeOptions {
  /** The paths of the code's packs, in order. */
  packs: string[];
  branch: string;
  /** Commits get this name if the machine's git has none. */
  author: string;
  signal?: AbortSignal;
}

/** The folder must be empty, or not there. */
export async function createWorkTree(folder: string, code: CodeRef, options: TreeOptions): Promise<void> {
  const { packs, branch, author, signal } = options;
  mkdirSync(folder, { recursive: true });
  // There is no remote to fetch large files from.
  const git = new Git(folder, { signal, env: { GIT_LFS_SKIP_SMUDGE: '1' } });
  await git.run(['init', '--quiet', `--object-format=${code.head.length === 64 ? 'sha256' : 'sha1'}`]);
  for (const pack of packs) await git.run(['index-pack', '--stdin', '--fix-thin'], chunksOf(pack));
  writeFileSync(await git.pathOf('shallow'), `${code.head}\n`);
  await git.run(['checkout', '--quiet', '-b', branch, code.snapshot]);
  for (const [key, value] of Object.entries({ 'user.name': author, 'user.email': EMAIL }))
    if (!(await git.try(['config', key])).ok) await git.run(['config', key, value]);
}
