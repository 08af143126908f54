import { join } from 'node:path';
import { z } from 'zod';
import type { TeamAccess } from '../../broker/connection/team-link.js';
import { type Loss, lossSchema, STORE_PARTS, checkpointSchema } from '../../core/monitoring/checkpoint.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { groupFrom } from '../../identity/secrets.js';
import { JsonFile } from '../../config/json-file.js';

const version = z.literal(FORMAT_VERSION);
const positionSchema = z.object({ sequence: z.int(), storedAtMs: z.int(), records: z.int() });

const recordSchema = z.object({
  version,
  atMs: z.int(),
  streams: z.record(z.enum([...STORE_PARTS, 'receipts']), positionSchema),
  /** That of the board's newest entry. */
  boardRevision: z.int(),
  highestTaskId: z.int(),
  /** `quiet`: nothing had changed for a while. `stopped`: the hub had stopped cleaning up. Either way, no mail was about to be removed. */
  rest: z.enum(['quiet', 'stopped']).optional(),
  /** The store as the latest sessions found it, oldest first. A replica's checkpoint is compared with the first start after it. */
  starts: z.array(checkpointSchema.extend({ hadLoss: z.boolean() })),
});
export type CheckpointRecord = z.infer<typeof recordSchema>;

export interface CheckpointFiles {
  folder: string;
  /** Tells the team from a deleted one of the same name. */
  identity: string;
  checkpoint: JsonFile<CheckpointRecord>;
  /** There until somebody accepts it. */
  loss: JsonFile<Loss & { version: typeof FORMAT_VERSION }>;
  usedIds: string;
}

/** The stored names call a checkpoint a "mark". */
export function checkpointFilesOf(hubFolder: string, { team, login }: TeamAccess): CheckpointFiles {
  const identity = groupFrom('marks', login.seed);
  const folder = join(hubFolder, 'marks', `${team}.${identity}`);
  return {
    folder,
    identity,
    checkpoint: new JsonFile(join(folder, 'mark.json'), recordSchema),
    loss: new JsonFile(join(folder, 'loss.json'), lossSchema.extend({ version })),
    usedIds: join(folder, 'highest-task-id'),
  };
}
