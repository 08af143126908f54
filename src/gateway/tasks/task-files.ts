// Keeps a task's code and an attempt's outputs on the hub. A hold comes before the record that names its files.
import { z } from 'zod';
import type { Board } from '../../board/board.js';
import type { Session } from '../../broker/connection/team-link.js';
import { hasCode } from '../../core/errors.js';
import { type CodeRef, codeSchema, filesOf, outputsSchema, type StoredCode } from '../../core/task/code.js';
import type { StoredTask } from '../../core/task/task.js';
import { validate } from '../../core/validate.js';
import { groupFrom } from '../../identity/secrets.js';
import type { Outputs__Output as WireOutputs } from '../../rpc/generated/postrider/v1/Outputs.js';
import { assertUploaded } from '../mail/named-uploads.js';

const checkedOutputs = outputsSchema.refine(
  ({ commit, bundle }) => !commit === !bundle,
  'needs both "commit" and "bundle", or neither',
);

const givenCodeSchema = codeSchema.extend({ outsideKey: z.boolean().optional() });
export type GivenCode = z.infer<typeof givenCodeSchema>;

export const codeIn = ({ code }: { code: unknown }): GivenCode =>
  validate(z.object({ code: givenCodeSchema }), { code: code ?? undefined }).code;

/** What a repeated call must have in common with the first. */
export const keyedPartOf = (code: GivenCode | undefined): string[] =>
  code ? [code.outsideKey ? 'code' : code.snapshot] : [];

/** `key` differs for each task. A repeated call holds nothing, since the task may have let go of its packs. */
export async function holdCode(
  session: Session,
  { head, snapshot, packs }: CodeRef,
  key: string,
  { isRepeat = false } = {},
): Promise<StoredCode> {
  const holdName = groupFrom('code', key);
  if (!isRepeat) {
    await assertUploaded(session, packs);
    await session.attachments.hold(packs, holdName);
  }
  return { head, snapshot, packs, holdName };
}

interface AttemptEnding {
  taskId: number;
  lease: string;
  outputs: WireOutputs | null;
  /** Tells a running agent's reports apart, and from its result. */
  sync?: number;
}

/** Has `end` store the result with its files. Those of an attempt that has lost its lease are never kept. */
export async function endWithOutputs(
  { session, board }: { session: Session; board: Board },
  { taskId, lease, outputs: wire, sync = 0 }: AttemptEnding,
  end: (outputs: StoredTask['outputs']) => Promise<StoredTask>,
): Promise<StoredTask> {
  if (!wire) return end(undefined);
  const given = { ...wire, commit: wire.commit || undefined, bundle: wire.bundle ?? undefined };
  const { outputs } = validate(z.object({ outputs: checkedOutputs }), { outputs: given });
  const [files, holdName] = [filesOf(outputs), groupFrom('outputs', lease, sync)];
  const current = async (): Promise<StoredTask | undefined> => (await board.read(taskId))?.task;
  if (files.length === 0 || (await current())?.lease?.secret !== lease) return end(undefined);
  await assertUploaded(session, files);
  await session.attachments.hold(files, holdName);
  try {
    return await end({ ...outputs, holdName });
  } catch (error) {
    // After any other error, the result may have been stored.
    if (
      hasCode(error, 'lease_lost', 'wrong_state', 'unsupported') &&
      (await current())?.outputs?.holdName !== holdName
    )
      await session.attachments.undoHold(files, holdName);
    throw error;
  }
}
