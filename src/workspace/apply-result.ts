// Puts an attempt's changes into a work tree's files, as if they had been made there. It leaves the index alone.
import { PostriderError } from '../core/errors.js';
import { createFolders } from '../platform/fs/durable-files.js';
import { whileLocked } from '../platform/fs/process-lock.js';
import type { Git } from './git.js';

/** `git` is at the top of the work tree. It applies all or nothing, and the branch stays only if it is nothing. */
export async function applyResult(
  git: Git,
  { from, commit, branch }: Record<'from' | 'commit' | 'branch', string>,
): Promise<void> {
  const { output: patch } = await git.run(['diff-tree', '--patch', '--binary', '--full-index', from, commit]);
  const lock = await git.pathOf('postrider/applying');
  await createFolders(lock);
  // Two results may change one file.
  const applied =
    patch.length > 0 && (await whileLocked(lock, () => git.try(['apply', '--whitespace=nowarn'], patch)));
  if (applied && !applied.ok)
    throw new PostriderError(
      'wrong_state',
      `The changes conflict with others that were made meanwhile, and are on the branch ${branch}: ${applied.error}`,
    );
  await git.run(['update-ref', '-d', `refs/heads/${branch}`, commit]);
}
