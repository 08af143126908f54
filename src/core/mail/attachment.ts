import { z } from 'zod';
import { PostriderError } from '../errors.js';
import type { Limits } from './limits.js';
import { quoted } from '../text/text.js';

export const MAX_ATTACHMENTS = 100;

/** It becomes a file's name on other hosts. */
export const attachmentNameSchema = z
  .string()
  .refine(
    (name) =>
      /^[^/\\\p{Cc}]+$/u.test(name) &&
      !/^\.\.?$/.test(name) &&
      name.isWellFormed() &&
      Buffer.byteLength(name) <= 200,
    'must be a file name of up to 200 bytes, with no slash or control character',
  );

export const attachmentSchema = z.object({
  /** Its object on the hub. */
  id: z.uuid(),
  name: attachmentNameSchema,
  bytes: z.int().nonnegative(),
  /** In hex. */
  sha256: z.string().regex(/^[\da-f]{64}$/),
});
export type AttachmentRef = z.infer<typeof attachmentSchema>;

export const attachmentsSchema = z
  .array(attachmentSchema)
  .max(MAX_ATTACHMENTS)
  .refine(
    (all) => new Set(all.map(({ name }) => name.toLowerCase())).size === all.length,
    'has two files of one name',
  );

/** A git commit's whole id. */
export const commitSchema = z.string().regex(/^([\da-f]{40}|[\da-f]{64})$/, 'is not a commit id');

/** The attachment that carries a message's commit. */
export const bundleNameOf = (commit: string): string => `${commit}.bundle`;

/** What a receiver that cannot use a thin bundle asks of the sender's host. */
export const historyRequestSchema = z.object({
  from: z.string(),
  commit: commitSchema,
  /** Commits that it has. */
  haves: z.array(commitSchema).max(2000),
  /** Its history is cut short, so that it may be related though the sender knows none of it. */
  isShallow: z.boolean(),
});
export type HistoryRequest = z.infer<typeof historyRequestSchema>;

export function assertAttachmentSize(
  name: string,
  bytes: number,
  { attachmentBytes }: Pick<Limits, 'attachmentBytes'>,
): void {
  if (bytes <= attachmentBytes) return;
  throw new PostriderError(
    'invalid',
    `The attachment ${quoted(name)} is over the limit of ${attachmentBytes} bytes (limits.attachmentBytes)`,
    { reason: 'too_large', subject: 'limits.attachmentBytes' },
  );
}
