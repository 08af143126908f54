import type { Board } from '../../board/board.js';
import { updateTask } from '../../board/update-task.js';
import { isRestored } from '../../board/index/used-ids.js';
import { hasCode, hasReason, messageOf } from '../../core/errors.js';
import { DEFAULT_PRIORITY } from '../../core/mail/message.js';
import { mergeDeletion, type Merged, mergeEdit } from '../../core/task/merge.js';
import { asSubject, boardTaskOf, type EditOutcome, type FileEdit } from '../../core/task/task-view.js';
import { assertFitsTask, DEFAULT_ATTEMPTS, type Lease, withCode } from '../../core/task/task.js';
import { digestOf, newSecret } from '../../identity/secrets.js';
import type { Caller } from '../auth/caller.js';
import { newGroup } from '../../core/mail/message-id.js';
import { holdCode } from './task-files.js';

type EditOf<Type> = Extract<FileEdit, { type: Type }>;

/** An edit that the board refuses gives an outcome, not an error: the relay corrects the file and tells its author. */
export async function applyFileEdit(
  caller: Caller,
  board: Board,
  edit: FileEdit,
  ttlMs: number,
): Promise<EditOutcome> {
  if (edit.type === 'create') return createFromFile(board, edit);
  const current = (await board.read(edit.id))?.task;
  if (current?.createdAt !== edit.born || current.spawn) return { refusals: [] };
  const refusals: string[] = [];
  await tryStep(refusals, () =>
    edit.type === 'delete'
      ? board.changeEvenIfRemoved(edit.id, (task) => mergeDeletion(task, edit))
      : change({ caller, board, ttlMs }, edit, refusals),
  );
  return { task: boardTaskOf(await board.changeEvenIfRemoved(edit.id, (task) => task)), refusals };
}

/** Returns whether the board accepted the step. If not, the reason is added to `refusals`. */
async function tryStep(refusals: string[], step: () => Promise<unknown>): Promise<boolean> {
  try {
    await step();
    return true;
  } catch (error) {
    const isRefusal = hasCode(error, 'invalid', 'not_found', 'wrong_state', 'lease_lost');
    if (!isRefusal || hasReason(error, 'upload_gone')) throw error;
    refusals.push(messageOf(error));
    return false;
  }
}

async function createFromFile(
  board: Board,
  { wantedId, key, by, view }: EditOf<'create'>,
): Promise<EditOutcome> {
  if (!view) {
    await board.reserveIdsUpTo(wantedId, by);
    return { refusals: [] };
  }
  const { extras } = view;
  const texts = { subject: asSubject(view.subject), description: view.description.toWellFormed(), extras };
  assertFitsTask('Its text', texts.description, JSON.stringify(extras));
  const rest = {
    queue: '',
    priority: DEFAULT_PRIORITY,
    maxAttempts: DEFAULT_ATTEMPTS,
    blockedBy: [],
    runAnyway: false,
  };
  const creation = { key: digestOf('file', key), digest: '' };
  const fields = { ...texts, ...rest, createdBy: by, reportTo: by, creation };
  const task = await board.create(fields, wantedId, { isRestored: isRestored(key) });
  return { task: boardTaskOf(task), refusals: [] };
}

async function change(
  { caller, board, ttlMs }: { caller: Caller; board: Board; ttlMs: number },
  edit: EditOf<'change' | 'offer'>,
  refusals: string[],
): Promise<void> {
  const { id, by, base } = edit;
  let { edited } = edit;
  const { session, principal } = caller;
  // Blockers come first, since the other changes may offer the task to a runner.
  const addBlockers = edited.blockedBy.filter((blocker) => !base.blockedBy.includes(blocker));
  const removeBlockers = base.blockedBy.filter((blocker) => !edited.blockedBy.includes(blocker));
  // A tool clears references to a deleted task out of completed ones too, which changes nothing.
  if (removeBlockers.length > 0) await tryStep([], () => updateTask(board, id, { removeBlockers }, by));
  const hasItsBlockers =
    addBlockers.length === 0 || (await tryStep(refusals, () => updateTask(board, id, { addBlockers }, by)));
  const roster = edited.owner === base.owner ? session.roster() : await session.refreshRoster();
  if (!hasItsBlockers && edited.owner !== base.owner && roster.hasQueue(edited.owner ?? '')) {
    refusals.push('so it was not put in the queue either');
    edited = { ...edited, owner: base.owner };
  }

  const author = roster.agent(by);
  function leaseFor(owner: string): Lease {
    const holder = roster.agent(owner);
    // Only a relay that keeps task files renews such claims.
    const hasFiles =
      holder?.type === 'folder' && author?.type === 'folder' && holder.layout === author.layout;
    const claimKey = digestOf(principal.name, id, base.status, base.owner, edited.status, edited.owner);
    return { secret: newSecret(), ttlMs, claimKey, keeper: hasFiles ? holder.host : principal.name };
  }
  const code = edit.type === 'offer' && {
    ...(await holdCode(session, edit.code, newGroup())),
    mountHost: principal.name,
  };
  let merged: Merged | undefined;
  const task = await board.change(id, (current) => {
    merged = mergeEdit(current, {
      base,
      edited,
      by,
      host: principal.name,
      leaseFor,
      isQueue: (name) => roster.hasQueue(name),
    });
    // A repeat changes nothing, and a refused edit leaves the task where it was.
    const { status, queue } = merged.task;
    const isOffered =
      merged.task !== current &&
      status === 'pending' &&
      queue !== '' &&
      (queue === edited.owner || current.status !== 'pending');
    return code && isOffered ? withCode(merged.task, code) : merged.task;
  });
  if (code && task.code?.holdName !== code.holdName)
    await session.attachments.undoHold(code.packs, code.holdName);
  refusals.push(...(merged?.refusals ?? []));
  if (!merged?.completes) return;
  await caller.completions
    .complete(board, roster, { id, lease: task.lease?.secret ?? '', output: { result: '' } })
    .catch(async (error: unknown) => {
      if (!hasCode(error, 'wrong_state')) throw error;
      refusals.push(
        `the team's gate refused its completion, so it is in progress again: ${(await board.get(id)).feedback ?? ''}`,
      );
    });
}
