import { z } from 'zod';
import { DAY } from './duration.js';
import { PostriderError } from './errors.js';

/** Set in the hub's config.json and published in each roster, so that a whole team agrees on them. */
export const limitsSchema = z.object({
  messageBytes: z.int().positive(),
  attachmentBytes: z
    .int()
    .positive()
    .default(2 ** 30),
  jsonDepth: z.int().positive(),
  nameLength: z.int().positive(),
  mailKeepMs: z.int().positive(),
  taskKeepMs: z
    .int()
    .positive()
    .default(7 * DAY),
  unknownNameGraceMs: z.int().nonnegative(),
});
export type Limits = z.infer<typeof limitsSchema>;

export const KIB = 1024;
export const MIB = 1024 * KIB;

export function assertMessageSize(bytes: number, { messageBytes }: Limits): void {
  if (bytes <= messageBytes) return;
  throw new PostriderError(
    'invalid',
    `The message is too large: ${bytes} bytes, over the limit of ${messageBytes} (limits.messageBytes)`,
  );
}
