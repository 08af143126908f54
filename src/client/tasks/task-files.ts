// A task's code on its way into a work tree, and an attempt's commits and artifacts on their way back.
import { realpathSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { cacheFolder } from '../../config/environment.js';
import { PostriderError } from '../../core/errors.js';
import { bundleNameOf } from '../../core/mail/attachment.js';
import { branchOf, codeSchema, outputsSchema } from '../../core/task/code.js';
import { validate } from '../../core/validate.js';
import { createFolders, writeDurably } from '../../platform/fs/durable-files.js';
import { withScratchFolder } from '../../platform/fs/scratch.js';
import { artifactsIn } from '../../workspace/artifacts.js';
import { Git } from '../../workspace/git.js';
import { cachedPacks } from '../../workspace/pack-cache.js';
import { makeResultBranch } from '../../workspace/result-branch.js';
import { fileInGit } from '../../workspace/tracked-files.js';
import { bundleWork } from '../../workspace/work-bundles.js';
import { createWorkTree } from '../../workspace/work-tree.js';
import { download, uploadAll } from '../attachments.js';
import type { Channel } from '../transport/channel.js';
import type { Attachment, TransferOptions } from '../types.js';
import type { AttemptFolders, PulledOutputs, PullOptions, Task, TaskOutputs } from './task-types.js';
import { MINUTE } from '../../core/text/duration.js';
import { isFinished } from '../../core/vocabulary.js';
import { spawnService } from '../../rpc/services.js';
import { duration } from '../fields.js';
import { taskFromWire } from './task-fields.js';

const SYNC_WITHIN_MS = MINUTE;

export async function checkOut(
  channel: Channel,
  task: Task,
  folder: string,
  options: TransferOptions,
): Promise<void> {
  const { id, owner: author = 'Postrider' } = task;
  if (!task.code) throw new PostriderError('invalid', `Task ${id} has no code`);
  const code = validate(codeSchema, task.code, `The code of task ${id}`);
  const packs = await cachedPacks(join(cacheFolder(), 'code'), code.packs, (pack, path) =>
    download(channel, pack, path, options),
  );
  await createWorkTree(folder, code, { packs, branch: branchOf(id), author, signal: options.signal });
}

export function uploadOutputs(
  channel: Channel,
  { id, code, subject, owner: author = 'Postrider' }: Pick<Task, 'id' | 'code' | 'subject' | 'owner'>,
  folders: AttemptFolders,
  options: TransferOptions,
): Promise<TaskOutputs | undefined> {
  return withScratchFolder(async (scratch) => {
    const work = {
      scratch,
      author,
      message: `Task ${id}: ${subject.replaceAll('\0', '')}`,
      signal: options.signal,
    };
    const { result, others = [] } =
      code && folders.workTree ? await bundleWork(folders.workTree, code, work) : {};
    const files = [folders.artifacts ? await artifactsIn(folders.artifacts, scratch) : [], others].flat();
    if (!result && files.length === 0) return undefined;
    const bundle = result ? [{ path: result.path, name: bundleNameOf(result.commit) }] : [];
    const uploaded = await uploadAll(channel, { attachments: [...files, ...bundle] }, options);
    return { ...(result && { commit: result.commit, bundle: uploaded.pop() }), artifacts: uploaded };
  });
}

async function saveArtifacts(
  channel: Channel,
  artifacts: Attachment[],
  into: string,
  options: PullOptions,
): Promise<PulledOutputs['artifacts']> {
  if (artifacts.length === 0) return [];
  await createFolders(into);
  // Or they would go along with the next task's code.
  if (options.into === undefined) await writeDurably(join(into, '.gitignore'), '*\n');
  const tracked = artifacts.find(({ name }) => fileInGit(join(realpathSync.native(into), name))?.isTracked);
  if (tracked)
    throw new PostriderError(
      'wrong_state',
      `An artifact would replace ${join(into, tracked.name)}, which git tracks: choose another folder`,
    );
  const saved = artifacts.map((artifact) => ({ ...artifact, path: join(into, artifact.name) }));
  for (const artifact of saved) await download(channel, artifact, artifact.path, options);
  return saved;
}

/** Has the host of a running agent send what that has done so far. */
export async function withLatestWork(
  channel: Channel,
  task: Task,
  { signal }: TransferOptions,
): Promise<Task> {
  if (!task.spawn || isFinished(task.status)) return task;
  const request = (leftMs: number) => ({ taskId: task.id, wait: duration('waitMs', leftMs) });
  return taskFromWire(
    await channel.call(spawnService.SyncSpawn, request, { signal, waitMs: SYNC_WITHIN_MS }),
  );
}

export async function pull(channel: Channel, task: Task, options: PullOptions): Promise<PulledOutputs> {
  const { id, code } = task;
  const { folder = '.', into = join(folder, `postrider-${id}`), signal } = options;
  const outputs = validate(outputsSchema, task.outputs ?? { artifacts: [] }, `The result of task ${id}`);
  const { commit, bundle } = outputs;
  const artifacts = await saveArtifacts(channel, outputs.artifacts, resolve(into), options);
  if (!commit || !bundle) return { task, artifacts };
  const git = await Git.at(resolve(folder), { signal });
  if (!git) {
    const saved = artifacts.length > 0 ? `. Its artifacts are in ${resolve(into)}` : '';
    throw new PostriderError(
      'invalid',
      `Task ${id} has commits, and ${resolve(folder)} is not in a git repository${saved}`,
    );
  }
  const branch = branchOf(id);
  await withScratchFolder((scratch) => {
    const path = join(scratch, 'bundle');
    const saveBundle = (): Promise<string> => download(channel, bundle, path, options).then(() => path);
    return makeResultBranch(git, { branch, commit, head: code?.head, bundle: saveBundle });
  });
  return { task, branch, commit, artifacts };
}
