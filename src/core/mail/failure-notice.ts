// How a sender is told that a message has failed. Agents and scripts match these words, so they must not change.
import { objectText } from '../text/json-text.js';
import type { Mail } from './message.js';

export interface DeliveryFailure {
  to: string;
  reason: string;
}

export const failureLine = ({ to, reason }: DeliveryFailure): string => `Not delivered to ${to}: ${reason}`;

/** A line for each failure, then what helps the sender to recognize the message, such as its first words. */
export const failureText = (failures: DeliveryFailure[], about: string): string =>
  `${failures.map(failureLine).join('\n')}\n\n${about}`;

/** A notice that replies to the failed message, and repeats the failure in its data. `data` is that message's own. */
export function failureNotice(
  { id, to, reason, data }: DeliveryFailure & { id: string; data?: string },
  { body, ...head }: Pick<Mail, 'id' | 'from' | 'priority'> & { body: string },
): Mail {
  const facts = Object.entries({ id, to, reason }).map(([key, text]) => [key, JSON.stringify(text)] as const);
  const returned = objectText(data === undefined ? facts : [...facts, ['data', data]]);
  return {
    id: head.id,
    from: head.from,
    kind: 'notice',
    priority: head.priority,
    createdAt: new Date().toISOString(),
    replyTo: id,
    content: { body, data: objectText([['returned', returned]]) },
  };
}
