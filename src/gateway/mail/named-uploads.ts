// The uploads that a message or a task names.
import { z } from 'zod';
import type { Session } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import { type AttachmentRef, attachmentsSchema } from '../../core/mail/attachment.js';
import { quoted } from '../../core/text/text.js';
import { validate } from '../../core/validate.js';

export function attachmentsIn(request: { attachments: unknown[] }): AttachmentRef[] | undefined {
  return request.attachments.length > 0
    ? validate(z.object({ attachments: attachmentsSchema }), request).attachments
    : undefined;
}

/** Names and checksums, so that a repeated call is recognised although its uploads have new ids. */
export const contentsOf = (attachments: AttachmentRef[] = []): string[] =>
  attachments.map(({ name, sha256 }) => `${sha256} ${name}`);

export async function assertUploaded(session: Session, attachments: AttachmentRef[]): Promise<void> {
  for (const attachment of attachments) {
    if (await session.attachments.has(attachment)) continue;
    throw new PostriderError(
      'not_found',
      `The attachment ${quoted(attachment.name)} is not on the hub: upload it again`,
      { reason: 'upload_gone', subject: attachment.id },
    );
  }
}
