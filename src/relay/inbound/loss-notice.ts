import { isoAt } from '../../core/text/duration.js';
import type { Mail } from '../../core/mail/message.js';
import type { CopyRef } from '../../core/mail/receipt.js';

/**
 * Tells a sender that a delivered message will never be read. It goes in the recipient's name, since a host may send
 * only as its own agents. As ordinary mail it needs no hub to reach a local sender, and every release delivers it.
 */
export function lossNotice(noticeId: string, { id, to, times }: CopyRef, reason: string): Mail {
  const sentAt = times ? `, sent at ${isoAt(times[0])}` : '';
  return {
    id: noticeId,
    from: to,
    kind: 'notice',
    priority: 0,
    createdAt: new Date().toISOString(),
    replyTo: id,
    content: {
      body:
        `Not known to be read by ${to}: ${reason}\n\n` +
        `This notice from Postrider is about your message ${id}${sentAt}. Send that again if it is still needed.`,
      data: JSON.stringify({ returned: { id, to, reason } }),
    },
  };
}
